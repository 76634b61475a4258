//! What a random program's tensors hold.

use opsmith_runtime::{DType, Tensor};
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use crate::loops::Number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Data {
    /// Floats near 1.
    Noise(DType),
    /// The same in f32, but the inputs have blank runs and some of these values.
    Spiked(&'static [f64]),
    /// Small whole numbers, under ops that are exact on them.
    Whole(DType),
}

impl Data {
    /// Seeds take these in turn.
    pub(super) const ALL: [Self; 11] = [
        Self::Noise(DType::F32),
        Self::Spiked(&[1e9, -3e6, 1e4]),
        Self::Spiked(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
        Self::Whole(DType::F32),
        Self::Noise(DType::F16),
        Self::Noise(DType::F32),
        Self::Whole(DType::I64),
        Self::Spiked(&[f64::INFINITY, 1e7]),
        Self::Noise(DType::BF16),
        Self::Whole(DType::I8),
        Self::Noise(DType::F32),
    ];

    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Noise(dtype) | Self::Whole(dtype) => dtype,
            Self::Spiked(_) => DType::F32,
        }
    }

    pub(super) fn is_whole(self) -> bool {
        matches!(self, Self::Whole(_))
    }

    /// The dtype as the torch dialect spells it, and as PyTorch numbers it.
    pub(super) fn names(self) -> (&'static str, usize) {
        match self.dtype() {
            DType::I8 => ("si8", 1),
            DType::I64 => ("si64", 4),
            DType::F16 => ("f16", 5),
            DType::BF16 => ("bf16", 15),
            _ => ("f32", 6),
        }
    }

    /// A tensor of values up to `scale`, or of whole numbers.
    pub(super) fn draw(
        self,
        random: &mut TestRng,
        shape: &[usize],
        scale: f64,
        is_input: bool,
    ) -> Tensor {
        let count = shape.iter().product();
        let draw = |_| match self {
            Self::Whole(_) => f64::from(random.random_range(-3..=3)),
            _ => random.random_range(-scale..scale),
        };
        let mut values: Vec<f64> = (0..count).map(draw).collect();
        if let (Self::Spiked(spikes), true) = (self, is_input) {
            // The same columns of every row, as a margin is.
            let width = shape[shape.len() - 1];
            let blank = random.random_range(0..=width / 2);
            values
                .chunks_mut(width)
                .for_each(|row| row[..blank].fill(0.0));
            for &spike in spikes {
                values[random.random_range(0..count)] = spike;
            }
        }
        let (dtype, mut tensor) = (self.dtype(), Tensor::zeros(self.dtype(), shape).unwrap());
        for (position, value) in values.into_iter().enumerate() {
            let number = Number::from_float(DType::F64, value).cast(DType::F64, dtype);
            number.write(dtype, tensor.bytes_mut(), position);
        }
        tensor
    }
}
