//! Sorting, selecting and searching, built from folds and scatters.
//!
//! Note "Keys": elements are compared through integers that have their order, so that NaN, the two
//! zeros and the direction are dealt with once. Of equal keys the earlier comes first.

use super::{identity_of, over_dim};
use crate::ops::prelude::*;

/// Rows up to this long are sorted by counting, which is quadratic but has no dependent loads.
const SHORT_ROW: i64 = 256;
/// Longer rows are merged from runs of this length, a power of two.
const RUN: i64 = 64;
/// Picking the next element costs one pass over the row, and a sort costs about this many.
const MOST_PICKS: i64 = 256;

/// An `I32` or an `I64` that orders as `value` does, with NaN greatest.
fn key(value: Element) -> Element {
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

/// The keys of the rows of `x` along `dim`, which becomes the last dimension.
fn row_keys(x: Tensor, dim: i64, descending: bool) -> Tensor {
    rows_along(x, dim).map(|value| if descending { !key(value) } else { key(value) })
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
fn taken_in_order(x: Tensor, dim: i64, order: Tensor) -> (Tensor, Tensor) {
    let shape = x.shape().with(dim, order.size(-1));
    let places = order.view(shape, |index| index.without(dim).then([index.at(dim)]));
    let values = x.view(shape, |index| index.with(dim, places.at(index).to_index()));
    (values, places)
}

/// For each index of `shape`, the first position below `count` whose key is least.
/// `candidate(index, position)` gives whether it takes part, which one at least must, and its key.
fn first_least(
    shape: Dims,
    count: SymInt,
    key_dtype: DType,
    candidate: impl FnOnce(Dims, SymInt) -> (Element, Element),
) -> Tensor {
    if key_dtype == DType::I32 && count.is_at_most(1i64 << 32) {
        // With the position under the key, a plain minimum finds both, and it vectorises.
        let packed = reduce(BinaryOp::Min, shape, [count], |index, step| {
            let (takes_part, key) = candidate(index, step[0]);
            takes_part.select((key.to(DType::I64) << 32) | step[0], i64::MAX)
        });
        return packed.map(|packed| packed & i64::from(u32::MAX));
    }
    let initial = |_| [Element::zero(key_dtype), (-1).into()];
    let [_, place] = fold(shape, [count], initial, |index, step, [best, place]| {
        let (takes_part, key) = candidate(index, step[0]);
        let wins = takes_part & (key.less(best) | place.less(0));
        [wins.select(key, best), wins.select(step[0], place)]
    });
    place
}

impl Reduction {
    /// The row-major position, within the reduced dims, of the first `Min` or `Max` of `x`.
    /// A NaN wins either way.
    pub(crate) fn position_of(self, op: BinaryOp, x: Tensor) -> Tensor {
        let over = self.non_empty();
        let keys = x.map(|value| match (op, key(value)) {
            (BinaryOp::Max, key) => !key,
            (_, key) => value
                .is_nan()
                .select(identity_of(BinaryOp::Max, key.dtype()), key),
        });
        first_least(
            over.shape(),
            over.count(),
            keys.dtype(),
            |index, position| {
                (
                    true.into(),
                    keys.at(over.source(index, over.steps().unflatten(position))),
                )
            },
        )
    }
}

/// The number of binary digits of `size`.
fn bit_length(size: SymInt) -> SymInt {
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
fn bisect(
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

/// Each of `tensors` with its rows' elements moved to `places`, a permutation of each row.
fn moved_to(places: Tensor, tensors: [Tensor; 2]) -> Vec<Tensor> {
    let moved = |tensor: Tensor| {
        full(tensor.shape(), 0, tensor.dtype())
            .overwritten(tensor, |index| index.with(-1, places.at(index).to_index()))
    };
    tensors.map(moved).to_vec()
}

/// For each row of `keys`, its positions in the order of their keys.
fn sorting_order(keys: Tensor) -> Tensor {
    let (shape, length) = (keys.shape(), keys.size(-1));
    let is_short = length.is_at_most(SHORT_ROW);
    let run = if is_short { length } else { RUN.into() };
    let run_start = |index: Dims| {
        if is_short {
            0.into()
        } else {
            index.at(-1) / RUN * RUN
        }
    };
    let ranks = reduce(BinaryOp::Add, shape, [run], |index, step| {
        let (own, position) = (keys.at(index), run_start(index) + step[0]);
        let other = keys.at_or(
            index.with(-1, position),
            identity_of(BinaryOp::Min, keys.dtype()),
        );
        (other.less(own) | (other.equals(own) & position.less(index.at(-1)))).to(DType::I32)
    });
    let places = map(shape, |index| {
        ranks.at(index).to(DType::I64) + run_start(index)
    });
    let runs = moved_to(places, [keys, map(shape, |index| index.at(-1).into())]);
    if is_short {
        return runs[1];
    }
    let passes = bit_length((length - 1).max(0) / RUN);
    repeat(passes, &runs, |pass, runs| {
        moved_to(merged_places(runs[0], pass), [runs[0], runs[1]])
    })[1]
}

/// Where each element goes when the sorted runs of `RUN << pass` keys are merged in pairs: past
/// the earlier elements of its own run, and those of the other that come before it.
fn merged_places(keys: Tensor, pass: SymInt) -> Tensor {
    let (width, length) = (Element::from(RUN) << pass, keys.size(-1));
    let position = |index: Dims| Element::from(index.at(-1));
    let other_run = |index| {
        let start = (position(index) & -width) ^ width;
        [start.minimum(length), (start + width).minimum(length)]
    };
    let steps = pass + i64::from(RUN.ilog2()) + 1;
    let found = bisect(keys.shape(), steps, other_run, |index, probe| {
        let (own, other) = (keys.at(index), keys.at(index.with(-1, probe)));
        other.less(own) | (other.equals(own) & probe.less(index.at(-1)))
    });
    map(keys.shape(), |index| {
        (position(index) & !width) + (found.at(index) - other_run(index)[0])
    })
}

/// The first `count` positions of [`sorting_order`], found one at a time.
fn picking_order(keys: Tensor, count: SymInt) -> Tensor {
    let rows = keys.shape().without(-1);
    let none = full(rows.then([count]), 0, DType::I64);
    repeat(count, &[none], |pick, order| {
        let next = first_least(rows, keys.size(-1), keys.dtype(), |row, position| {
            let last = order[0].at(row.then([(pick - 1).max(0)]));
            let (own, taken) = (
                keys.at(row.then([position])),
                keys.at(row.then([last.to_index()])),
            );
            let is_later = own.greater(taken) | (own.equals(taken) & position.greater(last));
            (pick.equals(0) | is_later, own)
        });
        vec![order[0].overwritten(next, |row| row.then([pick]))]
    })[0]
}

/// `x` sorted along `dim`, stably and with NaN greatest, and where each element came from.
pub(crate) fn sorted_along(x: Tensor, dim: i64, descending: bool) -> (Tensor, Tensor) {
    taken_in_order(x, dim, sorting_order(row_keys(x, dim, descending)))
}

/// The first `count` of [`sorted_along`].
pub(crate) fn first_sorted(
    x: Tensor,
    dim: i64,
    descending: bool,
    count: SymInt,
) -> (Tensor, Tensor) {
    let (keys, length) = (row_keys(x, dim, descending), x.size(dim));
    let message = format!("k is {count}, out of range for a dimension of size {length}");
    require(count.within(length + 1), message);
    let count = if x.rank() == 0 { 1.into() } else { count };
    let order = match count.is_at_most(MOST_PICKS) && !length.is_at_most(RUN) {
        true => picking_order(keys, count),
        false => sorting_order(keys).narrowed(-1, 0, count),
    };
    taken_in_order(x, dim, order)
}

/// The rows of `x` along `dim`, sorted, for the ops that pick one element of each.
pub(crate) struct SortedRows {
    /// Both have `dim` last.
    pub values: Tensor,
    places: Tensor,
    shape: Dims,
}

impl SortedRows {
    pub(crate) fn new(x: Tensor, dim: i64, keep_dim: bool) -> Self {
        let shape = over_dim(x, dim, keep_dim).non_empty().shape();
        let (values, places) = sorted_along(rows_along(x, dim), -1, false);
        Self {
            values,
            places,
            shape,
        }
    }

    /// The element of rank `rank(row)` in each row, and where it came from.
    pub(crate) fn pick(&self, rank: impl Fn(Dims) -> SymInt) -> (Tensor, Tensor) {
        let rows = self.values.shape().without(-1);
        let pick = |sorted: Tensor| {
            sorted
                .view(rows, |row| row.then([rank(row)]))
                .reshaped(self.shape)
        };
        (pick(self.values), pick(self.places))
    }

    /// How many elements of each row are not NaN.
    fn numbers(&self) -> Tensor {
        over_dim(self.values, -1, false)
            .sum(|index| (!self.values.at(index).is_nan()).to(DType::I64))
    }

    /// The lower median. Unless NaNs are skipped, the first of them is the answer.
    pub(crate) fn median(&self, skips_nan: bool) -> (Tensor, Tensor) {
        let numbers = self.numbers();
        self.pick(|row| {
            let count = numbers.at(row);
            let is_spoilt = count.less(self.values.size(-1)) & !skips_nan;
            is_spoilt.select(count, (count - 1) / 2).to_index()
        })
    }

    /// The least of the most frequent values, and its last position.
    pub(crate) fn mode(&self) -> (Tensor, Tensor) {
        let values = self.values;
        let [streaks] = scan_along(values.shape(), -1, [0.into()], |index, [streak]| {
            let before = values.at(index.with(-1, (index.at(-1) - 1).max(0)));
            [values.at(index).equals(before).select(streak + 1, 1)]
        });
        let longest = over_dim(streaks, -1, false).position_of(BinaryOp::Max, streaks);
        self.pick(|row| longest.at(row).to_index())
    }

    /// The quantiles `q` of each row, with the dimension of `q`, if it has one, first.
    fn quantiles(&self, q: Tensor, interpolation: &str, skips_nan: bool) -> Tensor {
        let (values, numbers) = (self.values, self.numbers());
        let rows = values.shape().without(-1);
        let quantiles = map(q.shape().then(rows), |index| {
            let (fraction, row) = (q.at(index.head(q.rank())), index.tail(rows.len()));
            require(
                fraction.at_least(0) & fraction.at_most(1),
                "q must be between 0 and 1",
            );
            let (count, last) = (numbers.at(row), values.size(-1) - 1);
            let is_spoilt = count.at_most(last) & !skips_nan;
            let rank = is_spoilt.select(last, fraction * (count - 1).maximum(0));
            // A rank beyond 2^24 may round up in f32.
            let at = |rank: Element| values.at(row.then([rank.to_index().min(last)]));
            let (below, above) = (at(rank.floor()), at(rank.ceil()));
            let between = |weight: Element| {
                let gap = above - below;
                weight
                    .less(0.5)
                    .select(below + weight * gap, above - gap * (1.0 - weight))
            };
            match interpolation {
                "linear" => between(rank - rank.floor()),
                "midpoint" => between(0.5.into()),
                "lower" => below,
                "higher" => above,
                "nearest" => at(rank.round_even()),
                other => refuse!(
                    "the interpolation {other:?} is none of linear, lower, higher, midpoint and nearest"
                ),
            }
        });
        quantiles
            .to(values.dtype())
            .reshaped(q.shape().then(self.shape))
    }
}

/// The median of all of `x`, or NaN if it is empty.
pub(crate) fn median_of_all(x: Tensor, skips_nan: bool) -> Tensor {
    let flat = x.reshaped([x.numel()]);
    let padded = map([x.numel().max(1)], |index| flat.at_or(index, f64::NAN));
    SortedRows::new(padded, 0, false).median(skips_nan).0
}

/// `torch.quantile`, or `torch.nanquantile` if it `skips_nan`.
pub(crate) fn quantiles(
    x: Tensor,
    q: Tensor,
    dim: Option<i64>,
    keep_dim: bool,
    interpolation: &str,
    skips_nan: bool,
) -> Tensor {
    if !matches!(x.dtype(), DType::F32 | DType::F64) || q.dtype() != x.dtype() {
        refuse!(
            "the input and q must both be f32 or f64, found {} and {}",
            x.dtype(),
            q.dtype()
        );
    }
    let rows = match dim {
        Some(dim) => SortedRows::new(x, dim, keep_dim),
        None => SortedRows {
            shape: over_dim(x, None, keep_dim).shape(),
            ..SortedRows::new(x.reshaped([x.numel()]), 0, false)
        },
    };
    rows.quantiles(q.of_rank(0..=1, "q"), interpolation, skips_nan)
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
    if tests.numel().is_at_most(SHORT_ROW) || elements.numel().is_at_most(SHORT_ROW) {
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
