//! A model as tensors that are each defined once, by loop nests.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use opsmith_runtime::{DType, Tensor};

use super::{Atom, BinaryOp, Dims, Element, Kind, SymInt, Symbol, Variable};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TensorId(u32);
entity_impl!(TensorId, "t");

/// Sizes are never negative, and depend on symbols alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub shape: Dims,
}

/// What a check says if it guards a choice that the compiler made for some inputs, and that it
/// would make otherwise for those at hand.
pub(crate) const ASSUMED: &str = "the model was compiled for other inputs";

#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub tensors: PrimaryMap<TensorId, TensorType>,
    /// The caller's inputs first, then the state.
    pub inputs: Vec<Input>,
    /// For messages: each input's sizes as the model names them, before equal ones were merged.
    pub declared: Vec<Dims>,
    /// The names of the results, if the model is ONNX.
    pub onnx_outputs: Option<Vec<String>>,
    /// The symbols that the inputs' shapes define.
    pub symbols: Vec<InputSymbol>,
    pub nodes: Vec<Node>,
    /// The results first, then what is written back. One tensor may appear several times, and
    /// may be an input or a constant.
    pub outputs: Vec<Output>,
    /// The input, a `U64` of state, that random ops draw from. Whoever runs the model seeds it.
    pub random_stream: Option<usize>,
    /// Its like for the ops that have a seed of their own. This one starts at zero.
    pub random_calls: Option<usize>,
    /// The inputs and results that the caller sees as complex. Their last dimension holds the parts.
    pub complex: Vec<TensorId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: String,
    pub tensor: TensorId,
    /// For state that the compiled model keeps between calls: its first value.
    pub initial: Option<Tensor>,
}

/// Dimension `axis` of input `input` has the size `scale * symbol + offset`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputSymbol {
    pub symbol: Symbol,
    pub input: usize,
    pub axis: usize,
    pub scale: i64,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub tensor: TensorId,
    /// The input that takes this value once the call has succeeded; `None` for a result.
    pub writes: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub results: Vec<TensorId>,
    pub operation: Operation,
    /// The op that this came from and its place, for errors and profiles.
    pub origin: Arc<Origin>,
}

#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub op: String,
    /// Empty if unknown.
    pub place: String,
    /// The op and its whole place, as MLIR spells a location. Empty if unknown.
    pub location: String,
}

/// A variable of extent 1 is listed like any other, but never appears in an expression.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Constant(Tensor),
    /// `result[axes] = value`.
    Map {
        axes: Vec<Variable>,
        value: Element,
    },
    /// One result for each accumulator: `result[axes]` is its value after the last step.
    Reduce(Fold),
    /// One result for each accumulator: `result[axes, steps]` is its value after that step.
    Scan(Fold),
    Scatter(Scatter),
    /// The parts have the result's dtype and, but for `axis`, its shape.
    Concat {
        axis: usize,
        parts: Vec<TensorId>,
    },
    /// Defines `symbol` for the nodes that follow. `value` is an `I64` in the symbol's range.
    Extent {
        symbol: Symbol,
        value: Element,
    },
    /// Ends the call with `message` unless `condition` holds all over `domain`. Later nodes may
    /// rely on it to stay in bounds. It has no result and is never dead.
    Check {
        domain: Vec<Variable>,
        condition: Element,
        message: String,
    },
    /// The results of the region that `condition` picks. Both give the results' types.
    If {
        condition: Element,
        then: Region,
        otherwise: Region,
    },
    Loop(Loop),
}

/// Accumulators that start at `initial` and take `update` at each step, in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Fold {
    pub axes: Vec<Variable>,
    pub steps: Vec<Variable>,
    /// May depend on the axes.
    pub initial: Vec<Element>,
    /// All are evaluated on the accumulators of the step before.
    pub update: Vec<Element>,
}

/// A copy of `base` where, at each point of `domain` in row-major order at which `condition`
/// holds, `result[index] = value`. In `value`, accumulator 0 is the element being replaced.
/// Neither `index` nor `value` may be evaluated where `condition` is false.
#[derive(Clone, Debug)]
pub(crate) struct Scatter {
    pub base: TensorId,
    pub domain: Vec<Variable>,
    pub condition: Element,
    pub index: Dims,
    pub value: Element,
    /// No two points write the same element, so they may run in any order.
    pub unique: bool,
}

/// Nodes that may read anything defined before them, and the tensors that they hand out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Region {
    pub nodes: Vec<Node>,
    pub results: Vec<TensorId>,
}

