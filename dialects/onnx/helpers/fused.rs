//! The steps that ONNX Runtime's fused ops have in common.

use super::activation::Activation;
use super::{plus, shapes};
use crate::front::passes::onnx::prelude::*;

/// The reciprocal of the root mean square over the axes from `axis` on.
pub(crate) fn inverse_root(x: Tensor, axis: i64, epsilon: f64) -> Tensor {
    let axes: Vec<i64> = (x.axis(axis) as i64..x.rank() as i64).collect();
    aten::rsqrt(aten::mean_dim(x * x, axes, true, None) + epsilon)
}

/// Normalises each head by its root mean square, if there is a weight.
pub(crate) fn normalised_heads(x: Tensor, weight: Option<Tensor>, epsilon: f64) -> Tensor {
    weight.map_or(x, |weight| aten::rms_norm(x, [x.size(3)], weight, epsilon))
}

/// The sum of the embeddings of the words, their positions and their segments. Each pair is ids and a table.
pub(crate) fn embedded(
    [ids, words]: [Tensor; 2],
    (places, positions): (Option<Tensor>, Tensor),
    segments: Option<[Tensor; 2]>,
) -> Tensor {
    let rows = |[ids, table]: [Tensor; 2]| aten::embedding(table, ids, -1, false, false);
    let places = places.unwrap_or_else(|| Tensor::range(ids.of_rank(2..=2, "input_ids").size(1)));
    plus(
        rows([ids, words]) + rows([places, positions]),
        segments.map(rows),
    )
}

/// How many ones each row of `mask` has.
pub(crate) fn lengths(mask: Option<Tensor>, ids: Tensor) -> Tensor {
    match mask {
        Some(mask) => mask.equals(1).to(DType::I32).sum(&[1], false),
        None => Tensor::full([ids.size(0)], 0, DType::I32),
    }
}

pub(crate) fn group_norm(
    x: Tensor,
    affine: [Tensor; 2],
    groups: i64,
    epsilon: f64,
    has_silu: i64,
    channels_last: i64,
) -> Tensor {
    let [weight, bias] = affine.map(|one| one.to(x.dtype()));
    let y = shapes::with_channels_first(x, channels_last != 0, |x| {
        aten::group_norm(x, groups, weight, bias, epsilon, false)
    });
    if has_silu != 0 { aten::silu(y) } else { y }
}

/// `alpha` times a product. An operand may have its rows before its batch, and may be transposed.
pub(crate) fn product(
    operands: [Tensor; 2],
    rows_first: [i64; 2],
    transposed: [i64; 2],
    alpha: f64,
) -> Tensor {
    let [a, b] = [0, 1].map(|which| {
        let x = operands[which];
        let x = if rows_first[which] != 0 {
            aten::movedim_int(x, 0, -2)
        } else {
            x
        };
        if transposed[which] != 0 && x.rank() > 1 {
            x.transpose(-2, -1)
        } else {
            x
        }
    });
    if alpha == 1.0 {
        a.matmul(b)
    } else {
        a.matmul(b) * alpha
    }
}

/// The function that an attribute names, in any case, with those of its parameters that are given.
pub(crate) fn activated(x: Tensor, name: Option<String>, parameters: Vec<f64>) -> Tensor {
    let [mut alpha, mut beta] = [0, 1].map(|which| parameters.get(which).copied().into_iter());
    name.map_or(x, |name| {
        Activation::new(&name, [&mut alpha, &mut beta]).apply(x)
    })
}
