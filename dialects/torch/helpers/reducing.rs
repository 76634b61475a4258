//! Sums, extremes, moments and norms over some dimensions of a tensor.

use super::math::widest;
use crate::ops::prelude::*;

/// An f32 sum of more terms than this is kept in f64. A back end may add in sequence, and its
/// error then grows with the count, which that of PyTorch's cascaded sum does not.
const LONGEST_F32_SUM: i64 = 1 << 14;

/// The reduction of `x` over `dims`, where no list and an empty list both mean every dim.
pub(crate) fn over_dims(x: Tensor, dims: impl Into<Option<Vec<i64>>>, keep: bool) -> Reduction {
    Reduction::or_all(x.shape(), &dims.into().unwrap_or_default(), keep)
}

/// The reduction of `x` over one dim, or over all of them.
pub(crate) fn over_dim(x: Tensor, dim: impl Into<Option<i64>>, keep: bool) -> Reduction {
    Reduction::or_all(x.shape(), dim.into().as_slice(), keep)
}

/// The dtype of a sum or a product of `x`, unless the caller asks for another.
pub(crate) fn total_dtype(x: Tensor, asked: Option<DType>) -> DType {
    asked.unwrap_or(if x.dtype().is_inexact() {
        x.dtype()
    } else {
        DType::I64
    })
}

/// The dtype in which a running total of `dtype` is kept. PyTorch's CPU scans widen f32 too.
pub(crate) fn running_dtype(dtype: DType) -> DType {
    if dtype.part() == DType::F32 {
        widest(dtype)
    } else {
        dtype.opmath()
    }
}

/// `dtype`, which must be a float type. `name` is the argument's.
pub(crate) fn float_dtype(dtype: DType, name: &str) -> DType {
    if !dtype.is_float() {
        refuse!("`{name}` must have a floating-point dtype, found {dtype}");
    }
    dtype
}

/// As [`float_dtype`], for an op that takes complex numbers too.
pub(crate) fn inexact_dtype(dtype: DType, name: &str) -> DType {
    float_dtype(dtype.part(), name);
    dtype
}

impl Reduction {
    /// How many elements go into each result.
    pub(crate) fn count(&self) -> SymInt {
        self.steps().product()
    }

    /// This reduction, for an op that has no value over nothing.
    pub(crate) fn non_empty(self) -> Self {
        for size in self.steps() {
            require(size.at_least(1), "a reduced dimension must not be empty");
        }
        self
    }

    /// The sum of `term(source index)`, in the term's dtype or a wider one.
    pub(crate) fn sum(&self, term: impl FnOnce(Dims) -> Element) -> Tensor {
        let is_long = !self.count().is_at_most(LONGEST_F32_SUM);
        self.apply(BinaryOp::Add, |index| match term(index) {
            term if is_long && term.dtype().is_inexact() => term.to(widest(term.dtype())),
            term => term,
        })
    }

    /// The least or the greatest element of `x`, which is NaN if any is.
    pub(crate) fn extreme(self, op: BinaryOp, x: Tensor) -> Tensor {
        self.non_empty()
            .apply(op, |index| x.at(index))
            .to(x.dtype())
    }

    /// `any` for `Or`, `all` for `And`. Bytes give bytes, as they did before PyTorch had bools.
    pub(crate) fn truth(&self, op: BinaryOp, x: Tensor) -> Tensor {
        let dtype = if x.dtype() == DType::U8 {
            DType::U8
        } else {
            DType::Bool
        };
        self.apply(op, |index| x.at(index).to(DType::Bool))
            .to(dtype)
    }

    /// The `order`-norm of the floats `x`.
    pub(crate) fn norm(self, x: Tensor, order: f64) -> Tensor {
        let size = |index| x.at(index).abs();
        let norm = match order {
            0.0 => self.sum(|index| x.at(index).differs(0).to(x.dtype().part())),
            // A power of the only element could overflow.
            _ if self.count().is(1) => self.sum(size),
            f64::INFINITY => self.non_empty().apply(BinaryOp::Max, size),
            f64::NEG_INFINITY => self.non_empty().apply(BinaryOp::Min, size),
            1.0 => self.sum(size),
            2.0 => self
                .sum(|index| x.at(index).squared_abs())
                .map(Element::sqrt),
            _ => {
                let over = if order < 0.0 { self.non_empty() } else { self };
                over.sum(|index| size(index).powf(order))
                    .map(|sum| sum.powf(1.0 / order))
            }
        };
        norm.to(x.dtype().part())
    }
}

