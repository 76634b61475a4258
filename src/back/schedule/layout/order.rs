//! The order of a kernel's loops, and the layouts that suit it. A GPU's warp counts as a vector.

use opsmith_runtime::Result;

use super::pack::Packer;
use crate::back::schedule::access::{address, mentions};
use crate::back::schedule::estimate::stride_by_lookups;
use crate::back::schedule::{Buffers, Kernel, Place, Strategy, estimate, owner, stride};
use crate::loops::{Element, Load, Rewriter, SymInt, Uses, Variable};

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
        .min_by_key(|&address| {
            let covered = coverage(address);
            let axes = kernel
                .fold
                .axes
                .iter()
                .filter(|axis| covered.contains(*axis));
            std::cmp::Reverse((covered.len(), axes.count()))
        })?;
    let covered = coverage(best);
    // A broadcast operand says nothing about the loops that it does not move with.
    (!kernel.fold.steps.is_empty() || kernel.fold.axes.iter().all(|axis| covered.contains(axis)))
        .then_some(best)
}

/// Puts the loops in the order of the memory that they walk, and chooses the one for the `lanes`.
pub(crate) fn order_loops(buffers: &Buffers, kernel: &mut Kernel, lanes: i64) {
    let may_reorder = !kernel.stores_each_step && kernel.fold.reductions().is_some();
    let leading = leading_address(buffers, kernel);
    let distance = |variable: Variable| {
        let direct = leading.map(|address| stride(address, variable));
        // A lookup is never contiguous, but it stays within its dimension.
        let looked_up = || Some(stride_by_lookups(leading?, variable) * 1.01);
        let is_moving = |distance: &f64| *distance > 0.0;
        (direct
            .filter(is_moving)
            .or_else(|| looked_up().filter(is_moving)))
        .unwrap_or(f64::INFINITY)
    };
    let outermost_first = |a: &Variable, b: &Variable| distance(*b).total_cmp(&distance(*a));
    kernel.fold.axes.sort_by(outermost_first);
    if may_reorder {
        kernel.fold.steps.sort_by(outermost_first);
    }
    let last = kernel.fold.axes.last().copied();
    let is_gathered =
        last.is_some_and(|last| distance(last) > 1.0 && !last.extent.is_at_least(lanes));
    if follow_lookups(buffers, kernel, lanes, is_gathered) {
        return;
    }
    // Vectors along a short loop would be mostly empty, and along a strided one would gather.
    let cost = |variable: &Variable| {
        let gather = match distance(*variable) {
            ..=1.0 => 1.0,
            // Whole vectors are loaded, and shuffled.
            2.0 | 3.0 | 4.0 if variable.extent.is_at_least(4 * lanes) => 2.0,
            _ => 6.0,
        };
        gather * lanes as f64 / estimate(variable.extent).clamp(1, lanes) as f64
    };
    let (axis, step) = (kernel.fold.axes.last(), kernel.fold.steps.last());
    if may_reorder && step.is_some_and(|step| axis.is_none_or(|axis| cost(step) < cost(axis))) {
        kernel.strategy = Strategy::AlongStep;
    }
}

/// Chooses the loop for the lanes of a kernel that looks values up in constant tables, if those tell.
/// With `is_gathered`, its last axis would gather and might not fill a vector.
fn follow_lookups(buffers: &Buffers, kernel: &mut Kernel, lanes: i64, is_gathered: bool) -> bool {
    let mut lookups = kernel.loads();
    lookups.retain(|load| is_constant(buffers, load) && load.is_lookup());
    let fold = &kernel.fold;
    let summed = Uses::of(fold.update.iter().copied()).loads;
    // A sum of whole rows of a table takes each row as one vector.
    let is_along_rows = |axis: &Variable| {
        let is_row =
            |load: &Load| load.index.last() == Some(&axis.index()) && summed.contains(load);
        axis.extent.is_at_least(2) && lookups.iter().any(is_row)
    };
    let fills_lanes = |variable: &Variable| {
        let moves = |load: &Load| mentions(load.element(), *variable);
        is_gathered && variable.extent.is_at_least(lanes) && lookups.iter().any(moves)
    };
    let by_rows = fold.axes.iter().position(is_along_rows);
    // Where every choice gathers, the lanes go where they are sure to be full.
    if by_rows.is_none()
        && !kernel.stores_each_step
        && fold.reductions().is_some()
        && fold.steps.last().is_some_and(fills_lanes)
    {
        kernel.strategy = Strategy::AlongStep;
        return true;
    }
    let Some(position) = by_rows.or_else(|| fold.axes.iter().rposition(fills_lanes)) else {
        return false;
    };
    kernel.fold.axes[position..].rotate_left(1);
    true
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
