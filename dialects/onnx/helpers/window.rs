//! A window that slides over the axes after the batch and the channels, and convolution with it.

use super::{one_of, positive, shapes, with_length};
use crate::front::passes::onnx::prelude::*;

const AUTO_PADS: [&str; 4] = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"];

/// The attributes `strides`, `dilations` and `pads`.
type Steps = [Option<Vec<i64>>; 3];

#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The input's sizes.
    pub sizes: Dims,
    pub kernel: Dims,
    pub strides: Dims,
    pub dilations: Dims,
    pub before: Dims,
    pub after: Dims,
    /// Whether the last window may overhang the padding.
    pub ceil_mode: bool,
    /// Whether it may be larger than the padded input, as ONNX Runtime lets a pooling window be.
    pub may_exceed: bool,
}

fn spatial(x: Tensor, name: &str) -> Dims {
    x.of_rank(3..=usize::MAX, name).shape().tail(x.rank() - 2)
}

/// `length` values, each `least` unless the attribute gives a larger one.
fn listed(values: Option<Vec<i64>>, length: usize, least: i64, name: &str) -> Dims {
    let values = values.filter(|values| !values.is_empty());
    let values = values.unwrap_or(vec![least; length]);
    if values
        .iter()
        .any(|value| !(least..=1 << 24).contains(value))
    {
        refuse!("`{name}` must be from {least} to 2^24, found {values:?}");
    }
    with_length(values, length, name)
}

/// The part of `total` padding that goes first.
fn leading(total: SymInt, auto_pad: &str) -> SymInt {
    let total = total.max(0);
    if auto_pad == "SAME_UPPER" {
        total / 2
    } else {
        total - total / 2
    }
}

impl Window {
    pub(crate) fn new(
        sizes: Dims,
        kernel: Dims,
        [strides, dilations, pads]: Steps,
        auto_pad: &str,
    ) -> Self {
        let rank = sizes.len();
        let mode = one_of(auto_pad, &AUTO_PADS, "auto_pad");
        let pads = listed(pads.filter(|_| mode == 0), 2 * rank, 0, "pads");
        let mut window = Self {
            sizes,
            kernel: with_length(kernel, rank, "kernel_shape"),
            strides: listed(strides, rank, 1, "strides"),
            dilations: listed(dilations, rank, 1, "dilations"),
            before: pads.head(rank),
            after: pads.tail(rank),
            ceil_mode: false,
            may_exceed: false,
        };
        if mode >= 2 {
            let total = window.each(|axis| {
                let (size, stride) = (sizes[axis], window.strides[axis]);
                ((size.ceil_div(stride) - 1) * stride + window.span(axis) - size).max(0)
            });
            window.before = window.each(|axis| leading(total[axis], auto_pad));
            window.after = window.each(|axis| total[axis] - window.before[axis]);
        }
        window
    }

    pub(crate) fn of_kernel(
        x: Tensor,
        filters: Tensor,
        declared: Option<Vec<i64>>,
        steps: Steps,
        auto_pad: &str,
    ) -> Self {
        let kernel = spatial(filters, "W");
        let declared = declared.map_or(kernel, |sizes| {
            with_length(sizes, kernel.len(), "kernel_shape")
        });
        for (found, wanted) in kernel.into_iter().zip(declared) {
            require(
                found.equals(wanted),
                format!("`kernel_shape` is {declared}, but W has {kernel}"),
            );
        }
        Self::new(spatial(x, "X"), kernel, steps, auto_pad)
    }

