//! Element types, and PyTorch's rule for combining two of them.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

/// The classes that promotion ranks before it looks at widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Bool,
    Integer,
    Float,
}

/// Each dtype with PyTorch's name for it and ATen's `ScalarType` number.
const TABLE: [(DType, &str, i64); 13] = [
    (DType::Bool, "bool", 11),
    (DType::U8, "uint8", 0),
    (DType::I8, "int8", 1),
    (DType::U16, "uint16", 27),
    (DType::I16, "int16", 2),
    (DType::U32, "uint32", 28),
    (DType::I32, "int32", 3),
    (DType::U64, "uint64", 29),
    (DType::I64, "int64", 4),
    (DType::F16, "float16", 5),
    (DType::BF16, "bfloat16", 15),
    (DType::F32, "float32", 6),
    (DType::F64, "float64", 7),
];

impl DType {
    /// The bytes that one element takes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    pub(crate) fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    /// The number that stands for this dtype in a `ScalarType` argument.
    pub(crate) fn scalar_type(self) -> i64 {
        TABLE[self as usize].2
    }

    pub(crate) fn from_scalar_type(number: i64) -> Option<Self> {
        Self::all().find(|dtype| dtype.scalar_type() == number)
    }

    pub(crate) fn category(self) -> Category {
        match self {
            Self::Bool => Category::Bool,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Category::Float,
            _ => Category::Integer,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    pub(crate) fn is_integer(self) -> bool {
        self.category() == Category::Integer
    }

    /// Whether this is an integer type with negative values.
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type that arithmetic on this one is done in: f32 for the 16-bit floats.
    pub(crate) fn opmath(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    /// This type if it is a float, else PyTorch's default float.
    pub(crate) fn or_float(self) -> Self {
        if self.is_float() { self } else { Self::F32 }
    }

    /// `torch.promote_types`.
    pub(crate) fn promote(self, other: Self) -> Self {
        let (low, high) = (self.min(other), self.max(other));
        match (low, high) {
            (Self::F16, Self::BF16) => Self::F32,
            _ if !low.is_integer() || !high.is_integer() => high,
            _ if low.is_signed() == high.is_signed() => high,
            _ if high.is_signed() && high.size() > low.size() => high,
            (_, Self::I8) => Self::I16,
            (_, Self::U16 | Self::I16) => Self::I32,
            _ => Self::I64,
        }
    }
}

/// Prints PyTorch's name, such as `float32`.
impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(TABLE[*self as usize].1)
    }
}
