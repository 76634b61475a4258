//! The element of some rank, or the first few, without sorting the row. See the note "Keys".
//!
//! The key of a rank is found digit by digit, by counting the keys below a guess. That takes the
//! same few passes whatever the data, and all of them vectorise.

use super::ordering::{
    bit_length, can_pack, directed_key, key, packed, packed_position, rows_along, taken_in_order,
};
use super::sorting::{sorted_along, sorting_order};
use super::{identity_of, over_dim};
use crate::ops::prelude::*;

/// A row up to this long is sorted faster than it is searched.
const SHORT_ROW: i64 = 48;
/// Picking the next element costs a pass over the row, which pays for so many picks and visits.
const MOST_PICKS: i64 = 32;
const MOST_VISITS: i64 = 8192;

/// The narrowest dtype that is sure to hold twice `count`.
fn counter(count: SymInt) -> DType {
    if count.is_at_most(1 << 30) {
        DType::I32
    } else {
        DType::I64
    }
}

/// The key of rank `rank(row)` in each row, which is `least` and so many `digits` in base four.
fn key_of_rank(
    keys: Tensor,
    rank: &dyn Fn(Dims) -> Element,
    least: Element,
    digits: SymInt,
) -> Tensor {
    let (rows, length, dtype) = (keys.shape().without(-1), keys.size(-1), keys.dtype());
    repeat(digits, &[full(rows, least, dtype)], |digit, found| {
        let unit = (Element::from(1) << ((digits - 1 - digit) * 2)).to(dtype);
        let guess = |row: Dims, units: Element| found[0].at(row) + unit * units.to(dtype);
        let none = |_| [Element::zero(counter(length)); 3];
        let below = fold(rows, [length], none, |row, step, counts| {
            let is_below = |units: usize| keys.at(row.then(step)).less(guess(row, units.into()));
            std::array::from_fn(|at| counts[at] + is_below(at + 1).to(counter(length)))
        });
        vec![map(rows, |row| {
            let [a, b, c] = below.map(|count| count.at(row).at_most(rank(row)).to(dtype));
            guess(row, a + b + c)
        })]
    })[0]
}

/// As [`key_of_rank`], for any keys.
fn threshold(keys: Tensor, rank: &dyn Fn(Dims) -> Element) -> Tensor {
    let (least, bits) = (
        identity_of(BinaryOp::Max, keys.dtype()),
        keys.dtype().bits(),
    );
    key_of_rank(keys, rank, least, i64::from(bits / 2).into())
}

/// The element of rank `rank(row)` in each row of `x` along `dim`, and where it is.
pub(crate) fn of_rank_along(
    x: Tensor,
    dim: i64,
    keep_dim: bool,
    rank: &dyn Fn(Dims) -> Element,
) -> (Tensor, Tensor) {
    let shape = over_dim(x, dim, keep_dim).non_empty().shape();
    let values = rows_along(x, dim);
    let (keys, rows, length) = (values.map(key), values.shape().without(-1), x.size(dim));
    let places = if length.is_at_most(SHORT_ROW) {
        sorting_order(keys).view(rows, |row| row.then([rank(row).to_index()]))
    } else {
        // A second search, among the positions, settles the ties.
        let (found, dtype) = (threshold(keys, rank), counter(length));
        let ties = map(keys.shape(), |index| {
            let (own, found) = (keys.at(index), found.at(index.without(-1)));
            let later = own.equals(found).select(
                Element::from(index.at(-1)).to(dtype),
                identity_of(BinaryOp::Min, dtype),
            );
            own.less(found).select(-1, later)
        });
        let digits = (bit_length((length - 1).max(0)) + 1) / 2;
        key_of_rank(ties, rank, 0.into(), digits).to(DType::I64)
    };
    let picked = values.view(rows, |row| row.then([places.at(row).to_index()]));
    (picked.reshaped(shape), places.reshaped(shape))
}

/// How many elements of each row are not NaN.
fn numbers_in_rows(rows: Tensor) -> Tensor {
    over_dim(rows, -1, false).sum(|index| (!rows.at(index).is_nan()).to(DType::I64))
}

