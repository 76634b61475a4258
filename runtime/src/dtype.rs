//! Element types, and PyTorch's rule for combining two of them.

use std::fmt;

use crate::Float8;

/// How the bits of a dtype stand for a value. A match on this is exhaustive, where one on
/// [`DType`] cannot be, so a new way of storing numbers is never taken for an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A byte that is 0 or 1.
    Bool,
    /// A binary integer.
    Unsigned,
    /// A two's complement integer.
    Signed,
    F8(Float8),
    F16,
    /// The high bits of an f32.
    BF16,
    F32,
    F64,
    /// Two floats, the real part first.
    Complex,
}

/// The classes that promotion ranks before it looks at widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Bool,
    Integer,
    Float,
    Complex,
}

struct Row {
    dtype: DType,
    /// PyTorch's.
    name: &'static str,
    encoding: Encoding,
    bits: u32,
    /// ATen's `ScalarType` number.
    scalar_type: i64,
}

/// Declares the enum and its table together, so that no dtype lacks a row.
macro_rules! dtypes {
    ($($dtype:ident $name:literal $encoding:ident $(($format:ident))? $bits:literal $scalar_type:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("PyTorch's `", $name, "`.")] $dtype,)*
        }

        const TABLE: &[Row] = &[$(Row {
            dtype: DType::$dtype,
            name: $name,
            encoding: Encoding::$encoding $((Float8::$format))?,
            bits: $bits,
            scalar_type: $scalar_type,
        },)*];
    };
}

dtypes! {
    Bool "bool" Bool 8 11,
    U8 "uint8" Unsigned 8 0,
    I8 "int8" Signed 8 1,
    U16 "uint16" Unsigned 16 27,
    I16 "int16" Signed 16 2,
    U32 "uint32" Unsigned 32 28,
    I32 "int32" Signed 32 3,
    U64 "uint64" Unsigned 64 29,
    I64 "int64" Signed 64 4,
    F16 "float16" F16 16 5,
    BF16 "bfloat16" BF16 16 15,
    F32 "float32" F32 32 6,
    F64 "float64" F64 64 7,
    F8E4M3FN "float8_e4m3fn" F8(E4M3FN) 8 24,
    F8E4M3FNUZ "float8_e4m3fnuz" F8(E4M3FNUZ) 8 26,
    F8E5M2 "float8_e5m2" F8(E5M2) 8 23,
    F8E5M2FNUZ "float8_e5m2fnuz" F8(E5M2FNUZ) 8 25,
    C64 "complex64" Complex 64 9,
    C128 "complex128" Complex 128 10,
}

impl DType {
    #[inline]
    fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// The bytes that one element takes.
    #[inline]
    pub fn size(self) -> usize {
        self.bits() as usize / 8
    }
}

/// For the compiler.
#[doc(hidden)]
impl DType {
    #[inline]
    pub fn bits(self) -> u32 {
        self.row().bits
    }

    #[inline]
    pub fn encoding(self) -> Encoding {
        self.row().encoding
    }

    pub fn float8(self) -> Option<Float8> {
        match self.encoding() {
            Encoding::F8(format) => Some(format),
            _ => None,
        }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.dtype)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|dtype| dtype.row().name == name)
    }

    /// The number that stands for this dtype in a `ScalarType` argument.
    pub fn scalar_type(self) -> i64 {
        self.row().scalar_type
    }

    pub fn from_scalar_type(number: i64) -> Option<Self> {
        Self::all().find(|dtype| dtype.scalar_type() == number)
    }

    #[inline]
    pub fn category(self) -> Category {
        match self.encoding() {
            Encoding::Bool => Category::Bool,
            Encoding::Unsigned | Encoding::Signed => Category::Integer,
            Encoding::F8(_) | Encoding::F16 | Encoding::BF16 | Encoding::F32 | Encoding::F64 => {
                Category::Float
            }
            Encoding::Complex => Category::Complex,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.category() == Category::Float
    }

    #[inline]
    pub fn is_complex(self) -> bool {
        self.encoding() == Encoding::Complex
    }

    /// Whether this is a float or a complex type.
    pub fn is_inexact(self) -> bool {
        self.category() >= Category::Float
    }

    /// The type of each part of a complex type, or else this type.
    pub fn part(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The narrowest complex type that PyTorch promotes this one to.
    pub fn complex(self) -> Self {
        if self.part() == Self::F64 {
            Self::C128
        } else {
            Self::C64
        }
    }

    #[inline]
    pub fn is_integer(self) -> bool {
        self.category() == Category::Integer
    }

    /// Whether this is an integer type with negative values.
    #[inline]
    pub fn is_signed(self) -> bool {
        self.encoding() == Encoding::Signed
    }

    /// The type that arithmetic on this one is done in: f32 for narrower floats.
    #[inline]
    pub fn opmath(self) -> Self {
        if self.is_float() && self.bits() < 32 {
            Self::F32
        } else {
            self
        }
    }

    /// This type if it is a float or complex, else PyTorch's default float.
    pub fn or_float(self) -> Self {
        if self.is_inexact() { self } else { Self::F32 }
    }

    /// `torch.promote_types`.
    pub fn promote(self, other: Self) -> Self {
        let mut both = [self, other];
        both.sort_by_key(|dtype| (dtype.category(), dtype.bits(), dtype.is_signed()));
        let [low, high] = both;
        let holds_low = high.bits() > low.bits() && (high.is_signed() || !low.is_signed());
        match (high.category(), high.bits()) {
            (Category::Complex, _) => low.part().promote(high.part()).complex(),
            _ if low == high || low.category() < high.category() || holds_low => high,
            (Category::Bool, _) => high,
            (Category::Float, _) => Self::F32,
            // One is signed and one is not.
            (Category::Integer, 8) => Self::I16,
            (Category::Integer, 16) => Self::I32,
            (Category::Integer, _) => Self::I64,
        }
    }
}

/// Prints PyTorch's name, such as `float32`.
impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.row().name)
    }
}

#[cfg(test)]
mod tests {
    use super::DType::*;

    #[test]
    fn promotion_is_pytorchs() {
        let cases = [
            (Bool, U8, U8),
            (U8, I8, I16),
            (U8, I16, I16),
            (I32, I64, I64),
            (I64, F16, F16),
            (F16, BF16, F32),
            (BF16, F32, F32),
            (F32, F64, F64),
            (I64, C64, C64),
            (F64, C64, C128),
        ];
        for (a, b, common) in cases {
            assert_eq!([a.promote(b), b.promote(a)], [common; 2], "{a} and {b}");
        }
    }
}
