//! Reshaping, slicing, padding and ranges, whose operands may be formulas of sizes or data.

use super::{axes_or_all, distinct_axes, one_of, with_length};
use crate::front::passes::onnx::prelude::*;

/// 1 where `value` is positive, else 0.
fn is_positive(value: SymInt) -> SymInt {
    value.clamp(0, 1)
}

/// The shape that Reshape's operand stands for: 0 copies a size, and -1 takes what is left.
pub(crate) fn new_shape(data: Tensor, given: Dims, allows_zero: bool) -> Dims {
    let copied = |(axis, size): (usize, SymInt)| {
        let own = data.shape().get(axis).copied();
        match own {
            _ if allows_zero || size.is_at_least(1) || size.is_at_most(-1) => size,
            None if size.is(0) => refuse!(
                "the shape {given} copies a size that {} lacks",
                data.shape()
            ),
            Some(own) if size.is(0) || size == own => own,
            Some(own) if !size.is_at_least(0) => {
                (size + own * (-is_positive(size.max(-size)) + 1)).named()
            }
            // A size of some tensor. Letting it mean another when it is 0 would hide what it is.
            _ => {
                let message = format!("the size {size} is 0, which would copy another size");
                require(size.differs(0) | own.unwrap_or(1.into()).equals(0), message);
                size
            }
        }
    };
    let shape: Dims = given.into_iter().enumerate().map(copied).collect();
    if (shape.iter()).all(|size| size.is_at_least(0) || size.as_constant().is_some()) {
        return shape;
    }
    // Only the data tells which size is -1. If several are, the element counts will differ.
    let is_open = |size: SymInt| is_positive(-size);
    let open: SymInt = shape.into_iter().map(is_open).sum();
    require(open.at_most(1), "the shape has more than one size of -1");
    let known: SymInt = shape
        .into_iter()
        .map(|size| size.max(is_open(size)))
        .product();
    let rest = data.numel() / known.max(1);
    let size = |size: SymInt| {
        require(size.at_least(-1), "the shape has a size below -1");
        // By its name, the formula is computed once and not in every kernel.
        if size.is_at_least(0) {
            size
        } else {
            (size.max(0) + is_open(size) * rest).named()
        }
    };
    shape.into_iter().map(size).collect()
}

/// With the axes before `axis` as rows, and the others as columns.
pub(crate) fn matrix(x: Tensor, axis: i64) -> Tensor {
    let split = if axis == x.rank() as i64 {
        x.rank()
    } else {
        x.axis(axis)
    };
    let (rows, columns) = (x.shape().head(split), x.shape().tail(x.rank() - split));
    x.reshape([rows.product(), columns.product()])
}

pub(crate) fn squeeze(x: Tensor, axes: Option<Vec<i64>>) -> Tensor {
    let axes = axes.filter(|axes| !axes.is_empty());
    let axes = axes.map(|axes| distinct_axes(&axes, x.rank()));
    let is_kept = |&(axis, size): &(usize, SymInt)| match &axes {
        Some(axes) if axes.contains(&axis) => {
            require(
                size.equals(1),
                format!("axis {axis} has size {size}, not 1"),
            );
            false
        }
        Some(_) => true,
        None => !decide(size.equals(1)),
    };
    let kept = x.shape().into_iter().enumerate().filter(is_kept);
    x.reshape(kept.map(|pair| pair.1).collect::<Dims>())
}

/// The shape that both broadcast to. Any dynamic size may be 1.
pub(crate) fn broadcast(first: Dims, second: Dims) -> Dims {
    let rank = first.len().max(second.len());
    let padded = |shape: Dims| Dims::from(vec![1; rank - shape.len()]).then(shape);
    let is_firm = |size: SymInt| size.as_constant().is_some() || size.is_at_least(2);
    let size = |(a, b): (SymInt, SymInt)| {
        if a == b || a.is(1) || b.is(1) {
            return if a.is(1) { b } else { a };
        }
        let message = format!("the shapes {first} and {second} do not broadcast");
        require(a.equals(b) | a.equals(1) | b.equals(1), message);
        let firm = [a, b].into_iter().find(|&size| is_firm(size));
        firm.unwrap_or_else(|| a.broadcast(b))
    };
    padded(first)
        .into_iter()
        .zip(padded(second))
        .map(size)
        .collect()
}

