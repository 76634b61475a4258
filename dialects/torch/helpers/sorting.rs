//! A stable merge sort, built from folds, scans and scatters. See the note "Keys".
//!
//! Short runs are sorted by counting, which is quadratic but has no dependent loads. Each pass then
//! merges pairs of runs. It is cut into segments of the result, which all merge at the same time.

use super::ordering::{
    bisect, bit_length, can_pack, directed_key, packed, packed_position, rows_along, taken_in_order,
};
use super::over_dim;
use crate::ops::prelude::*;

/// Rows up to this long are one run.
const SHORT_ROW: i64 = 192;
/// The runs of a longer row. At a power of two, the segments would share their sets of the cache.
const RUN: i64 = 48;
const SEGMENT: i64 = 2 * RUN;

/// For each element of `keys`, its place once its row is sorted. They may be known to be distinct.
fn ranks(keys: Tensor, are_distinct: bool) -> Tensor {
    reduce(
        BinaryOp::Add,
        keys.shape(),
        [keys.size(-1)],
        |index, step| {
            let (own, other) = (keys.at(index), keys.at(index.with(-1, step[0])));
            let wins_tie = other.equals(own) & step[0].less(index.at(-1)) & !are_distinct;
            (other.less(own) | wins_tie).to(DType::I64)
        },
    )
}

/// For each row of `keys`, its positions in the order of their keys.
pub(super) fn sorting_order(keys: Tensor) -> Tensor {
    let (shape, length) = (keys.shape(), keys.size(-1));
    let is_packed = can_pack(keys.dtype(), length);
    let positions = map(shape, |index| index.at(-1).into());
    if length.is_at_most(SHORT_ROW) {
        let items = if is_packed {
            map(shape, |index| packed(keys.at(index), index.at(-1)))
        } else {
            keys
        };
        let ranks = ranks(items, is_packed);
        return full(shape, 0, DType::I64).overwritten(positions, |index| {
            index.with(-1, ranks.at(index).to_index())
        });
    }
    if is_packed {
        let all = packed_position((-1).into());
        return merging_order(shape, &|index| packed(keys.at(index), 0.into()), all);
    }

    // A wide key is sorted from its low digits up, in as many rounds as the keys' range needs.
    let key = |index: Dims| keys.at(index).to(DType::I64);
    let [least, most] =
        [BinaryOp::Min, BinaryOp::Max].map(|op| over_dim(keys, None, false).apply(op, key).item());
    let excess = |key: Element| (key - least).bitcast(DType::U64);
    let position_bits = Element::from(bit_length(length + SEGMENT)).to(DType::I64);
    let (room, all) = (63 - position_bits, (Element::from(1) << position_bits) - 1);
    let most_rounds = u64::BITS.div_ceil(62 - SymInt::MAX_SIZE.ilog2());
    repeat_while(
        i64::from(most_rounds),
        true.into(),
        &[positions],
        |round, order| {
            let above = |key: Element, round: SymInt| {
                (excess(key) >> (room * round).to(DType::U64)).bitcast(DType::I64)
            };
            let earlier = |index: Dims| index.with(-1, order[0].at(index).to_index());
            let digit =
                |index: Dims| (above(key(earlier(index)), round) << position_bits) & i64::MAX;
            let places = merging_order(shape, &digit, all);
            let next = order[0].view(shape, |index| index.with(-1, places.at(index).to_index()));
            (
                (room * (round + 1)).less(64) & above(most, round + 1).differs(0),
                vec![next],
            )
        },
    )[0]
}

