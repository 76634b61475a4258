//! The register-tile kernel, which serves matmul, convolution, Winograd and attention.
//!
//! Each panel of columns meets one block of rows in turn. A task is one tile of those, summed in
//! registers. A short epilogue runs there too; otherwise a rolled loop runs it from the stack.

mod heights;
mod sum;

use opsmith_runtime::DType::U8;

use self::heights::Heights;
use super::printer::Printer;
use super::{chains, nest};
use crate::back::mlir::scalar::{Name, Type, Value};
use crate::back::schedule::{Kernel, Settings, Tile, estimate, mentions};
use crate::loops::{Atom, Dims, Element, Predicate, Rewriter, SymInt, Uses, Variable};

/// An epilogue of at most this many elements is repeated for each vector.
const SHORT_EPILOGUE: usize = 24;
/// After a deeper sum than this, the way through the stack costs too little to be worth more code.
const SHALLOW_SUM: i64 = 400;

struct Emitter<'a> {
    kernel: &'a Kernel,
    shape: Tile,
    vector: Type,
    row: Variable,
    column: Variable,
    panel: Variable,
    /// The first row of the tile.
    first: Variable,
    stack: Name,
    epilogue: Epilogue,
}

/// What follows the sums, a vector at a time.
struct Epilogue {
    /// With its column as `vector * lanes + lane`.
    kernel: Kernel,
    /// The rows that its stores take at once, each with an accumulator of its own.
    rows: Vec<Variable>,
    vector: Variable,
    lane: Variable,
    lanes: usize,
    /// How many of its vectors a row of the tile has.
    count: i64,
    is_short: bool,
}

impl Epilogue {
    fn new(kernel: &Kernel, [row, column]: [Variable; 2], shape: Tile, native: i64) -> Self {
        let uses = Uses::of(kernel.stores.iter().map(|store| store.value));
        let is_short = uses.elements.len() <= SHORT_EPILOGUE;
        // A long epilogue is one chain of latencies, unless several registers take it in step.
        let mut widths = [4 * native, 3 * native, 2 * native].into_iter();
        let lanes = widths
            .find(|lanes| !is_short && shape.columns % lanes == 0)
            .unwrap_or(native);
        let vector = kernel.fresh_variable(7, column.extent.ceil_div(lanes));
        let lane = kernel.fresh_variable(8, lanes.into());
        let (mut kernel, at) = (kernel.clone(), vector.index() * lanes + lane.index());
        kernel.rewrite(Rewriter::new().with_variables(&[column], [at].into()));
        // A narrow tile has too few such registers in one row.
        let (mut rows, mut next) = (vec![row], kernel.clone());
        let (twin, dtype) = (
            kernel.fresh_variable(11, row.extent),
            kernel.fold.initial[0].dtype(),
        );
        let [first, second] = [0, 1].map(|position| Element::accumulator(dtype, position));
        let rewriter = Rewriter::new().with_variables(&[row], [twin.index()].into());
        next.rewrite(rewriter.with_element(first, second));
        let both = [&kernel.stores[..], &next.stores].concat();
        let is_narrow = !is_short && lanes <= 2 * native && row.extent.is_at_least(shape.rows);
        if is_narrow && !kernel.is_masked() && chains::are_apart(&both) {
            kernel.stores = both;
            rows.push(twin);
        }
        Self {
            kernel,
            rows,
            vector,
            lane,
            lanes: lanes as usize,
            count: shape.columns / lanes,
            is_short,
        }
    }
}

