//! Rounds the weights of a float model to a narrower format, where the user asks for that.
//!
//! It writes the loop IR that a quantised file would give, so every back end takes it as one.

mod blocks;
mod cache;
mod floats;
mod survey;

use std::fmt;
use std::sync::Arc;

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::FxHashMap;

use self::blocks::BLOCK;
pub(crate) use self::cache::narrow_caches;
use self::floats::narrowed;
pub use self::survey::QuantizedWeight;
use self::survey::{Product, Survey};
use crate::loops::{
    BinaryOp, Dims, Element, Fold, Graph, Node, Operation, Origin, TensorId, TensorType, Variable,
};

/// A format that [`Options::quantize`](crate::Options::quantize) rounds weights to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Quantization {
    /// Matrices in blocks of 32 bytes with a scale. Their inputs are rounded likewise as the model runs.
    Int8,
    /// As `Int8` with 4-bit weights, but for embedding tables and the last layer.
    Int4,
    /// IEEE half precision. The arithmetic stays in f32.
    F16,
    /// The high half of an f32. The arithmetic stays in f32.
    BF16,
}

impl Quantization {
    fn half(self) -> Option<DType> {
        match self {
            Self::F16 => Some(DType::F16),
            Self::BF16 => Some(DType::BF16),
            Self::Int8 | Self::Int4 => None,
        }
    }
}

/// Prints the command line's name, such as `int4`.
impl fmt::Display for Quantization {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What [`quantize`] would change.
pub(crate) fn weights(graph: &Graph, format: Quantization) -> Vec<QuantizedWeight> {
    let chosen = Survey::of(graph, format).chosen;
    chosen.into_values().map(|it| it.weight).collect()
}

pub(crate) fn quantize(graph: &mut Graph, format: Quantization) -> Result<()> {
    let (survey, mut nodes) = (Survey::of(graph, format), std::mem::take(&mut graph.nodes));
    let (decoded, made, origin) = Default::default();
    let mut writer = Writer {
        graph,
        survey,
        decoded,
        made,
        origin,
    };
    writer.region(&mut nodes)?;
    graph.nodes = nodes;
    graph.remove_dead_nodes();
    Ok(())
}

struct Writer<'a> {
    graph: &'a mut Graph,
    survey: Survey,
    /// Each weight in blocks, as the f32 values that it stands for.
    decoded: FxHashMap<TensorId, TensorId>,
    /// The nodes that go before the one at hand.
    made: Vec<Node>,
    origin: Arc<Origin>,
}

