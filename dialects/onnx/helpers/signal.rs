//! Windows and Fourier transforms.

use std::f64::consts::TAU;

use super::dtype_of;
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

/// The discrete Fourier transform along `axis`. The last axis holds the real part and perhaps the
/// imaginary one. A one-sided inverse takes half a spectrum and gives reals.
pub(crate) fn transform(
    x: Tensor,
    axis: i64,
    length: Option<SymInt>,
    is_inverse: bool,
    is_one_sided: bool,
) -> Tensor {
    let (axis, wide) = (x.axis(axis), x.to(x.dtype().opmath()));
    let signal = match x.size(-1).as_constant().filter(|_| axis + 1 < x.rank()) {
        Some(1) => wide.select(-1, 0),
        Some(2) => aten::view_as_complex(wide),
        _ => refuse!("the last axis must hold 1 or 2 parts, and cannot be transformed"),
    };
    let spectrum = match (is_inverse, is_one_sided) {
        (true, true) => {
            return aten::fft_irfft(signal, length, axis, None)
                .unsqueeze(-1)
                .to(x.dtype());
        }
        (true, false) => aten::fft_ifft(signal, length, axis, None),
        (false, true) if x.size(-1).is(1) => aten::fft_rfft(signal, length, axis, None),
        (false, _) => aten::fft_fft(signal, length, axis, None),
    };
    let kept = match is_one_sided {
        true => length.unwrap_or(x.size(axis)) / 2 + 1,
        false => spectrum.size(axis),
    };
    aten::view_as_real(spectrum)
        .narrow(axis, 0, kept)
        .to(x.dtype())
}

/// Triangles that are evenly spaced in mels between two `edges` in hertz, as `[frequency, band]`.
pub(crate) fn mel_bands(bands: SymInt, length: SymInt, rate: Tensor, edges: [Tensor; 2]) -> Tensor {
    let [low, high] =
        edges.map(|hertz| aten::log10(hertz.scalar_of("an edge").to(DType::F64) / 700.0 + 1.0));
    let mels = Tensor::range(bands + 2).to(DType::F64) * ((high - low) / (bands + 2)) + low;
    let hertz = (aten::pow_scalar(10.0, mels) - 1.0) * 700.0;
    let bins = aten::floor(hertz * (length + 1) / rate.scalar_of("sample_rate"));
    let [first, centre, last] = [0, 1, 2].map(|offset| bins.narrow(0, offset, bands));
    let bin = Tensor::range(length / 2 + 1).to(DType::F64).unsqueeze(1);
    let slope = (bin.less(centre)).choose(
        (bin - first) / (centre - first),
        (last - bin) / (last - centre),
    );
    bin.equals(centre).choose(1.0, slope.clamp(0.0, None))
}
