//! The register-tile kernel, which serves matmul, convolution, Winograd and attention.
//!
//! A task is one panel of columns against one block of rows. Each tile of rows is summed in
//! registers and put on the stack, from where a rolled loop runs the epilogue.

use super::kernel::Printer;
use super::nest;
use crate::DType::{F32, I64, U8};
use crate::loops::{Dims, Element, Rewriter, SymInt, Uses, Variable};
use crate::mlir::scalar::{Name, Type, Value};
use crate::schedule::{Kernel, Settings, Tile, estimate, separate};

/// An epilogue of at most this many elements is repeated for each vector of a row.
const SHORT_EPILOGUE: usize = 24;

/// The rows as `tall.0` tiles of height `tall.1`, and then `short.0` of height `short.1`.
struct Heights {
    tall: (SymInt, i64),
    short: (SymInt, i64),
    /// Whether the last tile may reach past the rows, and so repeats the last one.
    overhangs: bool,
}

impl Heights {
    /// A static count gets two nearly equal heights, so that there is no thin remainder.
    fn new(rows: SymInt, most: i64) -> Self {
        let Some(rows) = rows.as_constant().filter(|&rows| rows > 0) else {
            let short = (most / 3).max(1);
            return Self {
                tall: (rows / most, most),
                short: ((rows % most).ceil_div(short), short),
                overhangs: true,
            };
        };
        let tiles = (rows + most - 1) / most;
        let height = (rows + tiles - 1) / tiles;
        let short = tiles * height - rows;
        Self {
            tall: ((tiles - short).into(), height),
            short: (short.into(), height - 1),
            overhangs: false,
        }
    }
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    shape: Tile,
    vector: Type,
    row: Variable,
    column: Variable,
    panel: Variable,
    /// The first row of the tile.
    first: Variable,
    /// The innermost step is unrolled this many times.
    unroll: i64,
    stack: Name,
}

/// Each turn of the innermost loop fetches `step` more bytes of the next panel, in `lines` requests.
#[derive(Clone, Copy)]
struct Prefetch {
    next_panel: Name,
    step: Value,
    lines: i64,
}

type TurnBody<'a> = &'a dyn Fn(&mut Printer, Variable, Variable, Vec<Value>) -> Vec<Value>;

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
    let depth = kernel
        .fold
        .steps
        .last()
        .and_then(|step| step.extent.as_constant());
    let unroll = depth
        .and_then(|depth| {
            [4, 3, 2, 5, 7]
                .into_iter()
                .find(|factor| depth % factor == 0)
        })
        .unwrap_or(1);
    let size = printer.index(shape.rows * shape.columns);
    let stack = printer.code.assign(format_args!(
        "llvm.alloca {size} x f32 {{alignment = 64}} : (i64) -> !llvm.ptr"
    ));
    let vector = Type {
        dtype: F32,
        lanes: settings.lanes() as usize,
    };
    let emitter = Emitter {
        kernel,
        shape,
        vector,
        row: *row,
        column: *column,
        panel,
        first,
        unroll,
        stack,
    };

    printer.each_task(&[batch, &[block, panel]].concat(), range, |printer| {
        let (begin, end) = (
            block.index() * per_block,
            ((block.index() + 1) * per_block).min(tiles),
        );
        let prefetch = (shape.streams && !tiles.is(1))
            .then(|| emitter.prefetch(printer, end - begin, per_block.min(estimate(tiles))));
        let (range, start) = ([printer.index(begin), printer.index(end)], printer.index(0));
        printer.repeat(tile, range, &[start], |printer, fetched| {
            let (tall, short) = (heights.tall, heights.short);
            let later = (tile.index() - tall.0).max(0);
            printer.bind(first, tile.index() * tall.1 - later * (tall.1 - short.1));
            let is_tall = tile.index().less(tall.0);
            let fetched = printer.when(is_tall, &fetched, |printer| {
                emitter.sum(printer, tall.1, false, prefetch, fetched[0])
            });
            let fetched = printer.when(!is_tall, &fetched, |printer| {
                emitter.sum(printer, short.1, heights.overhangs, prefetch, fetched[0])
            });
            let height =
                printer.element(is_tall.select(tall.1, (row.extent - first.index()).min(short.1)));
            emitter.epilogue(printer, height);
            fetched
        });
    })
}

