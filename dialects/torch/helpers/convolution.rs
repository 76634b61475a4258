//! Convolutions of any rank, as contractions with affine indices and no guards.

use std::ops::Range;

use super::products::shared_dtype;
use super::window::{Window, each, per_axis};
use crate::ops::prelude::*;

/// Runs `convolve` on `input` with a batch dimension, whether or not it came with one.
pub(crate) fn batched(
    input: Tensor,
    rank: usize,
    convolve: impl FnOnce(Tensor) -> Tensor,
) -> Tensor {
    if input.of_rank(rank + 1..=rank + 2, "input").rank() == rank + 2 {
        return convolve(input);
    }
    let result = convolve(input.reshaped(input.shape().inserted(0, 1)));
    result.reshaped(result.shape().without(0))
}

/// A convolution's operands, checked against each other.
#[derive(Clone, Copy)]
pub(crate) struct Convolution {
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    groups: SymInt,
    window: Window,
}

impl Convolution {
    pub(crate) fn new(
        input: Tensor,
        weight: Tensor,
        bias: Option<Tensor>,
        [stride, padding, dilation]: [Dims; 3],
        groups: SymInt,
    ) -> Self {
        if shared_dtype(&[input, weight, bias.unwrap_or(weight)]) == DType::Bool {
            refuse!("bool tensors have no convolution");
        }
        let rank = weight.of_rank(3..=usize::MAX, "weight").rank() - 2;
        input.of_rank(rank + 2..=rank + 2, "input");
        require(groups.at_least(1), "`groups` must be 1 or more");
        require(
            input.size(1).at_least(1),
            "the input must have at least one channel",
        );
        require(
            (weight.size(0) % groups).equals(0),
            format!(
                "a weight of shape {} does not divide into {groups} groups",
                weight.shape()
            ),
        );
        let window = Window::new(rank, [weight.shape().tail(rank), stride, padding, dilation]);
        Self {
            input,
            weight,
            bias,
            groups,
            window,
        }
    }

    /// With the padding that `mode` names: none for "valid", and for "same" what keeps the sizes.
    pub(crate) fn padded_as(mut self, mode: &str) -> Self {
        let window = self.window;
        match mode {
            "valid" => {}
            "same" if window.stride.iter().all(|stride| stride.is(1)) => {
                self.window.before = each(window.rank(), |axis| (window.span(axis) - 1) / 2);
                self.window.after = each(window.rank(), |axis| window.span(axis) / 2);
            }
            "same" => refuse!(
                "the padding \"same\" needs a stride of 1, found {}",
                window.stride
            ),
            _ => refuse!("`padding` must be \"valid\" or \"same\", found {mode:?}"),
        }
        self
    }

    /// The batch, then the group if there are several. Keeping it apart keeps indices affine.
    fn outer(self) -> Dims {
        Dims::from([self.input.size(0), self.groups]).head(if self.groups.is(1) { 1 } else { 2 })
    }

    /// The group at an index that starts as [`outer`](Self::outer) does.
    fn group(self, index: Dims) -> SymInt {
        if self.groups.is(1) {
            0.into()
        } else {
            index[1]
        }
    }

    /// The input among zeros: of these spatial `sizes`, and starting at `before`.
    fn padded(self, before: Dims, sizes: Dims) -> Tensor {
        let rank = sizes.len();
        if before.iter().all(|padding| padding.is(0)) && sizes == self.input.shape().tail(rank) {
            return self.input;
        }
        map(self.input.shape().head(2).then(sizes), |i| {
            self.input.at_or(
                i.head(2)
                    .then(each(rank, |axis| i[axis + 2] - before[axis])),
                0,
            )
        })
    }

    /// The input inside the window's padding.
    fn surrounded(self) -> Tensor {
        let Window { before, after, .. } = self.window;
        self.padded(
            before,
            each(before.len(), |axis| {
                before[axis] + self.input.size(axis + 2) + after[axis]
            }),
        )
    }

