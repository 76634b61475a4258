//! Singular values by one-sided Jacobi rotations, and what follows from them whatever the signs
//! and the order of the singular vectors: matrix norms, ranks, pseudo-inverses and roots.
//!
//! Where only the values of a large matrix are wanted, they are bisected in a banded form instead.

use super::factors::substituted;
use super::matrices::{
    adjoint_if, batch, build, identity, is_large, operand, product, shorter_side, side,
    transposed_if,
};
use super::reflections::{bidiagonal, householder, reflected, tridiagonal};
use super::{math, norm_operand, over_dim, over_dims, sorted_along};
use crate::ops::prelude::*;

/// Convergence is quadratic, and takes about ten sweeps.
const MOST_SWEEPS: i64 = 40;
/// Columns at an angle whose cosine is below this count as orthogonal.
const ORTHOGONAL: f64 = 1e-15;
/// So do those whose product is below this, once the greatest element is 1: they are rounding noise.
const NEGLIGIBLE: f64 = 1e-40;

/// `A = U S Vᵀ` for matrices with at least as many rows as columns, in no particular order.
struct Svd {
    /// `U S`.
    scaled: Tensor,
    right: Tensor,
    /// The diagonal of `S`.
    values: Tensor,
    /// Whether these belong to the [`embedded`] form of a complex matrix.
    is_embedded: bool,
}

/// A complex matrix as the real one, of twice the size, that acts alike on the parts of a vector.
/// It has each singular value, and each eigenvalue of a Hermitian matrix, twice.
fn embedded(a: Tensor) -> Tensor {
    if !a.dtype().is_complex() {
        return a;
    }
    let (rows, columns) = (a.size(-2), a.size(-1));
    build(
        batch(a).then([rows * 2, columns * 2]),
        |batch, row, column| {
            let value = a.cell(batch, row / 2, column / 2);
            let crossed = (row % 2)
                .equals(0)
                .select(-value.imaginary(), value.imaginary());
            (row % 2).equals(column % 2).select(value.real(), crossed)
        },
    )
}

/// The first `count` of the sorted values of `a`, from those of its [`embedded`] form.
fn once_each(values: Tensor, a: Tensor, count: SymInt) -> Tensor {
    let step = 1 + i64::from(a.dtype().is_complex());
    values.view(batch(a).then([count]), |index| {
        index.with(-1, index.at(-1) * step)
    })
}

/// The real form of `a`, which must be finite, over its greatest element; and that element.
fn normalised(a: Tensor) -> (Tensor, Tensor) {
    let a = embedded(a);
    require(
        math::holds_everywhere(a.map(math::is_finite)),
        "the matrix must be finite",
    );
    let greatest = over_dims(a, vec![-2, -1], true).apply(BinaryOp::Max, |index| a.at(index).abs());
    let scale = greatest.map(|size| size.maximum(f64::MIN_POSITIVE));
    (a / scale, scale)
}

/// The greatest `count` eigenvalues, least first and times `scale`, of the symmetric tridiagonal
/// matrices with this `diagonal` and what lies `beside` it. As many lie below a guess as there are
/// negative pivots once it is taken from the diagonal.
fn bisected([diagonal, beside]: [Tensor; 2], count: SymInt, scale: Tensor) -> Tensor {
    /// A pivot is kept this far from zero.
    const TINY: f64 = 1e-290;
    let (shape, size) = (diagonal.shape().with(-1, count), diagonal.size(-1));
    let before = map(diagonal.shape(), |index| {
        beside.at_or(index.with(-1, index.at(-1) - 1), 0)
    });
    let bound = over_dim(diagonal, -1, true).apply(BinaryOp::Max, |index| {
        diagonal.at(index).abs() + before.at(index).abs() + beside.at_or(index, 0).abs()
    });
    let found = repeat(
        i64::from(f64::MANTISSA_DIGITS) + 2,
        &[full(shape, 0, DType::F64)],
        |halving, guess| {
            let initial = |_| [1.0, 0.0].map(|first| Element::from(first).to(DType::F64));
            let [_, below] = fold(shape, [size], initial, |index, row, [pivot, below]| {
                let at = index.with(-1, row[0]);
                let pivot =
                    diagonal.at(at) - guess[0].at(index) - before.at(at) * before.at(at) / pivot;
                let pivot = pivot.abs().less(TINY).select(-TINY, pivot);
                [pivot, pivot.less(0).select(below + 1.0, below)]
            });
            vec![map(shape, |index| {
                let stride =
                    bound.at(index.with(-1, 0)) / (Element::from(2) << halving).to(DType::F64);
                guess[0].at(index)
                    + below
                        .at(index)
                        .greater(size - count + index.at(-1))
                        .select(-stride, stride)
            })]
        },
    );
    found[0] * scale.reshaped(shape.with(-1, 1))
}

