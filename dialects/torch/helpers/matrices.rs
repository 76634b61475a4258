//! Dense linear algebra on batches of matrices. The blocked factorisations are in `factors`.
//!
//! The work is done in f64 and rounded once, so results are at least as accurate as LAPACK's. Only
//! a large matrix is factored and solved in its own precision, as it is there.

use super::factors::{eliminated, lower_factor, substituted};
use super::{math, over_dim};
use crate::ops::prelude::*;

/// A matrix argument. LAPACK, and so PyTorch, takes only f32 and f64, real or complex.
fn argument(x: Tensor, name: &str) -> Tensor {
    if !matches!(x.dtype().part(), DType::F32 | DType::F64) {
        refuse!("`{name}` must be f32 or f64, found {}", x.dtype());
    }
    x.of_rank(2..=usize::MAX, name)
}

/// A matrix argument in f64.
pub(crate) fn operand(x: Tensor, name: &str) -> Tensor {
    argument(x, name).to(math::widest(x.dtype()))
}

/// Whether the matrices `x` are sure to be large enough for their arithmetic to take the time.
pub(crate) fn is_large(x: Tensor) -> bool {
    shorter_side(x).is_at_least(9)
}

/// A matrix argument to factor or to solve with: in f64, unless it is sure to be large.
pub(crate) fn system(x: Tensor, name: &str) -> Tensor {
    match is_large(argument(x, name)) {
        true => x,
        false => operand(x, name),
    }
}

/// A [`system`] and its other side, with one dtype and one batch shape.
pub(crate) fn operands(a: Tensor, b: Tensor) -> (Tensor, Tensor) {
    if a.dtype() != b.dtype() {
        refuse!(
            "the matrices have the dtypes {} and {}",
            a.dtype(),
            b.dtype()
        );
    }
    let a = system(a, "A");
    batched_alike(a, argument(b, "B").to(a.dtype()))
}

fn batched_alike(a: Tensor, b: Tensor) -> (Tensor, Tensor) {
    let common = broadcast_shapes([batch(a), batch(b)]);
    let expanded = |x: Tensor| x.broadcast_to(common.then(x.shape().tail(2)));
    (expanded(a), expanded(b))
}

pub(crate) fn batch(x: Tensor) -> Dims {
    x.shape().without_tail(2)
}

/// The size of the matrices `x`, which must be square.
pub(crate) fn side(x: Tensor) -> SymInt {
    require_equal(
        x.of_rank(2..=usize::MAX, "A").size(-2),
        x.size(-1),
        "the matrix must be square, but its sizes",
    )
}

/// The length of the diagonal.
pub(crate) fn shorter_side(x: Tensor) -> SymInt {
    x.size(-2).min(x.size(-1))
}

/// The matrices whose elements are `element(batch index, row, column)`.
pub(crate) fn build(shape: Dims, element: impl FnOnce(Dims, SymInt, SymInt) -> Element) -> Tensor {
    map(shape, |index| {
        element(index.without_tail(2), index.at(-2), index.at(-1))
    })
}

impl Tensor {
    /// An element of one of a batch of matrices.
    pub(crate) fn cell(self, batch: Dims, row: SymInt, column: SymInt) -> Element {
        self.at(batch.then([row, column]))
    }
}

pub(crate) fn transposed_if(condition: bool, x: Tensor) -> Tensor {
    if condition {
        x.view(x.shape().swap(-2, -1), |index| index.swap(-2, -1))
    } else {
        x
    }
}

/// The conjugate transpose.
pub(crate) fn adjoint_if(condition: bool, x: Tensor) -> Tensor {
    transposed_if(condition, if condition { x.conjugate() } else { x })
}

pub(crate) fn identity(shape: Dims, dtype: DType) -> Tensor {
    build(shape, |_, row, column| row.equals(column).to(dtype))
}

