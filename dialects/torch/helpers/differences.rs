//! Finite differences, the trapezoid rule and covariance.

use super::{at_least_rank, distinct_axes, float_dtype, joined, math, running_dtype};
use crate::ops::prelude::*;

/// Each difference of a higher order is a node of its own.
const HIGHEST_ORDER: i64 = 1024;

/// `x` without its last element along `dim`, and without its first.
fn neighbours(x: Tensor, dim: impl Dim) -> (Tensor, Tensor) {
    let length = (x.of_rank(1..=usize::MAX, "self").size(dim) - 1).max(0);
    (x.narrowed(dim, 0, length), x.narrowed(dim, 1, length))
}

/// `torch.diff`, of the `parts` joined along `dim`.
pub(crate) fn differences(parts: &[Tensor], order: i64, dim: i64) -> Tensor {
    let x = joined(parts, dim);
    let order = i128::from(order).min(x.size(dim).range().max);
    if !(0..=HIGHEST_ORDER.into()).contains(&order) {
        refuse!("the order of a difference must be from 0 to {HIGHEST_ORDER}, found {order}");
    }
    (0..order).fold(x, |x, _| {
        let (left, right) = neighbours(x, dim);
        map(left.shape(), |index| {
            (right.at(index) - left.at(index)).to(x.dtype())
        })
    })
}

/// How the samples along one dimension are placed.
#[derive(Clone, Copy)]
pub(crate) enum Spacing {
    Even(Element),
    At(Tensor),
}

/// The area under `y` along `dim`: all of it, or up to each sample if it `is_cumulative`.
pub(crate) fn trapezoid_rule(y: Tensor, spacing: Spacing, dim: i64, is_cumulative: bool) -> Tensor {
    require(y.dtype() != DType::Bool, "bools cannot be integrated");
    if y.size(dim).is(0) && !is_cumulative {
        return full(y.shape().without(dim), 0, y.dtype());
    }
    let (left, right) = neighbours(y.to_opmath(), dim);
    let (axis, sums) = (y.axis(dim), left + right);
    let (areas, dtype) = match spacing {
        Spacing::Even(step) => (sums * step, y.dtype()),
        Spacing::At(mut x) => {
            if x.rank() == 1 {
                require_equal(
                    x.numel(),
                    y.size(axis),
                    "the counts of positions and samples",
                );
                x = x.reshaped(Dims::from(vec![1; y.rank()]).with(axis, x.numel()));
            }
            let ones = Dims::from(vec![1; y.rank().saturating_sub(x.rank())]);
            let (before, after) = neighbours(x.to_opmath().reshaped(ones.then(x.shape())), axis);
            (sums * (after - before), y.dtype().promote(x.dtype()))
        }
    };
    let doubled = match is_cumulative {
        true => aten::cumsum(areas, axis, None),
        false => aten::sum_dim_intlist(areas, [axis], false, None),
    };
    (doubled / 2.0).to(dtype.or_float())
}

/// `torch.gradient` along each of `dims`, or of all of them. `spacing` is told how many those are.
pub(crate) fn gradients(
    x: Tensor,
    dims: Option<Vec<i64>>,
    spacing: impl FnOnce(usize) -> Vec<Spacing>,
    edge_order: i64,
) -> Vec<Tensor> {
    let axes = dims.map_or_else(
        || (0..x.rank()).collect(),
        |dims| distinct_axes(x.rank(), &dims),
    );
    let spacings = spacing(axes.len());
    require_equal(
        spacings.len(),
        axes.len(),
        "the counts of spacings and dimensions",
    );
    require(matches!(edge_order, 1 | 2), "`edge_order` must be 1 or 2");
    require(
        !matches!(x.dtype(), DType::U8 | DType::Bool),
        "u8 and bool tensors have no gradient",
    );
    axes.into_iter()
        .zip(spacings)
        .map(|(axis, spacing)| gradient(x, axis, spacing, edge_order))
        .collect()
}

