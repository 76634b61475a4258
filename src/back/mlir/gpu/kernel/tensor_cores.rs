//! A warp's products on NVIDIA's tensor cores, in the layouts that PTX gives for `mma.m16n8k16`.
//!
//! One instruction takes 16 rows, 8 columns and 32 bytes of steps, whatever the type.

use opsmith_runtime::DType::{self, BF16, F16, I8, I32};

use super::fill::Block;
use super::printer::{Printer, typed};
use crate::back::mlir::scalar::{Type, Value};
use crate::back::schedule::gpu::{Tile, WARP};
use crate::loops::SymInt;

const ROWS: i64 = 16;
const COLUMNS: i64 = 8;

/// The row and the column of each sum of the thread `lane`, in a warp whose share starts at `corner`.
pub(super) fn results(tile: Tile, corner: [SymInt; 2], lane: SymInt) -> Vec<[SymInt; 2]> {
    let mut results = Vec::new();
    for row in (0..tile.each[0]).step_by(ROWS as usize) {
        for column in (0..tile.each[1]).step_by(COLUMNS as usize) {
            let first = [
                corner[0] + row + lane / 4,
                corner[1] + column + lane % 4 * 2,
            ];
            let own = [[0, 0], [0, 1], [8, 0], [8, 1]];
            results.extend(own.map(|[down, right]| [first[0] + down, first[1] + right]));
        }
    }
    results
}

/// Loads `count` matrices of 8 rows by one run. Each thread gives the `position` of one row.
fn load(printer: &mut Printer, block: Block, position: SymInt, count: usize) -> Vec<Value> {
    let (pointer, ty) =
        (printer.memory).pointer(&mut printer.code, block.array, block.start + position);
    let name = format!("ldmatrix.sync.aligned.m8n8.x{count}.b16");
    printer.intrinsic(&name, &[(pointer.to_string(), ty.to_owned())], (I32, count))
}

fn instruction([left, right]: [DType; 2]) -> String {
    let byte = |dtype| if dtype == I8 { "s8" } else { "u8" };
    match left {
        F16 => "mma.m16n8k16.row.col.f32.f32".to_owned(),
        BF16 => "mma.m16n8k16.row.col.bf16".to_owned(),
        _ if left == right => format!("mma.m16n8k32.row.col.{}", byte(left)),
        _ => format!("mma.m16n8k32.row.col.{}.{}", byte(left), byte(right)),
    }
}

/// Adds the products of the blocks' first two runs to `sums`.
pub(super) fn multiply(
    printer: &mut Printer,
    tile: Tile,
    corner: [SymInt; 2],
    [left, right]: [Block; 2],
    sums: Vec<Value>,
) -> Vec<Value> {
    let lane = printer.thread % WARP;
    let place = |row: SymInt, run: SymInt| row * tile.pitch() + run * tile.run();
    let mut columns = Vec::new();
    for first in (0..tile.each[1]).step_by(2 * COLUMNS as usize) {
        let count = (tile.each[1] - first).min(2 * COLUMNS) / COLUMNS;
        let row = corner[1] + first + lane % 8 + lane / 16 % count * COLUMNS;
        columns.extend(load(
            printer,
            right,
            place(row, lane / 8 % 2),
            2 * count as usize,
        ));
    }
    let (name, mut sums, mut results) = (instruction(tile.dtypes), sums.chunks(4), Vec::new());
    for first in (0..tile.each[0]).step_by(ROWS as usize) {
        let rows = load(
            printer,
            left,
            place(corner[0] + first + lane % 16, lane / 16),
            4,
        );
        for (column, sums) in columns.chunks(2).zip(&mut sums) {
            let mut operands = [&rows[..], column].concat();
            // LLVM takes this one type as pairs, and the others as words.
            for word in operands.iter_mut().filter(|_| tile.dtypes[0] == F16) {
                let pair = Type {
                    dtype: F16,
                    lanes: 2,
                };
                *word = printer
                    .code
                    .pure(pair, format!("llvm.bitcast {word} : i32 to {pair}"));
            }
            let operands: Vec<_> = operands.iter().chain(sums).map(|&it| typed(it)).collect();
            results.extend(printer.intrinsic(&name, &operands, (tile.sum, 4)));
        }
    }
    results
}