/// `count` sizes that add up to `total`. With `is_uneven`, the last ones may be smaller.
pub(crate) fn equal_parts(total: SymInt, count: usize, is_uneven: bool) -> Dims {
    let each = total.ceil_div(count.max(1));
    let part = |part: usize| match is_uneven {
        true => (total - each * part).clamp(0, each),
        false => total / count,
    };
    (0..count).map(part).collect()
}

pub(crate) fn split(x: Tensor, axis: i64, sizes: Dims) -> Vec<Tensor> {
    let total: SymInt = sizes.into_iter().sum();
    let message = format!("parts of sizes {sizes} do not add up to {}", x.size(axis));
    require(total.equals(x.size(axis)), message);
    let mut start = SymInt::from(0);
    let part = |size: SymInt| {
        let part = x.narrow(axis, start, size);
        start = (start + size).abridged();
        part
    };
    sizes.into_iter().map(part).collect()
}

pub(crate) fn slice(
    mut x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Option<Tensor>,
    steps: Option<Tensor>,
) -> Tensor {
    // Any of the operands may be the one that tells how many axes there are. Else each number is tried.
    let mut counts = [Some(starts), Some(ends), axes, steps]
        .into_iter()
        .flatten();
    let count = counts.find_map(|one| one.numel().as_constant());
    let is_count = |&count: &i64| count >= x.rank() as i64 || decide(starts.numel().equals(count));
    let count = count.or_else(|| (1..).find(is_count)).unwrap_or_default();
    let [starts, ends] = [starts, ends].map(|one| match one.numel().as_constant() {
        Some(_) => one,
        None => one.reshape([count]),
    });
    let starts = starts.sizes("starts");
    let count = starts.len();
    let ends = with_length(ends.sizes("ends"), count, "ends");
    let axes = axes.map_or_else(
        || (0..count as i64).collect(),
        |axes| axes.constants("axes"),
    );
    let steps = steps.map_or(vec![1; count], |steps| steps.constants("steps"));
    if axes.len() != count || steps.len() != count || steps.contains(&0) {
        refuse!("each of the {count} starts needs an axis and a step that is not 0");
    }
    for (position, axis) in axes_or_all(Some(axes), x.rank()).into_iter().enumerate() {
        let (mut start, mut end, step) = (starts[position], ends[position], steps[position]);
        if step < 0 {
            let size = x.size(axis);
            let mirrored = |index: SymInt, least: i64| {
                let index = index.clamp(-SymInt::MAX_SIZE, SymInt::MAX_SIZE);
                let place = index + size * is_positive(-index);
                size - 1 - place.max(least).min(size - 1)
            };
            (start, end) = (mirrored(start, 0), mirrored(end, -1));
            x = aten::flip(x, [axis]);
        }
        x = aten::slice_tensor(x, axis, start, end, step.saturating_abs());
    }
    x
}

/// Pads with a number. `pads` has the amounts before each of `axes`, then those after; negative ones crop.
pub(crate) fn padded(
    x: Tensor,
    axes: &[usize],
    pads: Dims,
    fill: impl Argument<Element>,
) -> Tensor {
    if pads.iter().all(|pad| pad.is(0)) {
        return x;
    }
    let pair = |axis| match axes.iter().position(|&other| other == axis) {
        Some(position) => [pads[position], pads[axes.len() + position]],
        None => [0.into(); 2],
    };
    aten::constant_pad_nd(
        x,
        (0..x.rank()).rev().flat_map(pair).collect::<Dims>(),
        fill,
    )
}