impl Svd {
    fn of(a: Tensor) -> Self {
        let (is_embedded, (a, scale)) = (a.dtype().is_complex(), normalised(a));
        let (rows, columns) = (a.size(-2), a.size(-1));
        // The identity below the matrix undergoes the same rotations, and so becomes `V`. Each
        // column is kept as a row, which lies together.
        let stacked = concat(
            &[
                transposed_if(true, a),
                identity(a.shape().with(-2, columns), a.dtype()),
            ],
            -1,
        );
        let stacked = repeat_while(MOST_SWEEPS, true.into(), &[stacked], |_, before| {
            let after = repeat(columns, &before, |round, x| {
                vec![rotated(x[0], rows, round)]
            });
            (
                !math::holds_everywhere(aten::eq_tensor(after[0], before[0])),
                after,
            )
        })[0];
        let stacked = transposed_if(true, stacked);
        let left = stacked.narrowed(-2, 0, rows);
        let lengths = over_dim(left, -2, true).norm(left, 2.0) * scale;
        let values = lengths.reshaped(batch(a).then([columns]));
        Self {
            scaled: left * scale,
            right: stacked.narrowed(-2, rows, columns),
            values,
            is_embedded,
        }
    }

    /// `left f(S) Vᵀ`.
    fn recombined(&self, left: Tensor, f: impl FnOnce(Dims, Element) -> Element) -> Tensor {
        let weighted = build(left.shape(), |batch, row, column| {
            left.cell(batch, row, column) * f(batch, self.values.at(batch.then([column])))
        });
        let whole = product(weighted, transposed_if(true, self.right));
        if !self.is_embedded {
            return whole;
        }
        build(
            batch(whole).then([whole.size(-2) / 2, whole.size(-1) / 2]),
            |batch, row, column| {
                let part = |offset: i64| whole.cell(batch, row * 2 + offset, column * 2);
                Element::complex(part(0), part(1))
            },
        )
    }

    /// `V f(S) Vᵀ`.
    fn symmetric(&self, f: fn(Element) -> Element) -> Tensor {
        self.recombined(self.right, |_, value| f(value))
    }
}

/// For each matrix of `dtype`, with these singular `values` and this `longer` side, the size up to
/// which they count as zero.
fn limits(
    values: Tensor,
    longer: SymInt,
    [absolute, relative]: [Option<Tensor>; 2],
    dtype: DType,
) -> Tensor {
    let shape = values.shape().without(-1);
    let given = |limit: Tensor| limit.to(DType::F64).broadcast_to(shape);
    let (absolute, relative) = (absolute.map(given), relative.map(given));
    let greatest = over_dim(values, -1, false).apply(BinaryOp::Max, |index| values.at(index));
    let epsilon = if dtype.part() == DType::F32 {
        f32::EPSILON.into()
    } else {
        f64::EPSILON
    };
    let usual = Element::from(longer).to(DType::F64) * epsilon;
    map(shape, |batch| {
        let absolute = absolute.map_or(0.0.into(), |limits| limits.at(batch));
        let relative = relative.map_or(absolute.greater(0).select(0, usual), |limits| {
            limits.at(batch)
        });
        absolute.maximum(relative * greatest.at(batch))
    })
}

/// One round of a sweep, which makes orthogonal the first `rows` of the columns `j` and `round - j`.
/// They are the rows of `x`.
fn rotated(x: Tensor, rows: SymInt, round: SymInt) -> Tensor {
    let partner = |column: SymInt| (round - column) % x.size(-2);
    let dots = |other: &dyn Fn(SymInt) -> SymInt| {
        reduce(
            BinaryOp::Add,
            x.shape().without(-1),
            [rows],
            |index, row| {
                x.at(index.then(row)) * x.at(index.with(-1, other(index.at(-1))).then(row))
            },
        )
    };
    let (squares, crossed) = (dots(&|column| column), dots(&partner));
    let tangents = map(squares.shape(), |index| {
        let (own, other) = (index.at(-1), partner(index.at(-1)));
        let (first, second) = (
            index.with(-1, own.min(other)),
            index.with(-1, own.max(other)),
        );
        let (a, b, cross) = (squares.at(first), squares.at(second), crossed.at(first));
        let cotangent = (b - a) / (2.0 * cross);
        let tangent =
            (1.0 / (cotangent.abs() + (1.0 + cotangent * cotangent).sqrt())).copysign(cotangent);
        let turns = own.differs(other)
            & cross
                .abs()
                .greater(ORTHOGONAL * (a * b).sqrt() + NEGLIGIBLE);
        turns.select(own.less(other).select(tangent, -tangent), 0)
    });
    let cosines = tangents.map(|tangent| 1.0 / (1.0 + tangent * tangent).sqrt());
    build(x.shape(), |batch, column, row| {
        let [tangent, cosine] = [tangents, cosines].map(|it| it.at(batch.then([column])));
        (x.cell(batch, column, row) - tangent * x.cell(batch, partner(column), row)) * cosine
    })
}

