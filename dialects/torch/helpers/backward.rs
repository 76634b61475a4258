//! The gradients of normalisations, attention, embeddings and LSTMs, written out.

use super::math::sigmoid;
use super::products::{multiply, project};
use super::recurrent::sweep;
use super::{index_tensor, summed_to, whole_quotient};
use crate::ops::prelude::*;

/// Over every dimension but the channels'.
pub(crate) fn channels(shape: Dims) -> Reduction {
    let others: Vec<usize> = (0..shape.len()).filter(|&axis| axis != 1).collect();
    Reduction::new(shape, &others, false)
}

/// What a normalisation's gradients are made of, at one index of its input.
struct Point {
    by_result: Element,
    /// The input less its mean, over its deviation.
    standard: Element,
    inverse_deviation: Element,
    weight: Element,
}

impl Point {
    /// The gradient by the input, from the means of `by_result * weight` and of that times `standard`.
    fn by_input(&self, shift: Element, stretch: Element) -> Element {
        (self.by_result * self.weight - shift - self.standard * stretch) * self.inverse_deviation
    }
}

/// The gradients by the input, the weight and the bias, where the weight changes along `within`, the
/// dimensions that were measured. `across` are the dimensions that the parameters do not have.
fn normalisation(
    input: Tensor,
    [within, across]: [&[usize]; 2],
    is_centred: bool,
    point: &dyn Fn(Dims) -> Point,
) -> [Tensor; 3] {
    let (shape, dtype) = (input.shape(), input.dtype());
    let (rows, parameters) = (
        Reduction::new(shape, within, true),
        Reduction::new(shape, across, false),
    );
    let mean = |term: &dyn Fn(Point) -> Element| {
        rows.sum(|i| term(point(i)))
            .map(|sum| (sum / rows.count()).to(dtype.opmath()))
    };
    let shifts = mean(&|it| it.by_result * it.weight);
    let stretches = mean(&|it| it.by_result * it.weight * it.standard);
    let by_input = map(shape, |i| {
        let shift = if is_centred { shifts.at(i) } else { 0.0.into() };
        point(i).by_input(shift, stretches.at(i)).to(dtype)
    });
    [
        by_input,
        parameters.sum(|i| point(i).by_result * point(i).standard),
        parameters.sum(|i| point(i).by_result),
    ]
}

/// For a norm over the last `count` dimensions. Without a `mean` it is by the root mean square.
pub(crate) fn layer_norm(
    by_result: Tensor,
    input: Tensor,
    count: usize,
    mean: Option<Tensor>,
    inverse: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
) -> [Tensor; 3] {
    let shape = require_same_shape(
        input.of_rank(count..=usize::MAX, "input").shape(),
        by_result.shape(),
        "the input and the gradient",
    );
    let (rows, wide) = (shape.without_tail(count), input.dtype().opmath());
    let (mean, inverse) = (mean.map(|it| it.reshaped(rows)), inverse.reshaped(rows));
    let weights = weight.map(|it| it.reshaped(shape.tail(count)));
    let point = |i: Dims| {
        let (row, x) = (i.head(rows.len()), input.at(i).to(wide));
        Point {
            by_result: by_result.at(i).to(wide),
            standard: mean.map_or(x, |mean| x - mean.at(row)) * inverse.at(row),
            inverse_deviation: inverse.at(row),
            weight: weights.map_or(1.into(), |it| it.at(i.tail(count))),
        }
    };
    let axes: Vec<usize> = (0..shape.len()).collect();
    let (across, within) = axes.split_at(rows.len());
    let [by_input, by_weight, by_bias] =
        normalisation(input, [within, across], mean.is_some(), &point);
    let dtype = weight.or(bias).unwrap_or(input).dtype();
    [by_input, by_weight.to(dtype), by_bias.to(dtype)]
}

/// The first two tensors are `[sample, group, channel of the group, place]`.
pub(crate) fn group_norm(
    [by_result, input]: [Tensor; 2],
    mean: Tensor,
    inverse: Tensor,
    weight: Option<Tensor>,
) -> [Tensor; 3] {
    let (shape, wide) = (input.shape(), input.dtype().opmath());
    let [mean, inverse] = [mean, inverse].map(|it| it.reshaped(shape.head(2)));
    let weights = weight.map(|it| it.reshaped([shape[1], shape[2]]));
    let point = |i: Dims| Point {
        by_result: by_result.at(i).to(wide),
        standard: (input.at(i).to(wide) - mean.at(i.head(2))) * inverse.at(i.head(2)),
        inverse_deviation: inverse.at(i.head(2)),
        weight: weights.map_or(1.into(), |it| it.at([i[1], i[2]])),
    };
    let [by_input, by_weight, by_bias] = normalisation(input, [&[2, 3], &[0, 3]], true, &point);
    let each_channel = |sums: Tensor| {
        sums.reshaped([sums.numel()])
            .to(weight.unwrap_or(input).dtype())
    };
    [by_input, each_channel(by_weight), each_channel(by_bias)]
}

