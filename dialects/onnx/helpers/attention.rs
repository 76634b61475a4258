//! Attention, its linear form and rotary embeddings, on `[batch, heads, time, width]`.

use super::{positions, positive, shapes, sizes_of};
use crate::front::passes::onnx::prelude::*;

/// Splits `[batch, time, heads × width]`. A tensor of rank 4 has its heads already.
pub(crate) fn by_heads(x: Tensor, heads: Option<i64>) -> Tensor {
    if x.rank() == 4 {
        return x;
    }
    let [batch, time, all] = sizes_of(x, "an operand");
    let heads = positive(heads.unwrap_or(0), "the number of heads");
    x.reshape([batch, time, heads, all / heads]).transpose(1, 2)
}

pub(crate) fn joined_heads(x: Tensor) -> Tensor {
    let [batch, heads, time, width] = sizes_of(x, "the result");
    x.transpose(1, 2).reshape([batch, time, heads * width])
}

/// Repeats each shared head until there are `heads`.
pub(crate) fn for_each_head(x: Tensor, heads: SymInt) -> Tensor {
    if x.size(1) == heads {
        return x;
    }
    let shape = x.shape().inserted(2, heads / x.size(1).max(1));
    x.unsqueeze(2)
        .expand(shape)
        .reshape(x.shape().with(1, heads))
}

/// By default, the inverse square root of the width.
pub(crate) fn scale_of(scale: Option<f64>, query: Tensor) -> Tensor {
    match scale {
        Some(scale) => Tensor::scalar(scale, DType::F64),
        None => aten::rsqrt(Tensor::scalar(query.size(-1), DType::F64)),
    }
}

/// Which keys each query may see.
pub(crate) struct Limits {
    pub given: Option<Tensor>,
    /// How many keys of each sample are not padding. The queries are then the last of those.
    pub lengths: Option<Tensor>,
    /// How many keys come before the first query's own.
    pub past: SymInt,
    /// How far a query sees to the left and to the right; negative for no limit.
    pub window: [i64; 2],
}

/// [`Limits`] as PyTorch's op takes them. Only what `seen` or `is_causal` hides adds nothing.
pub(crate) struct Masks {
    pub bias: Option<Tensor>,
    pub seen: Option<Tensor>,
    /// Whether a query sees no key that has a later position than its own.
    pub is_causal: bool,
}

impl Limits {
    pub(crate) fn masks(&self, query: Tensor, keys: SymInt) -> Masks {
        let queries = query.size(2);
        let filled = |mask: Tensor, hidden: Element| {
            let missing = (keys - mask.size(-1)).max(0);
            shapes::padded(mask, &[mask.axis(-1)], [0.into(), missing].into(), hidden)
        };
        let (bias, given) = match self.given {
            Some(mask) if mask.dtype() == DType::Bool => (None, Some(filled(mask, false.into()))),
            Some(mask) => (
                Some(filled(mask.to(query.dtype()), f64::NEG_INFINITY.into())),
                None,
            ),
            None => (None, None),
        };
        let (key, lengths) = (Tensor::range(keys), self.lengths.map(|all| all.along(0, 4)));
        let own = Tensor::range(queries).unsqueeze(1);
        let ahead =
            key - lengths.map_or_else(|| own + self.past, |lengths| own + lengths - queries);
        let [left, right] = self.window;
        let is_causal = right == 0 && self.past.is(0) && lengths.is_none();
        let limits = [
            given,
            (left >= 0).then(|| ahead.at_least(-left)),
            (right >= 0 && !is_causal).then(|| ahead.at_most(right)),
            lengths.map(|lengths| key.less(lengths)),
        ];
        let seen = limits.into_iter().flatten().reduce(|a, b| a & b);
        Masks {
            bias,
            seen,
            is_causal,
        }
    }
}

pub(crate) struct Scoring {
    pub masks: Masks,
    pub scale: Option<f64>,
    pub softcap: f64,
    /// For each head, the score of one more key, whose value is zero.
    pub sink: Option<Tensor>,
    pub precision: Option<DType>,
    /// Which scores are an output: scaled, capped, biased, or after the softmax.
    pub shown: Option<i64>,
}

impl Scoring {
    /// The result, and the scores that are shown.
    pub(crate) fn attend(
        &self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
    ) -> (Tensor, Option<Tensor>) {
        let Masks {
            bias,
            seen,
            is_causal,
        } = self.masks;
        let dtype = query.dtype();
        let (value, precision) = (value.to(dtype), self.precision.unwrap_or(dtype));
        let is_plain = self.softcap <= 0.0 && self.sink.is_none() && self.shown.is_none();
        if is_plain && precision == dtype && (bias.is_none() || seen.is_none()) {
            let y = aten::scaled_dot_product_attention(
                query,
                key,
                value,
                bias.or(seen),
                0.0,
                is_causal,
                self.scale,
                true,
            );
            return (y, None);
        }
        let (narrow, dtype) = (dtype, dtype.opmath());
        let (query, precision) = (query.to(dtype), self.precision.unwrap_or(dtype));
        let [key, value] = [key, value].map(|x| for_each_head(x.to(dtype), query.size(1)));
        let root = aten::sqrt(scale_of(self.scale, query)).to(dtype);
        let scaled = (query * root).matmul((key * root).transpose(2, 3));
        let capped = match self.softcap > 0.0 {
            true => aten::tanh(scaled / self.softcap) * self.softcap,
            false => scaled,
        };
        let past = is_causal.then(|| positions(scaled, 3).at_most(positions(scaled, 2)));
        let seen = seen.into_iter().chain(past).reduce(|a, b| a & b);
        let biased = bias.map_or(capped, |bias| capped + bias);
        let biased = seen.map_or(biased, |seen| seen.choose(biased, f64::NEG_INFINITY));
        let is_masked = aten::all_dim(biased.equals(f64::NEG_INFINITY), -1, true);
        let all = self.sink.map_or(biased, |sink| {
            let sink = sink.to(dtype).along(1, 4).expand(biased.shape().with(3, 1));
            aten::cat([biased, sink], 3)
        });
        let weights = aten::softmax_int(all.to(precision), -1, None).to(dtype);
        let weights = is_masked.choose(0, weights.narrow(3, 0, key.size(2)));
        let shown = self.shown.map(|mode| match mode {
            0..=3 => [scaled, capped, biased, weights][mode as usize].to(narrow),
            _ => refuse!("`qk_matmul_output_mode` must be from 0 to 3, found {mode}"),
        });
        let y = seen.map_or_else(
            || weights.matmul(value),
            |seen| weighted(weights, value, seen),
        );
        (y.to(narrow), shown)
    }
}

