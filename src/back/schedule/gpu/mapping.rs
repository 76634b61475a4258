//! How the points of a kernel are dealt to threads.

use super::Arithmetic;
use crate::back::schedule::estimate::{estimate, stride};
use crate::back::schedule::{Kernel, mentions};
use crate::loops::{Dims, Element, Fold, SymInt, Uses, Variable};

/// The threads of every workgroup.
pub(crate) const THREADS: i64 = 256;
/// In a tiled kernel they form a square with this side,
pub(crate) const SIDE: i64 = 16;
/// and bring this many steps of both factors into shared memory at a time.
pub(crate) const DEPTH: i64 = 16;

/// About as many threads as keep a large GPU busy.
const ENOUGH_THREADS: i64 = 1 << 15;
/// A longer sum is dealt to several threads wherever it lies, which also rounds less.
const MAX_SERIAL_STEPS: i64 = 1 << 10;
/// A deeper sum is better cut into parts, and would pass lavapipe's limit on a thread's trips.
const MAX_TILED_STEPS: i64 = 1 << 15;
/// More would not fit the 16 KiB of shared memory that every device has.
const MAX_ACCUMULATORS: usize = 8;
/// A tile prints its stores once for each result of a thread. This bounds the copies' size.
const MAX_EPILOGUE_ELEMENTS: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// One thread for each point of the axes, which takes all the steps.
    Threads,
    /// For each point of the axes, `lanes` threads share the one step, and combine their results
    /// through shared memory.
    Reduction { lanes: i64 },
    /// A sum of products. The axes are a batch, a row and a column, and there is one step.
    Tiled(Tiling),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// The factor that moves with the row, and the one that moves with the column.
    pub factors: [Element; 2],
    /// How many rows and columns of results one thread holds.
    pub each: [i64; 2],
    /// For each factor, whether neighbouring threads should load neighbouring steps.
    pub along_steps: [bool; 2],
    /// Whether a thread with a NaN among its results sums them again, without the hidden terms.
    pub is_masked: bool,
}

impl Mapping {
    pub(crate) fn groups(self, fold: &Fold) -> SymInt {
        let points = Dims::of_extents(&fold.axes).product();
        match self {
            Self::Threads => points.ceil_div(THREADS),
            Self::Reduction { lanes } => points.ceil_div(THREADS / lanes),
            Self::Tiled(tiling) => tiling.grid(fold).product(),
        }
    }

    pub(super) fn trips(self, fold: &Fold) -> SymInt {
        let steps = Dims::of_extents(&fold.steps);
        match self {
            Self::Threads => (1..=steps.len())
                .map(|depth| (steps.head(depth - 1).product()) * (steps[depth - 1] + 1))
                .sum(),
            Self::Reduction { lanes } => steps.product().ceil_div(lanes) + 1,
            Self::Tiled(tiling) => {
                let again = (steps.product() + 1) * i64::from(tiling.is_masked);
                steps.product().ceil_div(DEPTH) * (DEPTH + 2) + 1 + again
            }
        }
    }
}

impl Tiling {
    /// How many workgroups there are along the batch, the rows and the columns.
    pub(crate) fn grid(self, fold: &Fold) -> Dims {
        let tiles = |side: usize| fold.axes[side + 1].extent.ceil_div(SIDE * self.each[side]);
        [fold.axes[0].extent, tiles(0), tiles(1)].into()
    }
}

pub(super) fn count(variables: &[Variable]) -> i64 {
    estimate(Dims::of_extents(variables).product())
}

/// Chooses the mapping of a kernel with flat addresses, and gives its loops the form for that.
pub(super) fn arrange(kernel: &mut Kernel) -> Mapping {
    if let Some(tiling) = tile(kernel) {
        return Mapping::Tiled(tiling);
    }
    kernel.merge_contiguous(|kernel| &kernel.fold.axes);
    kernel.merge_contiguous(|kernel| &kernel.fold.steps);
    let Some(lanes) = lanes(kernel) else {
        return Mapping::Threads;
    };
    kernel.merge_variables(&kernel.fold.steps.clone());
    Mapping::Reduction { lanes }
}

