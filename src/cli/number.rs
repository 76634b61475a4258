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
}

impl Number {
    fn decode(dtype: DType, bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(word);
        let spare = 64 - 8 * bytes.len();
        match dtype.encoding() {
            Encoding::Bool => Self::Bool(bits != 0),
            Encoding::F8(format) => Self::Single(format.decode(bits as u8)),
            Encoding::F16 => Self::Single(f16::from_bits(bits as u16).to_f32()),
            Encoding::BF16 => Self::Single(bf16::from_bits(bits as u16).to_f32()),
            Encoding::F32 => Self::Single(f32::from_bits(bits as u32)),
            Encoding::F64 => Self::Double(f64::from_bits(bits)),
            Encoding::Signed => Self::Whole(((bits << spare) as i64 >> spare).into()),
            Encoding::Unsigned => Self::Whole(bits.into()),
        }
    }

    pub fn value(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Whole(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    pub fn text(self) -> String {
        match self {
            Self::Bool(value) => value.to_string(),
            Self::Whole(value) => value.to_string(),
            Self::Single(value) => format!("{value:?}"),
            Self::Double(value) => format!("{value:?}"),
        }
    }
}

/// The elements in row-major order.
pub fn numbers(tensor: &Tensor) -> impl ExactSizeIterator<Item = Number> + Clone {
    let dtype = tensor.dtype();
    let elements = tensor.bytes().chunks(dtype.size());
    elements.map(move |bytes| Number::decode(dtype, bytes))
}