    fn with_bias(self, sums: Tensor) -> Tensor {
        let Some(bias) = self.bias else {
            return sums.to(self.input.dtype());
        };
        require_equal(
            bias.of_rank(1..=1, "bias").size(0),
            sums.size(1),
            "the numbers of biases and of output channels",
        );
        map(sums.shape(), |i| {
            (sums.at(i) + bias.at([i[1]])).to(self.input.dtype())
        })
    }

    pub(crate) fn direct(self) -> Tensor {
        let Self {
            input,
            weight,
            groups,
            window,
            ..
        } = self;
        let (rank, sizes) = (window.rank(), input.shape().tail(window.rank()));
        let (filters, channels) = (weight.size(0) / groups, weight.size(1));
        require_equal(
            input.size(1),
            channels * groups,
            "the input's and the weight's channels",
        );
        let positions = window.positions(sizes);
        let padded = self.surrounded();
        let shape = self.outer().then([filters]).then(positions);
        let sums = reduce(
            BinaryOp::Add,
            shape,
            window.kernel.inserted(0, channels),
            |i, k| {
                let (group, filter) = (self.group(i), i[self.outer().len()]);
                let place = window.padded_source(i.tail(rank), k.tail(rank));
                padded.at(Dims::from([i[0], group * channels + k[0]]).then(place))
                    * weight.at(k.inserted(0, group * filters + filter))
            },
        );
        self.with_bias(sums.reshaped(Dims::from([input.size(0), weight.size(0)]).then(positions)))
    }

    /// The gradients by the input and the weight, given that by the result.
    pub(crate) fn gradients(self, by_result: Tensor, output_padding: Option<Dims>) -> [Tensor; 2] {
        let forward = output_padding.map_or_else(|| self.direct(), |extra| self.transposed(extra));
        require_same_shape(
            forward.shape(),
            by_result.shape(),
            "the result and its gradient",
        );
        let input = by_result.to(forward.dtype());
        let backward = Self {
            input,
            bias: None,
            ..self
        };
        match output_padding {
            None => [
                backward.spread(self.input.shape().tail(self.window.rank())),
                self.correlated(input),
            ],
            Some(_) => [
                backward.direct().with_shape(self.input.shape()),
                backward.correlated(self.input),
            ],
        }
    }

    /// For each weight, the sum over the batch and the positions of `factors` times the input under it.
    fn correlated(self, factors: Tensor) -> Tensor {
        let (window, rank) = (self.window, self.window.rank());
        let (filters, channels) = (self.weight.size(0) / self.groups, self.weight.size(1));
        let padded = self.surrounded();
        // The filters come last, as a tile's columns: packing the input would copy it for each tap.
        let shape = Dims::from([self.groups])
            .then(window.kernel)
            .then([channels, filters]);
        let sums = reduce(BinaryOp::Add, shape, factors.shape().without(1), |i, k| {
            let place = window.padded_source(k.tail(rank), i.without(0).head(rank));
            padded.at(Dims::from([k[0], i[0] * channels + i.at(-2)]).then(place))
                * factors.at(k.inserted(1, i[0] * filters + i.at(-1)))
        });
        let grouped = sums.view(
            Dims::from([self.groups, filters, channels]).then(window.kernel),
            |i| i.head(1).then(i.tail(rank)).then([i[2], i[1]]),
        );
        grouped
            .reshaped(self.weight.shape())
            .to(self.weight.dtype())
    }

    pub(crate) fn transposed(self, output_padding: Dims) -> Tensor {
        let (input, window, rank) = (self.input, self.window, self.window.rank());
        let extra = per_axis(output_padding, rank, 0, "output_padding");
        let sizes = each(rank, |axis| {
            let (stride, padding) = (window.stride[axis], window.before[axis]);
            require(
                extra[axis].less(stride.max(window.dilation[axis])),
                "`output_padding` must be smaller than the stride or the dilation",
            );
            let size =
                (input.size(axis + 2) - 1) * stride + window.span(axis) + extra[axis] - padding * 2;
            require(
                size.at_least(1),
                format!("an output size of {size} is too small"),
            );
            size
        });
        self.spread(sizes)
    }

