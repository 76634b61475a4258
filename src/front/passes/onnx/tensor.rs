//! The tensors of ONNX entries. Unlike a torch entry's, they can be made by torch ops alone.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use opsmith_runtime::{DType, Primitive};

use super::emit::{Source, with};
use super::prelude::aten;
use crate::ir::{Elements, TensorKind, TensorType};
use crate::loops::vocabulary::{self, Argument, FromValue, IntoValue, Returned, Value};
use crate::loops::{Dim, Dims, Element, SymInt, raise, refuse};

/// A value of the function, by its counterpart in the scratch graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tensor(pub(super) vocabulary::Tensor);

/// Constants.
impl Tensor {
    pub(super) fn made(scratch: vocabulary::Tensor, source: Source) -> Self {
        with(|emitter| {
            emitter.sources.insert(Self(scratch), source);
            emitter.foldable.insert(Self(scratch));
        });
        Self(scratch)
    }

    pub(super) fn literal(elements: &Elements) -> Self {
        let data = elements.tensor().unwrap_or_else(|error| raise(error));
        let elements = Elements {
            ty: TensorType::of(TensorKind::Builtin, &data),
            data: elements.data.clone(),
        };
        Self::made(vocabulary::constant(data), Source::Literal(elements))
    }

    pub(crate) fn from_values<T: Primitive>(shape: &[usize], values: &[T]) -> Self {
        let data =
            opsmith_runtime::Tensor::from_slice(shape, values).unwrap_or_else(|error| raise(error));
        Self::literal(&Elements::dense(data))
    }

    /// A vector of `float32`.
    pub(crate) fn from_floats(values: &[f64]) -> Self {
        let values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        Self::from_values(&[values.len()], &values)
    }

    pub(crate) fn scalar(value: impl Argument<Element>, dtype: DType) -> Self {
        aten::scalar_tensor(value, dtype, None, None, None)
    }

    pub(crate) fn full(
        shape: impl Into<Dims>,
        value: impl Argument<Element>,
        dtype: DType,
    ) -> Self {
        aten::full(shape.into(), value, dtype, None, None, None)
    }

    /// `0, 1, …` up to `count`, as `int64`.
    pub(crate) fn range(count: impl Into<SymInt>) -> Self {
        aten::arange(count.into(), DType::I64, None, None, None)
    }
}

/// What is known.
impl Tensor {
    pub(crate) fn dtype(self) -> DType {
        self.0.dtype()
    }

    pub(crate) fn shape(self) -> Dims {
        self.0.shape()
    }

    pub(crate) fn rank(self) -> usize {
        self.0.rank()
    }

    pub(crate) fn numel(self) -> SymInt {
        self.0.numel()
    }

    pub(crate) fn size(self, dim: impl Dim) -> SymInt {
        self.shape()[self.axis(dim)]
    }

    /// `dim` as a position in the shape. Unlike in PyTorch, a 0-d tensor has none.
    pub(crate) fn axis(self, dim: impl Dim) -> usize {
        if self.rank() == 0 {
            refuse!("a tensor of rank 0 has no axis {}", dim.signed());
        }
        self.0.axis(dim)
    }

    pub(crate) fn of_rank(self, ranks: std::ops::RangeInclusive<usize>, name: &str) -> Self {
        Self(self.0.of_rank(ranks, name))
    }
}

/// Short names for the ops that entries use most.
impl Tensor {
    pub(crate) fn to(self, dtype: DType) -> Self {
        match dtype == self.dtype() {
            true => self,
            false => aten::to_dtype(self, dtype, false, false, None),
        }
    }

    pub(crate) fn reshape(self, shape: impl Into<Dims>) -> Self {
        aten::view(self, shape.into())
    }

    /// The only element, as a 0-d tensor. `name` is the operand's.
    pub(crate) fn scalar_of(self, name: &str) -> Self {
        if self.numel().as_constant().is_some_and(|count| count != 1) {
            refuse!(
                "`{name}` must have one element, found the shape {}",
                self.shape()
            );
        }
        self.reshape(Dims::scalar())
    }

    /// This vector along `axis` of `rank` axes, so that it broadcasts over the others.
    pub(crate) fn along(self, axis: impl Dim, rank: usize) -> Self {
        self.reshape(Dims::from(vec![1; rank]).with(axis, self.numel()))
    }

