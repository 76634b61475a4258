//! Householder's reflections: QR, and the banded forms that give eigenvalues and singular values.

use super::factors::{Span, in_blocks, less_product, substituted, with_block};
use super::math::widest;
use super::matrices::{batch, build, product, shorter_side, transposed_if};
use crate::ops::prelude::*;

/// `I - scale v vᴴ`, whose adjoint turns a vector into `first` and zeros. The signs are LAPACK's.
struct Reflection {
    /// It starts with a one.
    vector: Tensor,
    scale: Tensor,
    first: Tensor,
    span: Span,
}

impl Reflection {
    /// For these rows of a `column` of each matrix.
    fn of(x: Tensor, span: Span, column: SymInt) -> Self {
        let value =
            |batch: Dims, at: SymInt| x.cell(batch, span.start + at, column).to(widest(x.dtype()));
        let below = reduce(BinaryOp::Add, batch(x), [span.length - 1], |batch, at| {
            value(batch, at[0] + 1).squared_abs()
        });
        let reflects =
            |batch| below.at(batch).differs(0) | value(batch, 0.into()).imaginary().differs(0);
        let first = map(batch(x), |batch| {
            let old = value(batch, 0.into());
            let length = (old.squared_abs() + below.at(batch)).sqrt();
            reflects(batch).select(-length.copysign(old.real()), old)
        });
        let excess = |batch: Dims| value(batch, 0.into()) - first.at(batch);
        let scale = map(batch(x), |batch| {
            reflects(batch).select(-excess(batch) / first.at(batch), 0)
        });
        let vector = map(batch(x).then([span.length]), |index| {
            let (batch, at) = (index.without(-1), index.at(-1));
            (at.greater(0) & reflects(batch)).select(value(batch, at) / excess(batch), at.equals(0))
        });
        let [vector, scale, first] = [vector, scale, first].map(|part| part.to(x.dtype()));
        Self {
            vector,
            scale,
            first,
            span,
        }
    }

    /// The vector's element for a row of the whole matrix.
    fn at(&self, batch: Dims, row: SymInt) -> Element {
        self.vector.at(batch.then([row - self.span.start]))
    }

    /// What the adjoint takes from these `columns` of `x`, for each unit of the vector.
    fn shares(&self, x: Tensor, columns: Span) -> impl Fn(Dims, SymInt) -> Element + use<> {
        let dots = reduce(
            BinaryOp::Add,
            batch(x).then([columns.length]),
            [self.span.length],
            |index, at| {
                let (batch, row) = (index.without(-1), self.span.start + at[0]);
                self.at(batch, row).conjugate() * x.cell(batch, row, columns.start + index.at(-1))
            },
        );
        let shares = map(dots.shape(), |index| {
            self.scale.at(index.without(-1)).conjugate() * dots.at(index)
        });
        move |batch, column| shares.at(batch.then([column - columns.start]))
    }
}

/// `geqrf`: `R`, below it the reflections whose product is `Q`, and their scales.
pub(crate) fn householder(a: Tensor) -> (Tensor, Tensor) {
    let scales = full(batch(a).then([shorter_side(a)]), 0, a.dtype());
    let done = in_blocks(shorter_side(a), &[a, scales], |block, state| {
        let mut state = repeat(block.length, &state, |step, state| {
            let (x, step) = (state[0], block.start + step);
            let own = Reflection::of(x, Span::between(step, a.size(-2), 1), step);
            let shares = own.shares(x, block);
            let next = with_block(x, [own.span, block], |batch, row, column, old| {
                let stored = row
                    .equals(step)
                    .select(own.first.at(batch), own.at(batch, row));
                let ahead = Element::from(column - step).to(DType::I32);
                let moved = old - own.at(batch, row) * shares(batch, column);
                ahead
                    .greater(0)
                    .select(moved, ahead.equals(0).select(stored, old))
            });
            vec![
                next,
                state[1].overwritten(own.scale, |batch| batch.then([step])),
            ]
        });
        let columns = Span::between(block.end(), a.size(-1), 0);
        if !columns.length.is(0) {
            state[0] = block_reflected([state[0], state[1]], state[0], [block, columns], true);
        }
        state
    });
    (done[0], done[1])
}

