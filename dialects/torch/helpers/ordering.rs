//! The order of values, extremes and searching, built from folds and scatters.
//!
//! Note "Keys": elements are compared through integers that have their order, so that NaN, the two
//! zeros and the direction are dealt with once. Of equal keys the earlier comes first.

use super::{cumulative, identity_of, over_dim, sorted_along};
use crate::ops::prelude::*;

/// Up to this many values are tested one by one, and not sorted first.
const FEW: i64 = 256;

/// An `I32` or an `I64` that orders as `value` does, with NaN greatest.
pub(super) fn key(value: Element) -> Element {
    let of_float = |float: Element, integer: DType| {
        let (bits, greatest) = (float.bitcast(integer), identity_of(BinaryOp::Min, integer));
        let signed = bits.less(0).select(-(bits & greatest), bits);
        float.is_nan().select(greatest, signed)
    };
    match value.dtype() {
        DType::F64 => of_float(value, DType::I64),
        dtype if dtype.is_float() => of_float(value.to(DType::F32), DType::I32),
        DType::I64 => value,
        DType::U64 => value.bitcast(DType::I64) ^ i64::MIN,
        DType::U32 => value.bitcast(DType::I32) ^ i32::MIN,
        _ => value.to(DType::I32),
    }
}

/// The key that puts `value` in its place, going up or `descending`.
pub(super) fn directed_key(value: Element, descending: bool) -> Element {
    if descending { !key(value) } else { key(value) }
}

/// Whether one `I64` has room for a key of `dtype` and a position below `count`.
pub(super) fn can_pack(dtype: DType, count: SymInt) -> bool {
    dtype == DType::I32 && count.is_at_most(1i64 << 31)
}

/// With the position under the key, one comparison decides ties too.
pub(super) fn packed(key: Element, position: SymInt) -> Element {
    (key.to(DType::I64) << 32) | position
}

pub(super) fn packed_position(packed: Element) -> Element {
    packed & i64::from(u32::MAX)
}

/// `x` with `dim` moved to the end. A 0-d tensor is one row of one element.
pub(crate) fn rows_along(x: Tensor, dim: i64) -> Tensor {
    x.view(x.shape().without(dim).then([x.size(dim)]), |index| {
        index
            .without(-1)
            .inserted(x.axis(dim), index.at(-1))
            .head(x.rank())
    })
}

/// The elements of `x` that the rows of `order` name along `dim`, and those positions.
pub(super) fn taken_in_order(x: Tensor, dim: i64, order: Tensor) -> (Tensor, Tensor) {
    let shape = x.shape().with(dim, order.size(-1));
    let places = order.view(shape, |index| index.without(dim).then([index.at(dim)]));
    let values = x.view(shape, |index| index.with(dim, places.at(index).to_index()));
    (values, places)
}

impl Reduction {
    /// The row-major position, within the reduced dims, of the first `Min` or `Max` of `x`.
    /// A NaN wins either way.
    pub(crate) fn position_of(self, op: BinaryOp, x: Tensor) -> Tensor {
        let over = self.non_empty();
        // A decomposition has no op for a float's bits, which keys are made of.
        if is_traced() {
            let extreme = over.apply(op, |index| x.at(index));
            return reduce(BinaryOp::Min, over.shape(), over.steps(), |index, step| {
                let value = x.at(over.source(index, step));
                let wins = value.equals(extreme.at(index)) | value.is_nan();
                wins.select(step.flatten(over.steps()), over.count())
            });
        }
        let keys = x.map(|value| match (op, key(value)) {
            (BinaryOp::Max, key) => !key,
            (_, key) => value
                .is_nan()
                .select(identity_of(BinaryOp::Max, key.dtype()), key),
        });
        let (shape, count) = (over.shape(), over.count());
        let key =
            |index: Dims, step: Dims| keys.at(over.source(index, over.steps().unflatten(step[0])));
        if can_pack(keys.dtype(), count) {
            let least = reduce(BinaryOp::Min, shape, [count], |index, step| {
                packed(key(index, step), step[0])
            });
            return least.map(packed_position);
        }
        let least = reduce(BinaryOp::Min, shape, [count], key);
        reduce(BinaryOp::Min, shape, [count], |index, step| {
            key(index, step)
                .equals(least.at(index))
                .select(step[0], i64::MAX)
        })
    }
}

/// The number of binary digits of `size`.
pub(super) fn bit_length(size: SymInt) -> SymInt {
    let digits = |value: i128| i64::from(128 - value.clamp(0, i64::MAX.into()).leading_zeros());
    let (fewest, most) = (digits(size.range().min), digits(size.range().max));
    if fewest == most {
        return most.into();
    }
    let count = reduce(BinaryOp::Add, Dims::scalar(), [most], |_, bit| {
        (Element::from(size) >> bit[0]).greater(0).to(DType::I64)
    });
    extent(count.item(), fewest, most)
}