pub(crate) fn pad(
    mut x: Tensor,
    axes: &[usize],
    pads: Dims,
    mode: &str,
    fill: Option<Tensor>,
) -> Tensor {
    if one_of(mode, &["constant", "edge", "wrap", "reflect"], "mode") == 0 {
        let Some(fill) = fill.map(|fill| fill.scalar_of("constant_value")) else {
            return padded(x, axes, pads, 0);
        };
        if let Some(number) = fill.known_number().filter(|_| x.dtype().is_float()) {
            return padded(x, axes, pads, number);
        }
        let is_inside = padded(
            Tensor::full(x.shape(), true, DType::Bool),
            axes,
            pads,
            false,
        );
        return is_inside.choose(padded(x, axes, pads, 0), fill);
    }
    for (position, &axis) in axes.iter().enumerate() {
        let (before, after) = (pads[position], pads[axes.len() + position]);
        if before.is(0) && after.is(0) {
            continue;
        }
        // Negative pads crop first, and the border then repeats what is left.
        let size = x.size(axis) + before.min(0) + after.min(0);
        require(size.at_least(0), "the pads remove more than the axis has");
        let places = Tensor::range((x.size(axis) + before + after).max(0)) - before.max(0);
        let size = size.max(0);
        let sources = match mode {
            "edge" => places.clamp(0, size - 1),
            "wrap" => aten::remainder_tensor(places, size.max(1)),
            _ => {
                let period = (size * 2 - 2).max(1);
                let phase = aten::remainder_tensor(places, period);
                aten::minimum(phase, -phase + period)
            }
        };
        require(
            size.at_least(1) | places.numel().equals(0),
            "an empty axis has no border to repeat",
        );
        x = aten::index_select(x, axis, sources - before.min(0));
    }
    x
}

pub(crate) fn triangle(x: Tensor, diagonal: Option<Tensor>, is_upper: bool) -> Tensor {
    let k = diagonal.map_or(0.into(), |k| k.scalar_of("k").sizes("k")[0]);
    if is_upper {
        aten::triu(x, k)
    } else {
        aten::tril(x, k)
    }
}

pub(crate) fn range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor {
    let dtype = start.dtype();
    let known = |one: Tensor| Some(one.known_sizes().filter(|_| !dtype.is_float())?[0]);
    let step = known(delta)
        .and_then(SymInt::as_constant)
        .filter(|&step| step != 0);
    let is_modest =
        |size: &SymInt| size.is_at_least(-SymInt::MAX_SIZE) && size.is_at_most(1_i64 << 56);
    let bounds = [start, limit].map(|one| known(one).filter(is_modest));
    let count = match (bounds, step) {
        ([Some(start), Some(limit)], Some(step)) => ((limit - start) * step.signum())
            .max(0)
            .ceil_div(step.saturating_abs()),
        _ => {
            aten::_assert_async_msg(delta.differs(0), "`delta` must not be zero");
            let wide = |one: Tensor| {
                if dtype.is_float() {
                    one
                } else {
                    one.to(DType::I64)
                }
            };
            let steps = (wide(limit) - wide(start)).to(DType::F64) / delta.to(DType::F64);
            aten::ceil(steps)
                .clamp(0, None)
                .to(DType::I64)
                .count("the range's length")
        }
    };
    let steps = Tensor::range(count);
    if step == Some(1) && bounds[0].is_some_and(|start| start.is(0)) {
        return steps.to(dtype);
    }
    steps.to(dtype) * delta + start
}

/// `apply` on `x` with its channels second, although they may come last in it and in the result.
pub(crate) fn with_channels_first(
    x: Tensor,
    are_last: bool,
    apply: impl FnOnce(Tensor) -> Tensor,
) -> Tensor {
    match are_last {
        true => aten::movedim_int(apply(aten::movedim_int(x, -1, 1)), 1, -1),
        false => apply(x),
    }
}