/// These `columns` of `x` after a `block` of the reflections that `geqrf` stores, or after their
/// adjoint. A small triangular system says how much each takes, so the rest is three products.
fn block_reflected(
    [packed, scales]: [Tensor; 2],
    x: Tensor,
    [block, columns]: [Span; 2],
    is_adjoint: bool,
) -> Tensor {
    let rows = Span::between(block.start, x.size(-2), 1);
    let vectors = build(
        batch(x).then([rows.length, block.length]),
        |batch, row, own| {
            let stored = packed.cell(batch, rows.start + row, block.start + own);
            row.greater(own).select(stored, row.equals(own))
        },
    );
    let scaled = build(vectors.shape().swap(-2, -1), |batch, own, row| {
        let scale = scales.at(batch.then([block.start + own])).to(x.dtype());
        let scale = if is_adjoint { scale.conjugate() } else { scale };
        scale * vectors.cell(batch, row, own).conjugate()
    });
    let part = x
        .narrowed(-2, rows.start, rows.length)
        .narrowed(-1, columns.start, columns.length);
    let shares = substituted(
        product(scaled, vectors),
        product(scaled, part),
        !is_adjoint,
        true,
    );
    let left = |batch, row, own| vectors.cell(batch, row - rows.start, own - block.start);
    let right = |batch, own, column| shares.cell(batch, own - block.start, column - columns.start);
    less_product(x, [rows, block, columns], [&left, &right], |_, _, rest| {
        rest
    })
}

/// `Q X`, or `Qᴴ X`, where `Q` is the product of the reflections that `geqrf` stores.
pub(crate) fn reflected(vectors: Tensor, scales: Tensor, x: Tensor, is_transposed: bool) -> Tensor {
    require_same_shape(
        batch(vectors),
        scales.of_rank(1..=usize::MAX, "tau").shape().without(-1),
        "the batches of the reflectors and `tau`",
    );
    require_same_shape(
        vectors.shape().without(-1),
        x.shape().without(-1),
        "the reflectors and the matrix, but for their columns,",
    );
    let count = scales.size(-1);
    require(
        count.at_most(shorter_side(vectors)),
        "`tau` has more scales than there are reflectors",
    );
    if count.is(0) {
        return x;
    }
    let columns = Span {
        start: 0.into(),
        length: x.size(-1),
    };
    in_blocks(count, &[x], |block, x| {
        let start = if is_transposed {
            block.start
        } else {
            count - block.end()
        };
        vec![block_reflected(
            [vectors, scales],
            x[0],
            [Span { start, ..block }, columns],
            is_transposed,
        )]
    })[0]
}

/// The diagonal, and what lies beside it, of a tridiagonal matrix with the eigenvalues of the
/// real and symmetric `a`.
pub(super) fn tridiagonal(a: Tensor) -> [Tensor; 2] {
    let size = a.size(-1);
    let beside = full(batch(a).then([size - 1]), 0, a.dtype());
    let done = repeat(size - 1, &[a, beside], |step, state| {
        let (x, rest) = (state[0], Span::between(step + 1, size, 1));
        let rows = transposed_if(true, x);
        let own = Reflection::of(rows, rest, step);
        let shares = own.shares(rows, rest);
        let overlap = reduce(BinaryOp::Add, batch(a), [rest.length], |batch, at| {
            shares(batch, rest.start + at[0]) * own.vector.at(batch.then(at))
        });
        let other = map(own.vector.shape(), |index| {
            let batch = index.without(-1);
            shares(batch, rest.start + index.at(-1))
                - 0.5 * own.scale.at(batch) * overlap.at(batch) * own.vector.at(index)
        });
        let next = with_block(x, [rest, rest], |batch, row, column, old| {
            let term = |first, second: SymInt| {
                own.at(batch, first) * other.at(batch.then([second - rest.start]))
            };
            old - (term(row, column) + term(column, row))
        });
        vec![
            next,
            state[1].overwritten(own.first, |batch| batch.then([step])),
        ]
    });
    [aten::diagonal(done[0], 0, -2, -1), done[1]]
}

/// In turn, an element of the diagonal and the one beside it, of a bidiagonal matrix with the
/// singular values of the real `a`, which is no wider than it is high. The last is zero.
pub(super) fn bidiagonal(a: Tensor) -> Tensor {
    // With a column of zeros, the last step is like the others.
    let (height, width) = (a.size(-2), a.size(-1));
    let padded = map(a.shape().with(-1, width + 1), |index| a.at_or(index, 0));
    let band = full(batch(a).then([width * 2]), 0, a.dtype());
    repeat(width, &[padded, band], |step, state| {
        let (x, columns) = (state[0], Span::between(step + 1, width + 1, 1));
        let down = Reflection::of(x, Span::between(step, height, 1), step);
        let shares = down.shares(x, columns);
        let x = with_block(x, [down.span, columns], |batch, row, column, old| {
            old - down.at(batch, row) * shares(batch, column)
        });
        let (turned, rows) = (transposed_if(true, x), Span::between(step + 1, height, 0));
        let along = Reflection::of(turned, columns, step);
        let shares = along.shares(turned, rows);
        let x = with_block(x, [rows, columns], |batch, row, column, old| {
            old - shares(batch, row) * along.at(batch, column)
        });
        let band = state[1].overwritten(down.first, |batch| batch.then([step * 2]));
        vec![
            x,
            band.overwritten(along.first, |batch| batch.then([step * 2 + 1])),
        ]
    })[1]
}
