//! What losses share: their reductions, and the treatment of class targets.

use super::{math, over_dim};
use crate::ops::prelude::*;

/// The values of a `reduction` argument.
const NONE: i64 = 0;
const MEAN: i64 = 1;
const SUM: i64 = 2;

pub(crate) fn floating(tensor: Tensor) -> Tensor {
    tensor.to(tensor.dtype().or_float())
}

/// An optional weight.
pub(crate) fn or_one(weight: Option<Tensor>) -> Tensor {
    weight.unwrap_or_else(|| Tensor::wrapping(1))
}

/// The tensors broadcast together in the dtype to compute in, and the dtype to return.
pub(crate) fn widened<const N: usize>(tensors: [Tensor; N]) -> ([Tensor; N], DType) {
    let dtype = result_type(&tensors.map(Value::Tensor));
    (math::broadcast(tensors, dtype.opmath()), dtype)
}

fn total(tensor: Tensor) -> Element {
    over_dim(tensor, None, false)
        .sum(|index| tensor.at(index))
        .item()
}

/// Applies `reduction`, where a mean divides by `count`.
fn reduced_by(losses: Tensor, reduction: i64, count: Element, dtype: DType) -> Tensor {
    match reduction {
        NONE => losses.to(dtype),
        MEAN if !dtype.is_float() => refuse!("a mean needs floats, found {dtype}"),
        MEAN => full(Dims::scalar(), total(losses) / count, dtype),
        SUM if !dtype.is_float() => full(Dims::scalar(), total(losses.to(DType::I64)), DType::I64),
        SUM => full(Dims::scalar(), total(losses), dtype),
        _ => refuse!("`reduction` must be 0 (none), 1 (mean) or 2 (sum), found {reduction}"),
    }
}

fn reduced(losses: Tensor, reduction: i64, dtype: DType) -> Tensor {
    reduced_by(losses, reduction, losses.numel().into(), dtype)
}

/// A loss for each element of the broadcast operands, then `reduction`.
pub(crate) fn elementwise<const N: usize>(
    operands: [Tensor; N],
    reduction: i64,
    loss: impl FnOnce([Element; N]) -> Element,
) -> Tensor {
    let (operands, dtype) = widened(operands);
    let losses = map(operands[0].shape(), |index| {
        loss(operands.map(|operand| operand.at(index)))
    });
    reduced(losses, reduction, dtype.part())
}

/// The gradient of an [`elementwise`] loss by its first operand, from the `slope` of each element's.
pub(crate) fn slopes<const N: usize>(
    by_result: Tensor,
    operands: [Tensor; N],
    reduction: i64,
    slope: impl FnOnce([Element; N]) -> Element,
) -> Tensor {
    let (operands, dtype) = widened(operands);
    let shape = broadcast_shapes([operands[0].shape(), by_result.shape()]);
    let count = if reduction == MEAN {
        operands[0].numel()
    } else {
        1.into()
    };
    map(shape, |index| {
        let slope = slope(operands.map(|operand| operand.at_broadcast(index, shape)));
        (slope * by_result.at_broadcast(index, shape) / count).to(dtype)
    })
}

/// Scores are `[classes]` or `[batch, classes, ...]`.
pub(crate) fn class_axis(scores: Tensor) -> usize {
    usize::from(scores.of_rank(1..=usize::MAX, "self").rank() > 1)
}

/// A weight for each class, which is 1 where none is given.
fn class_weights(weight: Option<Tensor>, classes: SymInt, dtype: DType) -> Tensor {
    let Some(weight) = weight else {
        return full([classes], 1, dtype);
    };
    require_equal(
        weight.numel(),
        classes,
        "the numbers of weights and of classes",
    );
    weight.reshaped([classes]).to(dtype)
}

/// The loss for targets that are class numbers, and the total weight of those not ignored.
pub(crate) fn negative_log_likelihood(
    scores: Tensor,
    target: Tensor,
    weight: Option<Tensor>,
    reduction: i64,
    ignored: SymInt,
    smoothing: f64,
    dtype: DType,
) -> (Tensor, Tensor) {
    let (axis, scores) = (class_axis(scores), scores.to_opmath());
    let (shape, classes) = (scores.shape().without(axis), scores.size(axis));
    let target = if shape.is_empty() {
        target.reshaped(shape)
    } else {
        target
    };
    require_same_shape(
        shape,
        target.shape(),
        "the scores without their classes and the target",
    );
    let weights = class_weights(weight, classes, scores.dtype());
    let counts = |index: Dims| target.at(index).to(DType::I64).differs(ignored);
    let class = |index: Dims| counts(index).select(target.at(index), 0).checked(classes);
    let term =
        |index: Dims, class: SymInt| -scores.at(index.inserted(axis, class)) * weights.at([class]);
    let spread = (smoothing > 0.0).then(|| {
        reduce(BinaryOp::Add, shape, [classes], |index, step| {
            term(index, step[0])
        })
    });
    let losses = map(shape, |index| {
        let own = term(index, class(index));
        let loss = spread.map_or(own, |spread| {
            own * (1.0 - smoothing) + spread.at(index) * smoothing / classes
        });
        counts(index).select(loss, 0)
    });
    let count = total(map(shape, |index| {
        counts(index).select(weights.at([class(index)]), 0)
    }));
    // PyTorch does not total the weights of a batch that it does not reduce.
    let reported = if reduction == NONE && axis == 1 {
        0.into()
    } else {
        count
    };
    (
        reduced_by(losses, reduction, count, dtype),
        full(Dims::scalar(), reported, dtype),
    )
}