impl Emitter<'_> {
    fn vectors(&self) -> i64 {
        self.shape.columns / self.vector.lanes as i64
    }

    /// The start of `factor` at one row and panel, and its offset along the steps.
    fn operand(&self, printer: &mut Printer, factor: Element, row: SymInt) -> (Name, SymInt) {
        let load = factor.as_load().expect("a tile's factors are loads");
        let (outer, along) = separate(
            load.index[0],
            &self.kernel.fold.axes,
            &self.kernel.fold.steps,
        )
        .expect("the schedule checked it");
        let at = Dims::from([row, self.panel.index() * self.shape.columns]);
        let start = Rewriter::new()
            .with_variables(&[self.row, self.column], at)
            .index(outer);
        let base = printer.memory.pointers[&load.tensor];
        (
            printer.memory.pointer(&mut printer.code, base, start, F32),
            along,
        )
    }

    fn factors(&self) -> [Element; 2] {
        self.kernel.factors().expect("only contractions are tiled")
    }

    /// Shares the next panel out among the `tiles` of this task, of which `typical` are expected.
    fn prefetch(&self, printer: &mut Printer, tiles: SymInt, typical: i64) -> Prefetch {
        let (panel, _) = self.operand(printer, self.factors()[1], 0.into());
        let length = Dims::of_extents(&self.kernel.fold.steps).product() * self.shape.columns;
        let bytes = 4 * self.unroll * self.shape.columns;
        Prefetch {
            next_panel: printer
                .memory
                .pointer(&mut printer.code, panel, length, F32),
            step: printer.index(SymInt::from(bytes).ceil_div(tiles.max(1))),
            lines: (bytes / typical.max(1) + 63) / 64,
        }
    }

    /// Sums one tile onto the stack. Returns how many bytes of the next panel have been fetched.
    fn sum(
        &self,
        printer: &mut Printer,
        height: i64,
        overhangs: bool,
        prefetch: Option<Prefetch>,
        fetched: Value,
    ) -> Vec<Value> {
        let [left, right] = self.factors();
        let row = |offset: i64| match self.first.index() + offset {
            row if overhangs => row.min(self.row.extent - 1),
            row => row,
        };
        let rows: Vec<(Name, SymInt)> = (0..height)
            .map(|offset| self.operand(printer, left, row(offset)))
            .collect();
        let panel = self.operand(printer, right, 0.into());
        let mut running =
            vec![printer.code.float(self.vector, 0.0); (height * self.vectors()) as usize];
        running.push(fetched);
        let mut running = self.steps(printer, &self.kernel.fold.steps, running, &|printer, step, turn, mut running| {
            if let (Some(prefetch), Some(fetched)) = (prefetch, running.last_mut()) {
                let place = printer.code.advance(prefetch.next_panel, *fetched, U8);
                for line in 0..prefetch.lines {
                    let line = printer.code.advance_by(place, 64 * line, U8);
                    let hints = "rw = 0 : i32, hint = 2 : i32, cache = 1 : i32";
                    printer.code.line(format_args!("\"llvm.intr.prefetch\"({line}) <{{{hints}}}> : (!llvm.ptr) -> ()"));
                }
                *fetched = printer.code.simple("arith.addi", *fetched, prefetch.step);
            }
            for copy in 0..self.unroll {
                let mut rewriter = Rewriter::new().with_variables(&[step], [turn.index() * self.unroll + copy].into());
                let mut read = |printer: &mut Printer, (start, along): (Name, SymInt), extra: i64, ty: Type| {
                    let pointer = printer.memory.pointer(&mut printer.code, start, rewriter.index(along) + extra, F32);
                    printer.code.read(pointer, ty)
                };
                let lanes = self.vector.lanes;
                let columns: Vec<Value> = (0..self.vectors()).map(|vector| read(printer, panel, vector * lanes as i64, self.vector)).collect();
                for (&row, sums) in rows.iter().zip(running.chunks_mut(columns.len())) {
                    let scalar = read(printer, row, 0, F32.into());
                    let spread = printer.code.splat(scalar, lanes);
                    for (sum, column) in sums.iter_mut().zip(&columns) {
                        let operation = format!("llvm.intr.fmuladd({spread}, {column}, {sum}) : ({0}, {0}, {0}) -> {0}", self.vector);
                        *sum = printer.code.pure(self.vector, operation);
                    }
                }
            }
            running
        });
        let fetched = running.split_off(running.len() - 1);
        for (position, &sum) in running.iter().enumerate() {
            let place =
                printer
                    .code
                    .advance_by(self.stack, (position * self.vector.lanes) as i64, F32);
            printer.code.write(sum, place);
        }
        fetched
    }

    /// `body` gets the innermost step, and the variable that counts its unrolled turns.
    fn steps(
        &self,
        printer: &mut Printer,
        steps: &[Variable],
        running: Vec<Value>,
        body: TurnBody<'_>,
    ) -> Vec<Value> {
        match *steps {
            [step] => {
                let turn = self.kernel.fresh_variable(4, step.extent / self.unroll);
                printer.repeat_all(turn, &running, |printer, running| {
                    body(printer, step, turn, running)
                })
            }
            _ => printer.repeat_all(steps[0], &running, |printer, running| {
                self.steps(printer, &steps[1..], running, body)
            }),
        }
    }

    fn epilogue(&self, printer: &mut Printer, height: Value) {
        let (lanes, count) = (self.vector.lanes, self.vectors());
        let extents = [
            self.shape.rows.into(),
            count.into(),
            self.column.extent.ceil_div(lanes),
            lanes.into(),
        ];
        let [offset, position, vector, lane] = [0, 1, 2, 3].map(|spare| {
            self.kernel
                .fresh_variable(5 + spare, extents[spare as usize])
        });
        let mut kernel = self.kernel.clone();
        kernel.rewrite(Rewriter::new().with_variables(
            &[self.column],
            [vector.index() * lanes + lane.index()].into(),
        ));
        let finish = |printer: &mut Printer, position: SymInt| {
            printer.bind(vector, self.panel.index() * count + position);
            let place = (offset.index() * count + position) * lanes;
            let place = printer
                .memory
                .pointer(&mut printer.code, self.stack, place, F32);
            let sum = printer.code.read(place, self.vector);
            match (self.column.extent % lanes).is(0) {
                true => nest::store(printer, &kernel.stores, &[sum]),
                false => printer.partial(
                    lanes,
                    self.column.extent - vector.index() * lanes,
                    |printer, _| nest::store(printer, &kernel.stores, &[sum]),
                ),
            }
        };
        let is_short = Uses::of(kernel.stores.iter().map(|store| store.value))
            .elements
            .len()
            <= SHORT_EPILOGUE;
        let zero = printer.code.integer(I64, 0);
        printer.vectorise(lane, lanes);
        printer.each(offset, [zero, height], |printer| {
            printer.bind(self.row, self.first.index() + offset.index());
            if is_short && (self.column.extent % self.shape.columns).is(0) {
                return (0..count).for_each(|position| {
                    printer.scoped(|printer| finish(printer, position.into()))
                });
            }
            let end = printer.index((vector.extent - self.panel.index() * count).min(count));
            printer.each(position, [zero, end], |printer| {
                finish(printer, position.index())
            });
        });
    }
}
