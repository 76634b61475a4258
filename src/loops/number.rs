//! The scalar operations and what they compute. Every back end must agree with this file.

use half::{bf16, f16};
use opsmith_runtime::{DType, Encoding};

/// One value of a dtype that is known from context: an `f64` for floats, else an `i64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Number(u64);

/// `Negate` and `Abs` take any number and `Not` a bool or an integer; the rest take f32 or f64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UnaryOp {
    Negate,
    Abs,
    Not,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
}

/// Both operands have the result's dtype, which is never a 16-bit float. Integers wrap.
/// Bools meet only `And`, `Or` and `Xor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    /// For integers: toward zero, and never trapping. `x / 0` is `x`, and `MIN / -1` is `MIN`.
    Divide,
    /// With the dividend's sign, as C's `%` and `fmod`. For integers `x % 0` is 0.
    Remainder,
    /// NaN if either operand is. Either zero may come back for zeros of both signs.
    Min,
    Max,
    /// Floats only.
    Power,
    Atan2,
    CopySign,
    And,
    Or,
    Xor,
    /// The amount is taken modulo the width.
    ShiftLeft,
    /// As `ShiftLeft`; arithmetic for signed types.
    ShiftRight,
}

/// With a NaN, only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Predicate {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

impl Number {
    pub(crate) fn float(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// A `U64` above `i64::MAX` reads as negative.
    pub(crate) fn integer(self) -> i64 {
        self.0 as i64
    }

    /// Rounds to a float dtype. The 16-bit ones go through f32, as PyTorch's do.
    #[inline]
    pub(crate) fn from_float(dtype: DType, value: f64) -> Self {
        let rounded = match dtype.encoding() {
            Encoding::F32 => f64::from(value as f32),
            Encoding::F8(format) => format.decode(format.encode(value as f32)).into(),
            Encoding::F16 => f16::from_f32(value as f32).to_f64(),
            Encoding::BF16 => bf16::from_f32(value as f32).to_f64(),
            Encoding::F64 | Encoding::Bool | Encoding::Unsigned | Encoding::Signed => value,
            Encoding::Complex => unreachable!("a complex number is two numbers"),
        };
        Self(rounded.to_bits())
    }

    /// Wraps to an integer dtype, or tests against zero for a bool.
    #[inline]
    pub(crate) fn from_integer(dtype: DType, value: i64) -> Self {
        let spare = 64 - dtype.bits();
        Self(match dtype {
            DType::Bool => u64::from(value != 0),
            _ if dtype.is_signed() => ((value << spare) >> spare) as u64,
            _ => ((value as u64) << spare) >> spare,
        })
    }

    /// From the bits as memory holds them.
    #[inline]
    pub(crate) fn from_bits(dtype: DType, bits: u64) -> Self {
        match dtype.encoding() {
            Encoding::F8(format) => Self(f64::from(format.decode(bits as u8)).to_bits()),
            Encoding::F16 => Self(f16::from_bits(bits as u16).to_f64().to_bits()),
            Encoding::BF16 => Self(bf16::from_bits(bits as u16).to_f64().to_bits()),
            Encoding::F32 => Self(f64::from(f32::from_bits(bits as u32)).to_bits()),
            Encoding::F64 => Self(bits),
            Encoding::Bool | Encoding::Unsigned | Encoding::Signed => {
                Self::from_integer(dtype, bits as i64)
            }
            Encoding::Complex => unreachable!("a complex number is two numbers"),
        }
    }

    #[inline]
    pub(crate) fn to_bits(self, dtype: DType) -> u64 {
        match dtype.encoding() {
            Encoding::F8(format) => format.encode(self.float() as f32).into(),
            Encoding::F16 => f16::from_f64(self.float()).to_bits().into(),
            Encoding::BF16 => bf16::from_f64(self.float()).to_bits().into(),
            Encoding::F32 => (self.float() as f32).to_bits().into(),
            Encoding::F64 | Encoding::Bool | Encoding::Unsigned | Encoding::Signed => {
                self.0 & (u64::MAX >> (64 - dtype.bits()))
            }
            Encoding::Complex => unreachable!("a complex number is two numbers"),
        }
    }

    /// Element `position` of little-endian `bytes`, if there is one.
    pub(crate) fn read(dtype: DType, bytes: &[u8], position: usize) -> Option<Self> {
        let mut word = [0; 8];
        let start = position.checked_mul(dtype.size())?;
        word[..dtype.size()].copy_from_slice(bytes.get(start..)?.get(..dtype.size())?);
        Some(Self::from_bits(dtype, u64::from_le_bytes(word)))
    }

    pub(crate) fn write(self, dtype: DType, bytes: &mut [u8], position: usize) {
        let size = dtype.size();
        bytes[position * size..][..size]
            .copy_from_slice(&self.to_bits(dtype).to_le_bytes()[..size]);
    }

    /// A float becomes an integer by truncating to i64 and then wrapping. NaN and floats beyond
    /// i64 give `i64::MIN`, as PyTorch does on x86, but a u64 has its upper half too, and is zero
    /// above that. Anything but zero is a true bool.
    #[inline]
    pub(crate) fn cast(self, from: DType, to: DType) -> Self {
        let (float, integer) = (self.float(), self.integer());
        match (from.is_float(), to.is_float()) {
            (true, true) => Self::from_float(to, float),
            (true, false) if to == DType::Bool => Self(u64::from(float != 0.0)),
            (true, false) if float.abs() < 2f64.powi(63) => Self::from_integer(to, float as i64),
            (true, false) if to == DType::U64 && float >= 2f64.powi(64) => Self(0),
            (true, false) if to == DType::U64 && float > 0.0 => Self(float as u64),
            (true, false) => Self::from_integer(to, i64::MIN),
            (false, true) if to == DType::F64 => Self::from_float(to, self.exact(from) as f64),
            (false, true) => Self::from_float(to, (self.exact(from) as f32).into()),
            (false, false) => Self::from_integer(to, integer),
        }
    }
}

impl UnaryOp {
    #[inline]
    pub(crate) fn apply(self, dtype: DType, operand: Number) -> Number {
        if !dtype.is_float() {
            let x = operand.integer();
            let result = match self {
                Self::Not if dtype == DType::Bool => x ^ 1,
                Self::Not => !x,
                Self::Negate => x.wrapping_neg(),
                _ if dtype.is_signed() => x.wrapping_abs(),
                _ => x,
            };
            return Number::from_integer(dtype, result);
        }
        let function: fn(f64) -> f64 = match self {
            Self::Negate | Self::Not => |x| -x,
            Self::Abs => f64::abs,
            Self::Floor => f64::floor,
            Self::Ceil => f64::ceil,
            Self::Trunc => f64::trunc,
            Self::RoundEven => f64::round_ties_even,
            Self::Sqrt => f64::sqrt,
            Self::Exp => f64::exp,
            Self::Expm1 => f64::exp_m1,
            Self::Log => f64::ln,
            Self::Log1p => f64::ln_1p,
            Self::Log2 => f64::log2,
            Self::Log10 => f64::log10,
            // glibc loses some digits at the huge angles that come closest to a multiple of π/2.
            Self::Sin => libm::sin,
            Self::Cos => libm::cos,
            Self::Tan => libm::tan,
            Self::Asin => f64::asin,
            Self::Acos => f64::acos,
            Self::Atan => f64::atan,
            Self::Sinh => f64::sinh,
            Self::Cosh => f64::cosh,
            Self::Tanh => f64::tanh,
            Self::Asinh => libm::asinh,
            // The crate gives numbers for large negative operands.
            Self::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
            Self::Atanh => libm::atanh,
            Self::Erf => libm::erf,
            Self::Erfc => libm::erfc,
        };
        Number::from_float(dtype, function(operand.float()))
    }
}

impl BinaryOp {
    #[inline]
    pub(crate) fn apply(self, dtype: DType, left: Number, right: Number) -> Number {
        if dtype.is_float() {
            let (a, b) = (left.float(), right.float());
            let result = match self {
                Self::Add => a + b,
                Self::Subtract => a - b,
                Self::Multiply => a * b,
                Self::Divide => a / b,
                Self::Remainder => a % b,
                Self::Min if a < b || a.is_nan() => a,
                Self::Max if a > b || a.is_nan() => a,
                Self::Power => a.powf(b),
                Self::Atan2 => a.atan2(b),
                Self::CopySign => a.copysign(b),
                _ => b,
            };
            return Number::from_float(dtype, result);
        }
        let (a, b) = (left.exact(dtype), right.exact(dtype));
        let amount = b as u32 % dtype.bits();
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => a.checked_div(b).unwrap_or(a),
            Self::Remainder => a.checked_rem(b).unwrap_or(0),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a << amount,
            Self::ShiftRight => a >> amount,
            Self::Power | Self::Atan2 | Self::CopySign => unreachable!("{self:?} takes floats"),
        };
        Number::from_integer(dtype, result as i64)
    }