/// The product of matrices with one batch shape.
pub(crate) fn product(a: Tensor, b: Tensor) -> Tensor {
    let inner = require_equal(a.size(-1), b.size(-2), "the inner sizes");
    let sums = reduce(
        BinaryOp::Add,
        a.shape().with(-1, b.size(-1)),
        [inner],
        |index, step| a.at(index.with(-1, step[0])) * b.at(index.with(-2, step[0])),
    );
    sums.to(a.dtype())
}

/// LAPACK's `info`: for each matrix, the first diagonal element that `is_bad`, from 1, or else 0.
fn first_bad_pivot(x: Tensor, is_bad: impl FnOnce(Element) -> Element) -> Tensor {
    let first = reduce(BinaryOp::Min, batch(x), [shorter_side(x)], |batch, step| {
        is_bad(x.cell(batch, step[0], step[0])).select(step[0] + 1, i64::MAX)
    });
    first.map(|first| first.equals(i64::MAX).select(0, first).to(DType::I32))
}

/// `info`, after failing the call if it `is_checked` and reports a failure.
pub(crate) fn checked_info(info: Tensor, is_checked: bool, message: &str) -> Tensor {
    if is_checked {
        require(
            math::holds_everywhere(info.map(|code| code.equals(0))),
            message,
        );
    }
    info
}

/// The lower Cholesky factor, from the lower triangle of `a`, and its `info`.
pub(crate) fn cholesky(a: Tensor) -> (Tensor, Tensor) {
    let factor = lower_factor(a);
    (
        factor,
        first_bad_pivot(factor, |pivot| !pivot.real().greater(0)),
    )
}

/// `X` such that `L Lᴴ X = B`.
pub(crate) fn cholesky_solved(lower: Tensor, b: Tensor) -> Tensor {
    substituted(
        adjoint_if(true, lower),
        substituted(lower, b, false, false),
        true,
        false,
    )
}

/// `P A = L U`, as LAPACK stores it.
pub(crate) struct Lu {
    /// `U`, and below the diagonal `L`.
    pub factors: Tensor,
    /// For each step, the row that it swapped in, from 1.
    pub pivots: Tensor,
}

fn swapped(row: SymInt, first: SymInt, second: Element) -> SymInt {
    row.equals(first)
        .select(second, row.equals(second).select(first, row))
        .to_index()
}

/// `X` such that `A X = B`, from Bunch and Kaufman's `L D Lᵀ` as LAPACK stores it. Two negative
/// pivots mark a block of `D` that has two rows.
pub(crate) fn ldl_solved(factors: Tensor, pivots: Tensor, b: Tensor, is_hermitian: bool) -> Tensor {
    let size = require_equal(
        side(factors),
        b.size(-2),
        "the row counts of the two sides,",
    );
    let rows = factors.shape().without(-1);
    let pivots = pivots.broadcast_to(rows).to(DType::I64);
    let [opens] = scan_along(rows, -1, [Element::zero(DType::I64)], |index, [earlier]| {
        [(pivots.at(index).less(0) & earlier.equals(0)).to(DType::I64)]
    });
    let closes = |batch: Dims, k: SymInt| opens.at_or(batch.then([k - 1]), 0);
    let ends = map(rows, |index| {
        Element::from((opens.at(index) + index.at(-1)).checked(size))
    });
    let mirrored = |value: Element| {
        if is_hermitian {
            value.conjugate()
        } else {
            value
        }
    };
    let exchanged = |x: Tensor, k: SymInt| {
        build(x.shape(), |batch, row, column| {
            let (end, pivot) = (ends.at(batch.then([k])), pivots.at(batch.then([k])));
            let other = closes(batch, k)
                .equals(0)
                .select((pivot.abs() - 1).checked(size), end);
            x.cell(batch, swapped(row, end.to_index(), other), column)
        })
    };
    let lower = build(factors.shape(), |batch, row, k| {
        (ends.at(batch.then([k])).less(row)).select(factors.cell(batch, row, k), 0)
    });
    let forward = repeat(size, &[b], |k, x| {
        let x = exchanged(x[0], k);
        vec![build(x.shape(), |batch, row, column| {
            x.cell(batch, row, column) - lower.cell(batch, row, k) * x.cell(batch, k, column)
        })]
    })[0];
    let scaled = build(b.shape(), |batch, k, column| {
        let other = (ends.at(batch.then([k])) - closes(batch, k)).to_index();
        let [own, far] = [k, other].map(|at| factors.cell(batch, at, at));
        let [x, y] = [k, other].map(|at| forward.cell(batch, at, column));
        let corner = factors.cell(batch, k.max(other), k.min(other));
        let beside = k.less(other).select(mirrored(corner), corner);
        let paired = (far * x - beside * y) / (own * far - corner * mirrored(corner));
        k.equals(other).select(x / own, paired)
    });
    repeat(size, &[scaled], |step, x| {
        let (k, x) = (size - 1 - step, x[0]);
        let known = reduce(
            BinaryOp::Add,
            x.shape().with(-2, 1),
            [size],
            |index, row| {
                mirrored(lower.cell(index.without_tail(2), row[0], k))
                    * x.at(index.with(-2, row[0]))
            },
        );
        let solved = map(known.shape(), |index| {
            x.at(index.with(-2, k)) - known.at(index)
        });
        vec![exchanged(
            x.overwritten(solved, |index| index.with(-2, k)),
            k,
        )]
    })[0]
}

