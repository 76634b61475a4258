//! The steps that ONNX Runtime's fused ops have in common.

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