/// The loss for targets that are probabilities.
pub(crate) fn soft_cross_entropy(
    scores: Tensor,
    target: Tensor,
    weight: Option<Tensor>,
    reduction: i64,
    smoothing: f64,
    dtype: DType,
) -> Tensor {
    let axis = class_axis(scores);
    let shape = require_same_shape(
        scores.shape(),
        target.shape(),
        "the scores and the target probabilities",
    );
    let weights = class_weights(weight, shape[axis], dtype.opmath());
    let losses = Reduction::new(shape, &[axis], false).apply(BinaryOp::Add, |index| {
        let share = target.at(index).to(dtype.opmath()) * (1.0 - smoothing)
            + Element::from(smoothing).to(dtype.opmath()) / shape[axis];
        -scores.at(index) * share * weights.at([index[axis]])
    });
    reduced(losses, reduction, dtype)
}

/// Scores of rank 2 or less, as `[batch, classes]`.
fn as_rows(scores: Tensor) -> Tensor {
    let batch = if scores.of_rank(0..=2, "self").rank() == 2 {
        scores.size(0)
    } else {
        1.into()
    };
    scores.reshaped([batch, scores.size(-1)]).to_opmath()
}

pub(crate) fn multi_margin(
    scores: Tensor,
    target: Tensor,
    power: Element,
    margin: Element,
    weight: Option<Tensor>,
    reduction: i64,
) -> Tensor {
    require(power.equals(1) | power.equals(2), "`p` must be 1 or 2");
    let rows = as_rows(scores);
    let (batch, classes) = (rows.size(0), rows.size(1));
    let targets = target.of_rank(0..=1, "target").reshaped([batch]);
    let weights = class_weights(weight, classes, rows.dtype());
    let sums = reduce(BinaryOp::Add, [batch], [classes], |row, other| {
        let class = targets.at(row).checked(classes);
        let gap = margin.to(rows.dtype()) - rows.at(row.then([class])) + rows.at(row.then(other));
        (other[0].differs(class) & gap.greater(0)).select(
            power.equals(1).select(gap, gap * gap) * weights.at([class]),
            0,
        )
    });
    reduced(
        sums.map(|sum| sum / classes).reshaped(target.shape()),
        reduction,
        scores.dtype(),
    )
}

/// The loss, and which classes are targets. Each row of `target` lists classes up to its first -1.
pub(crate) fn multilabel_margin(
    scores: Tensor,
    target: Tensor,
    reduction: i64,
) -> (Tensor, Tensor) {
    let rows = as_rows(scores);
    let (shape, classes) = (rows.shape(), rows.size(1));
    let targets = target.reshaped(shape);
    let [listed] = scan_along(shape, 1, [true.into()], |index, [so_far]| {
        [so_far & targets.at(index).at_least(0)]
    });
    let class = |index: Dims| {
        targets
            .at(index)
            .equals(-1)
            .select(0, targets.at(index))
            .checked(classes)
    };
    let is_target = full(shape, false, DType::Bool).scatter(shape, |index, _| {
        (listed.at(index), index.with(1, class(index)), true.into())
    });
    let sums = reduce(
        BinaryOp::Add,
        [shape[0]],
        [classes, classes],
        |row, pair| {
            let (place, other) = (row.then([pair[0]]), row.then([pair[1]]));
            let gap = 1.0 - rows.at(row.then([class(place)])) + rows.at(other);
            (listed.at(place) & !is_target.at(other) & gap.greater(0)).select(gap, 0)
        },
    );
    let losses = sums
        .map(|sum| sum / classes)
        .reshaped(scores.shape().without_tail(1));
    (
        reduced(losses, reduction, scores.dtype()),
        is_target.reshaped(target.shape()).to(scores.dtype()),
    )
}