/// `weights @ value`, where a value that is not `seen` adds nothing even if it is not finite.
fn weighted(weights: Tensor, value: Tensor, seen: Tensor) -> Tensor {
    let is_finite = aten::isfinite(value);
    let zeros = |shape: Dims| Tensor::full(shape.with(3, 1), 0, value.dtype());
    // The size of its weight does not matter to such a value, so all may have the same.
    let (queries, keys) = (zeros(weights.shape()), zeros(value.shape()));
    let others = is_finite.choose(0, value);
    let others =
        aten::scaled_dot_product_attention(queries, keys, others, seen, 0.0, false, None, false);
    weights.matmul(is_finite.choose(value, 0)) + others
}

/// Attention as a recurrence over a `[batch, heads, key width, value width]` state.
pub(crate) struct Linear {
    /// Of the queries, the keys and the values.
    pub heads: [i64; 3],
    pub decay: Option<Tensor>,
    pub beta: Option<Tensor>,
    pub past_state: Option<Tensor>,
    pub scale: Option<f64>,
}

impl Linear {
    /// The result, the last state and, with `keeps_states`, the state at each time.
    pub(crate) fn attend(&self, operands: [Tensor; 3], keeps_states: bool) -> Vec<Tensor> {
        let dtype = operands[0].dtype();
        let [query, key, value] =
            [0, 1, 2].map(|which| by_heads(operands[which], Some(self.heads[which])));
        let [batch, heads, time, width] = sizes_of(value, "value");
        let (key, query) = (
            for_each_head(key, heads),
            for_each_head(query, query.size(1).max(heads)),
        );
        let decay = (self.decay).map(|decay| aten::exp(by_heads(decay, Some(self.heads[2]))));
        let beta = (self.beta).map(|beta| beta.transpose(1, 2).unsqueeze(3));
        let zeros = || Tensor::full([batch, heads, key.size(3), width], 0, dtype);
        let initial = self.past_state.unwrap_or_else(zeros);
        let (last, all) = repeat(time, None, &[initial.to(dtype)], |now, carried| {
            let row = |x: Tensor| x.select(2, now).unsqueeze(2);
            let column = |x: Tensor| x.select(2, now).unsqueeze(3);
            let state = decay.map_or(carried[0], |decay| carried[0] * column(decay));
            let news = beta.map_or(row(value), |beta| {
                row(beta) * (row(value) - row(key).matmul(state))
            });
            let state = state + column(key) * news;
            let read = row(query)
                .matmul(for_each_head(state, query.size(1)))
                .select(2, 0);
            let collected = [read]
                .into_iter()
                .chain(keeps_states.then_some(state))
                .collect();
            Trip {
                proceed: None,
                carried: vec![state],
                collected,
            }
        });
        let output = joined_heads(all[0].permute(&[1, 2, 0, 3]) * scale_of(self.scale, query));
        let states = [last[0]]
            .into_iter()
            .chain(all.get(1).map(|all| all.transpose(0, 1)));
        [output.to(dtype)]
            .into_iter()
            .chain(states.map(|one| one.to(initial.dtype())))
            .collect()
    }
}

/// Rotates `x` by the rows of two tables that `[batch, time]` positions name.
pub(crate) fn rotate_at(
    x: Tensor,
    tables: [Tensor; 2],
    positions: Tensor,
    is_interleaved: bool,
) -> Tensor {
    let wide = x.dtype().opmath();
    let rows = |table| aten::embedding(table, positions, -1, false, false).to(wide);
    let angles = tables.map(|table| rows(table).unsqueeze(1));
    let width = tables[0].size(1) * 2;
    require(width.at_most(x.size(3)), "the caches are wider than a head");
    rotate(x.to(wide), angles, Some(width), is_interleaved).to(x.dtype())
}

/// Rotates pairs among the first `width` features of each head, by default among all.
pub(crate) fn rotate(
    x: Tensor,
    [cosine, sine]: [Tensor; 2],
    width: Option<SymInt>,
    is_interleaved: bool,
) -> Tensor {
    let width = width.unwrap_or(x.size(3));
    require(
        (cosine.size(-1) * 2).equals(width),
        format!("the caches must hold half of {width} angles"),
    );
    let (pairs, axis) = match is_interleaved {
        true => ([width / 2, 2.into()], 4),
        false => ([2.into(), width / 2], 3),
    };
    let pairs = x.narrow(3, 0, width).reshape(x.shape().head(3).then(pairs));
    let (first, second) = (pairs.select(axis, 0), pairs.select(axis, 1));
    let turned = aten::stack(
        [
            cosine * first - sine * second,
            sine * first + cosine * second,
        ],
        axis,
    );
    aten::cat(
        [
            turned.reshape(x.shape().with(3, width)),
            x.narrow(3, width, x.size(3) - width),
        ],
        3,
    )
}