/// The slope of the parabola through each sample and its two nearest neighbours; at the ends, for
/// an `edge_order` of 1, that of a line.
fn gradient(x: Tensor, axis: usize, spacing: Spacing, edge_order: i64) -> Tensor {
    let last = x.size(axis) - 1;
    require(
        last.at_least(edge_order),
        "a gradient needs more samples than `edge_order`",
    );
    let dtype = match spacing {
        Spacing::Even(_) => x.dtype().or_float(),
        Spacing::At(places) => {
            require_equal(
                places.of_rank(1..=1, "spacing").numel(),
                last + 1,
                "the counts of positions and samples",
            );
            x.dtype().promote(places.dtype()).or_float()
        }
    };
    map(x.shape(), |index| {
        let own = index.at(axis);
        let value = |at: SymInt| x.at(index.with(axis, at)).to(dtype.opmath());
        let gap = |from: SymInt, to: SymInt| match spacing {
            Spacing::Even(step) => step.to(dtype.opmath()) * (to - from),
            Spacing::At(places) => (places.at([to]) - places.at([from])).to(dtype.opmath()),
        };
        let chord = |from: SymInt, to: SymInt| (value(to) - value(from)) / gap(from, to);
        let middle = own.clamp(1, last - 1);
        let (before, after) = (middle - 1, (middle + 1).min(last));
        let bend = (chord(middle, after) - chord(before, middle)) / gap(before, after);
        let parabola = chord(before, middle) + bend * (gap(before, own) + gap(middle, own));
        let is_even = matches!(spacing, Spacing::Even(_));
        let is_chord = (own.equals(0) | own.equals(last)).select(edge_order == 1, is_even);
        is_chord
            .select(chord((own - 1).max(0), (own + 1).min(last)), parabola)
            .to(dtype)
    })
}

/// `torch.cov`, as a matrix even for one variable and unrounded, and the result's dtype.
pub(crate) fn covariance(
    x: Tensor,
    correction: i64,
    frequencies: Option<Tensor>,
    weights: Option<Tensor>,
) -> (Tensor, DType) {
    require(x.dtype() != DType::Bool, "bools have no covariance");
    let dtype = weights
        .map_or(x.dtype(), |weights| {
            x.dtype().promote(float_dtype(weights.dtype(), "aweights"))
        })
        .or_float();
    require(
        frequencies.is_none_or(|counts| counts.dtype().is_integer()),
        "`fweights` must hold integers",
    );
    let wide = running_dtype(dtype);
    let x = at_least_rank(x.of_rank(0..=2, "self"), 2).to(wide);
    let factor = |given: Option<Tensor>, name: &str| {
        let given = given.map_or_else(
            || full([x.size(1)], 1, wide.part()),
            |given| given.of_rank(1..=1, name).to(wide.part()),
        );
        require_equal(
            given.numel(),
            x.size(1),
            "the counts of weights and observations",
        );
        require(
            math::holds_everywhere(given.map(|weight| weight.at_least(0))),
            format!("`{name}` must not be negative"),
        );
        given
    };
    let reliability = factor(weights, "aweights");
    let each = factor(frequencies, "fweights") * reliability;
    let total = aten::sum(each, None);
    if frequencies.or(weights).is_some() {
        require(total.item().differs(0), "the weights add up to zero");
    }
    let centred = x - aten::sum_dim_intlist(x * each, [1], true, None) / total;
    let lost = weights.map_or(1.into(), |_| {
        (aten::sum(each * reliability, None) / total).item()
    });
    let freedom = (total.item() - lost * correction).maximum(0);
    let weighted = centred * each;
    let products = reduce(
        BinaryOp::Add,
        [x.size(0); 2],
        [x.size(1)],
        |pair, sample| {
            centred.at([pair[0], sample[0]]) * weighted.at([pair[1], sample[0]]).conjugate()
        },
    );
    (products.map(|sum| sum / freedom), dtype)
}
