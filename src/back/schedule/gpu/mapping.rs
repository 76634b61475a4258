//! Deals the points of a kernel that is not tiled to single threads, or to teams of them.

use super::launch::{Mapping, Part, Team, count};
use super::operand::{is_multiple, runs_along};
use super::primitives::Arithmetic;
use super::settings::{PROCESSORS, RUN_BYTES, THREADS, WARP};
use crate::back::schedule::{Kernel, estimate};
use crate::loops::{Dims, Element, Uses, Variable};

/// About as many threads as keep a large GPU busy.
pub(super) const ENOUGH_THREADS: i64 = PROCESSORS * THREADS;
/// A longer sum is dealt to several threads wherever it lies, which also rounds less.
const MAX_SERIAL_STEPS: i64 = 1 << 10;
/// Expressions are printed once for each neighbour that a thread takes. This bounds the copies' size.
const MAX_COPIED_ELEMENTS: usize = 2048;

/// How many neighbours along `variable` a thread should take, so that `elements` access whole runs.
pub(crate) fn width(elements: &[Element], variable: Variable) -> i64 {
    /// Bytes would have 16 neighbours, whose wider results need too many registers.
    const MAX_WIDTH: i64 = 8;
    let loads = Uses::of(elements.iter().copied()).loads.into_iter();
    let along = loads.filter(|load| runs_along(load.element(), variable));
    let widest = along.map(|load| RUN_BYTES / load.dtype.size() as i64).max();
    let mut width = widest.unwrap_or(1).min(MAX_WIDTH);
    let size = Uses::of(Arithmetic::Ptx.expand(elements)).elements.len();
    while width > 1
        && (!is_multiple(variable.extent, width) || size * width as usize > MAX_COPIED_ELEMENTS)
    {
        width /= 2;
    }
    width
}

/// Chooses the mapping of a kernel with flat addresses, and gives its loops the form for that.
pub(super) fn arrange(mut kernel: Kernel) -> Part {
    kernel.merge_contiguous(|kernel| &kernel.fold.axes);
    kernel.merge_contiguous(|kernel| &kernel.fold.steps);
    let Some(is_across) = needs_team(&kernel) else {
        let elements: Vec<_> = kernel.elements().collect();
        let axes = &kernel.fold.axes;
        let last = axes.last().filter(|_| !kernel.stores_each_step);
        let mut width = last.map_or(1, |&last| width(&elements, last));
        while width > 1 && count(axes) / width < ENOUGH_THREADS {
            width /= 2;
        }
        return Part::new(vec![kernel], Mapping::Threads { width });
    };
    let step = kernel.merge_variables(&kernel.fold.steps.clone());
    kernel.fold.axes = vec![kernel.merge_variables(&kernel.fold.axes.clone())];
    let width = if is_across {
        1
    } else {
        width(&kernel.fold.update, step)
    };
    let members = members(&kernel, width, is_across);
    let team = Team {
        members,
        is_across,
        width,
    };
    Part::new(vec![kernel], Mapping::Rows(team))
}

/// If several threads should share each reduction: whether neighbouring threads take different ones.
fn needs_team(kernel: &Kernel) -> Option<bool> {
    let fold = &kernel.fold;
    let (reductions, &innermost) = (fold.reductions()?, fold.steps.last()?);
    if kernel.stores_each_step || reductions.is_empty() {
        return None;
    }
    let is_along = |variable: Variable, least: i64| {
        estimate(variable.extent) >= least
            && (reductions.iter()).any(|&(_, term)| runs_along(term, variable))
    };
    let (points, steps) = (count(&fold.axes), count(&fold.steps));
    let is_contiguous = is_along(innermost, WARP);
    let is_worthwhile = steps > MAX_SERIAL_STEPS
        || (steps >= WARP && (is_contiguous || points < ENOUGH_THREADS / 4));
    let is_across = !is_contiguous && fold.axes.last().is_some_and(|&last| is_along(last, 8));
    is_worthwhile.then_some(is_across)
}

/// How many threads share a row: few enough to keep several loads in flight, unless rows are scarce.
fn members(kernel: &Kernel, width: i64, is_across: bool) -> i64 {
    let fold = &kernel.fold;
    let (rows, pieces) = (count(&fold.axes).max(1), count(&fold.steps) / width);
    let at_least = |count: i64| (count.clamp(1, THREADS) as u64).next_power_of_two() as i64;
    let to_fill = at_least(ENOUGH_THREADS / rows);
    if is_across {
        // Eight neighbours still use a whole sector of memory.
        return to_fill.min(at_least(pieces / 2)).clamp(8, THREADS / 8);
    }
    // A dynamic size may be far above its estimate, and with few rows the threads are spare.
    if Dims::of_extents(&fold.steps).as_constants().is_none() && rows < 8 {
        return THREADS;
    }
    let usual = at_least(pieces / 8).max(at_least(pieces).clamp(4, WARP));
    usual.max(to_fill.min(at_least(pieces / 4)))
}
