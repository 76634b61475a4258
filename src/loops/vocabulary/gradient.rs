//! Differentiates recorded nodes in reverse, so that a backward op can be written as its forward op.
//!
//! It reads maps, sums, extremes and joins. A load that visits each element once gives a map or
//! a sum again; any other gives a scatter.

use std::f64::consts::FRAC_2_SQRT_PI;

use rustc_hash::{FxHashMap, FxHashSet};

use super::complex::{join, split, which_are_complex};
use super::recorder::with;
use super::{Tensor, full, map, reduce, require_same_shape};
use crate::loops::{
    BinaryOp, Dims, Element, Kind, Load, Node, Operation, TensorId, UnaryOp, Variable, refuse,
};

/// The gradient by each of `inputs`, given that by the result of `forward`.
pub(crate) fn pull_back<const N: usize>(
    inputs: [Tensor; N],
    by_result: Tensor,
    forward: impl FnOnce([Tensor; N]) -> Tensor,
) -> [Tensor; N] {
    // Copies tell equal inputs apart, and must not be read through even if they are constants.
    let copies = inputs.map(|input| input.map(|x| x.to(x.dtype().opmath())));
    let sources = split(&copies);
    let start = with(|recorder| {
        for source in &sources {
            recorder.small.remove(&source.id());
        }
        recorder.scope().nodes.len()
    });
    let result = forward(copies);
    require_same_shape(
        result.shape(),
        by_result.shape(),
        "a result and its gradient",
    );
    let nodes = with(|recorder| recorder.scope().nodes[start..].to_vec());
    let mut sweep = Sweep {
        active: sources.iter().map(|source| source.id()).collect(),
        gradients: FxHashMap::default(),
    };
    for node in &nodes {
        if node
            .operation
            .reads()
            .iter()
            .any(|it| sweep.active.contains(it))
        {
            let floats = node
                .results
                .iter()
                .filter(|&&it| tensor(it).dtype().is_float());
            sweep.active.extend(floats);
        }
    }
    let seed = by_result
        .to(result.dtype().opmath())
        .with_shape(result.shape());
    for (part, seed) in split(&[result]).into_iter().zip(split(&[seed])) {
        sweep.add(part.id(), seed);
    }
    nodes.iter().rev().for_each(|node| sweep.node(node));
    let found = sources.iter().map(|source| sweep.so_far(source.id()));
    let found = join(found.collect(), which_are_complex(&copies));
    std::array::from_fn(|position| found[position].to(inputs[position].dtype()))
}

/// The transpose of the linear map `forward`, which takes a tensor of `shape`, applied to `by_result`.
pub(crate) fn transpose(
    shape: Dims,
    by_result: Tensor,
    forward: impl FnOnce(Tensor) -> Tensor,
) -> Tensor {
    pull_back([full(shape, 0, by_result.dtype())], by_result, |[x]| {
        forward(x)
    })[0]
}

fn tensor(id: TensorId) -> Tensor {
    let ty = with(|recorder| recorder.graph.tensors[id]);
    Tensor::new(id, ty.dtype, ty.shape)
}

/// A gradient that is zero unless `applies`. Elsewhere `value` may be NaN, or load out of bounds.
#[derive(Clone, Copy)]
struct Share {
    applies: Element,
    value: Element,
}

impl Share {
    fn only_if(self, condition: Element) -> Self {
        let applies = self.applies.guard(condition, false);
        Self { applies, ..self }
    }

    fn times(self, slope: impl Into<Element>) -> Self {
        let value = self.value * slope.into();
        Self { value, ..self }
    }

    fn element(self) -> Element {
        self.applies.guard(self.value, 0)
    }

    fn plus(self, other: Self) -> Self {
        match self.applies == other.applies {
            true => Self {
                value: self.value + other.value,
                ..self
            },
            false => Self {
                applies: self.applies | other.applies,
                value: self.element() + other.element(),
            },
        }
    }
}

