//! A fold down the columns of a wide matrix, which it reads row by row.
//!
//! The accumulators of a strip of columns wait on the stack between a few steps. Each column still
//! takes its steps in order, so no result depends on where a strip ends.

use super::{Printer, Vectors, evaluate, fetch_ahead, nested, step, store};
use crate::back::mlir::scalar::{Loader, Value};
use crate::back::schedule::{Kernel, Settings, Store, mentions};
use crate::loops::{Atom, Element, Kind, Load, SymInt, Uses, Variable};

/// The columns of one task. A thread joins the neighbouring ones that it is given.
const CHUNK: i64 = 256;
/// What the accumulators of a strip may take of the nearest cache.
const STRIP_BYTES: i64 = 16 << 10;
/// How many rows a reduction reads side by side, unless it has many accumulators to fetch.
const ROWS: i64 = 4;

/// Returns the number of tasks.
pub(super) fn emit(
    printer: &mut Printer,
    kernel: &Kernel,
    settings: Settings,
    range: [Value; 2],
) -> SymInt {
    let column = *kernel.fold.axes.last().expect("strips have columns");
    let mut kernel = kernel.clone();
    let vectors = Vectors::split(&mut kernel, column, settings);
    let (fold, lanes) = (&kernel.fold, vectors.lanes);
    let bytes: usize = fold.initial.iter().map(|it| it.dtype().size()).sum();
    let (&row, outer) = fold.steps.split_last().expect("strips have steps");
    // Rows that another axis reads again stay in cache for it, if the strips are short.
    let is_reused = |load: &Load| {
        let used = load.element().uses().variables;
        used.contains(&row)
            && used.contains(&vectors.lane)
            && fold
                .axes
                .iter()
                .any(|axis| !used.contains(axis) && !axis.extent.is(1))
    };
    let chunk = vectors.spare(0, column.extent.ceil_div(CHUNK));
    let (tasks, most) = match kernel.loads().iter().any(is_reused) {
        true => ([&[chunk], &fold.axes[..]].concat(), 1),
        false => (
            [&fold.axes[..], &[chunk]].concat(),
            (STRIP_BYTES / CHUNK / bytes.max(4) as i64).max(1),
        ),
    };
    let task = Printer::task(&tasks);
    let [begin, end] = [1, 2].map(|spare| vectors.spare(spare, task.extent + 1));
    printer.code.bind_atom(Atom::Variable(begin), range[0]);
    printer.code.bind_atom(Atom::Variable(end), range[1]);
    let count = (most - chunk.index() % most)
        .min(chunk.extent - chunk.index())
        .min((end.index() - task.index()).max(1));
    let strip = [chunk.index(), chunk.index() + count].map(|at| at * (CHUNK / lanes as i64));

    let place = (vectors.vector.index() - strip[0]) * lanes + vectors.lane.index();
    let waiting = |first: &Element| Load {
        dtype: first.dtype(),
        tensor: printer.stack_buffer(most * CHUNK, first.dtype()),
        index: [place].into(),
    };
    let waiting: Vec<Load> = fold.initial.iter().map(waiting).collect();
    let rows = match kernel.stores_each_step {
        true => 1,
        false => (2 * fold.initial.len() as i64).max(ROWS),
    };
    let block = vectors.spare(3, row.extent.ceil_div(rows));
    let loops: Vec<Variable> = [outer, &[block]].concat();

    let later_rows = if rows == 1 {
        later_rows(&kernel, row, vectors)
    } else {
        Vec::new()
    };

    let starts_strip = task.index().equals(begin.index()) | (chunk.index() % most).equals(0);
    printer.each_task(&tasks, range, false.into(), |printer| {
        printer.only_if(starts_strip, |printer| {
            vectors.each(printer, strip, |printer| {
                let first = evaluate(printer, &fold.initial, lanes);
                keep(printer, &waiting, &first);
            });
            nested(printer, &loops, &mut |printer| {
                let first = block.index() * rows;
                let steps = [first, (first + rows).min(row.extent)].map(|at| printer.index(at));
                if rows == 1 {
                    printer.bind(row, first);
                }
                vectors.each(printer, strip, |printer| {
                    for &row in &later_rows {
                        fetch_ahead(printer, row, vectors);
                    }
                    let running = fetch(printer, &waiting);
                    let next = match rows {
                        1 => step(printer, &kernel, &running, lanes),
                        _ => printer.repeat(row, steps, &running, |printer, running| {
                            step(printer, &kernel, &running, lanes)
                        }),
                    };
                    keep(printer, &waiting, &next);
                });
            });
            if !kernel.stores_each_step {
                vectors.each(printer, strip, |printer| {
                    let results = fetch(printer, &waiting);
                    store(printer, &kernel.stores, &results);
                });
            }
        });
    })
}

/// The rows that a step a little later will look up, which the hardware cannot foresee.
fn later_rows(kernel: &Kernel, step: Variable, vectors: Vectors) -> Vec<Load> {
    const AHEAD: i64 = 16;
    let uses = Uses::of(kernel.elements());
    // Its index is loaded early, so that load must be one which every step makes.
    let is_sure = |index: &Load| {
        let loads_it = |store: &Store| {
            store.condition.as_bool() == Some(true) || store.condition.uses().loads.contains(index)
        };
        kernel.stores.iter().all(loads_it)
    };
    let is_guard = |element: &Element| matches!(element.kind(), Kind::Guard(..));
    let is_row = |load: &&Load| {
        let (slope, start) = load.index[0].split(Atom::Variable(vectors.lane));
        load.is_lookup()
            && slope.is(1)
            && !mentions(start, vectors.lane)
            && !Element::from(start).uses().accumulator
            && Element::from(start).uses().loads.iter().all(is_sure)
            && !uses.elements.iter().any(is_guard)
    };
    let later = (step.index() + AHEAD).min(step.extent - 1);
    let moved = |load: &Load| load.element().substitute(&[step], [later].into()).as_load();
    uses.loads.iter().filter(is_row).filter_map(moved).collect()
}

/// The stack has room for whole vectors, so neither this nor [`keep`] needs a mask.
fn fetch(printer: &mut Printer, places: &[Load]) -> Vec<Value> {
    let mask = printer.code.mask.take();
    let load = |&place: &Load| printer.memory.load(&mut printer.code, place);
    let values = places.iter().map(load).collect();
    printer.code.mask = mask;
    values
}

fn keep(printer: &mut Printer, places: &[Load], values: &[Value]) {
    let mask = printer.code.mask.take();
    for (&place, &value) in places.iter().zip(values) {
        printer.memory.put(&mut printer.code, value, place);
    }
    printer.code.mask = mask;
}
