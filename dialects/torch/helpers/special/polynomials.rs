//! Orthogonal polynomials, whose degree may differ from one element to the next.

use super::wide;
use crate::ops::helpers::math;
use crate::ops::prelude::*;

/// The polynomial of degree `n` at `x`, or zero for a negative degree.
///
/// That of degree 0 is 1, that of degree 1 is `first(x)`, and `next(x, k, current, previous)`
/// follows that of degree `k`. Degrees above `limit(dtype)` give NaN.
fn recurrence(
    x: Tensor,
    n: Tensor,
    limit: fn(DType) -> i64,
    first: impl Fn(Element) -> Element,
    next: impl Fn(Element, Element, Element, Element) -> Element,
) -> Tensor {
    let dtype = result_type(&[x.into_value(), n.into_value()]).or_float();
    let [x, n] = math::broadcast([x, n], dtype);
    let degree = |index: Dims| n.at(index).to(DType::I64);
    let highest = reduce(BinaryOp::Max, Dims::scalar(), n.shape(), |_, index| {
        degree(index)
    })
    .item();
    let steps = extent(highest.maximum(0).minimum(limit(dtype)), 0, limit(dtype));
    let step = |index: Dims, step: Dims, [previous, current]: [Element; 2]| {
        let following = next(
            wide(x.at(index)),
            wide((step[0] + 1).into()),
            current,
            previous,
        );
        [
            step[0].less(degree(index)).select(current, previous),
            following,
        ]
    };
    let [value, _] = fold(
        x.shape(),
        [steps],
        |index| [1.0.into(), first(wide(x.at(index)))],
        step,
    );
    map(x.shape(), |index| {
        let edges = [
            (degree(index).less(0), 0.0),
            (degree(index).greater(limit(dtype)), f64::NAN),
        ];
        super::first_of(edges, value.at(index)).to(dtype)
    })
}

fn unlimited(_: DType) -> i64 {
    SymInt::MAX_SIZE
}

/// Chebyshev's four kinds differ only in degree 1, which is `slope * x + offset`.
/// The `shifted` ones take `x` from 0 to 1.
pub(crate) fn chebyshev(x: Tensor, n: Tensor, [slope, offset]: [f64; 2], shifted: bool) -> Tensor {
    let centred = |x: Element| if shifted { 2.0 * x - 1.0 } else { x };
    recurrence(
        x,
        n,
        unlimited,
        |x| slope * centred(x) + offset,
        |x, _, current, previous| 2.0 * centred(x) * current - previous,
    )
}

/// The physicists' for a `scale` of 2, and the probabilists' for 1.
pub(crate) fn hermite(x: Tensor, n: Tensor, scale: f64) -> Tensor {
    // PyTorch gives up at these degrees, by which the values have overflowed.
    let limit = |dtype| if dtype == DType::F64 { 512 } else { 128 };
    recurrence(
        x,
        n,
        limit,
        |x| scale * x,
        |x, k, current, previous| scale * (x * current - k * previous),
    )
}

pub(crate) fn laguerre(x: Tensor, n: Tensor) -> Tensor {
    recurrence(
        x,
        n,
        unlimited,
        |x| 1.0 - x,
        |x, k, current, previous| ((2.0 * k + 1.0 - x) * current - k * previous) / (k + 1.0),
    )
}

pub(crate) fn legendre(x: Tensor, n: Tensor) -> Tensor {
    recurrence(
        x,
        n,
        unlimited,
        |x| x,
        |x, k, current, previous| ((2.0 * k + 1.0) * x * current - k * previous) / (k + 1.0),
    )
}