/// Returns the number of tasks.
pub(super) fn emit(
    printer: &mut Printer,
    kernel: &Kernel,
    shape: Tile,
    settings: Settings,
    range: [Value; 2],
) -> SymInt {
    let [batch @ .., row, column] = &kernel.fold.axes[..] else {
        unreachable!("a tile has a row and a column")
    };
    let heights = Heights::new(row.extent, shape.rows);
    let tiles = heights.tall.0 + heights.short.0;
    let mut per_block = (shape.block_rows / shape.rows).max(1);
    if let Some(tiles) = tiles.as_constant().filter(|&tiles| tiles > 0) {
        let blocks = (tiles + per_block - 1) / per_block;
        per_block = (tiles + blocks - 1) / blocks;
    }
    let extents = [
        tiles.ceil_div(per_block),
        column.extent.ceil_div(shape.columns),
        tiles,
        row.extent,
    ];
    let [block, panel, tile, first] =
        [0, 1, 2, 3].map(|spare| kernel.fresh_variable(spare, extents[spare as usize]));
    let dtype = kernel.fold.initial[0].dtype();
    let (stack, lanes) = (
        printer.code.stack(shape.rows * shape.columns, dtype),
        settings.lanes_of(dtype),
    );
    let vector = Type {
        dtype,
        lanes: lanes as usize,
    };
    let emitter = Emitter {
        kernel,
        shape,
        vector,
        row: *row,
        column: *column,
        panel,
        first,
        stack,
        epilogue: Epilogue::new(kernel, [*row, *column], shape, lanes),
    };
    let is_shallow = estimate(Dims::of_extents(&kernel.fold.steps).product()) <= SHALLOW_SUM;
    let is_whole_panel = match (column.extent % shape.columns).is(0) {
        true => true.into(),
        false => panel.index().less(column.extent / shape.columns),
    };
    let is_brief = emitter.epilogue.is_short && !kernel.is_masked();
    let in_registers = is_whole_panel & (is_shallow && is_brief);

    let is_odd = |trip| (SymInt::from(trip) % 2).greater(0);
    let is_reversed = shape.trip.map_or(false.into(), is_odd);

    // Reversed, a range of tasks must hold whole panels.
    let each = shape.trip.map_or(tiles.min(per_block), |_| 1.into());
    let [from, until] = [9, 10].map(|spare| kernel.fresh_variable(spare, SymInt::MAX_SIZE.into()));
    for (variable, value) in [from, until].into_iter().zip(range) {
        printer.code.bind_atom(Atom::Variable(variable), value);
    }
    let (from, until, outer) = (
        from.index(),
        until.index(),
        [batch, &[block, panel]].concat(),
    );
    let range = [from / each.max(1), until.ceil_div(each.max(1))].map(|it| printer.index(it));
    let earlier = Dims::of_variables(&outer).flatten(Dims::of_extents(&outer)) * each;

    each * printer.each_task(&outer, range, is_reversed, |printer| {
        let (begin, end) = (
            block.index() * per_block,
            ((block.index() + 1) * per_block).min(tiles),
        );
        let prefetch = (shape.streams && !tiles.is(1))
            .then(|| emitter.prefetch(printer, end - begin, per_block.min(estimate(tiles))))
            .flatten();
        let (skipped, end) = match each.is(1) {
            true => (0.into(), end),
            false => ((from - earlier).max(0), end.min(begin + until - earlier)),
        };
        let range = [printer.index(begin + skipped), printer.index(end)];
        let start = emitter.fetched_by(printer, prefetch, skipped);
        printer.repeat(tile, range, &[start], |printer, fetched| {
            let (tall, short) = (heights.tall, heights.short);
            let later = (tile.index() - tall.0).max(0);
            let start = tile.index() * tall.1 - later * (tall.1 - short.1);
            let again = match heights.overlap {
                0 => 0.into(),
                _ => (start + tall.1 - row.extent).max(0),
            };
            printer.bind(first, start - again);
            let is_tall = tile.index().less(tall.0);
            let in_registers = in_registers & again.equals(0);
            let mut fetched = fetched;
            let kinds = [
                (is_tall, tall.1, false),
                (!is_tall, short.1, heights.overhangs),
            ];
            for (applies, height, overhangs) in kinds {
                fetched = printer.when(applies, &fetched, |printer| {
                    if shape.fetches_results && !overhangs {
                        emitter.fetch_results(printer, height);
                    }
                    let mut sums = emitter.sum(printer, height, overhangs, prefetch, fetched[0]);
                    let fetched = sums.split_off(sums.len() - 1);
                    let in_registers = in_registers & !overhangs;
                    printer.only_if(in_registers, |printer| emitter.finish(printer, &sums));
                    printer.only_if(!in_registers, |printer| emitter.spill(printer, &sums));
                    fetched
                });
            }
            printer.only_if(
                !(in_registers & (is_tall | !heights.overhangs)),
                |printer| {
                    let rest = (row.extent - first.index()).min(short.1);
                    let height = printer.element(is_tall.select(tall.1, rest));
                    emitter.finish_from_stack(printer, again, height);
                },
            );
            fetched
        });
    })
}

