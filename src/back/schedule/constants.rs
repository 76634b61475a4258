//! Computes at compile time what depends on weights alone.

use opsmith_runtime::{Result, Tensor};
use rustc_hash::FxHashMap;

use crate::loops::interpret::Interpreter;
use crate::loops::{Dims, Element, Graph, Load, Node, Number, Operation, TensorId, Uses};

/// A result may outgrow its operands up to this many elements.
const MAX_GROWTH: i64 = 1 << 20;
/// Beyond this many points, or this many steps in sequence, generated code is the better tool.
const MAX_POINTS: i64 = 1 << 28;
const MAX_STEPS: i64 = 1 << 16;

#[derive(Default)]
pub(super) struct Constants {
    interpreter: Interpreter,
    /// Views and fills of constants, which are computed only if something needs them whole.
    deferred: FxHashMap<TensorId, Node>,
}

impl Constants {
    /// The value of a load of a constant at a constant index.
    pub(super) fn element(&self, load: Load) -> Option<Element> {
        let data = self.interpreter.tensors.get(&load.tensor)?;
        load.index.as_constants()?;
        let position = load.index.flatten(data.shape().into()).as_constant()?;
        let value = Number::read(load.dtype, data.bytes(), position.try_into().ok()?)?;
        Some(Element::constant(load.dtype, value))
    }

    /// Whether the node's results are the same in every call, and worth computing now.
    pub(super) fn is_foldable(&self, graph: &Graph, node: &Node) -> bool {
        let operation = &node.operation;
        if !operation.regions().is_empty() || matches!(operation, Operation::Extent { .. }) {
            return false;
        }
        let reads = operation.reads();
        let is_known = |tensor| {
            self.interpreter.tensors.contains_key(tensor) || self.deferred.contains_key(tensor)
        };
        if !reads.iter().all(is_known) || !Uses::of(operation.elements()).symbols.is_empty() {
            return false;
        }
        let elements = |tensors: &[TensorId]| -> Option<i64> {
            tensors
                .iter()
                .map(|&tensor| graph.tensors[tensor].shape.product().as_constant())
                .sum()
        };
        let points = Dims::of_extents(&operation.variables()).product();
        let steps = match operation {
            Operation::Reduce(fold) | Operation::Scan(fold) => {
                Dims::of_extents(&fold.steps).product()
            }
            Operation::Scatter(scatter) if !scatter.unique => points,
            _ => 1.into(),
        };
        // A byte may be unpacked into four codes.
        let is_unpacked = node
            .results
            .iter()
            .all(|&it| graph.tensors[it].dtype.size() == 1);
        let growth = if is_unpacked { 4 } else { 1 };
        let is_modest = elements(&node.results)
            .zip(elements(&reads))
            .is_some_and(|(made, read)| made <= growth * read + MAX_GROWTH);
        is_modest
            && points
                .as_constant()
                .is_some_and(|points| points <= MAX_POINTS)
            && steps.is_at_most(MAX_STEPS)
    }

    pub(super) fn defer(&mut self, graph: &Graph, node: &Node) {
        if self.is_foldable(graph, node) {
            self.deferred.insert(node.results[0], node.clone());
        }
    }

    /// The node's results, if it can be folded. A check that holds has none; one that fails is an error.
    pub(super) fn fold(&mut self, graph: &Graph, node: &Node) -> Result<Option<Vec<Tensor>>> {
        if !matches!(node.operation, Operation::Constant(_)) && !self.is_foldable(graph, node) {
            return Ok(None);
        }
        for operand in node.operation.reads() {
            if let Some(definition) = self.deferred.remove(&operand) {
                self.interpreter.execute(graph, &definition)?;
            }
        }
        self.interpreter.execute(graph, node)?;
        Ok(Some(
            node.results
                .iter()
                .map(|result| self.interpreter.tensors[result].clone())
                .collect(),
        ))
    }
}

/// The one value of a tensor whose elements are all the same.
pub(crate) fn uniform_value(data: &Tensor) -> Option<Element> {
    let (dtype, bytes) = (data.dtype(), data.bytes());
    let first = Number::read(dtype, bytes, 0)?;
    (bytes[dtype.size()..] == bytes[..bytes.len() - dtype.size()])
        .then(|| Element::constant(dtype, first))
}
