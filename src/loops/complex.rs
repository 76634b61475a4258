//! Complex elements. Each is two real ones, and each operation on it is spelt out in real ones.
//!
//! Branch cuts follow the signs of zeros, as in C. What has no complex meaning is refused: an
//! ordering, or a conversion that would drop the imaginary part.

use std::f64::consts::{LN_2, LN_10};

use opsmith_runtime::DType;

use super::{BinaryOp, Element, Kind, Predicate, UnaryOp, refuse};

impl Element {
    /// From two real numbers, in the complex dtype that holds their sum.
    pub(crate) fn complex(real: impl Into<Self>, imaginary: impl Into<Self>) -> Self {
        let (real, imaginary) = (real.into(), imaginary.into());
        let dtype = (real + imaginary).dtype().complex();
        let parts = Kind::Complex(real.to(dtype.part()), imaginary.to(dtype.part()));
        Self::new(dtype, parts).weak_if(real.is_weak() && imaginary.is_weak())
    }

    /// The complex number of size 1 at this angle.
    pub(crate) fn turn(self) -> Self {
        Self::complex(self.cos(), self.sin())
    }

    /// One element for a real number, and two for a complex one.
    pub(crate) fn parts(self) -> Vec<Self> {
        match self.kind() {
            Kind::Complex(real, imaginary) => vec![real, imaginary],
            _ => vec![self],
        }
    }

    pub(crate) fn real(self) -> Self {
        self.parts()[0].weak_if(self.is_weak())
    }

    pub(crate) fn imaginary(self) -> Self {
        let part = self.parts().get(1).copied();
        (part.unwrap_or(Self::zero(self.dtype()))).weak_if(self.is_weak())
    }

    /// Applies `function` to each part of a complex number, or to a real number itself.
    pub(crate) fn map_parts(self, function: impl Fn(Self) -> Self) -> Self {
        match self.kind() {
            Kind::Complex(real, imaginary) => Self::complex(function(real), function(imaginary)),
            _ => function(self),
        }
    }

    pub(crate) fn conjugate(self) -> Self {
        match self.dtype().is_complex() {
            true => Self::complex(self.real(), -self.imaginary()),
            false => self,
        }
    }

    /// The square of the magnitude, which is real.
    pub(crate) fn squared_abs(self) -> Self {
        match self.kind() {
            Kind::Complex(x, y) => x * x + y * y,
            _ => self * self,
        }
    }

    /// This number times `i`.
    pub(crate) fn quarter_turned(self) -> Self {
        Self::complex(-self.imaginary(), self.real())
    }

    /// As [`to`](Self::to), but drops an imaginary part that `dtype` has no room for, as a model's
    /// own conversions do.
    pub(crate) fn converted(self, dtype: DType) -> Self {
        match dtype.is_complex() || dtype == DType::Bool {
            true => self.to(dtype),
            false => self.real().to(dtype),
        }
    }

    pub(super) fn complex_cast(self, dtype: DType) -> Self {
        let (x, y) = (self.real(), self.imaginary());
        match dtype {
            DType::Bool => self.differs(0).weak_if(false),
            _ if dtype.is_complex() => Self::complex(x.to(dtype.part()), y.to(dtype.part())),
            _ if self.is_real() => x.to(dtype),
            _ => refuse!("expected real numbers, found {}", self.dtype()),
        }
    }

    /// Whether the imaginary part is evidently zero.
    fn is_real(self) -> bool {
        self.imaginary().as_f64() == Some(0.0)
    }

    pub(super) fn complex_compare(predicate: Predicate, left: Self, right: Self) -> Self {
        let is_equal =
            left.real().equals(right.real()) & left.imaginary().equals(right.imaginary());
        match predicate {
            Predicate::Equal => is_equal,
            Predicate::NotEqual => !is_equal,
            Predicate::Less | Predicate::LessOrEqual => refuse!("complex numbers have no order"),
        }
    }

    /// Both operands have one dtype.
    pub(super) fn complex_binary(op: BinaryOp, left: Self, right: Self) -> Self {
        let [a, b, c, d] = [
            left.real(),
            left.imaginary(),
            right.real(),
            right.imaginary(),
        ];
        match op {
            BinaryOp::Add | BinaryOp::Subtract => {
                Self::complex(Self::binary(op, a, c), Self::binary(op, b, d))
            }
            BinaryOp::Multiply | BinaryOp::Divide if right.is_real() => {
                left.map_parts(|part| Self::binary(op, part, c))
            }
            BinaryOp::Multiply if left.is_real() => right.map_parts(|part| a * part),
            BinaryOp::Multiply => Self::complex(a * c - b * d, a * d + b * c),
            // Dividing by the larger part first keeps the squares from overflowing.
            BinaryOp::Divide => {
                let is_flat = c.abs().at_least(d.abs());
                let (large, small) = (is_flat.select(c, d), is_flat.select(d, c));
                let ratio = large.equals(0).select(0, small / large);
                let top = is_flat.select(
                    Self::complex(a + b * ratio, b - a * ratio),
                    Self::complex(a * ratio + b, b * ratio - a),
                );
                top.map_parts(|part| part / (large + small * ratio))
            }
            BinaryOp::Power => {
                let power = (left.to(DType::C128).log() * right).exp().to(left.dtype());
                let vanishes = left.equals(0) & c.greater(0);
                right.equals(0).select(1, vanishes.select(0, power))
            }
            _ => refuse!("expected real numbers, found {}", left.dtype()),
        }
    }

