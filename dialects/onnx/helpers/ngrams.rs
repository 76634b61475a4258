//! Counts of runs of integer tokens.

use super::positive;
use crate::front::passes::onnx::prelude::*;

pub(crate) struct Vocabulary {
    /// The runs of one token, then those of two, and so on.
    pub pool: Vec<i64>,
    /// Where those of each length start.
    pub starts: Vec<i64>,
    /// The column of each run.
    pub columns: Vec<i64>,
    pub weights: Option<Vec<f64>>,
    /// Whether a run counts once, however often it occurs.
    pub counts_once: bool,
}

impl Vocabulary {
    /// `[rows, columns]`: how often each run of one of these `lengths` occurs, with up to `skip` tokens between its own.
    pub(crate) fn count(
        &self,
        x: Tensor,
        lengths: std::ops::RangeInclusive<i64>,
        skip: i64,
    ) -> Tensor {
        let width = positive(
            self.columns
                .iter()
                .max()
                .map_or(0, |last| last.saturating_add(1)),
            "the number of columns",
        );
        let [pool, columns] =
            [&self.pool, &self.columns].map(|all| Tensor::from_values(&[all.len()], all));
        let (mut counts, mut first) = (
            Tensor::full([x.size(0), width], 0, DType::F32),
            SymInt::from(0),
        );
        let ends = self
            .starts
            .iter()
            .skip(1)
            .copied()
            .chain([self.pool.len() as i64]);
        for ((length, &start), end) in (1..).zip(&self.starts).zip(ends) {
            let count = (positive(
                end.saturating_sub(start).saturating_add(1),
                "a number of runs",
            ) - 1)
                / length;
            if lengths.contains(&length) {
                let runs = pool
                    .narrow(0, start, count * length)
                    .reshape([count, length.into()]);
                let steps = Tensor::range(if length == 1 {
                    1.into()
                } else {
                    positive(skip.saturating_add(1), "max_skip_count")
                }) + 1;
                // `[steps, starts, length]`: where the tokens of each candidate lie.
                let places = steps.along(0, 3) * Tensor::range(length)
                    + Tensor::range(x.size(1)).unsqueeze(1);
                let tokens = x.to(DType::I64).take(1, places.clamp(None, x.size(1) - 1));
                let matches =
                    tokens.unsqueeze(3).equals(runs) & places.less(x.size(1)).unsqueeze(2);
                let found = aten::all_dim(matches, 4, false)
                    .to(DType::F32)
                    .sum(&[1, 2], false);
                let found = if self.counts_once {
                    found.clamp(None, 1)
                } else {
                    found
                };
                let weights = self
                    .weights
                    .as_ref()
                    .map(|all| Tensor::from_floats(all).narrow(0, first, count));
                let found = weights.map_or(found, |weights| found * weights);
                counts = aten::index_add(counts, 1, columns.narrow(0, first, count), found, 1);
            }
            first = first + count;
        }
        counts
    }
}