/// For each index of `shape`, the first position in `range(index)` that `is_before` denies, or the
/// range's end. A range has fewer than `2^steps` positions.
pub(super) fn bisect(
    shape: Dims,
    steps: SymInt,
    range: impl FnOnce(Dims) -> [Element; 2],
    is_before: impl FnOnce(Dims, SymInt) -> Element,
) -> Tensor {
    let [first, _] = fold(shape, [steps], range, |index, _, [low, high]| {
        let (is_open, middle) = (low.less(high), (low + high) >> 1);
        let goes_up = is_open.guard(is_before(index, middle.to_index()), false);
        [
            goes_up.select(middle + 1, low),
            goes_up.select(high, middle),
        ]
    });
    first
}

/// For each index of `shape`, how many of `length` positions are `is_before(index, position)`,
/// given that those come first. It probes where PyTorch's binary search does, so that the two also
/// agree on a sequence that is not sorted.
pub(crate) fn partition_point(
    shape: impl Into<Dims>,
    length: SymInt,
    is_before: impl FnOnce(Dims, SymInt) -> Element,
) -> Tensor {
    bisect(
        shape.into(),
        bit_length(length),
        |_| [0.into(), length.into()],
        is_before,
    )
}

/// For each of `length` positions, how many of a row of `ends` are at most it.
pub(crate) fn ends_passed(ends: Tensor, length: SymInt) -> Tensor {
    let marks =
        full(ends.shape().with(-1, length), 0, DType::I64).scatter(ends.shape(), |piece, old| {
            let end = ends.at(piece).maximum(0);
            (end.less(length), piece.with(-1, end.to_index()), old + 1)
        });
    cumulative(BinaryOp::Add, marks, -1, None)
}

/// The least of the most frequent values along `dim`, and its last position.
pub(crate) fn mode_along(x: Tensor, dim: i64, keep_dim: bool) -> (Tensor, Tensor) {
    let shape = over_dim(x, dim, keep_dim).non_empty().shape();
    let (values, places) = sorted_along(rows_along(x, dim), -1, false);
    let [streaks] = scan_along(values.shape(), -1, [0.into()], |index, [streak]| {
        let before = values.at(index.with(-1, (index.at(-1) - 1).max(0)));
        [values.at(index).equals(before).select(streak + 1, 1)]
    });
    let longest = over_dim(streaks, -1, false).position_of(BinaryOp::Max, streaks);
    let pick = |sorted: Tensor| {
        let at = |row: Dims| row.then([longest.at(row).to_index()]);
        sorted.view(longest.shape(), at).reshaped(shape)
    };
    (pick(values), pick(places))
}

/// Where each of `values` would go in the last dimension of `sorted`, after its equals if `right`.
pub(crate) fn insertion_points(sorted: Tensor, values: Tensor, right: bool) -> Tensor {
    let rows = sorted
        .of_rank(1..=usize::MAX, "sorted_sequence")
        .shape()
        .without(-1);
    if !rows.is_empty() {
        let what = "the sequence and the values, without their last dimension,";
        require_same_shape(rows, values.shape().without(-1), what);
    }
    let common = result_type(&[Value::Tensor(sorted), Value::Tensor(values)]);
    partition_point(values.shape(), sorted.size(-1), |index, probe| {
        let other = sorted.at(index.head(rows.len()).then([probe])).to(common);
        let own = values.at(index).to(common);
        // Negated, so that a NaN goes to the end.
        if right {
            !other.greater(own)
        } else {
            !other.at_least(own)
        }
    })
}

/// Whether each of `elements` equals any of `tests`.
pub(crate) fn is_among(elements: Tensor, tests: Tensor) -> Tensor {
    let common = result_type(&[Value::Tensor(elements), Value::Tensor(tests)]);
    let (elements, tests) = (
        elements.to(common),
        tests.to(common).reshaped([tests.numel()]),
    );
    if tests.numel().is_at_most(FEW) || elements.numel().is_at_most(FEW) {
        return reduce(
            BinaryOp::Or,
            elements.shape(),
            tests.shape(),
            |index, step| elements.at(index).equals(tests.at(step)),
        );
    }
    let (sorted, _) = sorted_along(tests, 0, false);
    let places = partition_point(elements.shape(), sorted.numel(), |index, probe| {
        sorted.at([probe]).less(elements.at(index))
    });
    map(elements.shape(), |index| {
        let place = places.at(index);
        let is_equal = sorted.at([place.to_index()]).equals(elements.at(index));
        place.less(sorted.numel()).guard(is_equal, false)
    })
}
