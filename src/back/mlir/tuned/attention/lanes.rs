//! Moves values between the lanes of a square of vectors.

use crate::back::mlir::scalar::{Code, Value, list};
use crate::loops::BinaryOp;

/// Exchanges the odd runs of `run` lanes in the first vector with the even ones in the second.
fn exchanged(code: &mut Code, [a, b]: [Value; 2], run: usize) -> [Value; 2] {
    let ty = a.ty;
    [0, run].map(|ahead| {
        let source = |lane: usize| {
            ahead
                + if lane & run == 0 {
                    lane
                } else {
                    ty.lanes + lane - run
                }
        };
        let sources = list((0..ty.lanes).map(source));
        code.pure(
            ty,
            format!("vector.shuffle {a}, {b} [{sources}] : {ty}, {ty}"),
        )
    })
}

pub(super) fn transposed(code: &mut Code, mut square: Vec<Value>) -> Vec<Value> {
    let size = square.len();
    for run in (0..size.ilog2()).rev().map(|bit| 1 << bit) {
        for first in (0..size).filter(|first| first & run == 0) {
            let pair = [square[first], square[first + run]];
            [square[first], square[first + run]] = exchanged(code, pair, run);
        }
    }
    square
}

/// The sum of each vector, in the lane of its position.
pub(super) fn sums(code: &mut Code, mut square: Vec<Value>) -> Value {
    for run in (0..square.len().ilog2()).map(|bit| 1 << bit) {
        let mut add = |pair: &[Value]| {
            let [a, b] = exchanged(code, [pair[0], pair[1]], run);
            code.binary(BinaryOp::Add, a, b)
        };
        square = square.chunks(2).map(&mut add).collect();
    }
    square[0]
}

/// All the lanes of `value` combined by `op`, in every lane.
pub(super) fn combined(code: &mut Code, op: BinaryOp, value: Value) -> Value {
    (0..value.ty.lanes.ilog2()).fold(value, |value, bit| {
        let [a, b] = exchanged(code, [value; 2], 1 << bit);
        code.binary(op, a, b)
    })
}
