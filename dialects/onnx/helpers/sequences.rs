//! Sequences. A list of tensors stays one while its length and the positions in it are known.

use super::{distinct_axes, require_all, shapes};
use crate::front::passes::onnx::prelude::*;

/// The most tensors that a split gives as a list.
const MAX_LISTED: i64 = 64;

/// A position below `places` in a sequence of `length`; by default the last.
fn place(position: Option<Tensor>, length: SymInt, places: SymInt) -> SymInt {
    let given = position.map_or(places - 1, |position| {
        position.scalar_of("position").sizes("position")[0]
    });
    let place = given + length * (-given).clamp(0, 1);
    let message = format!("the position {given} is out of range for a sequence of {length}");
    require(place.at_least(0) & place.less(places), message);
    place.max(0)
}

/// `place` as a position among the sequence's `items`, if it is known to be one.
fn listed(sequence: &Sequence, place: SymInt) -> Option<usize> {
    let before = sequence.length() - sequence.items.len();
    (place - before).as_constant()?.try_into().ok()
}

/// `[length, rank]`: the shape of each item.
fn shapes_of(all: &Stored) -> Tensor {
    let width = all.pattern.width();
    all.vectors()[1]
        .reshape([all.length, width.into()])
        .narrow(1, 1, width - 1)
}

/// The items that lie end to end in `data`, and have these shapes.
fn stored(data: Tensor, shapes: Tensor, pattern: Pattern) -> Stored {
    let counts = aten::prod_dim_int(shapes, 1, true, None);
    let rows = aten::cat([aten::cumsum(counts, 0, None) - counts, shapes], 1);
    Stored {
        length: shapes.size(0),
        ..Stored::new([data, rows.reshape([rows.numel()])], pattern)
    }
}

pub(crate) fn at(sequence: &Sequence, position: Tensor) -> Tensor {
    item(
        sequence,
        place(Some(position), sequence.length(), sequence.length()),
    )
}

fn item(sequence: &Sequence, place: SymInt) -> Tensor {
    if let Some(&item) = listed(sequence, place).and_then(|place| sequence.items.get(place)) {
        return item;
    }
    let Stored {
        data,
        table,
        pattern,
        ..
    } = sequence.packed();
    let row = table.narrow(0, place * pattern.width(), pattern.width());
    let shape = pattern.shape(row.narrow(0, 1, pattern.sizes.len()));
    data.narrow(0, row.select(0, 0).count("a start"), shape.product())
        .reshape(shape)
}

pub(crate) fn insert(mut sequence: Sequence, position: Option<Tensor>, item: Tensor) -> Sequence {
    let length = sequence.length();
    let place = position.map_or(length, |_| place(position, length, length + 1));
    match listed(&sequence, place) {
        Some(place) => sequence.items.insert(place, item),
        None => {
            sequence.items.push(item);
            return spliced(
                &sequence.packed(),
                &[(0.into(), place), (length, length + 1), (place, length)],
            );
        }
    }
    sequence
}

pub(crate) fn erase(mut sequence: Sequence, position: Option<Tensor>) -> Sequence {
    let length = sequence.length();
    let place = place(position, length, length);
    match listed(&sequence, place).filter(|&place| place < sequence.items.len()) {
        Some(place) => _ = sequence.items.remove(place),
        None => {
            return spliced(
                &sequence.packed(),
                &[(0.into(), place), (place + 1, length)],
            );
        }
    }
    sequence
}

/// The items in each of these ranges, one after another.
fn spliced(all: &Stored, ranges: &[(SymInt, SymInt)]) -> Sequence {
    let shapes = shapes_of(all);
    let counts = aten::prod_dim_int(shapes, 1, false, None);
    let start = |place: SymInt| counts.narrow(0, 0, place).sum(&[0], false).count("a start");
    let parts = ranges.iter().map(|&(first, end)| {
        let (from, to) = (start(first), start(end));
        (
            all.data.narrow(0, from, to - from),
            shapes.narrow(0, first, end - first),
        )
    });
    let (data, shapes): (Vec<_>, Vec<_>) = parts.unzip();
    stored(
        aten::cat(data, 0),
        aten::cat(shapes, 0),
        all.pattern.clone(),
    )
    .into()
}

/// The shape that all items have, but along `axis`. What no item tells is 0.
fn common_shape(all: &Stored, axis: Option<usize>) -> Dims {
    let shapes = shapes_of(all);
    let size = |(own, size): (usize, &Option<SymInt>)| match size {
        Some(size) => *size,
        None if Some(own) == axis => shapes.select(1, own).sum(&[0], false).count("a size"),
        None => {
            let sizes = shapes.select(1, own);
            let first = shapes::padded(sizes, &[0], [0, 1].into(), 0).select(0, 0);
            require_all(
                sizes.equals(first),
                "the tensors to be joined differ in their sizes",
            );
            first.count("a size")
        }
    };
    all.pattern.sizes.iter().enumerate().map(size).collect()
}

pub(crate) fn stacked(all: &Stored) -> Tensor {
    let shape = common_shape(all, None).inserted(0, all.length);
    all.data.narrow(0, 0, shape.product()).reshape(shape)
}