impl Writer<'_> {
    fn region(&mut self, nodes: &mut Vec<Node>) -> Result<()> {
        let mut rounded = FxHashMap::default();
        for mut node in std::mem::take(nodes) {
            (node.operation.regions_mut().into_iter())
                .try_for_each(|it| self.region(&mut it.nodes))?;
            self.origin = node.origin.clone();
            match &mut node.operation {
                Operation::Constant(data) if self.survey.chosen.contains_key(&node.results[0]) => {
                    node.operation = self.weight(node.results[0], data)?;
                }
                Operation::Reduce(fold) => _ = self.product(fold, &mut rounded),
                _ => {}
            }
            nodes.append(&mut self.made);
            nodes.push(node);
        }
        Ok(())
    }

    fn define(&mut self, dtype: DType, shape: Dims, operation: Operation) -> TensorId {
        let result = self.graph.tensors.push(TensorType { dtype, shape });
        self.made.push(Node {
            results: vec![result],
            operation,
            origin: self.origin.clone(),
        });
        result
    }

    fn constant(&mut self, data: Tensor, index: Dims) -> Element {
        let (dtype, shape) = (data.dtype(), data.shape().into());
        Element::load(
            dtype,
            self.define(dtype, shape, Operation::Constant(data)),
            index,
        )
    }

    /// Stores `value` at each point of `axes`, and loads it there.
    fn stored(&mut self, axes: &[Variable], value: Element) -> Element {
        let (dtype, operation) = (
            value.dtype(),
            Operation::Map {
                axes: axes.to_vec(),
                value,
            },
        );
        let tensor = self.define(dtype, Dims::of_extents(axes), operation);
        Element::load(dtype, tensor, Dims::of_variables(axes))
    }

    /// What takes the place of the constant `tensor`.
    fn weight(&mut self, tensor: TensorId, data: &Tensor) -> Result<Operation> {
        let chosen = &self.survey.chosen[&tensor];
        let (format, dim, dtype) = (chosen.weight.format, chosen.dim, data.dtype());
        let axes = Dims::from(data.shape()).variables(0);
        let index = Dims::of_variables(&axes);
        let value = if let Some(half) = format.half() {
            self.constant(narrowed(data, half)?, index)
        } else {
            let [codes, scales] = blocks::round(data, dim, format)?;
            let scale = self.constant(scales, index.with(dim, index[dim] / BLOCK));
            let code = self.constant(codes, index);
            let real = self.stored(&axes, code.to(DType::F32) * scale.to(DType::F32));
            self.decoded
                .extend(real.as_load().map(|it| (tensor, it.tensor)));
            real
        };
        data.release_pages();
        let value = value.to(dtype);
        Ok(Operation::Map { axes, value })
    }

    /// Rounds the other factor of a weight in whole blocks. `rounded` has those that were.
    fn product(
        &mut self,
        fold: &mut Fold,
        rounded: &mut FxHashMap<(Element, Variable), Element>,
    ) -> Option<()> {
        let Product { input, weight, dim } = self.survey.product(fold)?;
        let (&decoded, step) = (self.decoded.get(&weight.tensor)?, *fold.steps.first()?);
        let suits = dim == Some(self.survey.chosen[&weight.tensor].dim)
            && (step.extent % BLOCK).is(0)
            && input.dtype() == DType::F32;
        suits.then_some(())?;
        let input = *(rounded.entry((input, step)))
            .or_insert_with(|| self.rounded(input, step, &fold.axes));
        let term = input * Element::load(DType::F32, decoded, weight.index);
        fold.update = vec![Element::accumulator(DType::F32, 0) + term];
        Some(())
    }

    /// `input` rounded to 255 levels in each block along `step`.
    fn rounded(&mut self, input: Element, step: Variable, axes: &[Variable]) -> Element {
        let used = input.uses().variables;
        let rows: Vec<Variable> = axes
            .iter()
            .copied()
            .filter(|it| used.contains(it))
            .collect();
        let first = axes
            .iter()
            .fold(step.number, |most, it| most.max(it.number))
            + 1;
        let inner = Dims::from([step.extent / BLOCK, BLOCK.into()]).variables(first);
        let input = input.substitute(
            &[step],
            [inner[0].index() * BLOCK + inner[1].index()].into(),
        );
        let (blocks, all) = (
            [&rows[..], &inner[..1]].concat(),
            [rows, inner.clone()].concat(),
        );
        let greatest = Operation::Reduce(Fold {
            axes: blocks.clone(),
            steps: vec![inner[1]],
            initial: vec![Element::zero(DType::F32)],
            update: vec![Element::binary(
                BinaryOp::Max,
                Element::accumulator(DType::F32, 0),
                input.abs(),
            )],
        });
        let greatest = self.define(DType::F32, Dims::of_extents(&blocks), greatest);
        let scale = Element::load(DType::F32, greatest, Dims::of_variables(&blocks)) / 127;
        let scale = self.stored(&blocks, scale);
        let level = (input / scale).round_even().maximum(-127).minimum(127);
        let code = self.stored(&all, level.to(DType::I8));
        let real = self.stored(&all, code.to(DType::F32) * scale);
        real.substitute(&inner, [step.index() / BLOCK, step.index() % BLOCK].into())
    }
}
