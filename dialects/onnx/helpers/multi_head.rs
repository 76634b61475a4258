//! What ONNX Runtime's Attention, MultiHeadAttention and their kin share.

use super::attention::{self, Masks, Scoring};
use super::{grouped, positive, shapes, sizes_of, with_length};
use crate::front::passes::onnx::prelude::*;

/// Queries, keys and values by heads, from any of the forms that they come in.
pub(crate) fn operands(
    query: Tensor,
    [key, value]: [Option<Tensor>; 2],
    bias: Option<Tensor>,
    heads: i64,
) -> [Tensor; 3] {
    let part = |all: Tensor, which: i64| {
        let one = all.select(3, which);
        one.reshape([one.size(0), one.size(1), one.size(2) * one.size(3)])
    };
    let all = match (key, value) {
        (Some(key), Some(value)) => [query, key, value],
        (Some(pair), None) => [query, part(pair.of_rank(5..=5, "key"), 0), part(pair, 1)],
        (None, None) if query.rank() == 3 => {
            return projected(super::plus(query, bias), None, heads);
        }
        (None, None) => [0, 1, 2].map(|which| part(query.of_rank(5..=5, "query"), which)),
        (None, Some(_)) => refuse!("`value` needs `key`"),
    };
    let width = all[0].of_rank(3..=3, "query").size(2);
    [0, 1, 2].map(|which: usize| {
        let x = all[which];
        // Keys and values that have their heads are from a cache, and so have their bias too.
        let bias = bias.filter(|_| x.rank() == 3);
        let bias = bias.map(|bias| bias.narrow(0, width * which, x.size(2)));
        attention::by_heads(super::plus(x, bias), Some(heads))
    })
}

/// Queries, keys and values by heads, which lie side by side in `all`: by default in thirds.
pub(crate) fn projected(all: Tensor, widths: Option<Vec<i64>>, heads: i64) -> [Tensor; 3] {
    let [_, _, total] = sizes_of(all, "input");
    let widths = match widths.filter(|widths| !widths.is_empty()) {
        Some(widths) => widths
            .into_iter()
            .map(|width| positive(width, "qkv_hidden_sizes"))
            .collect(),
        None => Dims::from([total / 3; 3]),
    };
    let parts = shapes::split(all, 2, with_length(widths, 3, "qkv_hidden_sizes"));
    [0, 1, 2].map(|which| attention::by_heads(parts[which], Some(heads)))
}

#[derive(Default)]
pub(crate) struct MultiHead {
    /// Zero where a key is padding; or each sample's end, and then perhaps each one's start.
    pub padding: Option<Tensor>,
    /// What is added to the score of padding.
    pub penalty: Option<f64>,
    pub bias: Option<Tensor>,
    pub is_causal: bool,
    pub scale: Option<f64>,
    pub past: Option<[Tensor; 2]>,
    /// How many rows of `past` are in use, if it has room for the new ones.
    pub filled: Option<Tensor>,
    /// `[samples, beams, time]`: the beam whose cache holds each earlier row.
    pub beams: Option<Tensor>,
    pub shows_scores: bool,
}

impl MultiHead {
    /// The result, the two caches, and perhaps the scores.
    pub(crate) fn attend(&self, [query, key, value]: [Tensor; 3]) -> Vec<Tensor> {
        let (new, time) = ([key, value], key.size(2));
        let (past, present) = match (self.past, self.filled) {
            (None, _) => (0.into(), new),
            (Some(past), None) => (
                past[0].size(2),
                [0, 1].map(|which| aten::cat([past[which], new[which]], 2)),
            ),
            (Some(past), Some(filled)) => {
                let filled = filled.count("past_sequence_length");
                let places = (Tensor::range(time) + filled).unsqueeze(0);
                (
                    filled,
                    [0, 1]
                        .map(|which| grouped::appended(past[which], new[which], places, 0.into())),
                )
            }
        };
        let total = past + time;
        let [key, value] = present.map(|all| self.by_beam(all.narrow(2, 0, total), past));
        let (own, is_own_keys) = (
            Tensor::range(query.size(2)).unsqueeze(1),
            query.size(2) == time,
        );
        let is_causal = self.is_causal && is_own_keys && past.is(0);
        let seen = (self.is_causal && !is_causal).then(|| {
            let seen = Tensor::range(total).at_most(own + past);
            // The last query sees every key, also where there are more keys than queries.
            if is_own_keys {
                seen
            } else {
                seen | own.equals(query.size(2) - 1)
            }
        });
        let penalties = self.padding.map(|padding| {
            let penalty = Tensor::scalar(self.penalty.unwrap_or(-10000.0), query.dtype());
            is_kept(padding, query, past, total).choose(0, penalty)
        });
        let bias = self.bias.map(|bias| bias.of_rank(4..=4, "attention_bias"));
        let bias = bias.into_iter().chain(penalties).reduce(|a, b| a + b);
        let scoring = Scoring {
            masks: Masks {
                bias,
                seen,
                is_causal,
            },
            scale: self.scale.filter(|&scale| scale != 0.0),
            softcap: 0.0,
            sink: None,
            precision: None,
            shown: self.shows_scores.then_some(2),
        };
        let (y, scores) = scoring.attend(query, key, value);
        // A hidden key's score is the least number.
        let scores = scores.map(|scores| scores.clamp(f64::from(f32::MIN), None));
        [attention::joined_heads(y), present[0], present[1]]
            .into_iter()
            .chain(scores)
            .collect()
    }