/// Whether `a` is known to have more columns than rows. The rotations cost less on its transpose.
fn is_wide(a: Tensor) -> bool {
    !a.size(-1).is_at_most(a.size(-2)) && a.size(-2).is_at_most(a.size(-1))
}

fn is_large_and_tall(a: Tensor) -> bool {
    is_large(a) && a.size(-1).is_at_most(a.size(-2))
}

/// The singular values of `a`, greatest first.
pub(crate) fn singular_values(a: Tensor) -> Tensor {
    let tall = transposed_if(is_wide(a), a);
    let values = if is_large_and_tall(tall) {
        // Beside a diagonal of zeros, the band has the singular values and their negatives.
        let (tall, scale) = normalised(tall);
        let band = bidiagonal(tall);
        bisected(
            [full(band.shape(), 0, DType::F64), band],
            tall.size(-1),
            scale,
        )
        .map(Element::abs)
    } else {
        Svd::of(tall).values
    };
    once_each(sorted_along(values, -1, true).0, a, shorter_side(a))
}

/// The symmetric or Hermitian matrices with the lower triangle of `a`.
pub(crate) fn mirrored(a: Tensor) -> Tensor {
    build(a.shape().with(-1, side(a)), |batch, row, column| {
        let value = a.cell(batch, row.max(column), row.min(column));
        row.less(column).select(
            value.conjugate(),
            row.equals(column).select(value.real(), value),
        )
    })
}

/// The eigenvalues of the symmetric `a`, least first. Those of a small one are its singular values
/// once a shift has made them all positive.
pub(crate) fn eigenvalues(a: Tensor) -> Tensor {
    if is_large(a) {
        let (real, scale) = normalised(a);
        return once_each(
            bisected(tridiagonal(real), real.size(-1), scale),
            a,
            side(a),
        );
    }
    let shift = aten::sum_dim_intlist(a.map(Element::abs), [-1], true, None);
    let shift = over_dims(shift, vec![-2], true).apply(BinaryOp::Max, |index| shift.at(index));
    let values = Svd::of(a + shift * identity(a.shape(), a.dtype())).values;
    once_each(sorted_along(values, -1, false).0, a, side(a)) - shift.reshaped(batch(a).then([1]))
}

/// The Frobenius norm of each matrix, as a matrix of one element.
fn lengths(x: Tensor) -> Tensor {
    over_dims(x, vec![-2, -1], true).norm(x, 2.0)
}

/// The pseudo-inverse of `a`, whose columns must be independent.
fn left_inverse(a: Tensor) -> Tensor {
    let (packed, scales) = householder(a);
    let q = reflected(packed, scales, identity(a.shape(), a.dtype()), false);
    substituted(
        packed.narrowed(-2, 0, a.size(-1)),
        adjoint_if(true, q),
        true,
        false,
    )
}

/// The factors of `A = U H`: by Newton's method, for a large matrix with independent columns.
fn newton_polar(a: Tensor) -> (Tensor, Tensor) {
    /// Convergence is quadratic, so after a step this small the next would change nothing.
    const SETTLED: f64 = 1e-8;
    let start =
        a / over_dims(a, vec![-2, -1], true).apply(BinaryOp::Max, |index| a.at(index).abs());
    let orthogonal = repeat_while(MOST_SWEEPS, true.into(), &[start], |_, x| {
        let (x, inverse) = (x[0], adjoint_if(true, left_inverse(x[0])));
        let scale = (lengths(inverse) / lengths(x)).map(Element::sqrt);
        let next = (x * scale + inverse / scale).map(|sum| sum * 0.5);
        (
            !math::holds_everywhere(lengths(next - x).map(|step| step.less(SETTLED))),
            vec![next],
        )
    })[0];
    (
        orthogonal,
        mirrored(product(adjoint_if(true, orthogonal), a)),
    )
}

/// The factors of `A = U H`, of which `U` is unique only at full rank.
pub(crate) fn polar(a: Tensor) -> (Tensor, Tensor) {
    let values = singular_values(a);
    let limits = limits(values, a.size(-2), [None; 2], DType::F64);
    let counts = map(values.shape(), |index| {
        values.at(index).greater(limits.at(index.without(-1)))
    });
    require(
        math::holds_everywhere(counts),
        "the matrix must have full rank",
    );
    if is_large_and_tall(a) {
        return newton_polar(a);
    }
    let svd = Svd::of(a);
    (
        svd.recombined(svd.scaled, |_, value| 1.0 / value),
        svd.symmetric(|value| value),
    )
}