/// Runs `body` for `counter` in `0..count`, or not at all if that is negative. `carried` starts
/// as `initial` and then is the body's results, which keep their types; the last ones are the
/// node's results.
#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub counter: Symbol,
    pub count: SymInt,
    pub initial: Vec<TensorId>,
    pub carried: Vec<TensorId>,
    /// The position of a carried 0-d bool that is tested before each trip, and ends the loop
    /// when false.
    pub proceed: Option<usize>,
    pub body: Region,
}

impl Origin {
    /// The text of a failed check: the place, the op and the cause.
    pub(crate) fn describe(&self, cause: &str) -> String {
        let parts = [self.place.as_str(), self.op.as_str(), cause];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(": ")
    }
}

impl Fold {
    /// For each accumulator, `(op, term)` if it is `op(accumulator, term)` for an op that may be
    /// reordered, and no term depends on an accumulator.
    pub(crate) fn reductions(&self) -> Option<Vec<(BinaryOp, Element)>> {
        let reduction = |(position, update): (usize, &Element)| match update.kind() {
            Kind::Binary(op, running, term)
                if running.kind() == Kind::Accumulator(position)
                    && op.identity(term.dtype()).is_some()
                    && !term.uses().accumulator =>
            {
                Some((op, term))
            }
            _ => None,
        };
        self.update.iter().enumerate().map(reduction).collect()
    }
}

impl Operation {
    /// The expressions of the operation itself, without those of its regions.
    pub(crate) fn elements(&self) -> Vec<Element> {
        match self {
            Self::Constant(_) | Self::Concat { .. } => Vec::new(),
            Self::Map { value, .. } | Self::Extent { value, .. } => vec![*value],
            Self::Reduce(fold) | Self::Scan(fold) => [&fold.initial[..], &fold.update[..]].concat(),
            Self::Scatter(scatter) => {
                let index = scatter.index.into_iter().map(Element::from);
                index.chain([scatter.condition, scatter.value]).collect()
            }
            Self::Check { condition, .. } | Self::If { condition, .. } => vec![*condition],
            Self::Loop(repeat) => vec![repeat.count.into()],
        }
    }

    /// Replaces each of [`elements`](Self::elements).
    pub(crate) fn map_elements(&mut self, mut replace: impl FnMut(Element) -> Element) {
        match self {
            Self::Constant(_) | Self::Concat { .. } => {}
            Self::Map { value, .. } | Self::Extent { value, .. } => *value = replace(*value),
            Self::Reduce(fold) | Self::Scan(fold) => {
                for element in fold.initial.iter_mut().chain(&mut fold.update) {
                    *element = replace(*element);
                }
            }
            Self::Scatter(scatter) => {
                let index = scatter.index.into_iter();
                scatter.index = index
                    .map(|index| replace(index.into()).to_index())
                    .collect();
                scatter.condition = replace(scatter.condition);
                scatter.value = replace(scatter.value);
            }
            Self::Check { condition, .. } | Self::If { condition, .. } => {
                *condition = replace(*condition)
            }
            Self::Loop(repeat) => repeat.count = replace(repeat.count.into()).to_index(),
        }
    }

    /// The variables that the operation binds.
    pub(crate) fn variables(&self) -> Vec<Variable> {
        match self {
            Self::Map { axes: domain, .. } | Self::Check { domain, .. } => domain.clone(),
            Self::Reduce(fold) | Self::Scan(fold) => [&fold.axes[..], &fold.steps[..]].concat(),
            Self::Scatter(scatter) => scatter.domain.clone(),
            _ => Vec::new(),
        }
    }

