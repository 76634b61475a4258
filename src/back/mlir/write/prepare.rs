//! Rewrites of the loop IR that bring out what tensor dialects have ops for.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::back::schedule::{integer_products, mentions, uniform_value};
use crate::loops::{
    BinaryOp, Dims, Element, Fold, Graph, Load, Node, Operation, Origin, Region, Summand, TensorId,
    TensorType, Variable,
};

/// Without `checks`, the model trusts its inputs.
pub(super) fn prepare(graph: &mut Graph, checks: bool) {
    inline_numbers(&mut graph.nodes, &mut FxHashMap::default());
    integer_products(graph);
    let nodes = std::mem::take(&mut graph.nodes);
    graph.nodes = block(graph, nodes, checks);
    graph.remove_dead_nodes();
}

/// Puts the number in place of each load of a lone constant, or of a list of equal integers, such
/// as zero points. Other constants stay whole, and with them the products that they are part of.
fn inline_numbers(nodes: &mut [Node], numbers: &mut FxHashMap<TensorId, Element>) {
    for node in nodes {
        let known = |load: Load| numbers.get(&load.tensor).copied();
        if node
            .operation
            .reads()
            .iter()
            .any(|it| numbers.contains_key(it))
        {
            node.operation.map_elements(|it| it.map_loads(known));
        }
        let number = match &node.operation {
            Operation::Constant(data) => uniform_value(data).filter(|_| {
                let is_list = data.shape().len() == 1 && !data.dtype().is_float();
                is_list || data.bytes().len() == data.dtype().size()
            }),
            Operation::Map { axes, value } if value.as_number().is_some() => {
                let is_small = axes.iter().filter(|it| !it.extent.is(1)).count() <= 1;
                is_small.then(|| value.weak_if(false))
            }
            _ => None,
        };
        numbers.extend(number.map(|number| (node.results[0], number)));
        for region in node.operation.regions_mut() {
            inline_numbers(&mut region.nodes, numbers);
        }
    }
}

fn block(graph: &mut Graph, nodes: Vec<Node>, checks: bool) -> Vec<Node> {
    let mut kept = Vec::new();
    for mut node in nodes {
        for region in node.operation.regions_mut() {
            region.nodes = block(graph, std::mem::take(&mut region.nodes), checks);
        }
        match &node.operation {
            Operation::Check { .. } if !checks => continue,
            Operation::Reduce(fold) if let Some(summand) = masked_summand(fold) => {
                let [left, right] = summand.factors;
                let plain = Operation::Reduce(Fold {
                    update: vec![Element::accumulator(left.dtype(), 0) + left * right],
                    ..fold.clone()
                });
                node.operation = match checks {
                    true => plain_if_finite(graph, &node, plain, summand, &mut kept),
                    false => plain,
                };
            }
            _ => {}
        }
        kept.push(node);
    }
    kept
}

fn masked_summand(fold: &Fold) -> Option<Summand> {
    let [(BinaryOp::Add, term)] = fold.reductions()?[..] else {
        return None;
    };
    Summand::of(term).filter(|summand| summand.is_masked())
}

/// A mask changes a sum of products only where it hides a value that is not finite. So the
/// `plain` product, which back ends run fast, stands for `masked` unless there is such a value.
fn plain_if_finite(
    graph: &mut Graph,
    masked: &Node,
    plain: Operation,
    summand: Summand,
    nodes: &mut Vec<Node>,
) -> Operation {
    let value = summand.factors[usize::from(summand.hiding(0).is_some())];
    let mut steps: Vec<Variable> = masked.operation.variables();
    steps.retain(|&variable| mentions(value, variable));
    // This is NaN or else zero. Sums vectorise in more compilers than a test of each value does.
    let (dtype, shape) = (value.dtype(), Dims::scalar());
    let poison = Operation::Reduce(Fold {
        axes: Vec::new(),
        steps,
        initial: vec![Element::zero(dtype)],
        update: vec![
            Element::accumulator(dtype, 0) + Element::binary(BinaryOp::Subtract, value, value),
        ],
    });
    let (poison, node) = define(graph, poison, TensorType { dtype, shape }, &masked.origin);
    nodes.push(node);
    let ty = graph.tensors[masked.results[0]];
    let [then, otherwise] = [masked.operation.clone(), plain].map(|operation| {
        let (result, node) = define(graph, operation, ty, &masked.origin);
        let (nodes, results) = (vec![node], vec![result]);
        Region { nodes, results }
    });
    Operation::If {
        condition: Element::load(dtype, poison, shape).is_nan(),
        then,
        otherwise,
    }
}

fn define(
    graph: &mut Graph,
    operation: Operation,
    ty: TensorType,
    origin: &Arc<Origin>,
) -> (TensorId, Node) {
    let result = graph.tensors.push(ty);
    let node = Node {
        results: vec![result],
        operation,
        origin: origin.clone(),
    };
    (result, node)
}