    pub(crate) fn pooling(
        x: Tensor,
        kernel: Vec<i64>,
        steps: Steps,
        auto_pad: &str,
        ceil_mode: i64,
    ) -> Self {
        let kernel = kernel
            .into_iter()
            .map(|size| positive(size, "kernel_shape"));
        Self {
            ceil_mode: ceil_mode != 0 && auto_pad == "NOTSET",
            may_exceed: true,
            ..Self::new(spatial(x, "X"), kernel.collect(), steps, auto_pad)
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.sizes.len()
    }

    pub(crate) fn each(&self, value: impl Fn(usize) -> SymInt) -> Dims {
        (0..self.rank()).map(value).collect()
    }

    /// The length of input that the dilated kernel covers.
    pub(crate) fn span(&self, axis: usize) -> SymInt {
        self.dilations[axis] * (self.kernel[axis] - 1) + 1
    }

    /// By how much the window is larger than the padded input, which is not empty.
    pub(crate) fn excess(&self, axis: usize) -> SymInt {
        let least = self.span(axis) - self.before[axis] - self.after[axis];
        match self.may_exceed && !least.is_at_most(1) && self.before[axis].as_constant().is_some() {
            true => (least - self.sizes[axis]).max(0),
            false => 0.into(),
        }
    }

    /// Whether a window that is too large by a whole stride can occur. It takes no place.
    pub(crate) fn may_vanish(&self, axis: usize) -> bool {
        let most = self.span(axis) - self.before[axis] - self.after[axis] - 1;
        !self.excess(axis).is(0) && !most.is_at_most(self.strides[axis] - 1)
    }

    /// How many places the window takes along an axis.
    pub(crate) fn places(&self, axis: usize) -> SymInt {
        let (excess, stride) = (self.excess(axis), self.strides[axis]);
        let reach = self.sizes[axis] + excess + self.before[axis];
        let room = reach + self.after[axis] - self.span(axis);
        let last = match self.ceil_mode {
            // The last window must start before the input ends.
            true => room.ceil_div(stride).min((reach - 1) / stride),
            false => room / stride,
        };
        require(
            last.at_least(0) & excess.less(stride * 2),
            "the kernel is larger than the padded input",
        );
        let lost = if self.may_vanish(axis) {
            excess / stride
        } else {
            0.into()
        };
        (last.max(0) + 1 - lost).max(0)
    }

    /// The sizes that windows at each of the input's positions cover, less the padding.
    pub(crate) fn covered(&self) -> Dims {
        self.each(|axis| {
            (self.sizes[axis] - 1) * self.strides[axis] + self.span(axis)
                - self.before[axis]
                - self.after[axis]
        })
    }

    /// Pads the last axes of `x`, which are the window's.
    pub(crate) fn pad(
        &self,
        x: Tensor,
        before: Dims,
        after: Dims,
        fill: impl Argument<Element>,
    ) -> Tensor {
        let axes: Vec<usize> = (x.rank() - self.rank()..x.rank()).collect();
        shapes::padded(x, &axes, before.then(after), fill)
    }

    /// `[places, kernel]`: the position in the padded input of each tap.
    pub(crate) fn taps(&self, axis: usize) -> Tensor {
        let starts = Tensor::range(self.places(axis)) * self.strides[axis];
        starts.unsqueeze(1) + Tensor::range(self.kernel[axis]) * self.dilations[axis]
    }

    pub(crate) fn convolve(
        &self,
        x: Tensor,
        filters: Tensor,
        bias: Option<Tensor>,
        groups: i64,
    ) -> Tensor {
        let none = self.each(|_| 0.into());
        let (x, padding) = match self.before == self.after && self.before.as_constants().is_some() {
            true => (x, self.before),
            false => (self.pad(x, self.before, self.after, 0), none),
        };
        aten::convolution(
            x,
            filters,
            bias,
            self.strides,
            padding,
            self.dilations,
            false,
            none,
            groups,
        )
    }

    pub(crate) fn convolve_transposed(
        mut self,
        [x, filters]: [Tensor; 2],
        bias: Option<Tensor>,
        groups: i64,
        auto_pad: &str,
        [output_padding, output_shape]: [Option<Vec<i64>>; 2],
    ) -> Tensor {
        let (rank, none) = (self.rank(), self.each(|_| 0.into()));
        let extra = listed(output_padding, rank, 0, "output_padding");
        let mode = one_of(auto_pad, &AUTO_PADS, "auto_pad");
        let wanted = output_shape.map(|shape| {
            // Some writers include the batch and the channels.
            let sizes = shape[shape.len().saturating_sub(rank)..].to_vec();
            listed(Some(sizes), rank, 1, "output_shape")
        });
        let wanted =
            wanted.or((mode >= 2).then(|| self.each(|axis| self.sizes[axis] * self.strides[axis])));
        if wanted.is_some() || mode == 1 {
            (self.before, self.after) = (none, none);
        }
        if let Some(wanted) = wanted {
            let total = self.each(|axis| self.covered()[axis] + extra[axis] - wanted[axis]);
            self.before = self.each(|axis| leading(total[axis], auto_pad));
            self.after = self.each(|axis| total[axis] - self.before[axis]);
        }
        let convolve = |bias, padding: Dims, extra: Dims| {
            aten::convolution(
                x,
                filters,
                bias,
                self.strides,
                padding,
                self.dilations,
                true,
                extra,
                groups,
            )
        };
        let fits = |axis: usize| {
            self.before[axis] == self.after[axis]
                && self.before[axis].as_constant().is_some()
                && extra[axis].is_at_most(self.strides[axis] - 1)
        };
        if (0..rank).all(fits) {
            return convolve(bias, self.before, extra);
        }
        let (before, after) = (
            self.each(|axis| -self.before[axis]),
            self.each(|axis| extra[axis] - self.after[axis]),
        );
        let y = self.pad(convolve(None, none, none), before, after, 0);
        bias.map_or(y, |bias| y + bias.along(1, y.rank()))
    }

    /// Adds each of the `[batch, channels × kernel, places]` columns to the image that it came from.
    pub(crate) fn fold(&self, columns: Tensor) -> Tensor {
        let [batch, rows, count] = super::sizes_of(columns, "input");
        let (rank, taps) = (self.rank(), self.kernel.product());
        let whole = self.each(|axis| self.sizes[axis] + self.before[axis] + self.after[axis]);
        let mut targets = Tensor::scalar(0, DType::I64);
        for axis in 0..rank {
            let own = self.taps(axis).transpose(0, 1);
            let shape = Dims::from(vec![1; 2 * rank]).with(axis, own.size(0));
            targets = targets * whole[axis] + own.reshape(shape.with(rank + axis, own.size(1)));
        }
        let leading = Dims::from([batch, rows / taps.max(1)]);
        let image = Tensor::full(leading.then([whole.product()]), 0, columns.dtype());
        let columns = columns.reshape(leading.then([taps * count]));
        let image = aten::index_add(image, 2, targets.reshape([taps * count]), columns, 1);
        let (before, after) = (
            self.each(|axis| -self.before[axis]),
            self.each(|axis| -self.after[axis]),
        );
        self.pad(image.reshape(leading.then(whole)), before, after, 0)
    }
}
