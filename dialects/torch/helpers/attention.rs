//! Scaled dot-product attention, and the fused transformer layers around it.

use super::normalization::Softmax;
use super::products::shared_float_dtype;
use crate::ops::prelude::*;

/// How queries are scored against keys.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scoring {
    /// Added to the scores; or bools, which are true where a key may be seen.
    pub mask: Option<Tensor>,
    pub is_causal: bool,
    /// By default, the inverse square root of the head's size.
    pub scale: Option<f64>,
    /// Whether several query heads may share a head of keys and values.
    pub grouped: bool,
    pub dropout: f64,
}

/// Attention, stopped short of the division by each row's sum.
pub(crate) struct Attention {
    softmax: Softmax,
    weighted: Tensor,
    /// The results' leading sizes, up to the queries'. Inside, grouped heads take two axes.
    rows: Dims,
    dtype: DType,
}

impl Attention {
    pub(crate) fn new(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Self {
        let dtype = shared_float_dtype(&[query, key, value]);
        if scoring.dropout != 0.0 {
            refuse!("attention with dropout is not supported: export the model in eval mode");
        }
        let least = if scoring.grouped { 3 } else { 2 };
        for (operand, name) in [(query, "query"), (key, "key"), (value, "value")] {
            operand.of_rank(least..=usize::MAX, name);
        }
        let is_grouped = scoring.grouped
            && [key, value]
                .iter()
                .any(|shared| shared.size(-3) != query.size(-3));
        let batch_of = |operand: Tensor| match is_grouped {
            true => operand.shape().with(-3, query.size(-3)).without_tail(2),
            false => operand.shape().without_tail(2),
        };
        let rows = broadcast_shapes([query, key, value].map(batch_of)).then([query.size(-2)]);
        let keys = require_equal(
            key.size(-2),
            value.size(-2),
            "the numbers of keys and of values",
        );
        let mask = scoring
            .mask
            .map(|mask| mask.broadcast_to(rows.then([keys])));
        let (softmax, weighted) = if is_grouped {
            let (heads, shared) = (query.size(-3), key.size(-3));
            let (key, value, shared) = match shared == value.size(-3) {
                true => (key, value, shared),
                false => (
                    repeated_heads(key, heads),
                    repeated_heads(value, heads),
                    heads,
                ),
            };
            let members = group_size(heads, shared);
            let split = |operand: Tensor, members| {
                operand.reshaped(operand.shape().with(-3, shared).inserted(-3, members))
            };
            let operands = [
                split(query, members),
                split(key, 1.into()),
                split(value, 1.into()),
            ];
            attend(
                operands,
                Scoring {
                    mask: mask.map(|mask| split(mask, members)),
                    ..scoring
                },
            )
        } else {
            attend([query, key, value], Scoring { mask, ..scoring })
        };
        Self {
            softmax,
            weighted,
            rows,
            dtype,
        }
    }

    fn normalized(&self, values: Tensor, masked: Option<f64>) -> Tensor {
        self.softmax
            .normalized(values, masked)
            .to(self.dtype)
            .reshaped(self.rows.then([values.size(-1)]))
    }

    /// Zero for a query that sees no key.
    pub(crate) fn output(&self) -> Tensor {
        self.normalized(self.weighted, Some(0.0))
    }

    pub(crate) fn weights(&self) -> Tensor {
        self.normalized(self.softmax.exponentials(), Some(0.0))
    }

    pub(crate) fn log_sums(&self) -> Tensor {
        self.softmax.log_sums().reshaped(self.rows)
    }
}

fn group_size(heads: SymInt, shared: SymInt) -> SymInt {
    require(
        shared.at_least(1) & (heads % shared).equals(0),
        format!("{heads} query heads do not divide among {shared} heads of keys or values"),
    );
    heads / shared
}

fn repeated_heads(operand: Tensor, heads: SymInt) -> Tensor {
    let members = group_size(heads, operand.size(-3));
    operand.view(operand.shape().with(-3, heads), |i| {
        i.with(-3, i.at(-3) / members)
    })
}

/// The softmax of the scores, and the values weighted by its exponentials. The mask has the scores' shape.
///
/// A key or a value that a causal or boolean mask hides adds nothing, whatever it holds.
fn attend(operands: [Tensor; 3], scoring: Scoring) -> (Softmax, Tensor) {
    let [query, key, value] = operands;
    let batch = broadcast_shapes(operands.map(|operand| operand.shape().without_tail(2)));
    let read = |operand: Tensor, i: Dims, place: [SymInt; 2]| {
        operand.at_broadcast(
            i.without_tail(2).then(place),
            batch.then(operand.shape().tail(2)),
        )
    };
    let width = require_equal(
        query.size(-1),
        key.size(-1),
        "the sizes of a query and of a key",
    );
    let shape = batch.then([query.size(-2), key.size(-2)]);
    let products = reduce(BinaryOp::Add, shape, [width], |i, k| {
        read(query, i, [i.at(-2), k[0]]) * read(key, i, [i.at(-1), k[0]])
    });
    let dtype = products.dtype();
    let scale = scoring.scale.map_or_else(
        || 1.0 / Element::from(width.max(1)).to(DType::F64).sqrt(),
        Element::from,
    );
    let hidden = Element::from(f64::NEG_INFINITY).to(dtype);
    let (mask, bias) = match scoring.mask {
        Some(mask) if mask.dtype() == DType::Bool => (Some(mask), None),
        Some(mask) if !mask.dtype().is_float() => refuse!(
            "`attn_mask` must hold bools or floats, found {}",
            mask.dtype()
        ),
        bias => (None, bias),
    };
    let is_past = |i: Dims| i.at(-1).at_most(i.at(-2)) | !scoring.is_causal;
    let is_allowed = |i: Dims| mask.map_or(true.into(), |mask| mask.at(i));
    let scores = map(shape, |i| {
        let scaled = products.at(i) * scale.to(dtype);
        let score = bias.map_or(scaled, |bias| scaled + bias.at(i).to(dtype));
        is_past(i).select(is_allowed(i).select(score, hidden), hidden)
    });
    let softmax = Softmax::where_visible(scores, -1, is_past);
    let weighted = reduce(
        BinaryOp::Add,
        shape.with(-1, value.size(-1)),
        [key.size(-2)],
        |i, k| {
            let pair = i.with(-1, k[0]);
            let value = read(value, i, [k[0], i.at(-1)]);
            let is_hidden = !(is_past(pair) & is_allowed(pair));
            Summand::weighted(softmax.exponentials().at(pair), value, is_hidden).element()
        },
    );
    (softmax, weighted)
}

/// The parameters of `nn.MultiheadAttention`'s fused form. Each projection is a weight and a bias.
pub(crate) struct MultiHead {
    pub width: i64,
    pub heads: i64,
    /// The projections of queries, keys and values, stacked.
    pub input: [Tensor; 2],
    pub output: [Tensor; 2],
    /// Nonzero where a key is hidden.
    pub mask: Option<Tensor>,
    /// 1 if the mask is `[batch, key]`. Any other broadcasts to `[batch, head, query, key]`.
    pub mask_type: Option<i64>,
}

impl MultiHead {
    /// The output and each head's weights. Both are NaN for a query that sees no key.
    pub(crate) fn apply(&self, operands: [Tensor; 3]) -> (Tensor, Tensor) {
        let (width, heads) = (self.width, self.heads);
        if heads < 1 || width % heads != 0 {
            refuse!("an embedding of size {width} does not divide into {heads} heads");
        }
        let stacked = Dims::from([SymInt::from(width) * 3, width.into()]);
        require_same_shape(
            self.input[0].shape(),
            stacked,
            "`qkv_weight` and three projections",
        );
        require_same_shape(
            self.input[1].shape(),
            stacked.head(1),
            "`qkv_bias` and three biases",
        );
        let [query, key, value] = [0, 1, 2].map(|part: usize| {
            let [weight, bias] = self
                .input
                .map(|all| all.narrowed(0, part as i64 * width, width));
            let projected = aten::linear(operands[part].of_rank(3..=3, "query"), weight, bias);
            projected
                .reshaped(projected.shape().head(2).then([heads, width / heads]))
                .permuted(&[0, 2, 1, 3])
        });
        let mask = self.mask.map(|mask| {
            let visible = mask.map(|hides| hides.equals(0));
            match (self.mask_type, mask.rank()) {
                (Some(1), 2) => visible.reshaped(mask.shape().inserted(1, 1).inserted(1, 1)),
                _ => visible,
            }
        });
        let attention = Attention::new(
            query,
            key,
            value,
            Scoring {
                mask,
                ..Scoring::default()
            },
        );
        let joined = attention
            .normalized(attention.weighted, None)
            .permuted(&[0, 2, 1, 3]);
        let output = aten::linear(
            joined.reshaped(joined.shape().head(2).then([width])),
            self.output[0],
            self.output[1],
        );
        (
            output,
            attention.normalized(attention.softmax.exponentials(), None),
        )
    }
}

/// `input` plus `layer` of it, normalised by a weight and a bias either before the layer or at the end.
pub(crate) fn residual(
    input: Tensor,
    [weight, bias]: [Tensor; 2],
    eps: f64,
    norm_first: bool,
    layer: &dyn Fn(Tensor) -> Tensor,
) -> Tensor {
    let normalized = |x: Tensor| aten::layer_norm(x, x.shape().tail(1), weight, bias, eps, false);
    if norm_first {
        input + layer(normalized(input))
    } else {
        normalized(input + layer(input))
    }
}