    /// The transposed convolution, with results of these `sizes`. See the note "Phases".
    fn spread(self, sizes: Dims) -> Tensor {
        let Self {
            input,
            weight,
            groups,
            window,
            ..
        } = self;
        let rank = window.rank();
        require_equal(
            input.size(1),
            weight.size(0),
            "the input's and the weight's channels",
        );
        let settings = window
            .kernel
            .then(window.stride)
            .then(window.before)
            .then(window.dilation);
        if !settings
            .iter()
            .all(|it| it.as_constant().is_some_and(|it| it < 1 << 24))
        {
            return self.spread_tap_by_tap(sizes);
        }
        let axes: Vec<Phases> = (0..rank)
            .map(|axis| Phases::new(window, axis, sizes[axis]))
            .collect();
        let padded = self.padded(
            each(rank, |axis| (axes[axis].reach() - axes[axis].first).into()),
            each(rank, |axis| axes[axis].length + axes[axis].reach()),
        );
        let sums = self.phase_sums(padded, &axes, &[]);
        let filters = weight.size(1);
        let interleaved = map(self.outer().then([filters]).then(sizes), |i| {
            let places: Vec<_> = axes
                .iter()
                .zip(i.tail(rank))
                .map(|(axis, at)| axis.locate(at))
                .collect();
            let index = (i
                .head(self.outer().len())
                .then(each(rank, |axis| places[axis].phase)))
            .then([i[self.outer().len()]])
            .then(each(rank, |axis| places[axis].coarse));
            let is_reached = places
                .iter()
                .fold(Element::from(true), |all, place| all & place.is_reached);
            is_reached.guard(sums.at(index), Element::zero(sums.dtype()))
        });
        self.with_bias(
            interleaved.reshaped(Dims::from([input.size(0), filters * groups]).then(sizes)),
        )
    }

    /// As [`spread`](Self::spread), for a window whose phases are not known when compiling.
    fn spread_tap_by_tap(self, sizes: Dims) -> Tensor {
        let (window, rank) = (self.window, sizes.len());
        let (channels, filters) = (self.weight.size(0) / self.groups, self.weight.size(1));
        let shape = Dims::from([self.input.size(0), self.groups, filters]).then(sizes);
        let sums = reduce(
            BinaryOp::Add,
            shape,
            window.kernel.inserted(0, channels),
            |i, k| {
                let (is_reached, place) =
                    window.reaching(i.tail(rank), k.tail(rank), self.input.shape().tail(rank));
                let channel = i[1] * channels + k[0];
                let weight = self
                    .weight
                    .at(Dims::from([channel, i[2]]).then(k.tail(rank)));
                is_reached.guard(
                    self.input.at(Dims::from([i[0], channel]).then(place)) * weight,
                    0,
                )
            },
        );
        self.with_bias(sums.reshaped(shape.without(1).with(1, filters * self.groups)))
    }

    /// The sums `[outer, phases, filter, coarse positions]`, for the `chosen` phases of the first
    /// axes and all phases of the others.
    fn phase_sums(self, padded: Tensor, axes: &[Phases], chosen: &[Range<i64>]) -> Tensor {
        let (rank, outer) = (axes.len(), self.outer().len());
        if let Some(next) = axes.get(chosen.len()) {
            let part = |run| self.phase_sums(padded, axes, &[chosen, &[run]].concat());
            return concat(
                &next.runs().map(part).collect::<Vec<_>>(),
                outer + chosen.len(),
            );
        }
        let (channels, filters) = (self.weight.size(0) / self.groups, self.weight.size(1));
        let phases = each(rank, |axis| (chosen[axis].end - chosen[axis].start).into());
        let taps = each(rank, |axis| axes[axis].taps(chosen[axis].start).into());
        let steps = taps.inserted(0, channels);
        // Taps are reversed here, so that the contraction walks the input forwards.
        let kernels = self.weight.view(
            Dims::from([self.groups])
                .then(phases)
                .then([filters])
                .then(steps),
            |i| {
                let tap = |axis: usize| {
                    let reversed = taps[axis] - 1 - i.tail(rank)[axis];
                    reversed * axes[axis].count + i[axis + 1] + chosen[axis].start
                };
                Dims::from([i[0] * channels + i[rank + 2], i[rank + 1]]).then(each(rank, tap))
            },
        );
        let shape = self
            .outer()
            .then(phases)
            .then([filters])
            .then(each(rank, |axis| axes[axis].length));
        reduce(BinaryOp::Add, shape, steps, |i, k| {
            let place = |axis: usize| {
                i.tail(rank)[axis]
                    + (k[axis + 1] + 1 - taps[axis]) * axes[axis].spacing
                    + axes[axis].reach()
            };
            let kernel = i
                .without_tail(rank)
                .tail(rank + 1)
                .inserted(0, self.group(i));
            padded.at(Dims::from([i[0], self.group(i) * channels + k[0]]).then(each(rank, place)))
                * kernels.at(kernel.then(k))
        })
    }
}

