//! Asks for memory that the hardware would not foresee.

use opsmith_runtime::DType;

use super::{Printer, Vectors};
use crate::back::schedule::{Kernel, estimate, stride};
use crate::loops::{Atom, Element, Load, Rewriter, Uses};

/// Several windows at once read too many short runs for the hardware to foresee. So each vector
/// asks for its share of the span that the next windows will read, in the rows that are new.
pub(super) fn fetch_next_windows(printer: &mut Printer, kernel: &Kernel, vectors: Vectors) {
    /// A window with a stride of two brings two. Its other rows were read just before.
    const NEW_ROWS: i64 = 2;
    /// About as many misses as a core keeps in flight.
    const MOST_LINES: i64 = 16;
    let (Some(&block), &[row, column], &[first, _, _, ..]) = (
        kernel.fold.axes.last(),
        &kernel.fold.steps[..],
        &kernel.fold.update[..],
    ) else {
        return;
    };
    for load in first.uses().loads {
        let (position, size) = (load.index[0], load.dtype.size() as i64);
        let span = stride(position, block).ceil() as i64;
        let share = span / estimate(vectors.vector.extent).max(1) + 1;
        let is_plain = position.split(Atom::Variable(vectors.lane)).0.is(1)
            && Element::from(position).uses().loads.is_empty();
        if !is_plain || share < vectors.lanes as i64 || share.saturating_mul(size) > 64 * MOST_LINES
        {
            continue;
        }
        for back in 1..=NEW_ROWS {
            let at = [row.extent - back, column.extent - 1, 0.into(), 0.into()];
            let variables = [row, column, vectors.vector, vectors.lane];
            let start = Rewriter::new()
                .with_variables(&variables, at.into())
                .index(position);
            let ahead = start + span + vectors.vector.index() * share;
            let (base, code) = (printer.memory.pointers[&load.tensor], &mut printer.code);
            let ahead = printer.memory.pointer(code, base, ahead, load.dtype);
            for byte in (0..(share - 1) * size).step_by(64) {
                let line = code.advance_by(ahead, byte, DType::U8);
                code.prefetch(line, 3);
            }
        }
    }
}

/// Asks for the lines of the vector that `load` would read.
pub(super) fn fetch_ahead(printer: &mut Printer, load: Load, vectors: Vectors) {
    let (base, code) = (printer.memory.pointers[&load.tensor], &mut printer.code);
    let first = load.index[0] - vectors.lane.index();
    let start = printer.memory.pointer(code, base, first, load.dtype);
    for byte in (0..vectors.lanes * load.dtype.size()).step_by(64) {
        let line = code.advance_by(start, byte as i64, DType::U8);
        code.prefetch(line, 3);
    }
}

/// Some way ahead of each long run that a reduction reads only once, from beyond the private cache.
pub(super) fn streams(kernel: &Kernel, vectors: Vectors) -> Vec<Load> {
    const FEWEST_POINTS: i64 = 1 << 18;
    const AHEAD_BYTES: usize = 2048;
    if !(kernel.points() * vectors.extent).is_at_least(FEWEST_POINTS) {
        return Vec::new();
    }
    let is_run = |load: &Load| {
        let (slope, start) = load.index[0].split(Atom::Variable(vectors.lane));
        let used = Element::from(start).uses().variables;
        slope.is(1)
            && !load.is_lookup()
            && !used.contains(&vectors.lane)
            && kernel.variables().all(|variable| used.contains(&variable))
    };
    let ahead = |load: Load| Load {
        index: [load.index[0] + AHEAD_BYTES / load.dtype.size()].into(),
        ..load
    };
    let loads = Uses::of(kernel.fold.update.iter().copied()).loads;
    loads.into_iter().filter(is_run).map(ahead).collect()
}