    /// The value that leaves the other operand unchanged, for the ops that may be reordered.
    pub(crate) fn identity(self, dtype: DType) -> Option<Number> {
        let whole = |value| Number::from_integer(DType::I64, value).cast(DType::I64, dtype);
        let lowest = if dtype.is_signed() {
            -1 << (dtype.bits() - 1)
        } else {
            0
        };
        Some(match self {
            Self::Add | Self::Or | Self::Xor => whole(0),
            Self::Multiply => whole(1),
            Self::And => whole(-1),
            Self::Min if dtype.is_float() => Number::from_float(dtype, f64::INFINITY),
            Self::Max if dtype.is_float() => Number::from_float(dtype, f64::NEG_INFINITY),
            Self::Min => whole(!lowest),
            Self::Max => whole(lowest),
            _ => return None,
        })
    }
}

impl Number {
    fn exact(self, dtype: DType) -> i128 {
        if dtype == DType::U64 {
            self.0.into()
        } else {
            self.integer().into()
        }
    }
}

impl Predicate {
    #[inline]
    pub(crate) fn apply(self, dtype: DType, left: Number, right: Number) -> Number {
        let order = match dtype.is_float() {
            true => left.float().partial_cmp(&right.float()),
            false => Some(left.exact(dtype).cmp(&right.exact(dtype))),
        };
        Number(u64::from(match self {
            Self::Equal => order.is_some_and(|order| order.is_eq()),
            Self::NotEqual => order.is_none_or(|order| order.is_ne()),
            Self::Less => order.is_some_and(|order| order.is_lt()),
            Self::LessOrEqual => order.is_some_and(|order| order.is_le()),
        }))
    }
}