/// The lower median along `dim`. Unless NaNs are skipped, the first of them is the answer.
pub(crate) fn median_along(
    x: Tensor,
    dim: i64,
    keep_dim: bool,
    skips_nan: bool,
) -> (Tensor, Tensor) {
    let numbers = numbers_in_rows(rows_along(x, dim));
    of_rank_along(x, dim, keep_dim, &|row| {
        let count = numbers.at(row);
        (count.less(x.size(dim)) & !skips_nan).select(count, (count - 1) / 2)
    })
}

/// The median of all of `x`, or NaN if it is empty.
pub(crate) fn median_of_all(x: Tensor, skips_nan: bool) -> Tensor {
    let flat = x.reshaped([x.numel()]);
    let padded = map([x.numel().max(1)], |index| flat.at_or(index, f64::NAN));
    median_along(padded, 0, false, skips_nan).0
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
    let shape = over_dim(x, dim, keep_dim).non_empty().shape();
    let values = dim.map_or_else(|| x.reshaped([x.numel()]), |dim| rows_along(x, dim));
    let (numbers, last) = (numbers_in_rows(values), values.size(-1) - 1);
    let ranks = map(
        q.of_rank(0..=1, "q").shape().then(numbers.shape()),
        |index| {
            let (fraction, count) = (
                q.at(index.head(q.rank())),
                numbers.at(index.tail(numbers.rank())),
            );
            require(
                fraction.at_least(0) & fraction.at_most(1),
                "q must be between 0 and 1",
            );
            let is_spoilt = count.at_most(last) & !skips_nan;
            is_spoilt.select(last, fraction * (count - 1).maximum(0))
        },
    );
    // The values just below and above each rank. One beyond 2^24 may round up in f32.
    let sides = Dims::from([2]).then(ranks.shape());
    let rank = |index: Dims| {
        let rank = ranks.at(index.without(0));
        index[0]
            .equals(0)
            .select(rank.floor(), rank.ceil())
            .to(DType::I64)
            .minimum(last)
    };
    let near = if q.numel().is_at_most(2) {
        of_rank_along(
            values.broadcast_to(sides.then([last + 1])),
            -1,
            false,
            &rank,
        )
        .0
    } else {
        let sorted = sorted_along(values, -1, false).0;
        sorted.view(sides, |index| {
            index.tail(numbers.rank()).then([rank(index).to_index()])
        })
    };
    let quantiles = map(ranks.shape(), |index| {
        let (rank, [below, above]) = (
            ranks.at(index),
            [0, 1].map(|side| near.at(index.inserted(0, side))),
        );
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
            "nearest" => rank.round_even().equals(rank.floor()).select(below, above),
            other => refuse!(
                "the interpolation {other:?} is none of linear, lower, higher, midpoint and nearest"
            ),
        }
    });
    quantiles.to(x.dtype()).reshaped(q.shape().then(shape))
}

/// The positions of the `count` least keys of each row, in rising order of position.
fn least_positions(keys: Tensor, count: SymInt) -> Tensor {
    let (rows, length) = (keys.shape().without(-1), keys.size(-1));
    let last = threshold(keys, &|_| (count - 1).into());
    let below = reduce(BinaryOp::Add, rows, [length], |row, step| {
        keys.at(row.then(step))
            .less(last.at(row))
            .to(counter(length))
    });
    // How many ties may still be taken, and how many keys were with this one and without it.
    let initial = |row| {
        [
            Element::from(count) - below.at(row).to(DType::I64),
            0.into(),
            0.into(),
        ]
    };
    let [_, _, before] = scan(rows, [length], initial, |row, step, [ties, taken, _]| {
        let (own, last) = (keys.at(row.then(step)), last.at(row));
        let is_taken = own.less(last) | (own.equals(last) & ties.greater(0));
        [
            ties - own.equals(last).to(DType::I64),
            taken + is_taken.to(DType::I64),
            taken,
        ]
    });
    // Of the positions that write one place, the last is the one that was taken.
    full(rows.then([count]), 0, DType::I64).scatter(keys.shape(), |index, _| {
        let place = before.at(index);
        (
            place.less(count),
            index.with(-1, place.to_index()),
            index.at(-1).into(),
        )
    })
}

