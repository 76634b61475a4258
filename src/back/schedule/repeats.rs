//! Computes a reduction once where its result repeats along an axis, as that of a broadcast does.

use crate::loops::{
    Atom, Dims, Element, Fold, Graph, Node, Operation, SymInt, TensorType, Uses, Variable,
};

/// `fold` with one point for each run of equal results along `axis`, and the index of that point.
fn once_for_each_run(fold: &Fold, axis: usize) -> Option<(Fold, SymInt)> {
    let (variable, mut shorter) = (fold.axes[axis], fold.clone());
    let uses = Uses::of(fold.initial.iter().chain(&fold.update).copied());
    let divisor = |atom: &Atom| match *atom {
        Atom::FloorDiv(whole, run) if whole == variable.index() => run.as_constant(),
        _ => None,
    };
    let extent = variable.extent.as_constant().filter(|&extent| extent > 1)?;
    let run = match uses.variables.contains(&variable) {
        true => uses.atoms.iter().filter_map(divisor).min()?,
        false => extent,
    };
    let point = Variable {
        extent: variable.extent.ceil_div(run),
        ..variable
    };
    shorter.axes[axis] = point;
    for element in shorter.initial.iter_mut().chain(&mut shorter.update) {
        let first = element.substitute(&[variable], [point.index() * run].into());
        (first.substitute(&[point], [variable.index() / run].into()) == *element).then_some(())?;
        *element = first;
    }
    Some((shorter, variable.index() / run))
}

/// Returns whether it changed anything. Each old result is then a view of a smaller one.
pub(super) fn shorten(graph: &mut Graph, nodes: &mut Vec<Node>) -> bool {
    let mut found = false;
    for mut node in std::mem::take(nodes) {
        for region in node.operation.regions_mut() {
            found |= shorten(graph, &mut region.nodes);
        }
        let mut views = Vec::new();
        if let Operation::Reduce(fold) = &mut node.operation {
            let (axes, mut index) = (fold.axes.clone(), Dims::of_variables(&fold.axes));
            for axis in 0..axes.len() {
                if let Some((shorter, place)) = once_for_each_run(fold, axis) {
                    (*fold, index) = (shorter, index.with(axis, place));
                }
            }
            for result in node.results.iter_mut().filter(|_| fold.axes != axes) {
                let (dtype, shape) = (graph.tensors[*result].dtype, Dims::of_extents(&fold.axes));
                let whole =
                    std::mem::replace(result, graph.tensors.push(TensorType { dtype, shape }));
                let (axes, value) = (axes.clone(), Element::load(dtype, *result, index));
                views.push(Node {
                    results: vec![whole],
                    operation: Operation::Map { axes, value },
                    origin: node.origin.clone(),
                });
            }
        }
        found |= !views.is_empty();
        nodes.push(node);
        nodes.append(&mut views);
    }
    found
}