    /// As [`attend`](Self::attend), for the ops whose keys and values share one cache.
    pub(crate) fn attend_stacked(
        mut self,
        operands: [Tensor; 3],
        past: Option<Tensor>,
        gives_cache: bool,
    ) -> Vec<Tensor> {
        self.past =
            past.map(|past| [0, 1].map(|which| past.of_rank(5..=5, "past").select(0, which)));
        let all = self.attend(operands);
        let cache = gives_cache.then(|| aten::stack([all[1], all[2]], 0));
        [all[0]].into_iter().chain(cache).collect()
    }

    /// Each of the first `past` rows from the beam that wrote it.
    fn by_beam(&self, cache: Tensor, past: SymInt) -> Tensor {
        let Some(beams) = self.beams.filter(|_| self.past.is_some()) else {
            return cache;
        };
        let ([samples, width, _], total) = (sizes_of(beams, "cache_indirection"), cache.size(2));
        let earlier = beams.narrow(2, 0, past).to(DType::I64);
        let latest = Tensor::range(width)
            .along(1, 3)
            .expand([samples, width, total - past]);
        let sources =
            aten::cat([earlier, latest], 2) + (Tensor::range(samples) * width).along(0, 3);
        let sources = sources.reshape([samples * width, 1.into(), total, 1.into()]);
        aten::gather(cache, 0, sources.expand(cache.shape()), false)
    }
}

/// Which of `total` keys are not padding, in a shape that broadcasts to the scores'.
fn is_kept(padding: Tensor, query: Tensor, past: SymInt, total: SymInt) -> Tensor {
    let (batch, key) = (query.size(0), Tensor::range(total));
    match padding.of_rank(1..=4, "the mask").rank() {
        1 => {
            let count = padding.size(0);
            let is_known =
                count.equals(batch) | count.equals(batch * 2) | count.equals(batch * 3 + 2);
            require(
                is_known,
                "a mask of rank 1 must hold each sample's end, and then perhaps its start",
            );
            let is_before_end = key.less(padding.narrow(0, 0, batch).along(0, 4));
            if count == batch {
                return is_before_end;
            }
            let starts =
                shapes::padded(padding, &[0], [0.into(), batch].into(), 0).narrow(0, batch, batch);
            let has_starts = Tensor::scalar(count, DType::I64).equals(batch * 2);
            is_before_end & key.at_least(has_starts.choose(starts, 0).along(0, 4))
        }
        2 => padding.greater(0).unsqueeze(1).unsqueeze(1),
        3 => padding.greater(0).unsqueeze(1),
        _ => padding
            .narrow(2, past, query.size(2))
            .narrow(3, 0, total)
            .greater(0),
    }
}

/// Rotates the first `width` features of each head, at the usual rates, from the position `start` on.
pub(crate) fn rotated(x: Tensor, width: Option<SymInt>, start: SymInt) -> Tensor {
    let width = width.unwrap_or(x.size(3));
    let powers = Tensor::range(width / 2).to(DType::F32) * -2 / width;
    let rates = aten::pow_scalar(10000.0, powers);
    let angles = (Tensor::range(x.size(2)) + start).unsqueeze(1) * rates;
    attention::rotate(
        x,
        [aten::cos(angles), aten::sin(angles)],
        Some(width),
        false,
    )
}
