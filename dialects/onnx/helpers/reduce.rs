//! Reductions, running totals and losses.

use super::{axes_or_all, divide, one_of, shapes};
use crate::front::passes::onnx::prelude::*;

/// Applies `reduce(x, axes, keep)` as the operands that all Reduce ops share ask.
pub(crate) fn over(
    x: Tensor,
    axes: Option<Tensor>,
    keepdims: i64,
    noop_with_empty_axes: i64,
    reduce: impl Fn(Tensor, &[i64], bool) -> Tensor,
) -> Tensor {
    let axes = axes.map(|axes| axes.constants("axes"));
    let axes = axes.filter(|axes| !axes.is_empty() || noop_with_empty_axes != 0);
    let axes = axes.or((noop_with_empty_axes != 0).then(Vec::new));
    let axes: Vec<i64> = axes_or_all(axes, x.rank())
        .into_iter()
        .map(|axis| axis as i64)
        .collect();
    // With no axes, the steps before and after the reduction still apply.
    match axes.is_empty() {
        true => reduce(x.unsqueeze(0), &[0], false).to(x.dtype()),
        false => reduce(x, &axes, keepdims != 0).to(x.dtype()),
    }
}

/// Integers as floats.
pub(crate) fn real(x: Tensor) -> Tensor {
    if x.dtype().is_float() {
        x
    } else {
        x.to(DType::F64)
    }
}

pub(crate) fn mean(x: Tensor, axes: &[i64], keep: bool) -> Tensor {
    if x.dtype().is_float() {
        return aten::mean_dim(x, axes, keep, None);
    }
    let count: SymInt = axes.iter().map(|&axis| x.size(axis)).product();
    divide(x.to(DType::I64).sum(axes, keep), count.max(1))
}

/// As [`mean`]. ONNX leaves that of no elements open, and ONNX Runtime makes it 0.
pub(crate) fn mean_or_zero(x: Tensor, axes: &[i64], keep: bool) -> Tensor {
    let count: SymInt = axes.iter().map(|&axis| x.size(axis)).product();
    match count.is_at_least(1) || !x.dtype().is_float() {
        true => mean(x, axes, keep),
        false => x.sum(axes, keep) / count.max(1),
    }
}

pub(crate) fn product(x: Tensor, axes: &[i64], keep: bool) -> Tensor {
    let mut axes = axes.to_vec();
    axes.sort_unstable();
    let step = |x: Tensor, &axis: &i64| aten::prod_dim_int(x, axis, keep, x.dtype());
    axes.iter().rev().fold(x, step)
}

/// The least or the greatest value of a dtype.
pub(crate) fn limit(dtype: DType, is_least: bool) -> Element {
    let unused = 64 - dtype.bits();
    match (dtype, is_least) {
        _ if dtype.is_float() => (f64::INFINITY * if is_least { -1.0 } else { 1.0 }).into(),
        (DType::Bool, _) => (!is_least).into(),
        (_, true) if dtype.is_signed() => (i64::MIN >> unused).into(),
        (_, false) if dtype.is_signed() => (i64::MAX >> unused).into(),
        (_, true) => 0.into(),
        (_, false) => ((u64::MAX >> unused) as i64).into(),
    }
}

/// Unlike PyTorch's, it is defined for no elements.
pub(crate) fn extreme(mut x: Tensor, axes: &[i64], keep: bool, is_maximum: bool) -> Tensor {
    for &axis in axes {
        let missing = (-x.size(axis) + 1).max(0);
        x = shapes::padded(
            x,
            &[x.axis(axis)],
            [0.into(), missing].into(),
            limit(x.dtype(), is_maximum),
        );
    }
    if is_maximum {
        aten::amax(x, axes, keep)
    } else {
        aten::amin(x, axes, keep)
    }
}

/// Unlike PyTorch's, it keeps the digits of a probability that is close to one.
pub(crate) fn log_softmax(x: Tensor, axis: i64) -> Tensor {
    let shifted = x - extreme(x, &[axis], true, true);
    let is_peak = shifted.equals(0);
    let others = is_peak.choose(0, aten::exp(shifted)).sum(&[axis], true);
    let ties = is_peak.to(shifted.dtype()).sum(&[axis], true) - 1;
    shifted - aten::log1p(others + ties)
}

/// The position that `first` finds along `axis`, from the start or from the end.
pub(crate) fn position(
    x: Tensor,
    axis: i64,
    from_end: i64,
    first: impl Fn(Tensor) -> Tensor,
) -> Tensor {
    match from_end {
        0 => first(x),
        _ => -first(aten::flip(x, [axis])) + (x.size(axis) - 1),
    }
}

/// CumSum and CumProd. An exclusive one starts with `identity`.
pub(crate) fn running(
    x: Tensor,
    axis: Tensor,
    [exclusive, reverse]: [i64; 2],
    identity: i64,
    scan: impl Fn(Tensor, usize) -> Tensor,
) -> Tensor {
    let axis = x.axis(axis.constant("axis"));
    let oriented = |x| {
        if reverse != 0 {
            aten::flip(x, [axis])
        } else {
            x
        }
    };
    let shift = i64::from(exclusive != 0);
    let shifted = shapes::padded(oriented(x), &[axis], [shift, 0].into(), identity);
    oriented(scan(shifted.narrow(axis, 0, x.size(axis)), axis))
}

pub(crate) fn likelihood_loss(
    logarithms: Tensor,
    target: Tensor,
    weight: Option<Tensor>,
    reduction: &str,
    ignored: Option<i64>,
) -> Tensor {
    let reduction = one_of(reduction, &["none", "mean", "sum"], "reduction");
    let ignored = ignored.unwrap_or(-SymInt::MAX_SIZE);
    aten::nll_loss_nd(
        logarithms,
        target.to(DType::I64),
        weight,
        reduction,
        ignored,
    )
}
