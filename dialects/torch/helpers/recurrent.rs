//! Recurrent layers, as loops in the compiled code.

use super::math::sigmoid;
use super::products::project;
use super::products::shared_float_dtype;
use crate::ops::prelude::*;

/// Runs `step(inputs at one time, state)` along a sequence, and gives the first tensor of the state
/// at every time, with the last state.
///
/// `inputs` is `[time, batch, any]` and each tensor of the state `[batch, any]`. At times from its
/// entry in `lengths` on, a sample keeps its state and its output is zero.
pub(crate) fn sweep(
    inputs: Tensor,
    initial: &[Tensor],
    reverse: bool,
    lengths: Option<Tensor>,
    step: &dyn Fn(Tensor, &[Tensor]) -> Vec<Tensor>,
) -> (Tensor, Vec<Tensor>) {
    let count = inputs.of_rank(3..=3, "input").size(0);
    for tensor in initial {
        require_equal(
            tensor.of_rank(2..=2, "hx").size(0),
            inputs.size(1),
            "the state's and the input's batch sizes",
        );
    }
    if let Some(lengths) = lengths {
        require_same_shape(
            lengths.shape(),
            [inputs.size(1)].into(),
            "the lengths and the batch",
        );
    }
    let outputs = full(initial[0].shape().inserted(0, count), 0, initial[0].dtype());
    let mut last = repeat(
        count,
        &[initial, &[outputs]].concat(),
        |counter, carried| {
            let (state, outputs) = (&carried[..initial.len()], carried[initial.len()]);
            let time = if reverse {
                count - 1 - counter
            } else {
                counter
            };
            let next = step(
                inputs.view(inputs.shape().tail(2), |i| i.inserted(0, time)),
                state,
            );
            let while_running = |new: Tensor, ended: &dyn Fn(Dims) -> Element| match lengths {
                None => new,
                Some(lengths) => map(new.shape(), |i| {
                    time.less(lengths.at([i[0]])).select(new.at(i), ended(i))
                }),
            };
            let output = while_running(next[0], &|_| Element::zero(outputs.dtype()));
            let kept = next
                .iter()
                .zip(state)
                .map(|(&new, old)| while_running(new, &|i| old.at(i)));
            kept.chain([outputs.overwritten(output, |i| i.inserted(0, time))])
                .collect()
        },
    );
    (last.remove(initial.len()), last)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

impl Kind {
    fn gates(self) -> i64 {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// How many tensors the state has.
    fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// One direction of one of PyTorch's layers. Weights and biases are the input's, then the state's.
pub(crate) struct Cell {
    kind: Kind,
    weights: [Tensor; 2],
    biases: [Option<Tensor>; 2],
    /// What an LSTM's output is multiplied by, to make it smaller.
    projection: Option<Tensor>,
}

impl Cell {
    pub(crate) fn new(kind: Kind, weights: [Tensor; 2], biases: [Option<Tensor>; 2]) -> Self {
        Self {
            kind,
            weights: weights.map(|weight| weight.of_rank(2..=2, "weight")),
            biases,
            projection: None,
        }
    }

    /// The state after one step from `input`.
    pub(crate) fn once(&self, input: Tensor, state: &[Tensor]) -> Vec<Tensor> {
        self.step(self.inputs(input.of_rank(2..=2, "input")), state)
    }

    /// The outputs along the sequence `input`, and the last state.
    pub(crate) fn along(
        &self,
        input: Tensor,
        state: &[Tensor],
        reverse: bool,
    ) -> (Tensor, Vec<Tensor>) {
        sweep(
            self.inputs(input),
            state,
            reverse,
            None,
            &|inputs, state| self.step(inputs, state),
        )
    }

    /// The input's share of every gate.
    fn inputs(&self, input: Tensor) -> Tensor {
        shared_float_dtype(&[input, self.weights[0], self.weights[1]]);
        project(input, self.weights[0], self.biases[0])
    }

    fn step(&self, inputs: Tensor, state: &[Tensor]) -> Vec<Tensor> {
        if state.len() != self.kind.states() {
            refuse!(
                "expected a state of {} tensors, found {}",
                self.kind.states(),
                state.len()
            );
        }
        let dtype = shared_float_dtype(&[state, &self.weights].concat());
        let own = project(state[0], self.weights[1], self.biases[1]);
        let shape = state[state.len() - 1].of_rank(2..=2, "hx").shape();
        let gates = shape.with(1, shape[1] * self.kind.gates());
        require_same_shape(inputs.shape(), gates, "the projected input and the gates");
        require_same_shape(own.shape(), gates, "the projected state and the gates");
        let part = |all: Tensor, gate: i64, i: Dims| all.at(i.with(1, shape[1] * gate + i[1]));
        let gate = |gate: i64, i: Dims| part(inputs, gate, i) + part(own, gate, i);
        let only = |hidden: &dyn Fn(Dims) -> Element| vec![map(shape, |i| hidden(i).to(dtype))];
        match self.kind {
            Kind::Tanh => only(&|i| gate(0, i).tanh()),
            Kind::Relu => only(&|i| gate(0, i).maximum(0.0)),
            Kind::Gru => only(&|i| {
                let candidate = (part(inputs, 2, i) + sigmoid(gate(0, i)) * part(own, 2, i)).tanh();
                (state[0].at(i) - candidate) * sigmoid(gate(1, i)) + candidate
            }),
            Kind::Lstm => {
                let memory = map(shape, |i| {
                    sigmoid(gate(1, i)) * state[1].at(i) + sigmoid(gate(0, i)) * gate(2, i).tanh()
                });
                let hidden = map(shape, |i| sigmoid(gate(3, i)) * memory.at(i).tanh());
                let hidden = self
                    .projection
                    .map_or(hidden, |weight| project(hidden, weight, None));
                vec![hidden.to(dtype), memory.to(dtype)]
            }
        }
    }
}

/// A stack of layers, as the arguments of `lstm`, `gru` and `rnn_*` describe it.
pub(crate) struct Stack {
    pub params: Vec<Tensor>,
    pub has_biases: bool,
    pub num_layers: i64,
    /// The share of each layer's outputs, but the last's, that is dropped.
    pub dropout: f64,
    pub bidirectional: bool,
    pub batch_first: bool,
}

impl Stack {
    /// The cells of each layer's directions in turn.
    fn cells(&self, kind: Kind, directions: usize) -> Vec<Cell> {
        let count = usize::try_from(self.num_layers)
            .unwrap_or(0)
            .saturating_mul(directions);
        let plain = if self.has_biases { 4 } else { 2 };
        let each = self.params.len().checked_div(count).unwrap_or(0);
        if each * count != self.params.len()
            || !(each == plain || (each == plain + 1 && kind == Kind::Lstm))
        {
            refuse!(
                "{} parameters do not fit {} layers",
                self.params.len(),
                self.num_layers
            );
        }
        let cell = |own: &[Tensor]| Cell {
            projection: own
                .get(plain)
                .map(|weight| weight.of_rank(2..=2, "weight_hr")),
            ..Cell::new(
                kind,
                [own[0], own[1]],
                [2, 3].map(|bias| self.has_biases.then(|| own[bias])),
            )
        };
        self.params.chunks(each).map(cell).collect()
    }

    /// The last layer's outputs and the final state, whose tensors are `[cell, batch, size]` as `initial`'s are.
    pub(crate) fn run(
        &self,
        kind: Kind,
        input: Tensor,
        initial: &[Tensor],
    ) -> (Tensor, Vec<Tensor>) {
        if initial.len() != kind.states() {
            refuse!(
                "expected a state of {} tensors, found {}",
                kind.states(),
                initial.len()
            );
        }
        let directions = 1 + usize::from(self.bidirectional);
        let cells = self.cells(kind, directions);
        for tensor in initial {
            require_equal(
                tensor.of_rank(3..=3, "hx").size(0),
                cells.len(),
                "the numbers of states and of cells",
            );
        }
        let reordered = |tensor: Tensor| {
            if self.batch_first {
                tensor.permuted(&[1, 0, 2])
            } else {
                tensor
            }
        };
        let mut sequence = reordered(input.of_rank(3..=3, "input"));
        require(
            sequence.size(0).at_least(1),
            "the sequence must not be empty",
        );
        let mut finals = vec![Vec::new(); initial.len()];
        for (layer, cells) in cells.chunks(directions).enumerate() {
            sequence = aten::dropout(sequence, self.dropout, layer > 0);
            let mut outputs = Vec::new();
            for (direction, cell) in cells.iter().enumerate() {
                let own = |all: &Tensor| {
                    all.view(all.shape().tail(2), |i| {
                        i.inserted(0, layer * directions + direction)
                    })
                };
                let state: Vec<Tensor> = initial.iter().map(own).collect();
                let (output, state) = cell.along(sequence, &state, direction == 1);
                outputs.push(output);
                for (all, last) in finals.iter_mut().zip(state) {
                    all.push(last.reshaped(last.shape().inserted(0, 1)));
                }
            }
            sequence = concat(&outputs, 2);
        }
        (
            reordered(sequence),
            finals.iter().map(|all| concat(all, 0)).collect(),
        )
    }
}
