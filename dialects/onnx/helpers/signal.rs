//! Windows and Fourier transforms.

use std::f64::consts::TAU;

use super::{dtype_of, shapes};
use crate::front::passes::onnx::prelude::*;

/// The sum of `weights[k] * cos(k * phase)` over one period.
pub(crate) fn cosine_window(size: Tensor, periodic: i64, weights: &[f64], dtype: i64) -> Tensor {
    let size = size.count("size");
    let phase = Tensor::range(size).to(DType::F64) * TAU / (size - i64::from(periodic == 0));
    let terms = (0..)
        .zip(weights)
        .map(|(k, &weight)| aten::cos(phase * k) * weight);
    super::combine(&terms.collect::<Vec<_>>(), |a, b| a + b).to(dtype_of(dtype))
}

/// The discrete Fourier transform along `axis`, as a matrix product. The last axis holds the real
/// part and perhaps the imaginary one. A one-sided inverse takes half a spectrum and gives reals.
pub(crate) fn transform(
    x: Tensor,
    axis: i64,
    length: Option<SymInt>,
    is_inverse: bool,
    is_one_sided: bool,
) -> Tensor {
    let axis = x.axis(axis);
    if axis + 1 == x.rank() || !(x.size(-1).is(1) || x.size(-1).is(2)) {
        refuse!("the last axis must hold 1 or 2 parts, and cannot be transformed");
    }
    // ONNX's tests of this form expect the very rounding errors of NumPy's f32 FFT.
    if is_inverse && !is_one_sided && x.dtype() != DType::F64 {
        refuse!("a two-sided inverse transform is supported in float64 alone");
    }
    let is_half_given = is_inverse && is_one_sided;
    let length = length.unwrap_or(if is_half_given {
        x.size(axis) * 2 - 2
    } else {
        x.size(axis)
    });
    require(
        length.at_least(1),
        "the transform's length must be positive",
    );
    let half = length / 2 + 1;
    let given = if is_half_given { half } else { length };
    let made = if is_one_sided && !is_inverse {
        half
    } else {
        length
    };
    let fitted = shapes::padded(x, &[axis], [0.into(), given - x.size(axis)].into(), 0);
    let part = |which: i64| fitted.to(DType::F64).select(-1, which).transpose(axis, -1);

    let rows = Tensor::range(given).unsqueeze(1);
    let turns = aten::remainder_tensor(rows * Tensor::range(made), length.max(1));
    let angles = turns.to(DType::F64) * (if is_inverse { TAU } else { -TAU }) / length;
    let [cosines, sines] =
        [aten::cos(angles), aten::sin(angles)].map(|factors| match is_half_given {
            // Each frequency but the first and the middle one stands for its mirror image too.
            true => {
                (rows.equals(0) | (rows * 2).equals(length)).choose(factors, factors * 2) / length
            }
            false if is_inverse => factors / length,
            false => factors,
        });
    let (mut real, mut imaginary) = (part(0).matmul(cosines), part(0).matmul(sines));
    if x.size(-1).is(2) {
        (real, imaginary) = (
            real - part(1).matmul(sines),
            imaginary + part(1).matmul(cosines),
        );
    }
    let parts = [real, imaginary].map(|part| part.transpose(axis, -1));
    aten::stack(&parts[..if is_half_given { 1 } else { 2 }], -1).to(x.dtype())
}