/// As [`least_positions`], for long rows of `key(index)`. Those lie in the `count` chunks whose
/// own least keys come first, or in what is left over at the end.
fn least_of_chunks(
    shape: Dims,
    key: &dyn Fn(Dims) -> Element,
    count: SymInt,
    chunk: i64,
) -> Tensor {
    let (length, whole) = (shape.size(-1), shape.size(-1) / chunk);
    let least = reduce(
        BinaryOp::Min,
        shape.with(-1, whole),
        [chunk],
        |index, step| key(index.with(-1, index.at(-1) * chunk + step[0])),
    );
    let taken = count.min(whole).named();
    let chunks = least_positions(least, taken);
    let starts = map(shape.with(-1, taken + 1), |index| {
        chunks.at_or(index, whole) * chunk
    });
    let position = |index: Dims| {
        starts.at(index.with(-1, index.at(-1) / chunk)).to_index() + index.at(-1) % chunk
    };
    let candidates = map(shape.with(-1, (taken + 1) * chunk), |index| {
        let last = identity_of(BinaryOp::Min, least.dtype());
        position(index)
            .less(length)
            .guard(key(index.with(-1, position(index))), last)
    });
    let chosen = least_positions(candidates, count);
    map(chosen.shape(), |index| {
        position(index.with(-1, chosen.at(index).to_index())).into()
    })
}

/// The first `count` positions of [`sorting_order`], found one at a time among packed `items`.
fn picking_order(items: Tensor, count: SymInt) -> Tensor {
    let rows = items.shape().without(-1);
    let picked = repeat(
        count,
        &[full(rows.then([count]), 0, DType::I64)],
        |pick, picked| {
            let next = reduce(BinaryOp::Min, rows, [items.size(-1)], |row, step| {
                let last = picked[0].at(row.then([(pick - 1).max(0)]));
                let item = items.at(row.then(step));
                item.at_least(pick.equals(0).select(i64::MIN, last + 1))
                    .select(item, i64::MAX)
            });
            vec![picked[0].overwritten(next, |row| row.then([pick]))]
        },
    );
    picked[0].map(packed_position)
}

/// The length of the chunks to take `count` of `length` keys from, if that narrows the search.
fn chunk_length(length: SymInt, count: SymInt) -> Option<i64> {
    /// For sizes that are not known yet.
    const USUAL: i64 = 32;
    match length.as_constant().zip(count.as_constant()) {
        // As many chunks as candidates.
        Some((length, count)) => (length >= 32 * count)
            .then(|| (2 << (length / count.max(1)).isqrt().ilog2()).clamp(8, 256)),
        None => (!length.is_at_most(count * USUAL)).then_some(USUAL),
    }
}

/// The first `count` of [`sorted_along`].
pub(crate) fn first_sorted(
    x: Tensor,
    dim: i64,
    descending: bool,
    count: SymInt,
) -> (Tensor, Tensor) {
    let (rows, length) = (rows_along(x, dim), x.size(dim));
    let message = format!("k is {count}, out of range for a dimension of size {length}");
    require(count.within(length + 1), message);
    let count = if x.rank() == 0 { 1.into() } else { count };
    if is_traced() {
        let (values, places) = aten::sort(x, dim, descending);
        return (
            values.narrowed(dim, 0, count),
            places.narrowed(dim, 0, count),
        );
    }
    let key = |index: Dims| directed_key(rows.at(index), descending);
    let keys = map(rows.shape(), key);
    let is_few = count.is_at_most(MOST_PICKS) && (count * length).is_at_most(MOST_VISITS);
    let order = if is_few && can_pack(keys.dtype(), length) {
        picking_order(
            map(keys.shape(), |index| packed(key(index), index.at(-1))),
            count,
        )
    } else if length.is_at_most(SHORT_ROW) || length.is_at_most(count * 2) {
        sorting_order(keys).narrowed(-1, 0, count)
    } else {
        let places = match chunk_length(length, count) {
            Some(chunk) => least_of_chunks(rows.shape(), &key, count, chunk),
            None => least_positions(keys, count),
        };
        let within = |outer: Tensor, index: Dims| index.with(-1, outer.at(index).to_index());
        let order = sorting_order(map(places.shape(), |index| key(within(places, index))));
        places.view(places.shape(), |index| within(order, index))
    };
    taken_in_order(x, dim, order)
}