impl Lu {
    /// Gaussian elimination with partial pivoting.
    pub(crate) fn of(a: Tensor) -> Self {
        let (factors, pivots) = eliminated(a);
        Self { factors, pivots }
    }

    /// From a caller's tensors; `factors` may have been broadcast.
    pub(crate) fn given(factors: Tensor, pivots: Tensor) -> Self {
        require(pivots.dtype() == DType::I32, "the pivots must be i32");
        require_equal(
            pivots.size(-1),
            shorter_side(factors),
            "the counts of pivots and diagonal elements",
        );
        Self {
            factors,
            pivots: pivots.broadcast_to(batch(factors).then([shorter_side(factors)])),
        }
    }

    pub(crate) fn info(&self, is_checked: bool) -> Tensor {
        checked_info(
            first_bad_pivot(self.factors, |pivot| pivot.equals(0)),
            is_checked,
            "the matrix is singular",
        )
    }

    /// For each row of `A`, the row of `L U` that it became.
    fn places(&self) -> Tensor {
        let rows = self.factors.shape().without(-1);
        let [places] = fold(
            rows,
            [self.pivots.size(-1)],
            |index| [index.at(-1).into()],
            |index, step, [place]| {
                let pivot = (self.pivots.at(index.with(-1, step[0])).to(DType::I64) - 1)
                    .checked(rows.size(-1));
                [swapped(place.to_index(), step[0], pivot.into()).into()]
            },
        );
        places
    }

    /// The matrices `P`, `L` and `U` of `A = P L U`.
    pub(crate) fn unpacked(&self, dtype: DType) -> (Tensor, Tensor, Tensor) {
        let (x, places) = (self.factors, self.places());
        let (shape, inner) = (x.shape(), shorter_side(x));
        let permutation = build(shape.with(-1, x.size(-2)), |batch, row, column| {
            places.at(batch.then([row])).equals(column)
        });
        let lower = build(shape.with(-1, inner), |batch, row, column| {
            row.greater(column)
                .select(x.cell(batch, row, column), row.equals(column))
        });
        let upper = build(shape.with(-2, inner), |batch, row, column| {
            row.greater(column).select(0, x.cell(batch, row, column))
        });
        (permutation.to(dtype), lower.to(dtype), upper.to(dtype))
    }