struct Sweep {
    /// The tensors that depend on an input.
    active: FxHashSet<TensorId>,
    gradients: FxHashMap<TensorId, Tensor>,
}

impl Sweep {
    fn so_far(&self, id: TensorId) -> Tensor {
        let zeros = || full(tensor(id).shape(), 0, tensor(id).dtype().opmath());
        self.gradients.get(&id).copied().unwrap_or_else(zeros)
    }

    fn add(&mut self, id: TensorId, more: Tensor) {
        let more = more.to(tensor(id).dtype().opmath());
        let sum = match self.gradients.get(&id) {
            Some(old) => map(old.shape(), |index| old.at(index) + more.at(index)),
            None => more,
        };
        self.gradients.insert(id, sum);
    }

    fn node(&mut self, node: &Node) {
        let is_reached = |id| self.active.contains(id) && self.gradients.contains_key(id);
        if !node.results.iter().any(is_reached) {
            return;
        }
        let (result, gradient) = (tensor(node.results[0]), self.so_far(node.results[0]));
        let seed = |axes: &[Variable]| Share {
            applies: true.into(),
            value: gradient.at(Dims::of_variables(axes)),
        };
        let variables = node.operation.variables();
        match &node.operation {
            Operation::Map { axes, value } => self.expression(&variables, *value, seed(axes)),
            Operation::Reduce(fold) => match fold.reductions().as_deref() {
                Some(&[(BinaryOp::Add, term)]) => {
                    self.expression(&variables, term, seed(&fold.axes))
                }
                Some(&[(BinaryOp::Min | BinaryOp::Max, term)]) => {
                    let wins = term.equals(result.at(Dims::of_variables(&fold.axes)));
                    self.expression(&variables, term, seed(&fold.axes).only_if(wins));
                }
                _ => refuse!("it has no gradient: only sums and extremes are differentiated"),
            },
            Operation::Concat { axis, parts } => {
                parts.iter().fold(0.into(), |start: super::SymInt, &part| {
                    let length = tensor(part).size(*axis);
                    self.add(part, gradient.narrowed(*axis, start, length));
                    start + length
                });
            }
            _ => refuse!("it has no gradient: scans, scatters and control are not differentiated"),
        }
    }

    fn expression(&mut self, variables: &[Variable], root: Element, seed: Share) {
        let elements = root.uses().elements;
        let mut active = FxHashSet::default();
        for &element in elements.iter().filter(|it| it.dtype().is_float()) {
            let is_source = element
                .as_load()
                .is_some_and(|it| self.active.contains(&it.tensor));
            if is_source || element.operands().any(|operand| active.contains(&operand)) {
                active.insert(element);
            }
        }
        let mut shares = FxHashMap::from_iter([(root, seed)]);
        for element in elements.iter().rev().filter(|it| active.contains(it)) {
            let Some(share) = shares.remove(element) else {
                continue;
            };
            if let Some(load) = element.as_load() {
                self.load(variables, load, share);
            }
            for (operand, more) in passed_on(*element, share) {
                let sum = shares.get(&operand).map_or(more, |old| old.plus(more));
                shares.insert(operand, sum);
            }
        }
    }

