//! Scatters, and the distinct elements of a tensor.

use super::one_of;
use crate::front::passes::onnx::prelude::*;

/// `int64` indices, with negative ones counted from `size`.
pub(crate) fn wrapped(indices: Tensor, size: SymInt) -> Tensor {
    let indices = indices.to(DType::I64);
    indices.less(0).choose(indices + size, indices)
}

/// One tensor for each of the coordinates along the last axis of `indices`.
pub(crate) fn coordinates(indices: Tensor) -> Vec<Tensor> {
    let Some(count @ 1..=64) = indices.size(-1).as_constant() else {
        refuse!("the last size of `indices` must be fixed and from 1 to 64");
    };
    (0..count)
        .map(|position| indices.select(-1, position))
        .collect()
}

pub(crate) fn scatter(
    data: Tensor,
    axis: i64,
    indices: Tensor,
    updates: Tensor,
    reduction: &str,
) -> Tensor {
    let indices = wrapped(indices, data.size(axis));
    let choices = ["none", "add", "mul", "max", "min", "mean"];
    let reduce =
        |data, updates, how| aten::scatter_reduce_two(data, axis, indices, updates, how, true);
    match one_of(reduction, &choices, "reduction") {
        0 => aten::scatter_src(data, axis, indices, updates),
        5 => {
            let wide = if data.dtype().is_float() {
                data.dtype()
            } else {
                DType::I64
            };
            let ones = |like: Tensor| Tensor::full(like.shape(), 1, wide);
            let sums = reduce(data.to(wide), updates.to(wide), "sum");
            let counts = reduce(ones(data), ones(updates), "sum");
            let rounding = (!wide.is_float()).then(|| "floor".to_owned());
            aten::div_tensor_mode(sums, counts, rounding).to(data.dtype())
        }
        other => reduce(data, updates, ["sum", "prod", "amax", "amin"][other - 1]),
    }
}

/// ScatterND.
pub(crate) fn scatter_slices(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    reduction: &str,
) -> Tensor {
    let coordinates = coordinates(indices);
    let data = data.of_rank(coordinates.len()..=usize::MAX, "data");
    if matches!(reduction, "none" | "add") {
        return aten::index_put(data, coordinates, updates, reduction == "add");
    }
    let leading = data.shape().head(coordinates.len());
    let width = data.shape().tail(data.rank() - leading.len()).product();
    let rows = aten::index_tensor(
        Tensor::range(leading.product()).reshape(leading),
        coordinates,
    );
    let shape = [rows.numel(), width];
    let (table, rows) = (
        data.reshape([leading.product(), width]),
        rows.along(0, 2).expand(shape),
    );
    scatter(table, 0, rows, updates.reshape(shape), reduction).reshape(data.shape())
}

/// Unique's four outputs.
pub(crate) fn unique(x: Tensor, axis: Option<i64>, is_sorted: bool) -> Vec<Tensor> {
    let (values, inverse, counts) = match axis {
        Some(axis) => aten::unique_dim(x, axis, true, true, true),
        None => aten::_unique2(x.reshape([x.numel()]), true, true, true),
    };
    let (distinct, all) = (counts.numel(), inverse.numel());
    let none_yet = Tensor::full([distinct], all, DType::I64);
    let firsts = aten::scatter_reduce_two(none_yet, 0, inverse, Tensor::range(all), "amin", true);
    if is_sorted {
        return vec![values, firsts, inverse, counts];
    }
    let (firsts, order) = aten::sort(firsts, 0, false);
    let ranks = aten::scatter_src(none_yet, 0, order, Tensor::range(distinct));
    vec![
        values.take(axis.unwrap_or(0), order),
        firsts,
        ranks.take(0, inverse),
        counts.take(0, order),
    ]
}
