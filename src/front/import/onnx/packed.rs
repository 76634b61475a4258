//! ONNX's integers of 2 and 4 bits. They are read as `int8`, so only ops that cannot tell may take them.

use opsmith_runtime::{DType, Result, Tensor, bail};

/// An element type with several values to a byte.
#[derive(Clone, Copy)]
pub(crate) struct Packed {
    pub number: i64,
    pub name: &'static str,
    bits: usize,
    is_signed: bool,
}

const TYPES: [(i64, &str, usize, bool); 4] = [
    (21, "uint4", 4, false),
    (22, "int4", 4, true),
    (25, "uint2", 2, false),
    (26, "int2", 2, true),
];

/// What an op does with such an operand.
pub(super) enum Use {
    /// Its result has another type.
    Reads,
    /// Its result has the same type.
    Keeps,
}

impl Packed {
    pub(crate) fn of(number: i64) -> Option<Self> {
        let (number, name, bits, is_signed) = TYPES.into_iter().find(|row| row.0 == number)?;
        Some(Self {
            number,
            name,
            bits,
            is_signed,
        })
    }

    /// The least and the greatest value.
    pub(crate) fn range(self) -> [i64; 2] {
        let low = -i64::from(self.is_signed) << (self.bits - 1);
        [low, low + (1 << self.bits) - 1]
    }

    pub(super) fn byte_count(self, count: usize) -> usize {
        count.div_ceil(8 / self.bits)
    }

    pub(super) fn unpack(self, bytes: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(DType::I8, shape)?;
        let spare = 8 - self.bits;
        for (values, byte) in tensor
            .bytes_mut()
            .chunks_mut(8 / self.bits)
            .zip(bytes.bytes())
        {
            for (position, value) in values.iter_mut().enumerate() {
                let top = byte << (spare - position * self.bits);
                *value = if self.is_signed {
                    (top as i8 >> spare) as u8
                } else {
                    top >> spare
                };
            }
        }
        Ok(tensor)
    }

    pub(super) fn used_by(self, op: &str, position: usize) -> Result<Use> {
        Ok(match (op, position) {
            ("DequantizeLinear" | "GatherBlockQuantized" | "Cast" | "Shape" | "Size", _) => {
                Use::Reads
            }
            ("Identity" | "Reshape" | "Transpose" | "Squeeze" | "Unsqueeze" | "Flatten", 0) => {
                Use::Keeps
            }
            ("QuantizeLinear", 2) => Use::Keeps,
            _ => bail!("the element type {} is not supported by this op", self.name),
        })
    }
}
