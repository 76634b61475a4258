//! Combines the lanes of vectors.

use crate::back::mlir::scalar::{Code, Value};
use crate::loops::BinaryOp;

/// The sum of each vector, in the lane of its position.
pub(super) fn sums(code: &mut Code, mut square: Vec<Value>) -> Value {
    for run in (0..square.len().ilog2()).map(|bit| 1 << bit) {
        let mut add = |pair: &[Value]| {
            let [a, b] = code.exchanged([pair[0], pair[1]], run);
            code.binary(BinaryOp::Add, a, b)
        };
        square = square.chunks(2).map(&mut add).collect();
    }
    square[0]
}

/// All the lanes of `value` combined by `op`, in every lane.
pub(super) fn combined(code: &mut Code, op: BinaryOp, value: Value) -> Value {
    (0..value.ty.lanes.ilog2()).fold(value, |value, bit| {
        let [a, b] = code.exchanged([value; 2], 1 << bit);
        code.binary(op, a, b)
    })
}
