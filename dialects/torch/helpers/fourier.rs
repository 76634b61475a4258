//! Fourier transforms from real numbers to real numbers. Complex values on the way are pairs of tensors.

use std::f64::consts::TAU;

use crate::ops::prelude::*;

/// The real parts and the imaginary ones.
type Complex = [Tensor; 2];

/// Up to this length one sum is faster than two shorter ones.
const MAX_RADIX: i64 = 32;

/// `x` turned by so many steps around the circle whose points are `roots`.
fn turned(x: [Element; 2], roots: Complex, turns: SymInt) -> [Element; 2] {
    let [cos, sin] = roots.map(|part| part.at([turns % part.size(0).max(1)]));
    [x[0] * cos - x[1] * sin, x[0] * sin + x[1] * cos]
}

fn roots(count: SymInt, dtype: DType) -> Complex {
    let angle = |i: Dims| Element::from(i[0]).to(DType::F64) * TAU / count;
    [
        map([count], |i| angle(i).cos().to(dtype)),
        map([count], |i| angle(i).sin().to(dtype)),
    ]
}

/// The inverse transform along the last dimension, unscaled, by Cooley and Tukey's method. A length
/// that is dynamic or has no small factor is summed directly.
fn inverse(x: Complex) -> Complex {
    let (shape, length) = (x[0].shape(), x[0].size(-1));
    let roots = roots(length, x[0].dtype());
    let whole = length.as_constant().filter(|&it| it > MAX_RADIX);
    let Some(radix) = whole.and_then(|whole| (2..=MAX_RADIX).rev().find(|it| whole % it == 0))
    else {
        let term =
            |i: Dims, j: Dims| turned(x.map(|it| it.at(i.with(-1, j[0]))), roots, i.at(-1) * j[0]);
        return [0, 1].map(|part| reduce(BinaryOp::Add, shape, [length], |i, j| term(i, j)[part]));
    };
    let (rest, outer) = (length / radix, |i: Dims| i.without_tail(2));
    let runs = inverse(x.map(|it| {
        it.view(shape.with(-1, rest).then([radix]), |i| {
            outer(i).then([i.at(-1) * rest + i.at(-2)])
        })
    }));
    let across = |i: Dims| {
        turned(
            runs.map(|it| it.at(i.swap(-1, -2))),
            roots,
            i.at(-1) * i.at(-2),
        )
    };
    let across = [0, 1].map(|part| map(shape.with(-1, radix).then([rest]), |i| across(i)[part]));
    inverse(across).map(|it| {
        it.view(shape, |i| {
            i.with(-1, i.at(-1) % radix).then([i.at(-1) / radix])
        })
    })
}

/// The real signal of `sizes` whose spectrum over `dims` has `half` as its first half.
///
/// `scaled` is the `norm` that divides by the size, and the other direction's does not.
pub(crate) fn real_signal(
    half: Tensor,
    sizes: Option<Dims>,
    dims: Option<&[i64]>,
    norm: Option<&str>,
    scaled: &str,
) -> Tensor {
    let (rank, dtype) = (half.rank(), half.dtype().or_float());
    require(
        dtype.opmath() == dtype,
        format!("{dtype} has no Fourier transform"),
    );
    let count = dims.map_or(sizes.map_or(rank, |it| it.len()), <[i64]>::len);
    require(
        (1..=rank).contains(&count),
        "there must be from one dimension to all of them",
    );
    require(
        sizes.is_none_or(|it| it.len() == count),
        "`s` and `dim` must be equally long",
    );
    let axes = dims.map_or_else(
        || Vec::from_iter(rank - count..rank),
        |dims| dims.iter().map(|&it| half.axis(it)).collect(),
    );
    require(
        (1..count).all(|at| !axes[..at].contains(&axes[at])),
        "the dimensions must differ",
    );

    let mut x = [half.to(dtype), map(half.shape(), |_| Element::zero(dtype))];
    let mut total = SymInt::from(1);
    for (position, &axis) in axes.iter().enumerate() {
        let (own, is_last) = (half.size(axis), position + 1 == count);
        let given = sizes.map(|it| it[position]).filter(|it| !it.is(-1));
        let length = given.unwrap_or(if is_last { (own - 1) * 2 } else { own });
        require(length.at_least(1), "a transform needs at least one point");
        total = total * length;
        let shape = x[0].shape().with(axis, length).swap(axis, -1);
        // The second half of the last dimension mirrors the first, conjugated.
        let filled = |part: usize, i: Dims| {
            let place = if is_last {
                i.at(-1).min(length - i.at(-1))
            } else {
                i.at(-1)
            };
            let value = x[part].at_or(i.with(-1, place).swap(axis, -1), 0);
            (place.less(i.at(-1)) & (part == 1)).select(-value, value)
        };
        x = inverse([0, 1].map(|part| map(shape, |i| filled(part, i))))
            .map(|it| it.view(shape.swap(axis, -1), |i| i.swap(axis, -1)));
    }
    let total = Element::from(total).to(DType::F64);
    let divisor = match norm.unwrap_or("backward") {
        "ortho" => total.sqrt(),
        norm @ ("backward" | "forward") => {
            if norm == scaled {
                total
            } else {
                1.into()
            }
        }
        other => refuse!("`norm` must be \"backward\", \"forward\" or \"ortho\", found {other:?}"),
    };
    x[0].map(|value| value / divisor.to(dtype))
}
