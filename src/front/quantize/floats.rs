//! Reads and rounds the floats of a constant.

use std::borrow::Cow;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use opsmith_runtime::{DType, Result, Tensor};

use crate::loops::Number;

pub(super) fn floats(data: &Tensor) -> Cow<'_, [f32]> {
    let at = |position| Number::read(data.dtype(), data.bytes(), position);
    let converted = |_| (0..).map_while(at).map(|it| it.float() as f32).collect();
    data.values().map_or_else(converted, Cow::Borrowed)
}

/// Whether no value of `data` is NaN, or larger than `greatest`.
pub(super) fn is_within(data: &Tensor, greatest: f32) -> bool {
    // Without an early end, this is vectorised.
    (floats(data).iter()).fold(true, |all, it| all & (it.abs() <= greatest))
}

/// `data` rounded to `half`, which is one of the 16-bit floats.
pub(super) fn narrowed(data: &Tensor, half: DType) -> Result<Tensor> {
    let (mut narrow, values) = (Tensor::zeros(half, data.shape())?, floats(data));
    match half {
        DType::F16 => {
            bytemuck::cast_slice_mut::<_, f16>(narrow.bytes_mut()).convert_from_f32_slice(&values)
        }
        _ => {
            bytemuck::cast_slice_mut::<_, bf16>(narrow.bytes_mut()).convert_from_f32_slice(&values)
        }
    }
    data.release_pages();
    Ok(narrow)
}
