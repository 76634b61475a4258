//! Maxima and averages over fixed, adaptive and fractional windows.

use super::products::shared_float_dtype;
use super::window::{Window, each, per_axis, spatial};
use crate::ops::prelude::*;

/// Gives the spatial index in the input for the result's index and a tap of its window.
type Locate<'a> = &'a dyn Fn(Dims, Dims) -> Dims;

fn lowest(dtype: DType) -> Element {
    super::identity_of(BinaryOp::Max, dtype)
}

/// Each window's maximum, and its row-major position in the input's plane. `first` is the tap that
/// a window of nothing but -inf reports.
fn maxima(
    input: Tensor,
    positions: Dims,
    taps: Dims,
    read: &dyn Fn(Dims, Dims) -> Element,
    locate: Locate,
    first: &dyn Fn(Dims) -> Dims,
) -> (Tensor, Tensor) {
    let (plane, dtype) = (input.shape().tail(taps.len()), input.dtype());
    let shape = input.shape().without_tail(taps.len()).then(positions);
    let values = reduce(BinaryOp::Max, shape, taps, read).to(dtype);
    let position = |i, tap| Element::from(locate(i, tap).flatten(plane));
    let [_, indices] = fold(
        shape,
        taps,
        |i| [lowest(dtype.opmath()), position(i, first(i))],
        |i, tap, [best, found]| {
            let value = read(i, tap).to(dtype.opmath());
            let wins = value.greater(best) | value.is_nan();
            [
                wins.select(value, best),
                wins.select(position(i, tap), found),
            ]
        },
    );
    (values, indices)
}

/// As [`maxima`], for windows that lie wholly inside the input.
fn inner_maxima(input: Tensor, positions: Dims, taps: Dims, locate: Locate) -> (Tensor, Tensor) {
    let read = |i: Dims, tap| input.at(i.without_tail(taps.len()).then(locate(i, tap)));
    maxima(input, positions, taps, &read, locate, &|_| {
        vec![0; taps.len()].into()
    })
}

pub(crate) fn maximum(input: Tensor, window: Window) -> (Tensor, Tensor) {
    let rank = window.rank();
    let read = |i, tap| window.read(input, i, tap, lowest(input.dtype().opmath()));
    let first_inside = |i: Dims| {
        each(rank, |axis| {
            let overhang = window.before[axis] - i.tail(rank)[axis] * window.stride[axis];
            overhang.max(0).ceil_div(window.dilation[axis])
        })
    };
    let locate = |i: Dims, tap| window.source(i.tail(rank), tap);
    maxima(
        input,
        window.positions(spatial(input, rank)),
        window.kernel,
        &read,
        &locate,
        &first_inside,
    )
}

pub(crate) fn average(
    input: Tensor,
    window: Window,
    counts_padding: bool,
    divisor: Option<i64>,
) -> Tensor {
    if divisor == Some(0) {
        refuse!("`divisor_override` must not be zero");
    }
    if input.dtype() != DType::I64 {
        shared_float_dtype(&[input]);
    }
    let (rank, sizes) = (window.rank(), spatial(input, window.rank()));
    let shape = input
        .shape()
        .without_tail(rank)
        .then(window.positions(sizes));
    let sums = reduce(BinaryOp::Add, shape, window.kernel, |i, tap| {
        window.read(input, i, tap, 0.into())
    });
    let is_whole = !window.ceil_mode && (counts_padding || !window.is_padded());
    map(shape, |i| {
        let counted = |axis: usize| {
            let start = i.tail(rank)[axis] * window.stride[axis] - window.before[axis];
            let end = start + window.kernel[axis];
            match counts_padding {
                _ if is_whole => window.kernel[axis],
                true => end.min(sizes[axis] + window.after[axis]) - start,
                false => end.min(sizes[axis]) - start.max(0),
            }
        };
        let count = divisor.map_or_else(|| each(rank, counted).product(), SymInt::from);
        (sums.at(i) / count).to(input.dtype())
    })
}

/// One axis of an adaptive pool: `count` windows that share out `size` elements and may overlap.
#[derive(Clone, Copy)]
struct Shares {
    size: SymInt,
    count: SymInt,
}

impl Shares {
    fn of(input: Tensor, counts: Dims) -> Vec<Self> {
        let pairs = spatial(input, counts.len()).into_iter().zip(counts);
        pairs.map(|(size, count)| Self { size, count }).collect()
    }

    /// The windows' length, if they evidently tile the axis.
    fn tile(self) -> Option<SymInt> {
        self.size.exact_div(self.count)
    }

    fn start(self, position: SymInt) -> SymInt {
        self.tile()
            .map_or_else(|| position * self.size / self.count, |tile| position * tile)
    }

    fn length(self, position: SymInt) -> SymInt {
        let end = || ((position + 1) * self.size).ceil_div(self.count);
        self.tile().unwrap_or_else(|| end() - self.start(position))
    }

