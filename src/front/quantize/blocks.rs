//! Rounds a matrix to integers, in blocks that each have a scale.

use half::bf16;
use opsmith_runtime::{DType, Result, Tensor};

use super::{Quantization, float_at};

pub(super) const BLOCK: i64 = 32;

/// The code of `value`, from `-limit` up to but without `limit`.
fn code(value: f32, inverse: f32, limit: f32) -> f32 {
    (value * inverse)
        .round_ties_even()
        .clamp(-limit, limit - 1.0)
}

/// The scale that leaves the least squared error. It is a bf16, which has the range of the weights.
fn search(values: &[f32], limit: f32) -> bf16 {
    let extreme = values.iter().fold(
        0f32,
        |most, &it| if it.abs() > most.abs() { it } else { most },
    );
    // The extreme value goes to about the least code, since no positive one is as large.
    let fitted = |step: i8| {
        let level = f32::from(step) / 4.0 - limit;
        let (mut along, mut squares) = (0.0, 0.0);
        for &value in values {
            let unit = value / extreme;
            let code = code(unit, level, limit);
            (along, squares) = (along + code * unit, squares + code * code);
        }
        (along * along / squares, along / squares * extreme)
    };
    // With 256 codes the search gains nothing, but the rounded scale needs some room.
    let steps = if limit > 8.0 { 4..=4 } else { -4..=4 };
    let best = steps.map(fitted).max_by(|a, b| a.0.total_cmp(&b.0));
    bf16::from_f32(best.filter(|_| extreme != 0.0).map_or(0.0, |it| it.1))
}

/// The codes of the matrix `data`, and the scale of each block along `dim`.
pub(super) fn round(data: &Tensor, dim: usize, format: Quantization) -> Result<[Tensor; 2]> {
    let (limit, size) = (
        if format == Quantization::Int4 {
            8.0
        } else {
            128.0
        },
        BLOCK as usize,
    );
    let (shape, mut counts) = (data.shape(), data.shape().to_vec());
    counts[dim] = shape[dim].div_ceil(size);
    let mut tensors = [
        Tensor::zeros(DType::I8, shape)?,
        Tensor::zeros(DType::BF16, &counts)?,
    ];
    let [codes, scales] = tensors.each_mut().map(Tensor::bytes_mut);
    let mut values = Vec::with_capacity(size);
    for (block, stored) in scales.chunks_mut(2).enumerate() {
        let mut corner = [block / counts[1], block % counts[1]];
        corner[dim] *= size;
        let (start, stride) = (corner[0] * shape[1] + corner[1], [shape[1], 1][dim]);
        let places = (0..size.min(shape[dim] - corner[dim])).map(|step| start + step * stride);
        values.clear();
        values.extend(places.clone().filter_map(|place| float_at(data, place)));
        let scale = search(&values, limit);
        stored.copy_from_slice(&scale.to_le_bytes());
        for (place, value) in places.zip(&values) {
            // A scale of zero gives NaN, which converts to zero.
            codes[place] = code(value / scale.to_f32(), 1.0, limit) as i8 as u8;
        }
    }
    Ok(tensors)
}