/// The positive definite root of `a`, which has the Cholesky factor `upper`.
pub(crate) fn root(a: Tensor, upper: Tensor) -> Tensor {
    match is_large_and_tall(upper) {
        true => newton_polar(upper).1,
        false => Svd::of(a).symmetric(Element::sqrt),
    }
}

/// The argument of `pinv` or `matrix_rank`, and its longer side.
fn truncated(x: Tensor, is_symmetric: bool) -> (Tensor, SymInt) {
    let a = operand(x, "self");
    (
        if is_symmetric { mirrored(a) } else { a },
        a.size(-2).max(a.size(-1)),
    )
}

pub(crate) fn pseudo_inverse(
    x: Tensor,
    absolute: Option<Tensor>,
    relative: Option<Tensor>,
    is_symmetric: bool,
) -> Tensor {
    let (a, longer) = truncated(x, is_symmetric);
    let tall = adjoint_if(is_wide(a), a);
    let limits = |values| limits(values, longer, [absolute, relative], x.dtype());
    let by_rotations = || {
        let svd = Svd::of(tall);
        let limits = limits(svd.values);
        let left = build(svd.scaled.shape(), |batch, row, column| {
            let value = svd.values.at(batch.then([column]));
            value
                .greater(0)
                .select(svd.scaled.cell(batch, row, column) / value, 0)
        });
        svd.recombined(left, |batch, value| {
            value.greater(limits.at(batch)).select(1.0 / value, 0)
        })
    };
    let adjoint = if is_large_and_tall(tall) {
        // QR gives the same far sooner, where these norms show that no value would count as zero.
        let inverse = left_inverse(tall);
        let limits = limits(lengths(tall).reshaped(batch(a).then([1])));
        let has_full_rank = math::holds_everywhere(
            (limits * lengths(inverse).reshaped(batch(a))).map(|it| it.less(0.5)),
        );
        branch(
            has_full_rank,
            || vec![adjoint_if(true, inverse)],
            || vec![by_rotations()],
        )[0]
    } else {
        by_rotations()
    };
    adjoint_if(!is_wide(a), adjoint).to(x.dtype())
}

pub(crate) fn rank(
    x: Tensor,
    absolute: Option<Tensor>,
    relative: Option<Tensor>,
    is_symmetric: bool,
) -> Tensor {
    let (a, longer) = truncated(x, is_symmetric);
    let values = singular_values(a);
    let limits = limits(values, longer, [absolute, relative], x.dtype());
    over_dim(values, -1, false).sum(|index| {
        values
            .at(index)
            .greater(limits.at(index.without(-1)))
            .to(DType::I64)
    })
}

/// The norm of the matrices in two `dims` of `x`: the nuclear one, or that of an `order`.
pub(crate) fn matrix_norm(
    x: Tensor,
    order: Option<f64>,
    dims: &[i64],
    keep: bool,
    dtype: Option<DType>,
) -> Tensor {
    let x = norm_operand(x.of_rank(2..=usize::MAX, "self"), dtype);
    let &[rows, columns] = dims else {
        refuse!("a matrix norm needs two dimensions, found {dims:?}");
    };
    let shape = Reduction::new(x.shape(), dims, keep).shape();
    let (rows, columns) = (x.axis(rows), x.axis(columns));
    let others = (0..x.rank()).filter(|&axis| axis != rows && axis != columns);
    let a = x.permuted(&others.chain([rows, columns]).collect::<Vec<_>>());
    let sums = |dim: i64| over_dim(a, dim, false).sum(|index| a.at(index).abs());
    let sizes = match order.map(f64::abs) {
        None | Some(2.0) => singular_values(operand(a, "self")),
        Some(1.0) => sums(-2),
        Some(f64::INFINITY) => sums(-1),
        Some(other) => refuse!("a matrix has no norm of order {other}"),
    };
    let over = over_dim(sizes, -1, false);
    let norms = match order {
        None => over.sum(|index| sizes.at(index)),
        Some(..0.0) => over.extreme(BinaryOp::Min, sizes),
        Some(_) => over
            .apply(BinaryOp::Max, |index| sizes.at(index))
            .map(|norm| norm.maximum(0)),
    };
    norms.to(x.dtype().part()).reshaped(shape)
}

/// The condition number in `norm`, which is infinite for a singular matrix.
pub(crate) fn condition(x: Tensor, norm: impl Fn(Tensor) -> Tensor) -> Tensor {
    let a = operand(x, "self");
    let lu = super::matrices::Lu::of(a);
    let (products, info) = (norm(a) * norm(lu.inverse()), lu.info(false));
    map(batch(a), |batch| {
        let product = products.at(batch);
        (product.is_nan() | info.at(batch).greater(0))
            .select(f64::INFINITY, product)
            .to(x.dtype().part())
    })
}
