//! The order of a kernel's loops, and the layouts that suit it. A GPU's warp counts as a vector.

use opsmith_runtime::Result;

use super::pack::Packer;
use crate::back::schedule::access::{address, mentions};
use crate::back::schedule::{Buffers, Kernel, Place, Strategy, estimate, owner, stride};
use crate::loops::{Element, Load, Rewriter, SymInt, Variable};

pub(crate) fn is_constant(buffers: &Buffers, load: &Load) -> bool {
    matches!(buffers[load.tensor].place, Place::Constant(_))
}

/// Gives each buffer that has no layout yet the order in which `kernel` writes it.
pub(crate) fn lay_out_results(buffers: &mut Buffers, kernel: &Kernel) {
    for store in &kernel.stores {
        let owner = owner(buffers, store.buffer);
        // A scan's steps run inside its axes, but the vectors still need the innermost place.
        let axes = &kernel.fold.axes;
        let (outer, inner) = axes.split_at(axes.len().saturating_sub(1));
        let loops = [outer, &kernel.fold.steps, inner].concat();
        buffers[owner].order.get_or_insert_with(|| {
            let mut order: Vec<usize> = (0..store.index.len()).collect();
            order.sort_by_key(|&axis| {
                loops
                    .iter()
                    .rposition(|&variable| mentions(store.index[axis], variable))
            });
            order
        });
    }
}

/// The address that the loop order should follow: of the access that moves with most loops.
fn leading_address(buffers: &Buffers, kernel: &Kernel) -> Option<SymInt> {
    let targets = kernel.stores.iter().map(|store| store.target());
    let targets = targets.filter(|target| buffers[target.tensor].order.is_some());
    let loads = kernel.loads().into_iter();
    let candidates = targets.chain(loads.filter(|load| !is_constant(buffers, load)));
    let coverage = |address: SymInt| Element::from(address).uses().variables;
    let best = candidates
        .map(|load| address(buffers, load))
        .min_by_key(|&address| std::cmp::Reverse(coverage(address).len()))?;
    let covered = coverage(best);
    // A broadcast operand says nothing about the loops that it does not move with.
    (!kernel.fold.steps.is_empty() || kernel.fold.axes.iter().all(|axis| covered.contains(axis)))
        .then_some(best)
}

/// Puts the loops in the order of the memory that they walk, and chooses the one for the `lanes`.
pub(crate) fn order_loops(buffers: &Buffers, kernel: &mut Kernel, lanes: i64) {
    let may_reorder = !kernel.stores_each_step && kernel.fold.reductions().is_some();
    let leading = leading_address(buffers, kernel);
    let distance = |variable: Variable| match leading.map(|address| stride(address, variable)) {
        Some(distance) if distance > 0.0 => distance,
        _ => f64::INFINITY,
    };
    let outermost_first = |a: &Variable, b: &Variable| distance(*b).total_cmp(&distance(*a));
    kernel.fold.axes.sort_by(outermost_first);
    if may_reorder {
        kernel.fold.steps.sort_by(outermost_first);
    }
    // Vectors along a short loop would be mostly empty, and along a strided one would gather.
    let cost = |variable: &Variable| {
        let gather = if distance(*variable) <= 1.0 { 1.0 } else { 6.0 };
        gather * lanes as f64 / estimate(variable.extent).clamp(1, lanes) as f64
    };
    let (axis, step) = (kernel.fold.axes.last(), kernel.fold.steps.last());
    if may_reorder && step.is_some_and(|step| axis.is_none_or(|axis| cost(step) < cost(axis))) {
        kernel.strategy = Strategy::AlongStep;
    }
}

/// Stores anew, with the loop `lane` innermost, each constant that would be gathered along it.
pub(crate) fn lay_out_constants(
    buffers: &mut Buffers,
    packer: &mut Packer,
    kernel: &mut Kernel,
    lane: Variable,
) -> Result<()> {
    let mut rewriter = Rewriter::new();
    for load in kernel.loads() {
        if is_constant(buffers, &load)
            && stride(address(buffers, load), lane) > 1.0
            && !packer.is_packed(load.tensor)
        {
            let others = kernel.variables().filter(|&variable| variable != lane);
            let variables: Vec<Variable> = (others.chain([lane]))
                .filter(|&variable| mentions(load.element(), variable))
                .collect();
            if let Some(permuted) = packer.permute(buffers, load, &variables)? {
                rewriter = rewriter.with_element(load.element(), permuted);
            }
        }
    }
    kernel.rewrite(rewriter);
    Ok(())
}