/// The order of a norm, which picks its formula.
pub(crate) fn norm_order(order: Element) -> f64 {
    (order.as_f64()).unwrap_or_else(|| refuse!("the order of a norm must be a constant"))
}

/// `x` as a norm with the argument `dtype` reads it.
pub(crate) fn norm_operand(x: Tensor, dtype: Option<DType>) -> Tensor {
    let own = inexact_dtype(x.dtype(), "self");
    let dtype = dtype.unwrap_or(own);
    if own.promote(dtype) != dtype {
        refuse!("a norm in {dtype} would narrow its {own} input");
    }
    x.to(dtype)
}

/// The variance and the mean of `x`, in f64 as PyTorch's CPU kernel computes them: in f32 a large
/// mean would swamp a small variance.
pub(crate) fn variance_and_mean(
    x: Tensor,
    dims: Option<Vec<i64>>,
    correction: Option<Element>,
    keep: bool,
) -> (Tensor, Tensor) {
    let wide = widest(inexact_dtype(x.dtype(), "self"));
    let count = over_dims(x, dims.clone(), keep).count();
    let mean = |keep: bool| aten::mean_dim(x, dims.clone(), keep, wide);
    let kept = mean(true);
    let deviation = x - kept;
    let squares = aten::sum_dim_intlist(squared(deviation), dims.clone(), keep, None);
    let freedom = Element::from(count).to(DType::F64) - correction.unwrap_or(1.into());
    (
        squares / freedom.maximum(0),
        if keep { kept } else { mean(false) },
    )
}

fn squared(x: Tensor) -> Tensor {
    match x.dtype().is_complex() {
        true => x.map(Element::squared_abs),
        false => x * x,
    }
}

/// `x` scaled so that no slice along `dim` for which `applies` has a norm above `limit`.
pub(crate) fn with_limited_norms(
    x: Tensor,
    dim: i64,
    order: f64,
    limit: Element,
    applies: impl FnOnce(SymInt) -> Element,
) -> Tensor {
    let others: Vec<usize> = (0..x.rank()).filter(|&axis| axis != x.axis(dim)).collect();
    let norms = Reduction::new(x.shape(), &others, false).norm(x.to_opmath(), order);
    map(x.shape(), |index| {
        let (norm, value) = (norms.at([index.at(dim)]), x.at(index));
        let scaled = value * (limit.to(norm.dtype()) / (norm + 1e-7));
        (applies(index.at(dim)) & norm.greater(limit)).select(scaled.to(x.dtype()), value)
    })
}

/// The running `op` of `x` along `dim`.
pub(crate) fn cumulative(op: BinaryOp, x: Tensor, dim: i64, dtype: Option<DType>) -> Tensor {
    let dtype = total_dtype(x, dtype);
    let wide = running_dtype(dtype);
    let [totals] = scan_along(x.shape(), dim, [identity_of(op, wide)], |index, [total]| {
        [Element::binary(
            op,
            total,
            x.at(index).converted(dtype).to(wide),
        )]
    });
    totals.to(dtype)
}

/// The running `Min` or `Max` of `x`, and where it was last seen.
pub(crate) fn cumulative_extreme(op: BinaryOp, x: Tensor, dim: i64) -> (Tensor, Tensor) {
    let initial = [identity_of(op, x.dtype()), 0.into()];
    let [values, places] = scan_along(x.shape(), dim, initial, |index, [best, place]| {
        let next = x.at(index);
        let ties_or_wins = if op == BinaryOp::Max {
            next.at_least(best)
        } else {
            next.at_most(best)
        };
        let takes = next.is_nan() | ties_or_wins;
        [takes.select(next, best), takes.select(index.at(dim), place)]
    });
    (values, places)
}

/// The value that the reorderable `op` starts from.
pub(crate) fn identity_of(op: BinaryOp, dtype: DType) -> Element {
    Element::constant(
        dtype,
        op.identity(dtype.part()).expect("the op can be reordered"),
    )
}

/// A reduction of `prims`. It keeps its operand's dtype unless it is given another.
pub(crate) fn primitive_reduction(
    x: Tensor,
    dims: Option<Vec<i64>>,
    dtype: Option<DType>,
    apply: impl FnOnce(Tensor, Reduction) -> Tensor,
) -> Tensor {
    let x = x.to(dtype.unwrap_or(x.dtype()));
    apply(x, over_dims(x, dims, false)).to(x.dtype())
}
