//! Cholesky's factor, LU and triangular systems, a block of columns or rows at a time.
//!
//! A block first takes away all that the earlier ones contribute, as one product of matrices,
//! which is most of the work. The textbook loop then runs inside it. Both update in place.

use super::matrices::{batch, build, shorter_side, side};
use super::over_dim;
use crate::ops::prelude::*;

const BLOCK: i64 = 32;

/// `length` rows or columns from `start`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: SymInt,
    pub length: SymInt,
}

impl Span {
    /// From `start` up to `end`, which is at least `fewest` further. The length is a size of its
    /// own, which the schedule takes to be typical.
    pub(super) fn between(start: SymInt, end: SymInt, fewest: i64) -> Self {
        let length = (end - start).max(fewest).named();
        Self { start, length }
    }

    pub(super) fn end(self) -> SymInt {
        self.start + self.length
    }
}

/// Runs `body` on each block of `0..size` in turn.
pub(super) fn in_blocks(
    size: SymInt,
    initial: &[Tensor],
    body: impl FnOnce(Span, Vec<Tensor>) -> Vec<Tensor>,
) -> Vec<Tensor> {
    if size.is_at_most(BLOCK) {
        return body(Span::between(0.into(), size, 0), initial.to_vec());
    }
    repeat(size.ceil_div(BLOCK), initial, |block, state| {
        let start = block * BLOCK;
        let length = (size - start).clamp(1, BLOCK).named();
        body(Span { start, length }, state)
    })
}

/// Gives a value for an index of the batch, and a row and a column of the whole matrix.
pub(super) type Cells<'a> = &'a dyn Fn(Dims, SymInt, SymInt) -> Element;

/// `x` with `value(batch, row, column, old)` in a block of each matrix.
pub(super) fn with_block(
    x: Tensor,
    [rows, columns]: [Span; 2],
    value: impl FnOnce(Dims, SymInt, SymInt, Element) -> Element,
) -> Tensor {
    let corner = Dims::from(vec![0; x.rank() - 2]).then([rows.start, columns.start]);
    x.updated(
        corner,
        batch(x).then([rows.length, columns.length]),
        |point, old| {
            value(
                point.without_tail(2),
                rows.start + point.at(-2),
                columns.start + point.at(-1),
                old,
            )
        },
    )
}

