//! The functions that an attribute may name, of a recurrent layer or of a fused op.

use crate::front::passes::onnx::prelude::*;

#[derive(Clone)]
pub(crate) struct Activation {
    pub name: String,
    alpha: f64,
    beta: f64,
}

impl Activation {
    /// It takes the next alpha and the next beta, if it has a use for them.
    pub(crate) fn new(name: &str, [alphas, betas]: [&mut dyn Iterator<Item = f64>; 2]) -> Self {
        let name = name.to_ascii_lowercase();
        let (alpha, beta) = match name.as_str() {
            "leakyrelu" => (Some(0.01), None),
            "thresholdedrelu" | "elu" => (Some(1.0), None),
            "hardsigmoid" => (Some(0.2), Some(0.5)),
            "affine" => (Some(1.0), Some(0.0)),
            "scaledtanh" | "parametricsoftplus" => (Some(1.0), Some(1.0)),
            "selu" => (Some(1.673_263_192_176_818_8), Some(1.050_701_022_148_132_3)),
            "clip" => (Some(f64::NEG_INFINITY), Some(f64::INFINITY)),
            _ => (None, None),
        };
        Self {
            name,
            alpha: alpha.map_or(0.0, |default| alphas.next().unwrap_or(default)),
            beta: beta.map_or(0.0, |default| betas.next().unwrap_or(default)),
        }
    }

    pub(crate) fn apply(&self, x: Tensor) -> Tensor {
        let Self { name, alpha, beta } = self.clone();
        match name.as_str() {
            "tanh" => aten::tanh(x),
            "sigmoid" => aten::sigmoid(x),
            "relu" => aten::relu(x),
            "affine" => x * alpha + beta,
            "leakyrelu" => aten::leaky_relu(x, alpha),
            "thresholdedrelu" => x.greater(alpha).choose(x, 0),
            "scaledtanh" => aten::tanh(x * beta) * alpha,
            "hardsigmoid" => (x * alpha + beta).clamp(0, 1),
            "hardswish" => aten::hardswish(x),
            "elu" => aten::elu(x, alpha, 1, 1),
            "selu" => aten::elu(x, alpha, beta, 1),
            "softsign" => x / (aten::abs(x) + 1),
            "softplus" => aten::softplus(x, 1, 40),
            "parametricsoftplus" => aten::softplus(x * beta, 1, 40) * alpha,
            "clip" => x.clamp(alpha, beta),
            _ => refuse!("the activation {name:?} is not known"),
        }
    }
}