    fn longest(self) -> SymInt {
        self.tile()
            .unwrap_or_else(|| (self.size.ceil_div(self.count) + 1).min(self.size))
    }
}

pub(crate) fn adaptive_average(input: Tensor, counts: Dims) -> Tensor {
    let dtype = shared_float_dtype(&[input]);
    let (rank, axes) = (counts.len(), Shares::of(input, counts));
    let shape = input.shape().without_tail(rank).then(counts);
    let lengths = |i: Dims| each(rank, |axis| axes[axis].length(i.tail(rank)[axis]));
    let sums = reduce(
        BinaryOp::Add,
        shape,
        each(rank, |axis| axes[axis].longest()),
        |i, tap| {
            let place = each(rank, |axis| {
                axes[axis].start(i.tail(rank)[axis]) + tap[axis]
            });
            tap.inside(lengths(i)).guard(
                input.at(i.without_tail(rank).then(place)),
                Element::zero(dtype),
            )
        },
    );
    map(shape, |i| (sums.at(i) / lengths(i).product()).to(dtype))
}

pub(crate) fn adaptive_maximum(input: Tensor, counts: Dims) -> (Tensor, Tensor) {
    let (rank, axes) = (counts.len(), Shares::of(input, counts));
    // A short window reads its last element again, which changes nothing.
    inner_maxima(
        input,
        counts,
        each(rank, |axis| axes[axis].longest()),
        &|i, tap| {
            each(rank, |axis| {
                let (shares, position) = (axes[axis], i.tail(rank)[axis]);
                shares.start(position) + tap[axis].min(shares.length(position) - 1)
            })
        },
    )
}

/// Maxima over windows whose uneven spacing is set by `samples`: `[batch, channel, axis]`, in `0..1`.
pub(crate) fn fractional_maximum(
    input: Tensor,
    rank: usize,
    kernel: &[i64],
    counts: &[i64],
    samples: Tensor,
) -> (Tensor, Tensor) {
    let dtype = shared_float_dtype(&[input, samples]);
    let (kernel, counts) = (
        per_axis(kernel, rank, 1, "kernel_size"),
        per_axis(counts, rank, 0, "output_size"),
    );
    let (sizes, outer) = (spatial(input, rank), input.shape().without_tail(rank));
    require(
        samples
            .of_rank(3..=3, "random_samples")
            .size(0)
            .at_least(outer.without(-1).product()),
        "`random_samples` has a smaller batch than the input",
    );
    require_same_shape(
        samples.shape().tail(2),
        outer.tail(1).then([rank]),
        "the samples and the planes' axes",
    );
    let starts = |axis: usize| {
        let (room, last) = (sizes[axis] - kernel[axis], counts[axis] - 1);
        require(
            last.at_most(room),
            format!("{counts} windows of {kernel} do not fit in the sizes {sizes}"),
        );
        // PyTorch rounds each step to the input's dtype, and lists a 2-D pool's samples width first.
        let rounded = |value: Element| value.to(dtype);
        let spacing = rounded(rounded(room.into()) / rounded(last.max(1).into()));
        let column = if rank == 2 { 1 - axis } else { axis };
        map(outer.then([counts[axis]]), |i| {
            let sample = samples.at(i.without(-1).inserted(0, 0).tail(2).then([column]));
            let offset = |position: Element| rounded(position * spacing).to(DType::I64);
            let start = offset(rounded(sample + rounded(i.at(-1).into()))) - offset(sample);
            i.at(-1)
                .equals(last)
                .select(room, start)
                .checked(room + 1)
                .into()
        })
    };
    let starts: Vec<Tensor> = (0..rank).map(starts).collect();
    inner_maxima(input, counts, kernel, &|i, tap| {
        each(rank, |axis| {
            starts[axis]
                .at(i.without_tail(rank).then([i.tail(rank)[axis]]))
                .to_index()
                + tap[axis]
        })
    })
}

/// Planes of zeros of these `sizes`, where each of `values` is combined into the place `indices` gives.
pub(crate) fn unpool(
    values: Tensor,
    indices: Tensor,
    sizes: Dims,
    combine: fn(Element, Element) -> Element,
) -> Tensor {
    let rank = sizes.len();
    spatial(values, rank);
    let domain = require_same_shape(
        values.shape(),
        indices.shape(),
        "the values and their indices",
    );
    let outer = domain.without_tail(rank);
    let planes =
        full(outer.then([sizes.product()]), 0, values.dtype()).scatter(domain, |i, old| {
            let place = indices.at(i).checked(sizes.product());
            (
                true.into(),
                i.without_tail(rank).then([place]),
                combine(old, values.at(i)),
            )
        });
    planes.reshaped(outer.then(sizes))
}