impl Emitter<'_> {
    fn vectors(&self) -> i64 {
        self.shape.columns / self.vector.lanes as i64
    }

    fn spill(&self, printer: &mut Printer, sums: &[Value]) {
        for (position, &sum) in sums.iter().enumerate() {
            let offset = (position * self.vector.lanes) as i64;
            let place = printer
                .code
                .advance_by(self.stack, offset, self.vector.dtype);
            printer.code.write(sum, place);
        }
    }

    /// Asks for the lines that the epilogue will read and write, so that the sum hides their delay.
    fn fetch_results(&self, printer: &mut Printer, height: i64) {
        let stores = self.kernel.stores.iter();
        let uses = Uses::of(stores.flat_map(|store| [store.value, store.target().element()]));
        for load in uses.loads {
            let (position, size) = (load.index[0], load.dtype.size());
            let is_plain = mentions(position, self.row)
                && position.split(Atom::Variable(self.column)).0.is(1)
                && Element::from(position).uses().loads.is_empty();
            for row in (0..height).filter(|_| is_plain) {
                let at = [
                    self.first.index() + row,
                    self.panel.index() * self.shape.columns,
                ];
                let mut rewriter =
                    Rewriter::new().with_variables(&[self.row, self.column], at.into());
                let (base, code) = (printer.memory.pointers[&load.tensor], &mut printer.code);
                let start =
                    printer
                        .memory
                        .pointer(code, base, rewriter.index(position), load.dtype);
                for byte in (0..self.shape.columns * size as i64).step_by(64) {
                    let line = printer.code.advance_by(start, byte, U8);
                    printer.code.prefetch(line, 3);
                }
            }
        }
    }

    /// Stores the vector at `position` of each bound row.
    fn store(&self, printer: &mut Printer, position: SymInt, sums: &[Value], is_whole: bool) {
        let Epilogue { kernel, vector, .. } = &self.epilogue;
        let (stores, lanes) = (&kernel.stores, self.epilogue.lanes);
        printer.scoped(|printer| {
            printer.bind(*vector, self.panel.index() * self.epilogue.count + position);
            let rest = self.column.extent - vector.index() * lanes;
            let sums = match kernel.is_masked() {
                true => &[self.without_hidden_terms(printer, sums[0], rest)],
                false => sums,
            };
            let is_whole = match is_whole || (self.column.extent % lanes).is(0) {
                true => true.into(),
                false => rest.greater(lanes - 1),
            };
            // Masked stores are very slow on some cores, so only the last vector has one.
            printer.only_if(is_whole, |printer| nest::store(printer, stores, sums));
            printer.only_if(!is_whole, |printer| {
                printer.partial(lanes, rest, |printer, _| nest::store(printer, stores, sums));
            });
        });
    }

    /// The tile multiplies hidden values by zero, which shows as a NaN if one is not finite. The
    /// kernel's own fold leaves them out, and rounds as the tile does.
    fn without_hidden_terms(&self, printer: &mut Printer, sum: Value, columns: SymInt) -> Value {
        let Epilogue { kernel, lanes, .. } = &self.epilogue;
        let is_nan = printer.code.compare(Predicate::NotEqual, sum, sum);
        let is_spoiled = printer.code.any(is_nan);
        printer.branch(is_spoiled, &[sum], |printer| {
            printer.partial(*lanes, columns, |printer, _| {
                nest::fold(printer, kernel, *lanes)
            })
        })[0]
    }

    /// The epilogue of a tile that lies wholly inside the result.
    fn finish(&self, printer: &mut Printer, sums: &[Value]) {
        printer.vectorise(self.epilogue.lane, self.vector.lanes);
        for (offset, sums) in sums.chunks(self.vectors() as usize).enumerate() {
            printer.scoped(|printer| {
                printer.bind(self.row, self.first.index() + offset);
                for (position, &sum) in sums.iter().enumerate() {
                    self.store(printer, position.into(), &[sum], true);
                }
            });
        }
    }

    /// The epilogue of the tile's rows from `skipped` up to `height`.
    fn finish_from_stack(&self, printer: &mut Printer, skipped: SymInt, height: Value) {
        let Epilogue {
            lanes,
            count,
            ref rows,
            ..
        } = self.epilogue;
        let [turn, position, last] = [(5, self.shape.rows), (6, count), (12, self.shape.rows + 1)]
            .map(|(spare, extent)| self.kernel.fresh_variable(spare, extent.into()));
        printer.code.bind_atom(Atom::Variable(last), height);
        // After an odd count of rows, the last is stored twice.
        let offset = |member: usize| match skipped + turn.index() * rows.len() + member {
            offset if member == 0 => offset,
            offset => offset.min(last.index() - 1),
        };
        let finish = |printer: &mut Printer, position: SymInt| {
            let read = |member: usize| {
                let (place, code) = (
                    (offset(member) * count + position) * lanes,
                    &mut printer.code,
                );
                let place = printer
                    .memory
                    .pointer(code, self.stack, place, self.vector.dtype);
                code.read(
                    place,
                    Type {
                        lanes,
                        ..self.vector
                    },
                )
            };
            let sums: Vec<Value> = (0..rows.len()).map(read).collect();
            self.store(printer, position, &sums, false);
        };
        let (zero, turns) = (
            printer.index(0),
            printer.index((last.index() - skipped).ceil_div(rows.len())),
        );
        printer.vectorise(self.epilogue.lane, lanes);
        printer.each(turn, [zero, turns], |printer| {
            for (member, &row) in rows.iter().enumerate() {
                printer.bind(row, self.first.index() + offset(member));
            }
            if self.epilogue.is_short && (self.column.extent % self.shape.columns).is(0) {
                return (0..count).for_each(|position| finish(printer, position.into()));
            }
            let rest = self.epilogue.vector.extent - self.panel.index() * count;
            let end = printer.index(rest.min(count));
            printer.each(position, [zero, end], |printer| {
                finish(printer, position.index())
            });
        });
    }
}
