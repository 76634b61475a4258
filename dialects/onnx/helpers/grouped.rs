//! ONNX Runtime's attention over a cache that is filled to another length for each sample.

use super::attention::{self, Masks, Scoring};
use super::{blocks, one_of, positive, quantisation, require_all, shapes, sizes_of};
use crate::front::passes::onnx::prelude::*;

/// Queries, keys and values by heads. Without `others`, all three lie side by side in `query`.
pub(crate) fn operands(query: Tensor, others: Option<[Tensor; 2]>, heads: [i64; 2]) -> [Tensor; 3] {
    let (own, shared) = (
        positive(heads[0], "num_heads"),
        positive(heads[1], "kv_num_heads"),
    );
    let split = |x: Tensor, heads| attention::by_heads(x.of_rank(3..=3, "an operand"), Some(heads));
    match others {
        Some([key, value]) => [
            split(query, heads[0]),
            split(key, heads[1]),
            split(value, heads[1]),
        ],
        None => {
            let all = split(query, heads[0] + 2 * heads[1]);
            [(0.into(), own), (own, shared), (own + shared, shared)]
                .map(|(start, count)| all.narrow(1, start, count))
        }
    }
}

/// Where a step's tokens lie in each sample's sequence.
pub(crate) struct Step {
    /// `[batch, 1]`: how many tokens came before the step, and how many there are after it.
    before: Tensor,
    after: Tensor,
    /// `[batch, time]`: the position of each token.
    own: Tensor,
    /// No sample is longer.
    longest: SymInt,
}

impl Step {
    /// `last` is each sample's last position, and `valid` how many of its new tokens are not padding.
    pub(crate) fn new(query: Tensor, last: Tensor, valid: Option<Tensor>, longest: Tensor) -> Self {
        let [batch, _, time, _] = sizes_of(query, "query");
        let column = |counts: Tensor| counts.to(DType::I64).reshape([batch, 1.into()]);
        let (after, longest) = (column(last) + 1, longest.count("total_sequence_length"));
        let before = match valid.map(column) {
            None => (after - time).clamp(0, None),
            Some(valid) => {
                let fits = valid.at_least(0) & valid.at_most(time) & valid.at_most(after);
                require_all(fits, "`query_seqlens` is out of range");
                after - valid
            }
        };
        let own = before + Tensor::range(time);
        Self {
            before,
            after,
            own,
            longest,
        }
    }

    /// The positions by which the tokens are rotated. A first prompt counts on from the first that is given.
    pub(crate) fn angles(&self, given: Option<Tensor>) -> Tensor {
        let Some(given) = given else {
            return self.own;
        };
        let (given, time) = (given.of_rank(2..=2, "position_ids"), self.own.size(1));
        let counted = given.narrow(0, 0, 1).narrow(1, 0, 1) + Tensor::range(time);
        let is_first = Tensor::scalar(self.longest, DType::I64).equals(time);
        is_first.choose(counted, given)
    }
}

/// How a cache holds its numbers: as they are, or as codes of a scale.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    scale: Option<Tensor>,
    /// Whether a byte holds two codes, each with 8 added.
    is_packed: bool,
}

impl Format {
    pub(crate) fn new(kind: &str, scale: Option<Tensor>, bits: Option<i64>, like: Tensor) -> Self {
        let kind = one_of(
            &kind.to_uppercase(),
            &["NONE", "PER_TENSOR", "PER_CHANNEL"],
            "a kind of quantisation",
        );
        let scale = (kind > 0).then(|| {
            let scale = scale.unwrap_or_else(|| refuse!("a quantised cache needs its scale"));
            match kind {
                1 => scale.scalar_of("a cache's scale"),
                _ => scale.reshape([like.size(1), 1.into(), like.size(3)]),
            }
        });
        Self {
            scale,
            is_packed: scale.is_some() && bits == Some(4),
        }
    }

    fn encode(self, x: Tensor, past: Option<Tensor>) -> Tensor {
        let Some(scale) = self.scale else {
            return past.map_or(x, |past| x.to(past.dtype()));
        };
        let scaled = x.to(DType::F32) / scale.to(DType::F32);
        match past.map_or(DType::I8, Tensor::dtype) {
            _ if self.is_packed => {
                let codes = quantisation::levels(scaled, None, [-8, 7].map(Element::from)) + 8;
                let pairs = codes.reshape(x.shape().with(3, x.size(3) / 2).then([2]));
                (pairs.select(4, 0) + pairs.select(4, 1) * 16).to(DType::U8)
            }
            dtype if dtype.is_float() => quantisation::cast(scaled, dtype, true, i64::MAX),
            dtype => quantisation::quantise(scaled, None, dtype),
        }
    }

    fn decode(self, codes: Tensor, dtype: DType) -> Tensor {
        let numbers = match self.is_packed {
            true => blocks::unpacked(codes, 4, codes.size(3) * 2).to(DType::F32) - 8,
            false => codes,
        };
        let scaled = |scale: Tensor| numbers.to(DType::F32) * scale.to(DType::F32);
        self.scale.map_or(numbers, scaled).to(dtype)
    }
}

