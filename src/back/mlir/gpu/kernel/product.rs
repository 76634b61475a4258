//! A sum of products in tiles: blocks of both factors stream through shared memory, and the results
//! leave through it, so that the epilogue reads and writes whole runs.

use opsmith_runtime::DType;

use super::fill::{Block, Filler};
use super::memory::Array;
use super::printer::{Printer, spread};
use super::threads::{copies, updates};
use super::worker::Worker;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::Kernel;
use crate::back::schedule::gpu::{Product, RUN_BYTES, THREADS, Tile, width};
use crate::loops::{BinaryOp, Element, SymInt};

/// Binds the batch of the workgroup `group`, and gives its first row and column.
pub(super) fn corner(
    printer: &mut Printer,
    kernel: &Kernel,
    tile: Tile,
    group: SymInt,
) -> [SymInt; 2] {
    let grid = tile.grid(kernel);
    let place = grid.unflatten(group);
    printer.bind(kernel.fold.axes[0], place[0]);
    [0, 1].map(|side| printer.define(place[side + 1], grid[side + 1]) * tile.size[side])
}

pub(super) fn emit(printer: &mut Printer, kernel: &Kernel, group: SymInt, product: &Product) {
    let (tile, step) = (product.tile, kernel.fold.steps[0]);
    let (corner, worker) = (
        corner(printer, kernel, tile, group),
        Worker::new(printer, tile),
    );
    let fillers = [0, 1]
        .map(|side| Filler::new(printer, &product.operands[side], (tile, side), corner[side]));
    let arrays = [0, 1].map(|side| {
        let start = side as i64 * Tile::STAGES * tile.factor_bytes(0);
        (printer.memory).share(tile.dtype, start, Tile::STAGES * tile.factor_bytes(side))
    });
    let stage = |number: SymInt| {
        [0, 1].map(|side| Block {
            array: arrays[side],
            start: number % Tile::STAGES * (tile.size[side] * tile.pitch()),
        })
    };

    // Each round asks for one block, and multiplies the one that the round before asked for.
    let blocks = step.extent.ceil_div(tile.depth);
    let (round, zeros) = (printer.variable(blocks + 1), worker.zeros(printer));
    let sums = printer.repeat(round, 1, &zeros, |printer, sums| {
        let (round, next) = (round.index(), stage(round.index()));
        printer.barrier();
        let fetched = fillers
            .each_ref()
            .map(|filler| filler.fetch(printer, round));
        let sums = printer.update_if(round.at_least(1), &sums, |printer| {
            worker.multiply(printer, stage(round + 1), &sums)
        });
        (0..2).for_each(|side| fillers[side].deposit(printer, &fetched[side], next[side]));
        sums
    });
    printer.barrier();
    let results = Results {
        tile,
        corner,
        array: worker.put(printer, &sums, 0),
    };
    printer.barrier();
    results.store(
        printer,
        kernel,
        &[tile.dtype],
        |printer, _, copies, sums| {
            if !product.is_masked {
                return sums;
            }
            let updates: Vec<_> = copies.iter().flat_map(|it| updates(it, true)).collect();
            again_if_spoiled(printer, &sums, |printer, zeros| {
                printer.repeat(step, 1, zeros, |printer, sums| {
                    printer.evaluate(&sums, &updates)
                })
            })
        },
    );
}

/// `sums`, unless one is a NaN, which may come from a hidden term. Then what `again` makes of zeros.
pub(super) fn again_if_spoiled(
    printer: &mut Printer,
    sums: &[Value],
    again: impl FnOnce(&mut Printer, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let dtype = sums[0].ty.dtype;
    let is_nan = (0..sums.len()).map(|position| Element::accumulator(dtype, position).is_nan());
    let is_spoiled = is_nan.fold(false.into(), |any: Element, next| any | next);
    let (is_spoiled, zeros) = (
        printer.evaluate(sums, &[is_spoiled])[0],
        printer.zeros(dtype, sums.len()),
    );
    printer.branch(is_spoiled, sums, |printer| again(printer, &zeros))
}

/// A tile's sums in shared memory.
pub(super) struct Results {
    pub tile: Tile,
    pub corner: [SymInt; 2],
    pub array: Array,
}

impl Results {
    /// Runs the stores of `kernel`. For some neighbours in a row of the tile, `finish` gets that row,
    /// the kernel at each and their sums, and gives their accumulators, which have these `dtypes`.
    pub(super) fn store(
        &self,
        printer: &mut Printer,
        kernel: &Kernel,
        dtypes: &[DType],
        finish: impl FnOnce(&mut Printer, SymInt, &[Kernel], Vec<Value>) -> Vec<Value>,
    ) {
        let (tile, [row_axis, column_axis]) = (self.tile, [1, 2].map(|it| kernel.fold.axes[it]));
        let epilogue = Kernel::map(Vec::new(), kernel.stores.clone(), Vec::new());
        let elements: Vec<_> = epilogue.elements().collect();
        // In a small tile, every thread should still have something to do.
        let most = (tile.size[0] * tile.size[1] / THREADS).max(1) as u64;
        let width = width(&elements, column_axis).min(1 << most.ilog2());
        let (pieces, in_row) = (
            printer.variable(column_axis.extent / width),
            tile.size[1] / width,
        );
        let kernels = spread(kernel, column_axis, (pieces.index() * width, width), dtypes);

        let trip = printer.variable(SymInt::from(tile.size[0] * in_row).ceil_div(THREADS));
        let item = trip.index() * THREADS + printer.thread;
        let (row, piece) = (item / in_row, item % in_row);
        let point = [self.corner[0] + row, self.corner[1] / width + piece];
        let exists =
            row.less(tile.size[0]) & point[0].less(row_axis.extent) & point[1].less(pieces.extent);
        // Unrolled, the loads of a residual are in flight together.
        let copies = (copies(printer, &elements) / width * 2).clamp(1, 4);
        printer.repeat(trip, copies, &[], |printer, none| {
            printer.only_if(exists, |printer| {
                printer.bind(row_axis, point[0]);
                printer.bind(pieces, point[1]);
                let sums = self.sums(printer, row * tile.result_pitch() + piece * width, width);
                let running = finish(printer, row, &kernels, sums);
                printer.stores(&running, &kernels);
            });
            none
        });
    }

    /// `width` neighbours, each added up over the slices.
    fn sums(&self, printer: &mut Printer, position: SymInt, width: i64) -> Vec<Value> {
        let tile = self.tile;
        let run = width.min(RUN_BYTES / tile.dtype.size() as i64);
        let mut totals: Vec<Value> = Vec::new();
        for slice in 0..tile.slices() {
            let start = position + slice * tile.size[0] * tile.result_pitch();
            let firsts = (0..width).step_by(run as usize);
            let mut sums: Vec<_> = firsts
                .flat_map(|it| printer.read(self.array, start + it, run))
                .collect();
            for (sum, &total) in sums.iter_mut().zip(&totals) {
                *sum = printer.code.binary(BinaryOp::Add, total, *sum);
            }
            totals = sums;
        }
        totals
    }
}