/// Unless the statistics were `measured` from the input, they are constants.
pub(crate) fn batch_norm(
    by_result: Tensor,
    input: Tensor,
    statistics: [Tensor; 2],
    weight: Option<Tensor>,
    measured: bool,
) -> [Tensor; 3] {
    let shape = require_same_shape(
        input.of_rank(2..=usize::MAX, "input").shape(),
        by_result.shape(),
        "the input and the gradient",
    );
    let (wide, over) = (input.dtype().opmath(), channels(shape));
    let [mean, inverse] = statistics.map(|it| it.reshaped([shape[1]]).to(wide));
    let weights = weight.map(|it| it.reshaped([shape[1]]));
    let point = |i: Dims| Point {
        by_result: by_result.at(i).to(wide),
        standard: (input.at(i) - mean.at([i[1]])) * inverse.at([i[1]]),
        inverse_deviation: inverse.at([i[1]]),
        weight: weights.map_or(1.into(), |it| it.at([i[1]])),
    };
    let by_weight = over.sum(|i| point(i).by_result * point(i).standard);
    let by_bias = over.sum(|i| point(i).by_result);
    let [shifts, stretches] = [by_bias, by_weight].map(|sums| {
        map(sums.shape(), |i| {
            (sums.at(i) * weights.map_or(1.into(), |it| it.at(i)) / over.count()).to(wide)
        })
    });
    let by_input = map(shape, |i| {
        let point = point(i);
        match measured {
            true => point.by_input(shifts.at([i[1]]), stretches.at([i[1]])),
            false => point.by_result * point.weight * point.inverse_deviation,
        }
        .to(input.dtype())
    });
    let dtype = weight.unwrap_or(input).dtype();
    [by_input, by_weight.to(dtype), by_bias.to(dtype)]
}

/// The gradient by a table of `count` rows, in the dtype that it was summed in.
pub(crate) fn embedding(
    by_rows: Tensor,
    indices: Tensor,
    count: SymInt,
    padding: SymInt,
    by_frequency: bool,
) -> Tensor {
    let indices = index_tensor(indices, "indices");
    let by_rows = by_rows
        .reshaped(indices.shape().then([by_rows.size(-1)]))
        .to_opmath();
    let row = |point: Dims| indices.at(point).checked(count);
    let uses = full([count], 0, DType::I64).scatter(indices.shape(), |i, old| {
        (true.into(), [row(i)].into(), old + 1)
    });
    full([count, by_rows.size(-1)], 0, by_rows.dtype()).scatter(by_rows.shape(), |i, old| {
        let row = row(i.without(-1));
        let share = if by_frequency {
            by_rows.at(i) / uses.at([row])
        } else {
            by_rows.at(i)
        };
        (row.differs(padding), [row, i.at(-1)].into(), old + share)
    })
}

fn attention_scale(query: Tensor, scale: Option<f64>) -> Element {
    let usual = || 1.0 / Element::from(query.size(-1).max(1)).to(DType::F64).sqrt();
    scale
        .map_or_else(usual, Element::from)
        .to(query.dtype().opmath())
}

/// `[batch, head, row, column]` as `[batch, shared head, its member, row, column]`.
fn grouped(x: Tensor, shared: SymInt) -> Tensor {
    let members = whole_quotient(x.of_rank(4..=4, "an operand").size(1), shared, "heads");
    x.reshaped(x.shape().with(1, members).inserted(1, shared))
        .to_opmath()
}

/// The weights of attention, [`grouped`], made again from each row's log-sum-exp.
pub(crate) fn attention_shares(
    [query, key]: [Tensor; 2],
    log_sums: Tensor,
    mask: Option<Tensor>,
    is_causal: bool,
    scale: Option<f64>,
) -> Tensor {
    let (shared, scale) = (key.size(1), attention_scale(query, scale));
    let mask = mask.map(|mask| {
        grouped(
            mask.broadcast_to(query.shape().with(-1, key.size(-2))),
            shared,
        )
    });
    let products = multiply(grouped(query, shared), aten::mt(grouped(key, shared)));
    let log_sums = log_sums.reshaped(products.shape().without(-1));
    map(products.shape(), |i| {
        let (score, is_past) = (
            products.at(i) * scale,
            i.at(-1).at_most(i.at(-2)) | !is_causal,
        );
        let (score, is_seen) = match mask.map(|mask| mask.at(i)) {
            Some(allowed) if allowed.dtype() == DType::Bool => (score, is_past & allowed),
            Some(bias) => (score + bias, is_past),
            None => (score, is_past),
        };
        is_seen.select((score - log_sums.at(i.without(-1))).exp(), 0)
    })
}