/// One axis of a transposed convolution.
///
/// Note "Phases": input `x` and tap `k` add to the output at `x * stride + k * dilation - padding`.
/// Write `k = phase + t * count`; that place is then `coarse * stride + phase * dilation - padding`
/// with `coarse = x + t * spacing`. So each phase is an ordinary convolution over `coarse`, and no
/// two phases meet. Phases with a tap fewer get their own contraction: a zero weight in its stead
/// would cost time, and would turn an infinite input into NaN.
struct Phases {
    kernel: i64,
    padding: i64,
    /// The greatest common divisor of the stride and the dilation.
    unit: i64,
    /// The stride in units, which is the number of phases.
    count: i64,
    /// The dilation in units.
    spacing: i64,
    /// The inverse of `spacing` modulo `count`.
    inverse: i64,
    /// The first coarse position that the output needs.
    first: i64,
    /// How many coarse positions it needs.
    length: SymInt,
}

/// Where an output position lies among the phases.
struct Place {
    phase: SymInt,
    coarse: SymInt,
    /// False between the multiples of the unit, where no tap lands.
    is_reached: Element,
}

impl Phases {
    fn new(window: Window, axis: usize, output_size: SymInt) -> Self {
        let [kernel, stride, padding, dilation] =
            [window.kernel, window.stride, window.before, window.dilation]
                .map(|values| values[axis].as_constant().expect("the window is static"));
        let (mut unit, mut rest) = (stride, dilation);
        while rest != 0 {
            (unit, rest) = (rest, unit % rest);
        }
        let (count, spacing) = (stride / unit, dilation / unit);
        let inverse = (1..count)
            .find(|candidate| candidate * spacing % count == 1)
            .unwrap_or(1);
        let first = -((count - 1) * dilation - padding).div_euclid(stride);
        let length = (output_size - 1 + padding) / stride - first + 1;
        Self {
            kernel,
            padding,
            unit,
            count,
            spacing,
            inverse,
            first,
            length,
        }
    }

    fn taps(&self, phase: i64) -> i64 {
        (self.kernel - phase + self.count - 1) / self.count
    }

    /// How far before a coarse position its earliest input lies.
    fn reach(&self) -> i64 {
        (self.taps(0) - 1) * self.spacing
    }

    /// The runs of phases that have equally many taps.
    fn runs(&self) -> impl Iterator<Item = Range<i64>> {
        let longer = self.kernel % self.count;
        [0..longer, longer..self.count]
            .into_iter()
            .filter(|run| !run.is_empty())
    }

    fn locate(&self, position: SymInt) -> Place {
        let units = (position + self.padding) / self.unit;
        let phase = units * self.inverse % self.count;
        let coarse = match self.spacing {
            1 => units / self.count,
            _ => (units - phase * self.spacing) / self.count,
        };
        let is_reached = ((position + self.padding) % self.unit).equals(0);
        Place {
            phase,
            coarse: coarse - self.first,
            is_reached,
        }
    }
}