    pub(super) fn complex_unary(self, op: UnaryOp) -> Self {
        let (z, x, y) = (self, self.real(), self.imaginary());
        // An infinite factor times the sine of zero is still zero.
        let times_sine = |factor: Self| y.equals(0).select(y, factor * y.sin());
        let rotated = |function: fn(Self) -> Self| -function(z.quarter_turned()).quarter_turned();
        let shifted = |amount: f64| Self::complex(x + amount, y);
        let roots = || (Self::complex(1.0 - x, -y).sqrt(), shifted(1.0).sqrt());
        match op {
            UnaryOp::Negate => z.map_parts(|part| -part),
            UnaryOp::Abs => x.hypot(y).to(x.dtype()),
            UnaryOp::Not => z.equals(0),
            UnaryOp::Sqrt => {
                let large = (x.abs().to(DType::F64) * 0.5 + x.hypot(y) * 0.5).sqrt();
                let small = large.equals(0).select(0, y.abs() / (2.0 * large));
                let root = x.less(0).select(
                    Self::complex(small, large.copysign(y)),
                    Self::complex(large, small.copysign(y)),
                );
                let is_steep = y.abs().equals(f64::INFINITY);
                (is_steep.select(Self::complex(y.abs(), y), root)).to(z.dtype())
            }
            UnaryOp::Exp => Self::complex(x.exp() * y.cos(), times_sine(x.exp())),
            UnaryOp::Expm1 => {
                let sag = 2.0 * (0.5 * y).sin().squared_abs();
                Self::complex(x.expm1() * y.cos() - sag, times_sine(x.exp()))
            }
            UnaryOp::Log => Self::complex(x.hypot(y).log().to(x.dtype()), y.atan2(x)),
            UnaryOp::Log2 => z.log() / LN_2,
            UnaryOp::Log10 => z.log() / LN_10,
            UnaryOp::Log1p => {
                let far = shifted(1.0).log();
                let near = 0.5 * (x * (x + 2.0) + y * y).log1p();
                let size = z.squared_abs().less(0.25).select(near, far.real());
                Self::complex(size, far.imaginary())
            }
            UnaryOp::Sinh => Self::complex(x.sinh() * y.cos(), times_sine(x.cosh())),
            UnaryOp::Cosh => Self::complex(x.cosh() * y.cos(), times_sine(x.sinh())),
            UnaryOp::Tanh => {
                let (sinh, cos) = (x.sinh(), y.cos());
                let bottom = sinh * sinh + cos * cos;
                let real = x
                    .abs()
                    .greater(20)
                    .select(x.tanh(), sinh * x.cosh() / bottom);
                Self::complex(real, y.sin() * cos / bottom)
            }
            UnaryOp::Sin => rotated(Self::sinh),
            UnaryOp::Cos => z.quarter_turned().cosh(),
            UnaryOp::Tan => rotated(Self::tanh),
            // Kahan's forms, from the roots of 1 - z and 1 + z, do not cancel.
            UnaryOp::Asin => {
                let (below, above) = roots();
                let height = (below.conjugate() * above).imaginary().asinh();
                Self::complex(x.atan2((below * above).real()), height)
            }
            UnaryOp::Acos => {
                let (below, above) = roots();
                let height = (above.conjugate() * below).imaginary().asinh();
                Self::complex(2.0 * below.real().atan2(above.real()), height)
            }
            UnaryOp::Acosh => {
                let (below, above) = (shifted(-1.0).sqrt(), shifted(1.0).sqrt());
                let angle = 2.0 * below.imaginary().atan2(above.real());
                Self::complex((below.conjugate() * above).real().asinh(), angle)
            }
            UnaryOp::Asinh => rotated(Self::asin),
            UnaryOp::Atanh => (z.log1p() - (-z).log1p()) * 0.5,
            UnaryOp::Atan => rotated(Self::atanh),
            UnaryOp::Floor
            | UnaryOp::Ceil
            | UnaryOp::Trunc
            | UnaryOp::RoundEven
            | UnaryOp::Erf
            | UnaryOp::Erfc => refuse!("expected real numbers, found {}", z.dtype()),
        }
    }
}
