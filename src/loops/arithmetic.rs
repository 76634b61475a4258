//! Operators and mathematical functions on elements.
//!
//! Operands of different dtypes are promoted: see the note "Weak elements".

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use opsmith_runtime::DType;

use super::{BinaryOp, Element, Predicate, SymInt, UnaryOp};

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Element>> $operator<T> for Element {
            type Output = Element;

            fn $method(self, other: T) -> Element {
                Element::binary(BinaryOp::$op, self, other.into())
            }
        }
        operators!(@left $operator $method: f64, i64);
    )*};
    (@left $operator:ident $method:ident: $($number:ty),*) => {$(
        impl $operator<Element> for $number {
            type Output = Element;

            fn $method(self, other: Element) -> Element {
                Element::from(self).$method(other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight);

impl Neg for Element {
    type Output = Self;

    fn neg(self) -> Self {
        Self::unary(UnaryOp::Negate, self)
    }
}

impl Not for Element {
    type Output = Self;

    fn not(self) -> Self {
        Self::unary(UnaryOp::Not, self)
    }
}

macro_rules! functions {
    (unary: $($method:ident $op:ident),*) => {$(
        pub(crate) fn $method(self) -> Self {
            Self::unary(UnaryOp::$op, self)
        }
    )*};
    (binary: $($method:ident $op:ident),*) => {$(
        pub(crate) fn $method(self, other: impl Into<Self>) -> Self {
            Self::binary(BinaryOp::$op, self, other.into())
        }
    )*};
}

impl Element {
    functions!(unary: abs Abs, floor Floor, ceil Ceil, trunc Trunc, round_even RoundEven, sqrt Sqrt);
    functions!(unary: exp Exp, expm1 Expm1, log Log, log1p Log1p, log2 Log2, log10 Log10);
    functions!(unary: sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan, erf Erf, erfc Erfc);
    functions!(unary: sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh);
    functions!(binary: minimum Min, maximum Max, powf Power, atan2 Atan2, copysign CopySign);

    pub(crate) fn is_nan(self) -> Self {
        if self.dtype().is_inexact() {
            self.differs(self)
        } else {
            Self::from(false).weak_if(self.is_weak())
        }
    }

    /// `sqrt(self² + other²)` in f64, without overflow in the squares.
    pub(crate) fn hypot(self, other: Self) -> Self {
        let (x, y) = (self.to(DType::F64).abs(), other.to(DType::F64).abs());
        let larger = x.maximum(y);
        // Powers of two scale exactly.
        let scale = match [self, other].iter().all(|it| it.dtype().bits() <= 32) {
            true => 1.0.into(),
            false => larger.greater(1e150).select(
                2f64.powi(-600),
                larger.less(1e-150).select(2f64.powi(600), 1.0),
            ),
        };
        let length = ((x * scale) * (x * scale) + (y * scale) * (y * scale)).sqrt() / scale;
        (x.equals(f64::INFINITY) | y.equals(f64::INFINITY)).select(f64::INFINITY, length)
    }

    /// Integer division that rounds toward negative infinity.
    pub(crate) fn floor_divide(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if let (Some(a), Some(b)) = (self.as_index(), divisor.as_index())
            && b.is_at_least(1)
        {
            return Self::from(a / b).weak_if(self.is_weak() && divisor.is_weak());
        }
        let (quotient, remainder) = (self / divisor, self % divisor);
        let rounded_up = remainder.differs(0) & (remainder.less(0) ^ divisor.less(0));
        rounded_up.select(quotient - 1, quotient)
    }

    /// Horner's rule, with the highest power's coefficient first.
    pub(crate) fn polynomial(self, coefficients: &[f64]) -> Self {
        let terms = coefficients
            .iter()
            .map(|&value| Self::from(value).to(self.dtype()));
        terms
            .reduce(|sum, term| sum.multiply_add(self, term))
            .unwrap_or(Self::zero(self.dtype()))
    }
}

/// Comparisons give a bool element. `==` is not one: it asks whether two formulas are the same.
macro_rules! comparisons {
    ($($type:ty),*) => {$(
        impl $type {
            pub(crate) fn equals(self, other: impl Into<Element>) -> Element {
                Element::compare(Predicate::Equal, self.into(), other.into())
            }

            pub(crate) fn differs(self, other: impl Into<Element>) -> Element {
                Element::compare(Predicate::NotEqual, self.into(), other.into())
            }

            pub(crate) fn less(self, other: impl Into<Element>) -> Element {
                Element::compare(Predicate::Less, self.into(), other.into())
            }

            pub(crate) fn at_most(self, other: impl Into<Element>) -> Element {
                Element::compare(Predicate::LessOrEqual, self.into(), other.into())
            }

            pub(crate) fn greater(self, other: impl Into<Element>) -> Element {
                other.into().less(self)
            }

            pub(crate) fn at_least(self, other: impl Into<Element>) -> Element {
                other.into().at_most(self)
            }

            /// Whether `0 <= self < size`.
            pub(crate) fn within(self, size: impl Into<Element>) -> Element {
                self.at_least(0) & self.less(size)
            }
        }
    )*};
}
comparisons!(Element, SymInt);