/// Whether some load of `value` finds neighbouring elements at neighbouring values of `variable`.
fn runs_along(value: Element, variable: Variable) -> bool {
    let mut loads = value.uses().loads.into_iter();
    loads.any(|load| mentions(load.index[0], variable) && stride(load.index[0], variable) <= 1.0)
}

/// How many threads should share each reduction, if more than one.
fn lanes(kernel: &Kernel) -> Option<i64> {
    let fold = &kernel.fold;
    let (reductions, &innermost) = (fold.reductions()?, fold.steps.last()?);
    if kernel.stores_each_step || !(1..=MAX_ACCUMULATORS).contains(&reductions.len()) {
        return None;
    }
    let (points, steps) = (count(&fold.axes), count(&fold.steps));
    let is_contiguous = estimate(innermost.extent) >= 32
        && (reductions.iter()).any(|&(_, term)| runs_along(term, innermost));
    let is_worthwhile =
        steps > MAX_SERIAL_STEPS || (steps >= 32 && (is_contiguous || points < ENOUGH_THREADS / 8));
    // A dynamic size may be far above its estimate, and with few points the threads are spare.
    let is_open = Dims::of_extents(&fold.steps).as_constants().is_none();
    let wanted = if is_open && points < 8 {
        THREADS
    } else {
        steps / 8
    };
    is_worthwhile.then(|| (wanted.clamp(32, THREADS) as u64).next_power_of_two() as i64)
}

fn tile(kernel: &mut Kernel) -> Option<Tiling> {
    let [mut left, mut right] = kernel.factors()?;
    let (axes, steps) = (kernel.fold.axes.clone(), kernel.fold.steps.clone());
    // Threads side by side take columns side by side, so those should be neighbours in the result.
    if !mentions(right, *axes.last()?) {
        (left, right) = (right, left);
    }
    let (moving, rows): (Vec<_>, Vec<_>) = axes.iter().partition(|&&axis| mentions(right, axis));
    let (batch, columns): (Vec<_>, Vec<_>) = moving.iter().partition(|&&axis| mentions(left, axis));
    if count(&rows).min(count(&columns)) < 8 || !(8..=MAX_TILED_STEPS).contains(&count(&steps)) {
        return None;
    }
    let along_steps = [(left, &rows), (right, &columns)].map(|(factor, own)| {
        let is_along = |variables: &[Variable]| runs_along(factor, variables[variables.len() - 1]);
        !is_along(own) && is_along(&steps)
    });
    kernel.set_factors(left, right);
    let merged = [&batch, &rows, &columns].map(|variables| kernel.merge_variables(variables));
    kernel.merge_variables(&steps);
    kernel.fold.axes = merged.into();

    let values = kernel.stores.iter().map(|store| store.value);
    let epilogue = Uses::of(values.map(|value| Arithmetic::Native.expand(value)));
    let threads = |each: [i64; 2]| count(&kernel.fold.axes) / (each[0] * each[1]);
    let suits = |each: &[i64; 2]| {
        (0..2).all(|side| estimate(merged[side + 1].extent) > SIDE * each[side] * 3 / 4)
            && threads(*each) >= ENOUGH_THREADS / 8
            && epilogue.elements.len() * (each[0] * each[1]) as usize <= MAX_EPILOGUE_ELEMENTS
    };
    let choices = [[4, 4], [4, 2], [2, 4], [2, 2], [4, 1], [1, 4]];
    Some(Tiling {
        factors: kernel.factors().expect("merging loops keeps the product"),
        each: choices.into_iter().find(suits).unwrap_or([1, 1]),
        along_steps,
        is_masked: kernel.is_masked(),
    })
}