/// `cache` with the rows of `new` at the `[batch, time]` places, and at least `length` rows.
pub(crate) fn appended(cache: Tensor, new: Tensor, places: Tensor, length: SymInt) -> Tensor {
    let missing = (length - cache.size(2)).max(0);
    let cache = shapes::padded(cache, &[2], [0.into(), missing].into(), 0);
    let samples = Tensor::range(new.size(0)).unsqueeze(1);
    require(
        cache.size(0).equals(new.size(0)),
        "the cache is for another size of batch",
    );
    aten::index_put(
        cache,
        vec![Some(samples), None, Some(places)],
        new.transpose(1, 2),
        false,
    )
}

pub(crate) struct Grouped {
    pub step: Step,
    pub past: Option<[Tensor; 2]>,
    pub formats: [Format; 2],
    pub is_causal: bool,
    /// How many keys a query sees, its own among them; negative for all.
    pub window: i64,
    /// Whether the cache holds only the latest rows.
    pub evicts: bool,
    pub bias: Option<Tensor>,
    pub sink: Option<Tensor>,
    pub scale: Option<f64>,
    pub softcap: f64,
    /// 1 to give the scores before the softmax, and 2 after it.
    pub shown: i64,
}

impl Grouped {
    /// The result, the two caches, and perhaps the scores.
    pub(crate) fn attend(&self, [query, key, value]: [Tensor; 3]) -> Vec<Tensor> {
        let Step {
            before,
            after,
            own,
            longest,
        } = self.step;
        let [key, value] = [0, 1].map(|which| {
            let past = self.past.map(|past| past[which].of_rank(4..=4, "a cache"));
            let new = self.formats[which].encode([key, value][which], past);
            (
                past.unwrap_or_else(|| Tensor::full(new.shape().with(2, 0), 0, new.dtype())),
                new,
            )
        });
        let capacity = key.0.size(2);
        // The position that the first row holds, before the step and after it.
        let first = self
            .evicts
            .then(|| [before, after].map(|count| self.evicted(count, capacity)));
        let (places, length) = match first {
            Some([first, _]) => (own - first, capacity + query.size(2)),
            None => {
                let fits = after.at_least(1)
                    & after.at_most(longest.max(capacity))
                    & before.at_most(capacity);
                require_all(fits, "`seqlens_k` is out of range for the cache");
                (own, longest)
            }
        };
        // A layer that shares another's cache brings no keys of its own.
        let all = [key, value].map(|(past, new)| match new.size(2).is(0) {
            true => past,
            false => appended(past, new, places, length),
        });
        let rows = Tensor::range(all[0].size(2));
        let keys = first.map_or(rows.unsqueeze(0), |[first, _]| rows + first);
        let scoring = Scoring {
            masks: self.masks(keys),
            scale: self.scale.filter(|&scale| scale != 0.0),
            softcap: self.softcap,
            sink: self.sink,
            precision: None,
            shown: (self.shown != 0).then_some(if self.shown == 1 { 2 } else { 3 }),
        };
        let [key, value] =
            [0, 1].map(|which| self.formats[which].decode(all[which], query.dtype()));
        let (y, scores) = scoring.attend(query, key, value);
        let present = all.map(|all| match first {
            None => all,
            Some([old, new]) => {
                let kept = (Tensor::range(capacity) + (new - old))
                    .unsqueeze(1)
                    .unsqueeze(3);
                aten::gather(all, 2, kept.expand(all.shape().with(2, capacity)), false)
            }
        });
        let scores = scores.map(|all| {
            all.equals(f64::NEG_INFINITY)
                .choose(0, all)
                .narrow(3, 0, longest)
        });
        [attention::joined_heads(y), present[0], present[1]]
            .into_iter()
            .chain(scores)
            .collect()
    }

    /// How many of `count` tokens have left the cache. They go in runs, as its room allows.
    fn evicted(&self, count: Tensor, capacity: SymInt) -> Tensor {
        let window = positive(self.window, "local_window_size");
        require(
            capacity.at_least(window),
            "the cache is smaller than the window",
        );
        let run = (capacity - window + 1).max(1);
        super::divide((count - capacity).clamp(0, None) + (run - 1), run) * run
    }

    /// `keys` has the position of each row of the cache.
    fn masks(&self, keys: Tensor) -> Masks {
        let key = keys.unsqueeze(1).unsqueeze(1);
        let [own, after] = [self.step.own, self.step.after].map(|x| x.unsqueeze(1).unsqueeze(3));
        let limits = [
            self.is_causal.then(|| key.at_most(own)),
            Some(key.less(after)),
            (self.window >= 0).then(|| key.greater(aten::minimum(own, after - 1) - self.window)),
        ];
        let bias = self.bias.map(|bias| {
            let bias = bias.of_rank(4..=4, "attention_bias");
            require_all(
                self.step.after.at_most(bias.size(3)),
                "`attention_bias` is too short",
            );
            aten::take_along_dim(bias, key.clamp(None, bias.size(3) - 1), 3)
        });
        let seen = limits.into_iter().flatten().reduce(|a, b| a & b);
        Masks {
            bias,
            seen,
            is_causal: false,
        }
    }
}