/// `x` with `finish(batch, row, rest)` in a block, where `rest` is what is left of it
/// after the product of `left` and `right` over `inner`.
pub(super) fn less_product(
    x: Tensor,
    [rows, inner, columns]: [Span; 3],
    [left, right]: [Cells<'_>; 2],
    finish: impl FnOnce(Dims, SymInt, Element) -> Element,
) -> Tensor {
    let shape = batch(x).then([rows.length, columns.length]);
    let sums = reduce(BinaryOp::Add, shape, [inner.length], |index, step| {
        let (batch, step) = (index.without_tail(2), inner.start + step[0]);
        left(batch, rows.start + index.at(-2), step)
            * right(batch, step, columns.start + index.at(-1))
    });
    with_block(x, [rows, columns], |batch, row, column, old| {
        // A scatter cannot mix the parts of what it replaces, as a division would.
        let old = if x.dtype().is_complex() {
            x.cell(batch, row, column)
        } else {
            old
        };
        finish(
            batch,
            row,
            old - sums.cell(batch, row - rows.start, column - columns.start),
        )
    })
}

/// `x` after the blocks before `block` were taken from these rows and columns.
fn less_earlier(
    x: Tensor,
    block: Span,
    [rows, columns]: [Span; 2],
    factors: [Cells<'_>; 2],
) -> Tensor {
    if block.start.is(0) {
        return x;
    }
    let earlier = Span {
        start: 0.into(),
        length: block.start,
    };
    less_product(x, [rows, earlier, columns], factors, |_, _, rest| rest)
}

/// `x` with these rows solved in `columns`, given that the rows before are. The triangle is that
/// of `lower`, or else of `x` itself. Its diagonal is taken to be ones if it `is_unit`.
fn rows_solved(
    x: Tensor,
    [rows, columns]: [Span; 2],
    lower: Option<Tensor>,
    is_unit: bool,
) -> Tensor {
    let cells = |x: Tensor| move |batch, row, column| x.cell(batch, row, column);
    let x = less_earlier(
        x,
        rows,
        [rows, columns],
        [&cells(lower.unwrap_or(x)), &cells(x)],
    );
    repeat(rows.length, &[x], |step, x| {
        let (x, lower) = (x[0], lower.unwrap_or(x[0]));
        let own = Span {
            start: rows.start + step,
            length: 1.into(),
        };
        let spans = [
            own,
            Span {
                length: step,
                ..rows
            },
            columns,
        ];
        vec![less_product(
            x,
            spans,
            [&cells(lower), &cells(x)],
            |batch, row, rest| {
                if is_unit {
                    rest
                } else {
                    rest / lower.cell(batch, row, row)
                }
            },
        )]
    })[0]
}

/// `X` such that `A X = B`, reading only one triangle of `A`, and not its diagonal if `is_unit`.
pub(crate) fn substituted(a: Tensor, b: Tensor, is_upper: bool, is_unit: bool) -> Tensor {
    let size = require_equal(side(a), b.size(-2), "the row counts of the two sides,");
    // Backwards, an upper triangle is a lower one.
    let turned = |x: Tensor, dim: i64| match is_upper {
        true => x.view(x.shape(), |index| index.with(dim, size - 1 - index.at(dim))),
        false => x,
    };
    let (a, columns) = (
        turned(turned(a, -1), -2),
        Span {
            start: 0.into(),
            length: b.size(-1),
        },
    );
    let solved = in_blocks(size, &[turned(b, -2)], |rows, x| {
        vec![rows_solved(x[0], [rows, columns], Some(a), is_unit)]
    });
    turned(solved[0], -2)
}

/// `x` with `multipliers` in `rows` of the column `step`, and less their products with `beside`
/// in the columns of `block` after it.
fn column_eliminated(
    x: Tensor,
    [rows, block]: [Span; 2],
    step: SymInt,
    multipliers: Tensor,
    beside: &dyn Fn(Dims, SymInt) -> Element,
) -> Tensor {
    let later = map(batch(x).then([block.length]), |index| {
        let column = block.start + index.at(-1);
        column
            .greater(step)
            .guard(beside(index.without(-1), column), 0)
    });
    with_block(x, [rows, block], |batch, row, column, old| {
        let multiplier = multipliers.at(batch.then([row - rows.start]));
        let rest = (-multiplier).multiply_add(later.at(batch.then([column - block.start])), old);
        // In 32 bits, the test takes as many lanes as the floats do.
        let ahead = Element::from(column - step).to(DType::I32);
        ahead
            .greater(0)
            .select(rest, ahead.equals(0).select(multiplier, old))
    })
}

/// The lower Cholesky factor, from the lower triangle of `a`. A pivot that is not positive is NaN.
pub(super) fn lower_factor(a: Tensor) -> Tensor {
    let size = side(a);
    let factor = in_blocks(size, &[a], |block, x| {
        let x = x[0];
        let rows = Span::between(block.start, size, 1);
        let across = |batch, step, column| x.cell(batch, column, step).conjugate();
        let x = less_earlier(
            x,
            block,
            [rows, block],
            [&|batch, row, step| x.cell(batch, row, step), &across],
        );
        repeat(block.length, &[x], |step, x| {
            let (x, step) = (x[0], block.start + step);
            let rows = Span::between(step, size, 1);
            let column = map(batch(x).then([rows.length]), |index| {
                let (batch, row) = (index.without(-1), index.at(-1));
                let pivot = x.cell(batch, step, step).real();
                row.equals(0).select(pivot, x.cell(batch, step + row, step)) / pivot.sqrt()
            });
            let beside = |batch: Dims, at: SymInt| column.at(batch.then([at - step])).conjugate();
            vec![column_eliminated(x, [rows, block], step, column, &beside)]
        })
    })[0];
    build(a.shape(), |batch, row, column| {
        row.less(column).select(0, factor.cell(batch, row, column))
    })
}

/// Gaussian elimination with partial pivoting: `L` and `U` as LAPACK stores them, and its pivots.
pub(super) fn eliminated(a: Tensor) -> (Tensor, Tensor) {
    let (steps, height, width) = (shorter_side(a), a.size(-2), a.size(-1));
    let done = in_blocks(
        steps,
        &[a, full(batch(a).then([steps]), 0, DType::I32)],
        |block, state| {
            let x = state[0];
            let cells = |batch, row, column| x.cell(batch, row, column);
            let rows = Span::between(block.start, height, 1);
            let x = less_earlier(x, block, [rows, block], [&cells, &cells]);
            let mut state = repeat(block.length, &[x, state[1]], |step, state| {
                let step = block.start + step;
                let (x, best) = with_best_pivot(state[0], step);
                let rows = Span::between(step + 1, height, 0);
                let column = map(batch(x).then([rows.length]), |index| {
                    let (batch, row) = (index.without(-1), rows.start + index.at(-1));
                    let pivot = x.cell(batch, step, step);
                    x.cell(batch, row, step) / pivot.equals(0).select(1, pivot)
                });
                vec![
                    column_eliminated(x, [rows, block], step, column, &|batch, at| {
                        x.cell(batch, step, at)
                    }),
                    state[1].overwritten(best.map(|row| row + 1), |batch| batch.then([step])),
                ]
            });
            let columns = Span::between(block.end(), width, 0);
            if !columns.length.is(0) {
                state[0] = rows_solved(state[0], [block, columns], None, true);
            }
            state
        },
    );
    (done[0], done[1])
}

/// `x` with the row `step` swapped for the one from there on that is largest in that column, and
/// which that was.
fn with_best_pivot(x: Tensor, step: SymInt) -> (Tensor, Tensor) {
    let rows = Span::between(step, x.size(-2), 1);
    let sizes = map(batch(x).then([rows.length]), |index| {
        // LAPACK measures a complex pivot by the sum of its parts' sizes.
        let entry = x.cell(index.without(-1), step + index.at(-1), step);
        match entry.dtype().is_complex() {
            true => entry.real().abs() + entry.imaginary().abs(),
            false => entry.abs(),
        }
    });
    let best = over_dim(sizes, -1, false)
        .position_of(BinaryOp::Max, sizes)
        .map(|row| row + step);
    let row = |point: Dims, is_best: Element| {
        point.with(
            -2,
            is_best
                .select(best.at(point.without_tail(2)), step)
                .to_index(),
        )
    };
    let swapped = x.scatter(x.shape().with(-2, 2), |point, _| {
        (
            true.into(),
            row(point, point.at(-2).equals(0)),
            x.at(row(point, point.at(-2).equals(1))),
        )
    });
    (swapped, best)
}