    /// The tensors that the operation takes whole, as opposed to loading from them.
    pub(crate) fn operands(&self) -> Vec<TensorId> {
        match self {
            Self::Scatter(scatter) => vec![scatter.base],
            Self::Concat { parts, .. } => parts.clone(),
            Self::If {
                then, otherwise, ..
            } => [&then.results[..], &otherwise.results[..]].concat(),
            Self::Loop(repeat) => [&repeat.initial[..], &repeat.body.results[..]].concat(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn regions(&self) -> Vec<&Region> {
        match self {
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Loop(repeat) => vec![&repeat.body],
            _ => Vec::new(),
        }
    }

    pub(crate) fn regions_mut(&mut self) -> Vec<&mut Region> {
        match self {
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Loop(repeat) => vec![&mut repeat.body],
            _ => Vec::new(),
        }
    }

    /// Every tensor that the operation or one of its regions reads, with repeats.
    pub(crate) fn reads(&self) -> Vec<TensorId> {
        let mut reads = self.operands();
        reads.extend(
            super::Uses::of(self.elements())
                .loads
                .iter()
                .map(|load| load.tensor),
        );
        for node in self.regions().into_iter().flat_map(|region| &region.nodes) {
            reads.extend(node.operation.reads());
        }
        reads
    }

    /// Whether the operation matters even if nothing reads its results.
    pub(crate) fn has_effect(&self) -> bool {
        let mut nested = self.regions().into_iter().flat_map(|region| &region.nodes);
        matches!(self, Self::Check { .. } | Self::Extent { .. })
            || nested.any(|node| node.operation.has_effect())
    }
}

impl Graph {
    /// The nodes at any depth, outer ones first.
    pub(crate) fn all_nodes(&self) -> Vec<&Node> {
        let (mut nodes, mut next): (Vec<_>, _) = (self.nodes.iter().collect(), 0);
        while let Some(node) = nodes.get(next) {
            let regions = node.operation.regions();
            nodes.extend(regions.into_iter().flat_map(|region| &region.nodes));
            next += 1;
        }
        nodes
    }

    /// Whether any value is a 16-bit float.
    pub(crate) fn has_halves(&self) -> bool {
        let nodes = self.all_nodes().into_iter();
        let uses = super::Uses::of(nodes.flat_map(|node| node.operation.elements()));
        let computed = uses.elements.iter().map(|element| element.dtype());
        let mut dtypes = self.tensors.values().map(|it| it.dtype).chain(computed);
        dtypes.any(|dtype| dtype.opmath() != dtype)
    }

    /// The type that the caller sees an input or a result as.
    pub(crate) fn outer_type(&self, tensor: TensorId) -> TensorType {
        let TensorType { dtype, shape } = self.tensors[tensor];
        match self.complex.contains(&tensor) {
            true => TensorType {
                dtype: dtype.complex(),
                shape: shape.without(-1),
            },
            false => self.tensors[tensor],
        }
    }

    /// This graph with its [outer types](Self::outer_type), for the code that meets the caller.
    pub(crate) fn into_interface(mut self) -> Self {
        while let Some(&tensor) = self.complex.last() {
            self.tensors[tensor] = self.outer_type(tensor);
            self.complex.pop();
        }
        self
    }

    /// How many of the inputs are the caller's.
    pub(crate) fn given(&self) -> usize {
        self.inputs.partition_point(|it| it.initial.is_none())
    }

    /// Removes the nodes that no output and no check depends on.
    pub(crate) fn remove_dead_nodes(&mut self) {
        let mut live = vec![false; self.tensors.len()];
        for output in &self.outputs {
            live[output.tensor.0 as usize] = true;
        }
        sweep(&mut self.nodes, &mut live);
    }

    /// Finds where the inputs' shapes define each symbol, or returns one that none of them does.
    pub(crate) fn solve_input_symbols(&mut self) -> Result<(), Symbol> {
        let mut mentioned = Vec::new();
        self.symbols.clear();
        for (input, declared) in self.inputs.iter().enumerate() {
            for (axis, size) in self.tensors[declared.tensor].shape.into_iter().enumerate() {
                mentioned.extend(Element::from(size).uses().symbols);
                if let [term] = size.terms()
                    && let [Atom::Symbol(symbol)] = term.factors[..]
                    && !self.symbols.iter().any(|known| known.symbol == symbol)
                {
                    let (scale, offset) = (term.coefficient, size.offset());
                    self.symbols.push(InputSymbol {
                        symbol,
                        input,
                        axis,
                        scale,
                        offset,
                    });
                }
            }
        }
        let is_solved = |symbol: &Symbol| self.symbols.iter().any(|known| known.symbol == *symbol);
        mentioned
            .into_iter()
            .find(|symbol| !is_solved(symbol))
            .map_or(Ok(()), Err)
    }
}

fn sweep(nodes: &mut Vec<Node>, live: &mut [bool]) {
    nodes.reverse();
    nodes.retain_mut(|node| {
        let operation = &mut node.operation;
        if !operation.has_effect() && !node.results.iter().any(|result| live[result.0 as usize]) {
            return false;
        }
        let loads = super::Uses::of(operation.elements()).loads;
        for tensor in loads
            .iter()
            .map(|load| load.tensor)
            .chain(operation.operands())
        {
            live[tensor.0 as usize] = true;
        }
        for region in operation.regions_mut() {
            sweep(&mut region.nodes, live);
        }
        true
    });
    nodes.reverse();
}
