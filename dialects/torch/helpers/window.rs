//! A window that slides over a tensor's last dimensions, as in convolution and pooling.

use crate::ops::prelude::*;

/// One value for each of `rank` spatial axes, none below `least`. A lone value stands for all.
pub(crate) fn per_axis(values: impl Into<Dims>, rank: usize, least: i64, name: &str) -> Dims {
    let values = match values.into() {
        values if values.len() == rank => values,
        values if values.len() == 1 => vec![values[0]; rank].into(),
        values => refuse!("`{name}` must have 1 or {rank} values, found {values}"),
    };
    for value in values {
        require(
            value.at_least(least),
            format!("`{name}` must be {least} or more, found {values}"),
        );
        require(
            value.at_most(SymInt::MAX_SIZE),
            format!("`{name}` is too large: {values}"),
        );
    }
    values
}

/// The list of `value(axis)` for each of `rank` axes.
pub(crate) fn each(rank: usize, value: impl FnMut(usize) -> SymInt) -> Dims {
    (0..rank).map(value).collect()
}

/// The last `rank` sizes of a tensor of channels, which may have a batch dimension before them.
pub(crate) fn spatial(input: Tensor, rank: usize) -> Dims {
    let sizes = input
        .of_rank(rank + 1..=rank + 2, "input")
        .shape()
        .tail(rank);
    for size in sizes {
        require(
            size.at_least(1),
            format!("the input's spatial sizes {sizes} must not be zero"),
        );
    }
    sizes
}

#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub kernel: Dims,
    pub stride: Dims,
    pub dilation: Dims,
    /// The padding at the start of each axis.
    pub before: Dims,
    /// The padding at the end of each axis.
    pub after: Dims,
    /// Whether the last window may overhang the padding.
    pub ceil_mode: bool,
}

impl Window {
    /// From `[kernel, stride, padding, dilation]`, as an op's arguments give them.
    pub(crate) fn new(rank: usize, [kernel, stride, padding, dilation]: [Dims; 4]) -> Self {
        let padding = per_axis(padding, rank, 0, "padding");
        Self {
            kernel: per_axis(kernel, rank, 1, "kernel_size"),
            stride: per_axis(stride, rank, 1, "stride"),
            dilation: per_axis(dilation, rank, 1, "dilation"),
            before: padding,
            after: padding,
            ceil_mode: false,
        }
    }

    /// As [`new`](Self::new), where an empty stride means the kernel's size.
    pub(crate) fn pooling(
        rank: usize,
        [kernel, stride, padding, dilation]: [&[i64]; 4],
        ceil_mode: bool,
    ) -> Self {
        let stride = if stride.is_empty() { kernel } else { stride };
        let window = Self::new(rank, [kernel, stride, padding, dilation].map(Dims::from));
        for axis in 0..rank {
            require(
                window.before[axis].at_most(window.span(axis) / 2),
                format!("the padding {padding:?} is more than half of the kernel {kernel:?}"),
            );
        }
        Self {
            ceil_mode,
            ..window
        }
    }

    pub(crate) fn rank(self) -> usize {
        self.kernel.len()
    }

    /// The length of input that the dilated kernel covers.
    pub(crate) fn span(self, axis: usize) -> SymInt {
        self.dilation[axis] * (self.kernel[axis] - 1) + 1
    }

    pub(crate) fn is_padded(self) -> bool {
        self.before
            .then(self.after)
            .iter()
            .any(|padding| !padding.is(0))
    }

    /// How many places the window takes along each axis of an input of these `sizes`.
    pub(crate) fn positions(self, sizes: Dims) -> Dims {
        each(self.rank(), |axis| {
            let (reach, stride) = (sizes[axis] + self.before[axis], self.stride[axis]);
            let room = reach + self.after[axis] - self.span(axis);
            let last = match self.ceil_mode {
                // The last window must start before the input ends.
                true => room.ceil_div(stride).min((reach - 1) / stride),
                false => room / stride,
            };
            require(
                last.at_least(0),
                format!(
                    "the kernel {} does not fit in an input of sizes {sizes}",
                    self.kernel
                ),
            );
            last + 1
        })
    }

    /// The index in the padded input of a `tap` of the window at `position`.
    pub(crate) fn padded_source(self, position: Dims, tap: Dims) -> Dims {
        each(self.rank(), |axis| {
            position[axis] * self.stride[axis] + tap[axis] * self.dilation[axis]
        })
    }

    /// As [`padded_source`](Self::padded_source), in the input itself: it may be out of bounds.
    pub(crate) fn source(self, position: Dims, tap: Dims) -> Dims {
        let padded = self.padded_source(position, tap);
        each(self.rank(), |axis| padded[axis] - self.before[axis])
    }

    /// Whether `tap` lies at `place` of the input for one of the window's `positions`, and for which.
    pub(crate) fn reaching(self, place: Dims, tap: Dims, positions: Dims) -> (Element, Dims) {
        let start = each(self.rank(), |axis| {
            place[axis] + self.before[axis] - tap[axis] * self.dilation[axis]
        });
        let position = each(self.rank(), |axis| start[axis] / self.stride[axis]);
        let aligned = |all: Element, axis: usize| all & (start[axis] % self.stride[axis]).equals(0);
        (
            (0..self.rank()).fold(true.into(), aligned) & position.inside(positions),
            position,
        )
    }

    /// What `tap` covers of `input` for the result's `index`, or `padding`.
    pub(crate) fn read(self, input: Tensor, index: Dims, tap: Dims, padding: Element) -> Element {
        let index = index
            .without_tail(self.rank())
            .then(self.source(index.tail(self.rank()), tap));
        if self.is_padded() || self.ceil_mode {
            input.at_or(index, padding)
        } else {
            input.at(index)
        }
    }
}

/// `im2col`: the contents of each window as a column.
pub(crate) fn to_columns(input: Tensor, window: Window) -> Tensor {
    let positions = window.positions(spatial(input, 2));
    let outer = input.shape().without_tail(2);
    let patches = map(outer.then(window.kernel).then(positions), |i| {
        window.read(
            input,
            i.without_tail(4).then(i.tail(2)),
            i.tail(4).head(2),
            0.into(),
        )
    });
    let rows = outer.size(-1) * window.kernel.product();
    patches.reshaped(outer.without(-1).then([rows, positions.product()]))
}

/// `col2im`: adds each column into its window of an image of these `sizes`.
pub(crate) fn from_columns(columns: Tensor, sizes: Dims, window: Window) -> Tensor {
    let (columns, positions) = (columns.of_rank(2..=3, "self"), window.positions(sizes));
    let (rows, taps) = (columns.size(-2), window.kernel.product());
    require(
        (rows % taps).equals(0),
        format!("{rows} rows do not divide among a kernel's {taps} elements"),
    );
    require_equal(
        columns.size(-1),
        positions.product(),
        "the numbers of columns and of windows",
    );
    let outer = columns.shape().without_tail(2).then([rows / taps]);
    let sums = reduce(BinaryOp::Add, outer.then(sizes), window.kernel, |i, tap| {
        let (is_reached, position) = window.reaching(i.tail(2), tap, positions);
        let place = [
            i.at(-3) * taps + tap.flatten(window.kernel),
            position.flatten(positions),
        ];
        is_reached.guard(
            columns.at(i.without_tail(3).then(place)),
            Element::zero(columns.dtype()),
        )
    });
    sums.to(columns.dtype())
}
