//! RNN, GRU and LSTM: by PyTorch's op where that can say it, and else step by step in a loop.

use std::iter::empty;

use super::activation::Activation;
use super::{one_of, sizes_of};
use crate::front::passes::onnx::prelude::*;

#[derive(Clone, Copy)]
pub(crate) enum Cell {
    Plain,
    /// With `resets_late`, the reset gate applies after the state's projection, as in PyTorch.
    Gru {
        resets_late: bool,
    },
    /// With `is_coupled`, the cell forgets as much as it takes in.
    Lstm {
        is_coupled: bool,
    },
}

impl Cell {
    fn default_functions(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["tanh"],
            Self::Gru { .. } => &["sigmoid", "tanh"],
            Self::Lstm { .. } => &["sigmoid", "tanh", "tanh"],
        }
    }

    /// The position among ONNX's gates of each of PyTorch's.
    fn gates(self) -> &'static [i64] {
        match self {
            Self::Plain => &[0],
            Self::Gru { .. } => &[1, 0, 2],
            Self::Lstm { .. } => &[0, 2, 3, 1],
        }
    }
}

/// The activations of all directions, each with its alpha and beta.
pub(crate) struct Functions {
    all: Vec<Activation>,
    clip: Option<f64>,
}

impl Functions {
    pub(crate) fn new(
        names: Option<Vec<String>>,
        parameters: [Option<Vec<f64>>; 2],
        clip: Option<f64>,
    ) -> Self {
        let [mut alphas, mut betas] = parameters.map(|list| list.unwrap_or_default().into_iter());
        let function = |name: String| Activation::new(&name, [&mut alphas, &mut betas]);
        Self {
            all: names.into_iter().flatten().map(function).collect(),
            clip,
        }
    }

    fn get(&self, cell: Cell, direction: usize, which: usize) -> Activation {
        let defaults = cell.default_functions();
        match self.all.get(direction * defaults.len() + which) {
            Some(function) => function.clone(),
            None if self.all.is_empty() => {
                Activation::new(defaults[which], [&mut empty(), &mut empty()])
            }
            None => refuse!("`activations` is too short"),
        }
    }

    fn apply(&self, cell: Cell, direction: usize, which: usize, x: Tensor) -> Tensor {
        // An LSTM's last function takes the cell's memory, which is not clipped.
        let x = (self.clip.filter(|_| which < 2)).map_or(x, |clip| x.clamp(-clip, clip));
        self.get(cell, direction, which).apply(x)
    }
}

pub(crate) struct Layer {
    pub w: Tensor,
    pub r: Tensor,
    pub b: Option<Tensor>,
    pub peepholes: Option<Tensor>,
    pub lengths: Option<Tensor>,
    pub functions: Functions,
    pub hidden_size: Option<i64>,
}

impl Layer {
    /// The output at every time, then the last state.
    pub(crate) fn run(
        &self,
        cell: Cell,
        x: Tensor,
        initial: &[Option<Tensor>],
        direction: &str,
        is_batch_first: bool,
    ) -> Vec<Tensor> {
        let backwards: &[bool] = [&[false][..], &[true], &[false, true]][one_of(
            direction,
            &["forward", "reverse", "bidirectional"],
            "direction",
        )];
        let swapped = |x: Tensor| if is_batch_first { x.transpose(0, 1) } else { x };
        let (x, [count, rows, hidden]) = (swapped(x.of_rank(3..=3, "X")), sizes_of(self.r, "R"));
        let fits = count.equals(backwards.len()) & rows.equals(hidden * cell.gates().len());
        let declared = self.hidden_size.map_or(hidden, SymInt::from);
        require(
            fits & hidden.equals(declared),
            format!("R has the shape {}, which does not fit", self.r.shape()),
        );
        let zeros = || Tensor::full([count, x.size(1), hidden], 0, x.dtype());
        let initial: Vec<Tensor> = initial
            .iter()
            .map(|one| one.map_or_else(zeros, swapped))
            .collect();
        let sweep = |(direction, &is_backwards): (usize, &bool)| {
            let state: Vec<Tensor> = initial.iter().map(|one| one.select(0, direction)).collect();
            (self.native(cell, x, &state, direction, is_backwards))
                .unwrap_or_else(|| self.stepwise(cell, x, &state, direction, is_backwards))
        };
        let sweeps: Vec<Vec<Tensor>> = backwards.iter().enumerate().map(sweep).collect();
        let joined = |output: usize, axis: i64| {
            aten::stack(
                sweeps.iter().map(|all| all[output]).collect::<Vec<_>>(),
                axis,
            )
        };
        let y = if is_batch_first {
            joined(0, 1).permute(&[2, 0, 1, 3])
        } else {
            joined(0, 1)
        };
        [y].into_iter()
            .chain((1..=initial.len()).map(|output| swapped(joined(output, 0))))
            .collect()
    }

    /// One direction's `W`, `R` and the two halves of its `B`.
    fn parameters(&self, direction: usize) -> ([Tensor; 2], Option<[Tensor; 2]>) {
        let halves = |b: Tensor| {
            let halves = b.select(0, direction).reshape([2.into(), self.r.size(1)]);
            [0, 1].map(|half| halves.select(0, half))
        };
        (
            [self.w, self.r].map(|all| all.select(0, direction)),
            self.b.map(halves),
        )
    }

