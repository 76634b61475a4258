//! Sums that an op keeps in f64 for its own sake, such as those of a variance, in f32.
//!
//! TOSA has no f64. Such a sum may be rounded relative to its terms, as any may. A value of the
//! model's own that is an f64, or a function that needs one to be accurate, is left to be refused.

use std::sync::Arc;

use opsmith_runtime::DType::{F32, F64};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{
    BinaryOp, Element, Graph, Kind, Node, Operation, Origin, Rewriter, TensorId, UnaryOp, Uses,
};

fn source_op(node: &Node) -> *const Origin {
    Arc::as_ptr(&node.origin)
}

/// A formula of indices alone, which is computed in f64 when the model is compiled.
fn is_table(node: &Node) -> bool {
    matches!(node.operation, Operation::Map { value, .. } if value.uses().loads.is_empty())
}

fn is_arithmetic(element: &Element) -> bool {
    use BinaryOp::{Add, Divide, Max, Min, Multiply, Subtract};
    match element.kind() {
        Kind::Bitcast(operand) => operand.dtype() != F64 && element.dtype() != F64,
        Kind::Cast(operand) if operand.dtype() == F64 => element.dtype().is_float(),
        _ if element.dtype() != F64 => true,
        Kind::Unary(op, _) => matches!(op, UnaryOp::Negate | UnaryOp::Abs | UnaryOp::Sqrt),
        Kind::Binary(op, ..) => matches!(op, Add | Subtract | Multiply | Divide | Min | Max),
        Kind::MultiplyAdd(..) => false,
        _ => true,
    }
}

/// The ops of the model that have such a sum, and use f64 for nothing else.
fn summing_ops(graph: &Graph) -> FxHashSet<*const Origin> {
    let (mut summing, mut unfit) = (FxHashSet::default(), FxHashSet::default());
    let is_wide = |tensor: &TensorId| graph.tensors[*tensor].dtype == F64;
    let nodes = graph.all_nodes();
    let made = nodes
        .iter()
        .flat_map(|node| node.results.iter().map(|&it| (it, source_op(node))));
    let makers: FxHashMap<_, _> = made.collect();
    for node in nodes {
        let (op, operation) = (source_op(node), &node.operation);
        let makes_wide = node.results.iter().any(is_wide);
        let is_fit = match operation {
            Operation::Reduce(fold) | Operation::Scan(fold) if makes_wide => {
                summing.insert(op);
                fold.reductions().is_some()
            }
            Operation::Constant(_) | Operation::If { .. } | Operation::Loop(_) => !makes_wide,
            _ => true,
        };
        if !is_fit
            || !(is_table(node)
                || Uses::of(operation.elements())
                    .elements
                    .iter()
                    .all(is_arithmetic))
        {
            unfit.insert(op);
        }
        for maker in operation
            .reads()
            .into_iter()
            .filter(is_wide)
            .map(|it| makers.get(&it))
        {
            if maker != Some(&op) {
                unfit.extend(maker.into_iter().chain([&op]));
            }
        }
    }
    let outputs = graph.outputs.iter().map(|output| output.tensor);
    unfit.extend(outputs.filter(is_wide).filter_map(|it| makers.get(&it)));
    &summing - &unfit
}

fn narrowed(element: Element) -> Element {
    match element.kind() {
        _ if element.dtype() != F64 => element,
        Kind::Load(tensor, index) => Element::load(F32, tensor, index),
        Kind::Accumulator(position) => Element::accumulator(F32, position),
        _ => element.to(F32),
    }
}

pub(crate) fn narrow_sums(graph: &mut Graph) {
    let ops = summing_ops(graph);
    let mut pending: Vec<&mut Node> = graph.nodes.iter_mut().collect();
    while let Some(node) = pending.pop() {
        if ops.contains(&source_op(node)) {
            let (is_table, mut rewriter) = (is_table(node), Rewriter::new().with_rule(narrowed));
            node.operation.map_elements(|element| match is_table {
                true => narrowed(element),
                false => rewriter.element(element),
            });
            for &result in &node.results {
                let dtype = &mut graph.tensors[result].dtype;
                *dtype = if *dtype == F64 { F32 } else { *dtype };
            }
        }
        pending.extend(
            node.operation
                .regions_mut()
                .into_iter()
                .flat_map(|it| &mut it.nodes),
        );
    }
}