    /// Adds `share` to the element that `load` reads, at every point of `variables`.
    fn load(&mut self, variables: &[Variable], load: Load, share: Share) {
        let (domain, shape) = (Dims::of_extents(variables), tensor(load.tensor).shape());
        let is_reshape = domain.product() == shape.product()
            && load.index.flatten(shape) == Dims::of_variables(variables).flatten(domain);
        if is_reshape {
            let shares = map(domain, |point| share.element().substitute(variables, point));
            return self.add(load.tensor, shares.reshaped(shape));
        }
        let dim_of = |variable: &Variable| {
            let is_whole =
                |&dim: &usize| (load.index[dim], shape[dim]) == (variable.index(), variable.extent);
            (0..shape.len()).find(is_whole)
        };
        let dims: Vec<Option<usize>> = variables.iter().map(dim_of).collect();
        if (0..shape.len()).all(|dim| shape[dim].is(1) || dims.contains(&Some(dim))) {
            let others = domain
                .into_iter()
                .zip(&dims)
                .filter(|(_, dim)| dim.is_none());
            let steps: Dims = others.map(|(size, _)| size).collect();
            let sums = reduce(BinaryOp::Add, shape, steps, |index, step| {
                let mut step = step.into_iter();
                let point = dims
                    .iter()
                    .filter_map(|dim| dim.map(|dim| index[dim]).or_else(|| step.next()));
                share.element().substitute(variables, point.collect())
            });
            return self.add(load.tensor, sums);
        }
        let sums = self.so_far(load.tensor).scatter(domain, |point, old| {
            let at = |element: Element| element.substitute(variables, point);
            let index = load
                .index
                .into_iter()
                .map(|index| at(index.into()).to_index());
            (
                at(share.applies),
                index.collect(),
                old + at(share.value).to(old.dtype()),
            )
        });
        self.gradients.insert(load.tensor, sums);
    }
}

/// What each operand of `y` gets of its `share`. Where a root or a power has no slope, at zero,
/// nothing is passed on, as in PyTorch's norms.
fn passed_on(y: Element, share: Share) -> Vec<(Element, Share)> {
    let either = |first: Element, a, b| vec![(a, share.only_if(first)), (b, share.only_if(!first))];
    match y.kind() {
        Kind::Cast(x) => vec![(x, share)],
        Kind::Select(condition, a, b) | Kind::Guard(condition, a, b) => either(condition, a, b),
        Kind::MultiplyAdd(a, b, c) => vec![(a, share.times(b)), (b, share.times(a)), (c, share)],
        Kind::Unary(op, x) => {
            let share = match op {
                UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::RoundEven => {
                    return Vec::new();
                }
                UnaryOp::Negate => share.times(-1),
                UnaryOp::Abs => share.times(x.greater(0).to(x.dtype()) - x.less(0).to(x.dtype())),
                UnaryOp::Sqrt => share.only_if(x.differs(0)).times(0.5 / y),
                UnaryOp::Exp => share.times(y),
                UnaryOp::Expm1 => share.times(y + 1),
                UnaryOp::Log => share.times(1.0 / x),
                UnaryOp::Log1p => share.times(1.0 / (x + 1)),
                UnaryOp::Sin => share.times(x.cos()),
                UnaryOp::Cos => share.times(-x.sin()),
                UnaryOp::Tanh => share.times(1.0 - y * y),
                UnaryOp::Erf => share.times(FRAC_2_SQRT_PI * (-x * x).exp()),
                other => refuse!("it has no gradient: {other:?} is not differentiated"),
            };
            vec![(x, share)]
        }
        Kind::Binary(op, a, b) => match op {
            BinaryOp::Add => vec![(a, share), (b, share)],
            BinaryOp::Subtract => vec![(a, share), (b, share.times(-1))],
            BinaryOp::Multiply => vec![(a, share.times(b)), (b, share.times(a))],
            BinaryOp::Divide => vec![(a, share.times(1.0 / b)), (b, share.times(-y / b))],
            BinaryOp::Remainder => vec![(a, share), (b, share.times(-(a / b).trunc()))],
            BinaryOp::Min => either(a.less(b), a, b),
            BinaryOp::Max => either(a.greater(b), a, b),
            BinaryOp::Power => {
                let share = share.only_if(a.differs(0));
                vec![
                    (a, share.times(b * a.powf(b - 1))),
                    (b, share.times(y * a.log())),
                ]
            }
            other => refuse!("it has no gradient: {other:?} is not differentiated"),
        },
        _ => Vec::new(),
    }
}
