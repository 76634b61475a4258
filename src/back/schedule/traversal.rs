//! Chooses how a kernel walks memory where one vector at a time would jump through it.

use super::access::{is_contiguous, mentions};
use super::estimate::cost;
use super::{Kernel, Settings, Step, Store, Strategy, estimate, stride, walk};
use crate::loops::{Dims, Element, Kind, Load, Uses, Variable};

/// Addresses must be flat.
pub(super) fn choose(steps: &mut [Step], settings: Settings) {
    walk(steps, &mut |step| {
        for kernel in step.kernels_mut() {
            if let (Strategy::AlongAxis, Some(&lane)) = (kernel.strategy, kernel.fold.axes.last()) {
                kernel.strategy = strategy(kernel, lane, settings);
            }
        }
    });
}

fn strategy(kernel: &Kernel, lane: Variable, settings: Settings) -> Strategy {
    let accesses = kernel.accesses();
    let is_along = |load: &&Load| is_contiguous(load.index[0], lane);
    if let Some(cross) = crossed_loop(kernel, lane, settings) {
        return Strategy::Crossed(cross);
    }
    let Some(&step) = kernel.fold.steps.last() else {
        return Strategy::AlongAxis;
    };
    let mut rows = accesses
        .iter()
        .filter(is_along)
        .filter(|load| mentions(load.element(), step));
    match rows.clone().next() {
        None if kernel.stores_each_step => Strategy::Scalar,
        _ if rows.any(|load| is_walked_down(kernel, *load, [lane, step], settings)) => {
            Strategy::Strips
        }
        _ => Strategy::AlongAxis,
    }
}

/// Whether `load` takes a new row at each `step`, and too many to find them in cache again.
fn is_walked_down(
    kernel: &Kernel,
    load: Load,
    [lane, step]: [Variable; 2],
    settings: Settings,
) -> bool {
    /// Fewer rows are a window, whose lines the hardware follows side by side.
    const FEWEST_ROWS: i64 = 64;
    let (width, rows) = (
        estimate(lane.extent),
        estimate(Dims::of_extents(&kernel.fold.steps).product()),
    );
    if kernel.fold.update.is_empty() {
        return width > settings.lanes() && rows >= FEWEST_ROWS;
    }
    let distance = stride(load.index[0], step);
    // The points of such an axis share their rows, as windows do.
    let slides = |&axis: &Variable| {
        axis != lane
            && (distance..distance * rows as f64 / 2.0).contains(&stride(load.index[0], axis))
    };
    let bytes = width
        .saturating_mul(rows)
        .saturating_mul(load.dtype.size() as i64);
    width > 4 * settings.lanes()
        && rows >= FEWEST_ROWS
        && bytes > settings.cache_bytes() / 2
        && distance >= width as f64
        && !kernel.fold.axes.iter().any(slides)
}

/// The accesses that are contiguous along `cross`, and far apart along the kernel's last axis.
pub(crate) fn crossing(kernel: &Kernel, cross: Variable) -> Vec<Load> {
    let lane = *kernel.fold.axes.last().expect("the kernel has lanes");
    let mut accesses = kernel.accesses();
    // The block of an axis serves all the steps.
    let is_steady = |load: &Load| {
        (kernel.fold.steps.iter()).all(|&step| step == cross || !mentions(load.element(), step))
    };
    accesses.retain(is_steady);
    accesses.retain(|load| {
        is_contiguous(load.index[0], cross)
            && stride(load.index[0], lane) > 4.0
            && !load.is_lookup()
    });
    accesses
}

/// The loop to transpose with the lanes: another axis, or else the only step.
fn crossed_loop(kernel: &Kernel, lane: Variable, settings: Settings) -> Option<Variable> {
    /// A smaller kernel stays in the nearest cache, and would not repay the code.
    const FEWEST_POINTS: i64 = 4096;
    /// Each has a block on the stack.
    const MOST_CROSSING: usize = 4;
    let (lanes, fold) = (settings.lanes().min(8), &kernel.fold);
    (estimate(kernel.points()) >= FEWEST_POINTS && estimate(lane.extent) >= lanes).then_some(())?;
    // A step of such a scan takes one cycle, which is less than transposing it would.
    let update = Uses::of(fold.update.iter().copied());
    let is_count =
        matches!(fold.initial[..], [first] if first.dtype().is_integer()) && cost(&update) <= 2;
    let axes = &fold.axes[..fold.axes.len() - 1];
    let is_scanned = fold.steps.len() == 1 && lane.extent.is_at_least(settings.lanes());
    let candidates = match kernel.stores_each_step {
        true if is_scanned && !is_count => fold.steps.clone(),
        true => return None,
        false if is_scanned => [&fold.steps, axes].concat(),
        false => axes.to_vec(),
    };
    let is_long = |cross: &&Variable| estimate(cross.extent) >= lanes;
    let leads = |cross: &&Variable| !crossing(kernel, **cross).is_empty();
    let cross = *candidates.iter().filter(is_long).rfind(leads)?;
    let crossing = crossing(kernel, cross);
    // A block is copied whole, before or after its points run, and blocks may overlap.
    let is_guarded = |element: &Element| {
        matches!(element.kind(), Kind::Guard(_, then, _)
            if then.uses().loads.iter().any(|load| crossing.contains(load)))
    };
    let is_written = |load: &Load| {
        kernel
            .stores
            .iter()
            .any(|store| store.buffer == load.tensor)
    };
    let is_plain =
        |store: &Store| store.condition.as_bool() == Some(true) && !store.target().is_lookup();
    ((1..=MOST_CROSSING).contains(&crossing.len())
        && kernel.stores.iter().all(is_plain)
        && !kernel.loads().iter().any(is_written)
        && !Uses::of(kernel.elements()).elements.iter().any(is_guarded))
    .then_some(cross)
}
