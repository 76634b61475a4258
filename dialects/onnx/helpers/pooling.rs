//! Pooling: by PyTorch's op where that can say it, and else over gathered windows.

use super::{Window, reduce};
use crate::front::passes::onnx::prelude::*;

/// The kernel, strides, padding and dilations, if PyTorch's pooling takes them.
fn native(window: &Window) -> Option<[Vec<i64>; 4]> {
    let is_modest = |axis: usize| window.before[axis].is_at_most(window.kernel[axis] / 2);
    let fits =
        window.rank() <= 3 && window.before == window.after && (0..window.rank()).all(is_modest);
    let [kernel, strides, padding, dilations] = [
        window.kernel,
        window.strides,
        window.before,
        window.dilations,
    ]
    .map(Dims::as_constants);
    fits.then_some([kernel?, strides?, padding?, dilations?])
}

/// How far the last window reaches past the declared padding, as `ceil_mode` lets it.
fn beyond_padding(window: &Window, axis: usize) -> SymInt {
    let end = (window.places(axis) - 1) * window.strides[axis] + window.span(axis);
    (end - window.sizes[axis] - window.before[axis] - window.after[axis]).max(0)
}

/// `x` with two axes, places and taps, for each of the window's, and the positions of the taps' axes.
/// `padding` fills the declared padding, and `overhang` what lies beyond it.
fn gathered(x: Tensor, window: &Window, padding: Element, overhang: Element) -> (Tensor, Vec<i64>) {
    let beyond = window.each(|axis| beyond_padding(window, axis));
    let padded = window.pad(x, window.before, window.after, padding);
    let padded = window.pad(padded, window.each(|_| 0.into()), beyond, overhang);
    let first = x.rank() - window.rank();
    let gather = |x: Tensor, axis: usize| x.take(first + axis, window.taps(axis));
    let taps = (0..window.rank()).map(|axis| (first + 2 * axis + 1) as i64);
    (
        (0..window.rank()).rev().fold(padded, gather),
        taps.collect(),
    )
}

fn sum(x: Tensor, window: &Window, padding: i64) -> Tensor {
    let (windows, taps) = gathered(x, window, padding.into(), 0.into());
    windows.sum(&taps, false)
}

/// PyTorch's `pool` on `x`, which is first filled up to hold at least one window.
fn fitted(
    x: Tensor,
    window: &Window,
    fill: Element,
    pool: impl FnOnce(Tensor) -> Tensor,
) -> Tensor {
    let (none, excess) = (
        window.each(|_| 0.into()),
        window.each(|axis| window.excess(axis)),
    );
    let vanishing = (0..window.rank()).filter(|&axis| window.may_vanish(axis));
    vanishing.fold(pool(window.pad(x, none, excess, fill)), |y, axis| {
        y.narrow(2 + axis, 0, window.places(axis))
    })
}

pub(crate) fn maximum(x: Tensor, window: &Window) -> Tensor {
    let Some([kernel, strides, padding, dilations]) = native(window) else {
        let least = reduce::limit(x.dtype(), true);
        let (windows, taps) = gathered(x, window, least, least);
        return aten::amax(windows, taps, false);
    };
    fitted(
        x,
        window,
        reduce::limit(x.dtype(), true),
        |x| match window.rank() {
            1 => aten::max_pool1d(x, kernel, strides, padding, dilations, window.ceil_mode),
            2 => aten::max_pool2d(x, kernel, strides, padding, dilations, window.ceil_mode),
            _ => aten::max_pool3d(x, kernel, strides, padding, dilations, window.ceil_mode),
        },
    )
}

/// The position in the flattened input of each window's first maximum.
pub(crate) fn positions_of_maxima(x: Tensor, window: &Window, is_column_major: bool) -> Tensor {
    let (least, nowhere) = (reduce::limit(x.dtype(), true), Element::from(i64::MAX));
    let (values, taps) = gathered(x, window, least, least);
    let numbers = Tensor::range(x.numel());
    let places = gathered(numbers.reshape(x.shape()), window, nowhere, nowhere).0;
    let is_peak = values.equals(aten::amax(values, &taps[..], true)) | values.differs(values);
    let firsts = aten::amin(is_peak.choose(places, i64::MAX), taps, false);
    if !is_column_major {
        return firsts;
    }
    let order: Vec<usize> = (0..2).chain((2..x.rank()).rev()).collect();
    let shape: Dims = order.iter().map(|&axis| x.size(axis)).collect();
    aten::take(numbers.reshape(shape).permute(&order), firsts)
}

pub(crate) fn average(x: Tensor, window: &Window, counts_padding: bool) -> Tensor {
    let dense = native(window).filter(|[.., dilations]| dilations.iter().all(|&step| step == 1));
    let Some([kernel, strides, padding, _]) = dense else {
        let ones = Tensor::full(window.sizes, 1, x.dtype());
        let counts = sum(ones, window, counts_padding.into());
        return sum(x, window, 0) / counts;
    };
    let ceil_mode = window.ceil_mode;
    let means = fitted(x, window, 0.into(), |x| match window.rank() {
        1 => aten::avg_pool1d(x, kernel, strides, padding, ceil_mode, counts_padding),
        2 => aten::avg_pool2d(x, kernel, strides, padding, ceil_mode, counts_padding, None),
        _ => aten::avg_pool3d(x, kernel, strides, padding, ceil_mode, counts_padding, None),
    });
    // A window that had to be filled up is the only one, and the filling must not count.
    (0..window.rank())
        .filter(|&axis| !window.excess(axis).is(0))
        .fold(means, |means, axis| {
            let counted =
                window.sizes[axis] + window.before[axis] * if counts_padding { 2 } else { 0 };
            means * (Tensor::scalar(counted + window.excess(axis), x.dtype()) / counted)
        })
}

pub(crate) fn norm(x: Tensor, window: &Window, power: i64) -> Tensor {
    let powers = aten::pow_tensor_scalar(aten::abs(x), power);
    aten::pow_tensor_scalar(sum(powers, window, 0), 1.0 / power as f64)
}

/// Applies `reduce` over all axes after the channels.
pub(crate) fn global(x: Tensor, reduce: impl Fn(Tensor, &[i64]) -> Tensor) -> Tensor {
    match x.of_rank(2..=usize::MAX, "X").rank() {
        2 => reduce(x.unsqueeze(2), &[2]).select(2, 0),
        rank => reduce(x, &(2..rank as i64).collect::<Vec<_>>()),
    }
}
