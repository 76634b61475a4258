//! The elements of a tensor of any dtype.

use half::{bf16, f16};
use opsmith::{DType, Tensor};
use opsmith_runtime::Encoding;

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Bool(bool),
    Whole(i128),
    Single(f32),
    Double(f64),
    /// The parts, and whether they are f32.
    Complex([f64; 2], bool),
}

impl Number {
    fn decode(dtype: DType, bytes: &[u8]) -> Self {
        let (first, second) = bytes.split_at(dtype.part().size());
        let mut word = [0; 8];
        word[..first.len()].copy_from_slice(first);
        let bits = u64::from_le_bytes(word);
        let spare = 64 - 8 * first.len();
        match dtype.encoding() {
            Encoding::Bool => Self::Bool(bits != 0),
            Encoding::F8(format) => Self::Single(format.decode(bits as u8)),
            Encoding::F16 => Self::Single(f16::from_bits(bits as u16).to_f32()),
            Encoding::BF16 => Self::Single(bf16::from_bits(bits as u16).to_f32()),
            Encoding::F32 => Self::Single(f32::from_bits(bits as u32)),
            Encoding::F64 => Self::Double(f64::from_bits(bits)),
            Encoding::Signed => Self::Whole(((bits << spare) as i64 >> spare).into()),
            Encoding::Unsigned => Self::Whole(bits.into()),
            Encoding::Complex => Self::Complex(
                [first, second].map(|part| Self::decode(dtype.part(), part).value()),
                dtype == DType::C64,
            ),
        }
    }

    pub fn distance(self, other: Self) -> f64 {
        match (self, other) {
            (Self::Complex(a, _), Self::Complex(b, _)) => (a[0] - b[0]).hypot(a[1] - b[1]),
            _ => (self.value() - other.value()).abs(),
        }
    }

    /// Of a complex number, its magnitude.
    pub fn value(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Whole(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
            Self::Complex([real, imaginary], _) => real.hypot(imaginary),
        }
    }

    pub fn text(self) -> String {
        match self {
            Self::Bool(value) => value.to_string(),
            Self::Whole(value) => value.to_string(),
            Self::Single(value) => format!("{value:?}"),
            Self::Double(value) => format!("{value:?}"),
            Self::Complex([a, b], true) => format!("{:?}{:+?}j", a as f32, b as f32),
            Self::Complex([a, b], false) => format!("{a:?}{b:+?}j"),
        }
    }
}

/// The elements in row-major order.
pub fn numbers(tensor: &Tensor) -> impl ExactSizeIterator<Item = Number> + Clone {
    let dtype = tensor.dtype();
    let elements = tensor.bytes().chunks(dtype.size());
    elements.map(move |bytes| Number::decode(dtype, bytes))
}