/// Where each element of a tensor lies, if its parts of these `lengths` along `axis` lie end to end.
fn places(shape: Dims, axis: usize, lengths: Tensor) -> Tensor {
    let (before, after) = (
        shape.head(axis).product(),
        shape.tail(shape.len() - axis - 1).product(),
    );
    let (along, ends) = (Tensor::range(shape[axis]), aten::cumsum(lengths, 0, None));
    let parts = aten::searchsorted_tensor(ends, along, false, true, None, None);
    let (length, end) = (lengths.take(0, parts), ends.take(0, parts));
    let rows = (end - length) * (before - 1) + along + Tensor::range(before).unsqueeze(1) * length;
    (rows.unsqueeze(2) * after + Tensor::range(after)).reshape([shape.product()])
}

pub(crate) fn concat(sequence: Sequence, axis: i64, is_new: bool) -> Tensor {
    if sequence.stored.is_none() {
        return if is_new {
            aten::stack(sequence.items, axis)
        } else {
            aten::cat(sequence.items, axis)
        };
    }
    let all = sequence.packed();
    require(all.length.at_least(1), "the sequence is empty");
    if is_new {
        return aten::movedim_int(stacked(&all), 0, axis);
    }
    let axis = distinct_axes(&[axis], all.pattern.sizes.len())[0];
    let shape = common_shape(&all, Some(axis));
    match all.pattern.sizes[axis] {
        Some(size) => {
            aten::movedim_int(stacked(&all), 0, axis).reshape(shape.with(axis, all.length * size))
        }
        None if axis == 0 => all.data.narrow(0, 0, shape.product()).reshape(shape),
        None => all
            .data
            .take(0, places(shape, axis, shapes_of(&all).select(1, axis)))
            .reshape(shape),
    }
}

pub(crate) fn split(x: Tensor, axis: i64, sizes: Option<Tensor>, keeps_axis: bool) -> Sequence {
    let (axis, total, mut pattern) = (x.axis(axis), x.size(axis), Pattern::of(x));
    let is_few = |count: SymInt| count.as_constant().filter(|&count| count <= MAX_LISTED);
    let lengths = match sizes {
        Some(sizes) if sizes.rank() > 0 && is_few(sizes.numel()).is_some() => {
            return shapes::split(x, axis as i64, sizes.counts("split")).into();
        }
        Some(sizes) if sizes.rank() > 0 => sizes.to(DType::I64),
        _ => {
            let each = sizes.map_or(1.into(), |size| size.count("split"));
            require(each.at_least(1), "`split` must be positive");
            let (each, keeps_axis) = (each.max(1), keeps_axis || sizes.is_some());
            let piece = |piece: i64| match keeps_axis {
                true => x.narrow(axis, each * piece, (total - each * piece).min(each)),
                false => x.select(axis, piece),
            };
            match is_few(total.ceil_div(each)) {
                Some(count) => return Vec::from_iter((0..count).map(piece)).into(),
                None if each.is(1) => {
                    return slices(if keeps_axis { x.unsqueeze(axis + 1) } else { x }, axis);
                }
                None => (Tensor::range(total.ceil_div(each)) * -each + total).clamp(None, each),
            }
        }
    };
    require_all(
        lengths.at_least(0) & lengths.sum(&[0], false).equals(total),
        "the parts do not add up to the axis",
    );
    let flat = x.reshape([x.numel()]);
    let data = if axis == 0 {
        flat
    } else {
        aten::scatter_src(flat, 0, places(x.shape(), axis, lengths), flat)
    };
    let is_cut = Tensor::range(x.rank()).equals(axis as i64);
    pattern.sizes[axis] = None;
    stored(
        data,
        is_cut.choose(lengths.unsqueeze(1), Tensor::from_sizes(x.shape())),
        pattern,
    )
    .into()
}

/// What `x` has at each position along `axis`.
fn slices(x: Tensor, axis: usize) -> Sequence {
    let (x, shape) = (aten::movedim_int(x, axis, 0), x.shape().without(axis));
    let shapes = Tensor::from_sizes(shape).expand([x.size(0), shape.len().into()]);
    let pattern = Pattern {
        dtype: x.dtype(),
        sizes: shape.into_iter().map(Some).collect(),
    };
    stored(x.reshape([x.numel()]), shapes, pattern).into()
}

pub(crate) fn map(
    body: Graph,
    sequence: &Sequence,
    others: &[Operand],
    outputs: usize,
) -> Vec<Operand> {
    let trip = |position: SymInt, results: Vec<Operand>| {
        let own = |other: &Operand| match other {
            Operand::Sequence(all) => {
                require(
                    all.length().equals(sequence.length()),
                    "the sequences differ in length",
                );
                Operand::Tensor(item(all, position))
            }
            other => other.clone(),
        };
        let first = Operand::Tensor(item(sequence, position));
        let made = body.run(&Vec::from_iter(
            [first].into_iter().chain(others.iter().map(own)),
        ));
        if made.len() < results.len() {
            refuse!("its body has too few outputs");
        }
        let longer = |(all, made): (Operand, Operand)| insert(all.sequence(), None, made.tensor());
        results
            .into_iter()
            .zip(made)
            .map(longer)
            .map(Operand::Sequence)
            .collect()
    };
    let empty = vec![Operand::Sequence(Sequence::default()); outputs];
    match sequence.stored {
        None => (0..sequence.items.len())
            .fold(empty, |results, position| trip(position.into(), results)),
        Some(_) => repeat_growing(sequence.length(), &empty, &|position, results| {
            (None, trip(position, results))
        }),
    }
}