    fn native(
        &self,
        cell: Cell,
        x: Tensor,
        state: &[Tensor],
        direction: usize,
        is_backwards: bool,
    ) -> Option<Vec<Tensor>> {
        let mut defaults = cell.default_functions().iter().enumerate();
        let is_usual = defaults
            .all(|(which, &name)| self.functions.get(cell, direction, which).name == name)
            && !matches!(
                cell,
                Cell::Gru { resets_late: false } | Cell::Lstm { is_coupled: true }
            )
            && self.peepholes.or(self.lengths).is_none()
            && self.functions.clip.is_none();
        is_usual.then_some(())?;
        let hidden = self.r.size(2);
        let reordered = |all: Tensor| {
            let gates = cell
                .gates()
                .iter()
                .map(|&gate| all.narrow(0, hidden * gate, hidden));
            aten::cat(gates.collect::<Vec<_>>(), 0)
        };
        let (weights, biases) = self.parameters(direction);
        let parameters: Vec<Tensor> = weights
            .into_iter()
            .chain(biases.into_iter().flatten())
            .map(reordered)
            .collect();
        let oriented = |x| if is_backwards { aten::flip(x, [0]) } else { x };
        let (x, has_biases) = (oriented(x), biases.is_some());
        let state: Vec<Tensor> = state.iter().map(|one| one.unsqueeze(0)).collect();
        let all: Vec<Tensor> = match cell {
            Cell::Plain => <[_; 2]>::from(aten::rnn_tanh_input(
                x, state[0], parameters, has_biases, 1, 0.0, false, false, false,
            ))
            .into(),
            Cell::Gru { .. } => <[_; 2]>::from(aten::gru_input(
                x, state[0], parameters, has_biases, 1, 0.0, false, false, false,
            ))
            .into(),
            Cell::Lstm { .. } => <[_; 3]>::from(aten::lstm_input(
                x, state, parameters, has_biases, 1, 0.0, false, false, false,
            ))
            .into(),
        };
        Some(
            [oriented(all[0])]
                .into_iter()
                .chain(all[1..].iter().map(|one| one.select(0, 0)))
                .collect(),
        )
    }

    fn stepwise(
        &self,
        cell: Cell,
        x: Tensor,
        state: &[Tensor],
        direction: usize,
        is_backwards: bool,
    ) -> Vec<Tensor> {
        let (weights, biases) = self.parameters(direction);
        let (inputs, count) = (
            aten::linear(x, weights[0], biases.map(|both| both[0])),
            x.size(0),
        );
        let lengths = self.lengths.map(|lengths| lengths.unsqueeze(1));
        let (last, outputs) = repeat(count, None, state, |counter, state| {
            let time = if is_backwards {
                count - 1 - counter
            } else {
                counter
            };
            let next = self.step(cell, inputs.select(0, time), &state, direction);
            let Some(is_running) = lengths.map(|lengths| lengths.greater(time)) else {
                return Trip {
                    proceed: None,
                    collected: vec![next[0]],
                    carried: next,
                };
            };
            let carried = next
                .iter()
                .zip(state)
                .map(|(&new, old)| is_running.choose(new, old));
            Trip {
                proceed: None,
                carried: carried.collect(),
                collected: vec![is_running.choose(next[0], 0)],
            }
        });
        let outputs = if is_backwards {
            aten::flip(outputs[0], [0])
        } else {
            outputs[0]
        };
        // A sample with no steps has no last state.
        let last = last
            .into_iter()
            .map(|one| lengths.map_or(one, |lengths| lengths.greater(0).choose(one, 0)));
        [outputs].into_iter().chain(last).collect()
    }

    /// The next state, given the input's share of every gate.
    fn step(&self, cell: Cell, inputs: Tensor, state: &[Tensor], direction: usize) -> Vec<Tensor> {
        let (([_, weight], biases), hidden) = (self.parameters(direction), self.r.size(2));
        let function = |which, x| self.functions.apply(cell, direction, which, x);
        let part = |all: Tensor, axis: i64, gate: i64| all.narrow(axis, hidden * gate, hidden);
        let projected = |state, gate| {
            aten::linear(
                state,
                part(weight, 0, gate),
                biases.map(|both| part(both[1], 0, gate)),
            )
        };
        let gate = |gate| part(inputs, 1, gate) + projected(state[0], gate);
        match cell {
            Cell::Plain => vec![function(0, gate(0))],
            Cell::Gru { resets_late } => {
                let (update, reset) = (function(0, gate(0)), function(0, gate(1)));
                let own = if resets_late {
                    reset * projected(state[0], 2)
                } else {
                    projected(reset * state[0], 2)
                };
                vec![(-update + 1) * function(1, part(inputs, 1, 2) + own) + update * state[0]]
            }
            Cell::Lstm { is_coupled } => {
                let peeping = |which, memory: Tensor| {
                    let peephole = self
                        .peepholes
                        .map(|all| part(all.select(0, direction), 0, which));
                    function(
                        0,
                        peephole.map_or(gate(which), |peephole| gate(which) + peephole * memory),
                    )
                };
                let taken = peeping(0, state[1]);
                let kept = if is_coupled {
                    -taken + 1
                } else {
                    peeping(2, state[1])
                };
                let memory = kept * state[1] + taken * function(1, gate(3));
                vec![peeping(1, memory) * function(2, memory), memory]
            }
        }
    }
}
