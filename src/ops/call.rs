//! How one entry runs another: by name, or through the arithmetic operators on tensors.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Literal, OpId, aten};
use crate::loops::vocabulary::{
    Argument, Element, IntoValue, Returned, SymInt, Tensor, Value, refuse,
};

/// Records an op in the graph being built. The arguments after `operands` take their defaults.
///
/// It refuses by unwinding, so call it inside [`catch`](crate::loops::catch).
pub(crate) fn call(op: OpId, operands: &[Value]) -> Vec<Value> {
    let Some(entry) = op.entry() else {
        refuse!("{op} has no entry")
    };
    let mut operands = operands.to_vec();
    for argument in op.schema().arguments.iter().skip(operands.len()) {
        let Some(default) = argument.default else {
            refuse!("{op} lacks its argument `{}`", argument.name)
        };
        operands.push(default.into_value());
    }
    super::trace::observed(op, operands, entry.lower)
}

impl IntoValue for Literal {
    fn into_value(self) -> Value {
        match self {
            Literal::None => Value::None,
            Literal::Bool(value) => value.into_value(),
            Literal::Int(value) => value.into_value(),
            Literal::Float(value) => value.into_value(),
            Literal::Str(text) => text.into_value(),
            Literal::Ints(values) => values.into_value(),
        }
    }
}

/// An operator with a tensor on the left, or on the right of a number. Of the integer types only
/// `i32` may stand on the left, so that the type of `1 - x` is known at once.
macro_rules! operator {
    ($trait:ident, $method:ident, $op:expr) => {
        impl<T: Argument<Tensor>> $trait<T> for Tensor {
            type Output = Tensor;

            fn $method(self, other: T) -> Tensor {
                Returned::from_values(&call($op, &[self.into_value(), other.into_value()]))
            }
        }
        operator!($trait, $method, $op, for i32, f64, Element, SymInt);
    };
    ($trait:ident, $method:ident, $op:expr, for $($number:ty),*) => {$(
        impl $trait<Tensor> for $number {
            type Output = Tensor;

            fn $method(self, other: Tensor) -> Tensor {
                Returned::from_values(&call($op, &[self.into_value(), other.into_value()]))
            }
        }
    )*};
}

operator!(Add, add, aten::ADD_TENSOR);
operator!(Sub, sub, aten::SUB_TENSOR);
operator!(Mul, mul, aten::MUL_TENSOR);
operator!(Div, div, aten::DIV_TENSOR);

impl Neg for Tensor {
    type Output = Tensor;

    fn neg(self) -> Tensor {
        Returned::from_values(&call(aten::NEG, &[self.into_value()]))
    }
}
