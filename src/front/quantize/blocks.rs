//! Rounds a matrix to integers, in blocks that each have a scale.

use half::bf16;
use opsmith_runtime::{DType, Result, Tensor};

use super::Quantization;
use super::floats::floats;

pub(super) const BLOCK: i64 = 32;

/// How many scales are tried side by side.
const CANDIDATES: usize = 8;

/// The code of `value`, from `-limit` up to but without `limit`. That of a NaN is `-limit`.
fn code(value: f32, limit: f32) -> f32 {
    /// Adding this rounds to a whole number, without a call to the C library.
    const ROUNDER: f32 = 3.0 * (1 << 22) as f32;
    let value = if value > -limit { value } else { -limit };
    (if value < limit - 1.0 {
        value
    } else {
        limit - 1.0
    } + ROUNDER)
        - ROUNDER
}

/// The scale that leaves the least squared error. It is a bf16, which has the range of the weights.
fn search(values: &[f32], limit: f32) -> bf16 {
    let extreme = values.iter().fold(
        0f32,
        |most, &it| if it.abs() > most.abs() { it } else { most },
    );
    // The extreme value goes to about the least code, since no positive one is as large. With 256
    // codes the search gains nothing, but the rounded scale needs some room.
    let levels: [f32; CANDIDATES] = std::array::from_fn(|step| match limit > 8.0 {
        true => 1.0 - limit,
        false => (step as f32 - 4.0) / 4.0 - limit,
    });
    let [mut along, mut squares] = [[0f32; CANDIDATES]; 2];
    for unit in values.iter().map(|value| value / extreme) {
        let codes = levels.map(|level| code(unit * level, limit));
        along = std::array::from_fn(|at| along[at] + codes[at] * unit);
        squares = std::array::from_fn(|at| squares[at] + codes[at] * codes[at]);
    }
    let fits = along
        .iter()
        .zip(squares)
        .map(|(along, squares)| (along * along / squares, along / squares));
    let best = fits.max_by(|a, b| a.0.total_cmp(&b.0));
    bf16::from_f32(
        best.filter(|_| extreme != 0.0)
            .map_or(0.0, |it| it.1 * extreme),
    )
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
    let (all, stride) = (floats(data), [shape[1], 1][dim]);
    // The rows that hold whole blocks.
    let band = shape[1] * [size, 1][dim];
    let bands = all.chunks(band).zip(codes.chunks_mut(band));
    for ((all, codes), scales) in bands.zip(scales.chunks_mut(2 * counts[1])) {
        let mut values = Vec::with_capacity(size);
        for (block, stored) in scales.chunks_mut(2).enumerate() {
            let places = (block * [1, size][dim]..all.len())
                .step_by(stride)
                .take(size);
            values.clear();
            values.extend(places.clone().map(|place| all[place]));
            let scale = search(&values, limit);
            stored.copy_from_slice(&scale.to_le_bytes());
            let scale = scale.to_f32();
            for (place, value) in places.zip(&values).filter(|_| scale != 0.0) {
                codes[place] = code(value / scale, limit) as i8 as u8;
            }
        }
    }
    Ok(tensors)
}