    /// `X` such that `A X = B`, or `Aᵀ X = B`. The batch of `b` includes that of `A`.
    pub(crate) fn solved(&self, b: Tensor, is_transposed: bool) -> Tensor {
        require_equal(
            side(self.factors),
            b.size(-2),
            "the row counts of the two sides,",
        );
        let places = self.places().broadcast_to(b.shape().without(-1));
        let place = |index: Dims| index.with(-2, places.at(index.without(-1)).to_index());
        let a = transposed_if(is_transposed, batched_alike(self.factors, b).0);
        if is_transposed {
            substituted(a, substituted(a, b, false, false), true, true).view(b.shape(), place)
        } else {
            let moved = full(b.shape(), 0, b.dtype()).overwritten(b, place);
            substituted(a, substituted(a, moved, false, true), true, false)
        }
    }

    pub(crate) fn inverse(&self) -> Tensor {
        self.solved(identity(self.factors.shape(), self.factors.dtype()), false)
    }

    /// The `op` of `term` over the diagonal of `U`, with each row swap's sign.
    pub(crate) fn over_diagonal(
        &self,
        op: BinaryOp,
        term: impl FnOnce(Element) -> Element,
    ) -> Tensor {
        reduce(
            op,
            batch(self.factors),
            [side(self.factors)],
            |batch, step| {
                let pivot = self.factors.cell(batch, step[0], step[0]);
                term(
                    self.pivots
                        .at(batch.then(step))
                        .equals(step[0] + 1)
                        .select(pivot, -pivot),
                )
            },
        )
    }
}

/// `torch.linalg.solve`, with the factorisation that it used.
pub(crate) fn solution(a: Tensor, b: Tensor, is_left: bool) -> (Tensor, Lu) {
    let lu = Lu::of(system(a, "A"));
    let is_vector = b.rank() == 1 || b.shape() == a.shape().without(-1);
    require(
        is_left || !is_vector,
        "`B` must be a matrix unless `left` is true",
    );
    let (_, columns) = operands(
        a,
        if is_vector {
            b.reshaped(b.shape().then([1]))
        } else {
            b
        },
    );
    let x = transposed_if(
        !is_left,
        lu.solved(transposed_if(!is_left, columns), !is_left),
    )
    .to(a.dtype());
    (
        if is_vector {
            x.reshaped(x.shape().without(-1))
        } else {
            x
        },
        lu,
    )
}

/// The matrix exponential: a Taylor series of `A / 2^s`, squared `s` times.
pub(crate) fn exponential(a: Tensor) -> Tensor {
    /// Each group is four terms. The scaled norm is at most 1, and `1 / 21!` is below the
    /// precision of f64.
    const GROUPS: i64 = 5;
    let unit = identity(a.shape().with(-1, side(a)), a.dtype());
    let norms = aten::linalg_vector_norm(a, 2, [-2, -1], true, None);
    let halvings = norms.map(|norm| norm.log2().ceil().to(DType::I64).maximum(0));
    let mut powers = vec![
        (a * halvings.map(|count| Element::from(0.5).powf(count.to(DType::F64)))).to(a.dtype()),
    ];
    for _ in 1..4 {
        powers.push(product(powers[powers.len() - 1], powers[0]));
    }
    // Horner's rule in the fourth power takes one product for each group.
    let series = repeat(GROUPS, &[unit], |group, sum| {
        let terms = [powers[0], powers[1], powers[2], product(powers[3], sum[0])];
        vec![map(a.shape(), |index| {
            let inward = |rest: Element, at: usize| {
                let order = (GROUPS - 1 - group) * 4 + at + 1;
                (terms[at].at(index) + rest) * (1.0 / Element::from(order).to(a.dtype().part()))
            };
            unit.at(index) + (0..4).rev().fold(Element::zero(a.dtype()), inward)
        })]
    });
    let most = over_dim(halvings, None, false).apply(BinaryOp::Max, |index| halvings.at(index));
    repeat(
        extent(most.item().maximum(0), 0, f64::MAX_EXP.into()),
        &series,
        |step, power| {
            vec![aten::where_self(
                halvings.map(|count| count.greater(step)),
                product(power[0], power[0]),
                power[0],
            )]
        },
    )[0]
}