/// The gradients by the query, the key and the value.
pub(crate) fn attention(
    by_result: Tensor,
    operands: [Tensor; 3],
    result: Tensor,
    shares: Tensor,
    scale: Option<f64>,
) -> [Tensor; 3] {
    let (shared, scale) = (operands[1].size(1), attention_scale(operands[0], scale));
    let [query, key, value] = operands.map(|it| grouped(it, shared));
    let [by_result, result] = [by_result, result].map(|it| grouped(it, shared));
    let by_shares = multiply(by_result, aten::mt(value));
    let means = aten::linalg_vecdot(by_result, result, -1);
    let by_products = map(shares.shape(), |i| {
        shares.at(i) * (by_shares.at(i) - means.at(i.without(-1))) * scale
    });
    let found = [
        multiply(by_products, key),
        summed_to(multiply(aten::mt(by_products), query), key.shape()),
        summed_to(multiply(aten::mt(shares), by_result), value.shape()),
    ];
    [0, 1, 2].map(|which| {
        found[which]
            .reshaped(operands[which].shape())
            .to(operands[which].dtype())
    })
}

/// One direction of one layer, after its forward pass. Sequences are `[time, batch, any]`.
pub(crate) struct Lstm {
    pub input: Tensor,
    /// For the input and for the state.
    pub weights: [Tensor; 2],
    pub bias: Option<Tensor>,
    /// The hidden state and the memory.
    pub initial: [Tensor; 2],
    pub output: Tensor,
    pub reverse: bool,
}

impl Lstm {
    /// For each time, what `sequence` held one step before.
    fn delayed(&self, sequence: Tensor, first: Tensor) -> Tensor {
        map(sequence.shape(), |i| {
            let before = i[0] + if self.reverse { 1 } else { -1 };
            sequence.at_or(i.with(0, before), first.at(i.tail(2)))
        })
    }

    /// The gradients by the input, both weights, both biases and the initial state.
    pub(crate) fn gradients(
        &self,
        by_output: Option<Tensor>,
        by_last: [Option<Tensor>; 2],
    ) -> [Tensor; 7] {
        let (shape, dtype) = (
            self.output.of_rank(3..=3, "output").shape(),
            self.input.dtype(),
        );
        let (state, width) = (shape.tail(2), shape[2]);
        let given = |it: Option<Tensor>, shape| {
            it.map_or_else(
                || full(shape, 0, dtype.opmath()),
                |it| it.reshaped(shape).to_opmath(),
            )
        };
        let [first_hidden, first_memory] = self.initial.map(|it| given(Some(it), state));
        let [input, input_weight, state_weight] =
            [self.input, self.weights[0], self.weights[1]].map(Tensor::to_opmath);
        let before = self.delayed(self.output.to_opmath(), first_hidden);
        let sums = project(input, input_weight, self.bias) + project(before, state_weight, None);
        let gates = map(sums.shape(), |i| {
            (i[2] / width)
                .equals(2)
                .select(sums.at(i).tanh(), sigmoid(sums.at(i)))
        });
        let part =
            |all: Tensor, position: i64, i: Dims| all.at(i.with(-1, width * position + i.at(-1)));
        let remember = |gates: Tensor, memory: &[Tensor]| {
            vec![map(state, |i| {
                part(gates, 1, i) * memory[0].at(i) + part(gates, 0, i) * part(gates, 2, i)
            })]
        };
        let memories = sweep(gates, &[first_memory], self.reverse, None, &remember).0;
        let squashed = memories.map(Element::tanh);
        let known = concat(
            &[
                gates,
                self.delayed(memories, first_memory),
                squashed,
                given(by_output, shape),
            ],
            2,
        );
        let step = |known: Tensor, later: &[Tensor]| {
            let [
                enters,
                stays,
                candidate,
                leaves,
                earlier,
                squashed,
                by_output,
            ] = [0, 1, 2, 3, 4, 5, 6].map(|position| move |i| part(known, position, i));
            let by_hidden = |i| later[1].at(i) + by_output(i);
            let by_memory = map(state, |i| {
                later[2].at(i) + by_hidden(i) * leaves(i) * (1.0 - squashed(i) * squashed(i))
            });
            let slope = |gate: Element| gate * (1.0 - gate);
            let by_sums = [
                map(state, |i| by_memory.at(i) * candidate(i) * slope(enters(i))),
                map(state, |i| by_memory.at(i) * earlier(i) * slope(stays(i))),
                map(state, |i| {
                    by_memory.at(i) * enters(i) * (1.0 - candidate(i) * candidate(i))
                }),
                map(state, |i| by_hidden(i) * squashed(i) * slope(leaves(i))),
            ];
            let by_sums = concat(&by_sums, 1);
            vec![
                by_sums,
                multiply(by_sums, state_weight),
                map(state, |i| by_memory.at(i) * stays(i)),
            ]
        };
        let start = [
            given(None, gates.shape().tail(2)),
            given(by_last[0], state),
            given(by_last[1], state),
        ];
        let (by_sums, by_first) = sweep(known, &start, !self.reverse, None, &step);
        let by_weight =
            |factors: Tensor| super::products::multiply_and_sum(aten::mt(by_sums), factors);
        let by_bias = summed_to(by_sums, by_sums.shape().tail(1));
        let [by_hidden, by_memory] =
            [0, 1].map(|which| by_first[which + 1].reshaped(self.initial[which].shape()));
        [
            multiply(by_sums, input_weight),
            by_weight(input),
            by_weight(before),
            by_bias,
            by_bias,
            by_hidden,
            by_memory,
        ]
        .map(|it| it.to(dtype))
    }
}