    pub(crate) fn expand(self, shape: impl Into<Dims>) -> Self {
        aten::expand(self, shape.into(), false)
    }

    pub(crate) fn permute(self, order: &[impl Dim]) -> Self {
        aten::permute(
            self,
            order.iter().map(|dim| dim.signed()).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn transpose(self, first: impl Dim, second: impl Dim) -> Self {
        aten::transpose_int(self, first.signed(), second.signed())
    }

    pub(crate) fn unsqueeze(self, dim: impl Dim) -> Self {
        aten::unsqueeze(self, dim.signed())
    }

    pub(crate) fn select(self, dim: impl Dim, index: impl Into<SymInt>) -> Self {
        aten::select_int(self, dim.signed(), index.into())
    }

    pub(crate) fn narrow(
        self,
        dim: impl Dim,
        start: impl Into<SymInt>,
        length: impl Into<SymInt>,
    ) -> Self {
        match (start.into(), length.into()) {
            (start, length) if start.is(0) && length == self.size(dim) => self,
            (start, length) => aten::narrow(self, dim.signed(), start, length),
        }
    }

    /// With `indices`, of any shape, in place of the axis `dim`. Negative ones count from the end.
    pub(crate) fn take(self, dim: impl Dim, indices: Self) -> Self {
        let mut all = vec![None; self.axis(dim)];
        all.push(Some(indices));
        aten::index_tensor(self, all)
    }

    pub(crate) fn sum(self, dims: &[i64], keep: bool) -> Self {
        aten::sum_dim_intlist(self, dims, keep, self.dtype())
    }

    pub(crate) fn matmul(self, other: Self) -> Self {
        aten::matmul(self, other)
    }

    pub(crate) fn clamp(
        self,
        low: impl Argument<Option<Element>>,
        high: impl Argument<Option<Element>>,
    ) -> Self {
        aten::clamp(self, low, high)
    }

    /// `then` where these bools are true, and `otherwise` elsewhere.
    pub(crate) fn choose(self, then: impl Argument<Self>, otherwise: impl Argument<Self>) -> Self {
        aten::where_self(self, then, otherwise)
    }
}

macro_rules! comparisons {
    ($($method:ident => $op:ident),*) => {
        impl Tensor {$(
            pub(crate) fn $method(self, other: impl Argument<Self>) -> Self {
                aten::$op(self, other)
            }
        )*}
    };
}
comparisons!(equals => eq_tensor, differs => ne_tensor, less => lt_tensor, at_most => le_tensor);
comparisons!(greater => gt_tensor, at_least => ge_tensor);

macro_rules! operators {
    ($($trait:ident $method:ident: $op:ident($($rest:expr)?)),*) => {$(
        impl<T: Argument<Tensor>> $trait<T> for Tensor {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                aten::$op(self, other, $($rest)?)
            }
        }
    )*};
}
operators!(Add add: add_tensor(1), Sub sub: sub_tensor(1), Mul mul: mul_tensor(), Div div: div_tensor());
operators!(BitAnd bitand: logical_and(), BitOr bitor: logical_or());

impl Neg for Tensor {
    type Output = Self;

    fn neg(self) -> Self {
        aten::neg(self)
    }
}

impl Not for Tensor {
    type Output = Self;

    fn not(self) -> Self {
        aten::logical_not(self)
    }
}

impl IntoValue for Tensor {
    fn into_value(self) -> Value {
        Value::Tensor(self.0)
    }
}

impl FromValue for Tensor {
    fn expected() -> String {
        vocabulary::Tensor::expected()
    }

    fn from_value(value: &Value) -> Option<Self> {
        vocabulary::Tensor::from_value(value).map(Self)
    }
}

impl Returned for Tensor {
    fn into_values(self) -> Vec<Value> {
        vec![self.into_value()]
    }

    fn from_values(values: &[Value]) -> Self {
        Self::bind(&values[0], "result")
    }
}

impl Argument<Tensor> for Tensor {}
impl Argument<Option<Tensor>> for Tensor {}
impl Argument<Tensor> for SymInt {}
impl Argument<Tensor> for f64 {}
impl Argument<Tensor> for i64 {}
impl Argument<Tensor> for i32 {}
