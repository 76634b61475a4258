//! Keeps a loop's small updates of a large tensor in place, as in the steps of a factorisation.
//!
//! A scatter that reads its own base would have to work on a copy of all of it.

use super::estimate;
use crate::loops::{Dims, Element, Graph, Node, Operation, Scatter, TensorType};

/// Whether `scatter` writes so little that a copy of its base would cost more than it does.
pub(super) fn is_small(scatter: &Scatter, base: Dims) -> bool {
    estimate(Dims::of_extents(&scatter.domain).product()) < estimate(base.product())
}

/// Gives the values of such scatters a map of their own.
pub(super) fn compute_apart(graph: &mut Graph) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    block(graph, &mut nodes, false);
    graph.nodes = nodes;
}

fn block(graph: &mut Graph, nodes: &mut Vec<Node>, is_in_loop: bool) {
    for mut node in std::mem::take(nodes) {
        let is_repeated = is_in_loop || matches!(node.operation, Operation::Loop(_));
        for region in node.operation.regions_mut() {
            block(graph, &mut region.nodes, is_repeated);
        }
        if is_in_loop
            && let Operation::Scatter(scatter) = &mut node.operation
            && scatter.condition.as_bool() == Some(true)
            && is_small(scatter, graph.tensors[scatter.base].shape)
            && let uses = scatter.value.uses()
            && !uses.accumulator
            && uses.loads.iter().any(|load| load.tensor == scatter.base)
        {
            let (axes, value) = (scatter.domain.clone(), scatter.value);
            let (dtype, shape) = (value.dtype(), Dims::of_extents(&axes));
            let values = graph.tensors.push(TensorType { dtype, shape });
            scatter.value = Element::load(dtype, values, Dims::of_variables(&axes));
            nodes.push(Node {
                results: vec![values],
                operation: Operation::Map { axes, value },
                origin: node.origin.clone(),
            });
        }
        nodes.push(node);
    }
}
