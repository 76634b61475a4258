//! One thread's part in multiplying blocks that lie in shared memory.

use super::fill::Block;
use super::memory::Array;
use super::printer::Printer;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::gpu::Tile;
use crate::loops::{BinaryOp, SymInt};

#[derive(Clone, Copy)]
pub(super) struct Worker {
    tile: Tile,
    slice: SymInt,
    /// Its row and column among the workers of that slice.
    place: [SymInt; 2],
}

impl Worker {
    pub(super) fn new(printer: &mut Printer, tile: Tile) -> Self {
        let [rows, columns] = tile.workers();
        let number = printer.thread;
        let own = number % (rows * columns);
        // Shared memory serves four neighbouring threads at once if they form a square.
        let place = match rows % 2 == 0 && columns % 2 == 0 {
            true => [
                own / (2 * columns) * 2 + own / 2 % 2,
                own / 4 % (columns / 2) * 2 + own % 2,
            ],
            false => [own / columns, own % columns],
        };
        Self {
            tile,
            slice: printer.define(number / (rows * columns), tile.slices()),
            place: [
                printer.define(place[0], rows),
                printer.define(place[1], columns),
            ],
        }
    }

    /// The rows of the factor on this `side` that a thread multiplies. Its neighbours take the next.
    fn lines(self, side: usize) -> impl Iterator<Item = SymInt> + Clone {
        let apart = self.tile.workers()[side];
        (0..self.tile.each[side]).map(move |line| self.place[side] + line * apart)
    }

    /// The row and the column of each sum that this thread holds.
    pub(super) fn results(self) -> Vec<[SymInt; 2]> {
        let row = |row| self.lines(1).map(move |column| [row, column]);
        self.lines(0).flat_map(row).collect()
    }

    pub(super) fn zeros(self, printer: &mut Printer) -> Vec<Value> {
        printer.zeros(self.tile.dtype, self.results().len())
    }

    /// Adds this slice's share of the product of two blocks to `sums`.
    pub(super) fn multiply(
        self,
        printer: &mut Printer,
        blocks: [Block; 2],
        sums: &[Value],
    ) -> Vec<Value> {
        /// About the most multiply-adds in a row that the instruction cache takes well.
        const MAX_UNROLLED: i64 = 1024;
        let tile = self.tile;
        let turns = tile.depth / tile.run() / tile.slices();
        let turn = printer.variable(turns);
        let step = (self.slice * turns + turn.index()) * tile.run();
        let blocks = blocks.map(|block| Block {
            start: block.start + step,
            ..block
        });
        let copies = (MAX_UNROLLED / (sums.len() as i64 * tile.run().min(4))).max(1);
        printer.repeat(turn, copies, sums, |printer, sums| {
            self.multiply_runs(printer, blocks, sums)
        })
    }

    fn multiply_runs(
        self,
        printer: &mut Printer,
        blocks: [Block; 2],
        mut sums: Vec<Value>,
    ) -> Vec<Value> {
        let (tile, [left, right]) = (self.tile, blocks);
        let read = |printer: &mut Printer, block: Block, line: SymInt| {
            printer.read(block.array, block.start + line * tile.pitch(), tile.run())
        };
        let columns: Vec<_> = self.lines(1).map(|it| read(printer, right, it)).collect();
        for (line, sums) in self.lines(0).zip(sums.chunks_mut(columns.len())) {
            for (step, a) in read(printer, left, line).into_iter().enumerate() {
                for (sum, column) in sums.iter_mut().zip(&columns) {
                    let (code, b) = (&mut printer.code, column[step]);
                    *sum = if tile.dtype.is_float() {
                        code.apply("math.fma", &[a, b, *sum])
                    } else {
                        let product = code.binary(BinaryOp::Multiply, a, b);
                        code.binary(BinaryOp::Add, *sum, product)
                    };
                }
            }
        }
        sums
    }

    /// Writes `sums` to shared memory from the byte `start` on, one slice after another.
    pub(super) fn put(self, printer: &mut Printer, sums: &[Value], start: i64) -> Array {
        let tile = self.tile;
        let array = printer.memory.share(tile.dtype, start, tile.result_bytes());
        for ([row, column], &sum) in self.results().into_iter().zip(sums) {
            let row = self.slice * tile.size[0] + row;
            printer.write(array, row * tile.result_pitch() + column, &[sum]);
        }
        array
    }
}
