//! Distances between the rows of tensors.

use super::math;
use crate::ops::prelude::*;

/// For each index of `shape`, the `p`-norm of `term(index, step)` over `steps`.
pub(crate) fn norm(
    shape: Dims,
    steps: Dims,
    p: f64,
    term: impl FnOnce(Dims, Dims) -> Element,
) -> Tensor {
    let size = |index, step| {
        let term: Element = term(index, step);
        let term = term.to(term.dtype().or_float());
        if p == 2.0 && term.dtype().is_float() {
            term
        } else {
            term.abs()
        }
    };
    let raised = |x: Element, power: f64| math::simplified_power(x, power.into());
    match p {
        f64::INFINITY => reduce(BinaryOp::Max, shape, steps, size).map(|x| x.maximum(0)),
        f64::NEG_INFINITY => reduce(BinaryOp::Min, shape, steps, size),
        0.0 => reduce(BinaryOp::Add, shape, steps, |index, step| {
            let size = size(index, step);
            size.differs(0).to(size.dtype())
        }),
        _ => reduce(BinaryOp::Add, shape, steps, |index, step| {
            raised(size(index, step), p)
        })
        .map(|sum| raised(sum, 1.0 / p)),
    }
}

/// Between each row of `a` and the same row of `b`, which has the same shape.
pub(crate) fn pairwise([a, b]: [Tensor; 2], p: f64, eps: f64, keep_dims: bool) -> Tensor {
    let rows = Reduction::new(a.shape(), &[-1], keep_dims);
    norm(rows.shape(), rows.steps(), p, |index, step| {
        let source = rows.source(index, step);
        a.at(source) - b.at(source) + eps
    })
}

/// The dot products a·b, a·a and b·b.
pub(crate) fn products(rows: &Reduction, a: Tensor, b: Tensor) -> [Tensor; 3] {
    [(a, b), (a, a), (b, b)]
        .map(|(a, b)| rows.apply(BinaryOp::Add, |index| a.at(index) * b.at(index)))
}

fn check(points: Tensor, p: f64) {
    require(p >= 0.0, "`p` must not be negative");
    require(
        points.dtype().is_float(),
        format!("expected floats, found {}", points.dtype()),
    );
}

/// Between every row of `a` and every row of `b`, for each matrix of a batch.
pub(crate) fn all_pairs(a: Tensor, b: Tensor, p: f64) -> Tensor {
    check(a, p);
    let (a, b) = (
        a.of_rank(2..=usize::MAX, "x1"),
        b.of_rank(2..=usize::MAX, "x2"),
    );
    let width = require_equal(a.size(-1), b.size(-1), "the numbers of columns");
    let batch = broadcast_shapes([a, b].map(|points| points.shape().without_tail(2)));
    let [first, second] = [a, b].map(|points| {
        points
            .broadcast_to(batch.then(points.shape().tail(2)))
            .to_opmath()
    });
    let difference = |index: Dims, step: Dims| {
        first.at(index.without(-1).then(step)) - second.at(index.without(-2).then(step))
    };
    norm(
        batch.then([a.size(-2), b.size(-2)]),
        [width].into(),
        p,
        difference,
    )
    .to(a.dtype())
}

/// Between every row and each later one.
pub(crate) fn upper_pairs(points: Tensor, p: f64) -> Tensor {
    check(points, p);
    let count = points.of_rank(2..=2, "self").size(0);
    let pairs = aten::triu_indices(count, count, 1, None, None, None, None);
    let point = |side: i64, pair: Dims, step: Dims| {
        points.at([pairs.at([side.into(), pair[0]]).to_index(), step[0]])
    };
    let shape = Dims::from([count * (count - 1).max(0) / 2]);
    norm(shape, [points.size(1)].into(), p, |pair, step| {
        point(0, pair, step) - point(1, pair, step)
    })
    .to(points.dtype())
}