/// The order of the rows of the `I64` keys `key(index)`, whose bits in `mask` are free for positions.
fn merging_order(shape: Dims, key: &dyn Fn(Dims) -> Element, mask: Element) -> Tensor {
    // The rows lie end to end, each filled up to whole segments with keys that sort last.
    let (rows, length) = (shape.without(-1), shape.size(-1));
    let segments = length.ceil_div(SEGMENT).named();
    let runs = rows.then([segments * 2, RUN.into()]);
    let items = map(runs, |index| {
        let position = index.at(-2) * RUN + index.at(-1);
        position.less(length).guard(
            key(index.without_tail(2).then([position])),
            !mask & i64::MAX,
        ) | position
    });
    let ranks = ranks(items, true);
    let in_runs = full([runs.product()], 0, DType::I64).overwritten(items, |index| {
        [index.with(-1, ranks.at(index).to_index()).flatten(runs)].into()
    });
    let passes = bit_length((length - 1).max(0) / RUN);
    let sorted = repeat(passes, &[in_runs], |pass, items| {
        vec![merged(items[0], segments, pass)]
    })[0];
    map(shape, |index| {
        sorted.at([index.without(-1).flatten(rows) * segments * SEGMENT + index.at(-1)]) & mask
    })
}

/// Merges in pairs the sorted runs of `RUN << pass` keys, in rows of so many `segments`. The keys
/// of a row are distinct, and below the greatest `I64`.
fn merged(keys: Tensor, segments: SymInt, pass: SymInt) -> Tensor {
    let (width, count) = (Element::from(RUN) << pass, keys.numel() / SEGMENT);
    // Where a segment's two runs start and end, and how many of their keys come before it.
    let pair = |segment: Dims| {
        let own = segment[0] % segments.max(1);
        let row = Element::from(segment[0] - own) * SEGMENT;
        let first = Element::from(own) & -(Element::from(1) << pass);
        let edge = |runs: i64| row + (first * SEGMENT + width * runs).minimum(segments * SEGMENT);
        (
            [row + first * SEGMENT, edge(1), edge(2)],
            (Element::from(own) - first) * SEGMENT,
        )
    };
    // The keys before a segment are some of the first run and the rest of the second.
    let in_second = |segment: Dims, in_first: Element| {
        let ([start, middle, _], done) = pair(segment);
        middle + done + start - in_first
    };
    let range = |segment: Dims| {
        let ([start, middle, end], done) = pair(segment);
        [
            start + (done - (end - middle)).maximum(0),
            (start + done).minimum(middle),
        ]
    };
    let steps = pass + i64::from(RUN.ilog2()) + 1;
    let key = |place: Element| keys.at([place.to_index()]);
    let firsts = bisect([count].into(), steps, range, |segment, probe| {
        key(probe.into()).less(key(in_second(segment, probe.into()) - 1))
    });
    let head = |place: Element, end: Element| {
        let is_inside = place.less(end);
        is_inside.select(key(is_inside.select(place, 0)), i64::MAX)
    };
    // Each run's next place and its key, and the key that was taken. A step loads one key.
    let initial = |segment: Dims| {
        let ([_, middle, end], _) = pair(segment);
        let (left, right) = (firsts.at(segment), in_second(segment, firsts.at(segment)));
        [left, head(left, middle), right, head(right, end), 0.into()]
    };
    let [.., results] = scan(
        [count],
        [SEGMENT],
        initial,
        |segment, _, [left, first, right, second, _]| {
            let ([_, middle, end], _) = pair(segment);
            let pick =
                |of_left: Element, of_right: Element| first.less(second).select(of_left, of_right);
            let place = pick(left, right) + 1;
            let next = head(place, pick(middle, end));
            [
                pick(place, left),
                pick(next, first),
                pick(right, place),
                pick(second, next),
                pick(first, second),
            ]
        },
    );
    results.reshaped(keys.shape())
}

/// `x` sorted along `dim`, stably and with NaN greatest, and where each element came from.
pub(crate) fn sorted_along(x: Tensor, dim: i64, descending: bool) -> (Tensor, Tensor) {
    let keys = rows_along(x, dim).map(|value| directed_key(value, descending));
    taken_in_order(x, dim, sorting_order(keys))
}
