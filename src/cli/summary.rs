//! A few readable lines about a tensor.

use half::{bf16, f16};
use opsmith::{DType, Tensor};

/// A longer tensor is shown by this many elements, half from each end.
const SHOWN: usize = 12;

#[derive(Clone, Copy)]
enum Number {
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
        match dtype {
            DType::Bool => Self::Bool(bits != 0),
            DType::F16 => Self::Single(f16::from_bits(bits as u16).to_f32()),
            DType::BF16 => Self::Single(bf16::from_bits(bits as u16).to_f32()),
            DType::F32 => Self::Single(f32::from_bits(bits as u32)),
            DType::F64 => Self::Double(f64::from_bits(bits)),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
                Self::Whole(((bits << spare) as i64 >> spare).into())
            }
            _ => Self::Whole(bits.into()),
        }
    }

    fn value(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Whole(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Bool(value) => value.to_string(),
            Self::Whole(value) => value.to_string(),
            Self::Single(value) => format!("{value:?}"),
            Self::Double(value) => format!("{value:?}"),
        }
    }
}

/// The type and the elements in row-major order; for a long tensor, its ends and its range.
pub fn describe(name: &str, tensor: &Tensor) -> String {
    let dtype = tensor.dtype();
    let numbers = tensor.bytes().chunks(dtype.size());
    let numbers = numbers.map(|bytes| Number::decode(dtype, bytes));
    let count = numbers.len();
    let show = |start, length| {
        let shown = numbers.clone().skip(start).take(length);
        shown.map(Number::text).collect::<Vec<_>>().join(", ")
    };
    if count <= SHOWN {
        return format!("{name}: {tensor:?}\n  [{}]\n", show(0, count));
    }
    let ends = [0, count - SHOWN / 2].map(|start| show(start, SHOWN / 2));
    let mut text = format!("{name}: {tensor:?}\n  [{}]\n  ", ends.join(", …, "));
    let ordered = numbers.clone().filter(|number| !number.value().is_nan());
    let order = |a: &Number, b: &Number| a.value().total_cmp(&b.value());
    let kept = ordered.clone().count();
    if let (Some(min), Some(max)) = (ordered.clone().min_by(order), ordered.clone().max_by(order)) {
        let mean = (ordered.map(Number::value).sum::<f64>() / kept as f64) as f32;
        text += &format!("min {}, max {}, mean {mean:?}, ", min.text(), max.text());
    }
    text + &format!("{} NaN\n", count - kept)
}
