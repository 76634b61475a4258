//! Weights of a few bits, in blocks that each have a scale.

use super::quantisation;
use crate::front::passes::onnx::prelude::*;

/// The magnitudes of bitsandbytes' 4-bit floats. The top bit is the sign.
const FP4: [f64; 8] = [
    0.0,
    1.0 / 192.0,
    2.0 / 3.0,
    1.0,
    1.0 / 3.0,
    0.5,
    1.0 / 6.0,
    0.25,
];
/// NF4: quantiles of the normal distribution.
const NF4: [f64; 16] = [
    -1.0,
    -0.6961928009986877,
    -0.5250730514526367,
    -0.39491748809814453,
    -0.28444138169288635,
    -0.18477343022823334,
    -0.09105003625154495,
    0.0,
    0.07958029955625534,
    0.16093020141124725,
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1.0,
];

/// The first `count` codes along the last axis of `bytes`, each taken from one of `shifts`.
fn codes_at(bytes: Tensor, shifts: &[u8], count: SymInt) -> Tensor {
    if bytes.dtype() != DType::U8 {
        refuse!("packed codes must be uint8, found {}", bytes.dtype());
    }
    let length = bytes.size(-1) * shifts.len();
    require(count.at_most(length), "there are too few packed codes");
    let moved = aten::bitwise_right_shift_tensor(
        bytes.unsqueeze(-1),
        Tensor::from_values(&[shifts.len()], shifts),
    );
    let codes = aten::bitwise_and_scalar(moved, (1_i64 << (8 / shifts.len())) - 1);
    codes
        .reshape(bytes.shape().with(-1, length))
        .narrow(-1, 0, count)
}

/// The first `count` codes of so many `bits` along the last axis, from each byte's lowest on.
pub(crate) fn unpacked(bytes: Tensor, bits: i64, count: SymInt) -> Tensor {
    if !matches!(bits, 2 | 4 | 8) {
        refuse!("`bits` must be 2, 4 or 8, found {bits}");
    }
    codes_at(bytes, &Vec::from_iter((0..8).step_by(bits as usize)), count)
}

/// The `count` values that 4-bit codes stand for, each byte's highest first.
pub(crate) fn looked_up(bytes: Tensor, kind: i64, count: SymInt) -> Tensor {
    let table = match kind {
        0 => [FP4, FP4.map(|magnitude| -magnitude)].concat(),
        1 => NF4.to_vec(),
        _ => refuse!("`quant_type` must be 0 or 1, found {kind}"),
    };
    let codes = codes_at(bytes.reshape([bytes.numel()]), &[4, 0], count);
    Tensor::from_floats(&table).take(0, codes.to(DType::I32))
}

/// As [`quantisation::real`], for zero points that may be fractions.
pub(crate) fn real(codes: Tensor, scales: Tensor, zeros: Tensor) -> Tensor {
    match zeros.dtype().is_float() {
        true => (codes.to(DType::F32) - zeros) * scales,
        false => quantisation::real(codes, scales, Some(zeros)),
    }
}

/// `x` rounded to 255 levels in each block of its last axis.
pub(crate) fn rounded(x: Tensor, size: SymInt) -> Tensor {
    let blocks = x.reshape(x.shape().with(-1, x.size(-1) / size).then([size]));
    let scales = aten::amax(aten::abs(blocks), [-1], true) / 127;
    let codes = quantisation::quantise(blocks / scales, None, DType::I8);
    quantisation::real(codes, scales, None).reshape(x.shape())
}
