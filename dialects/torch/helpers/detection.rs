//! Suppressing boxes, pooling regions, and sampling an image at learnt offsets.

use super::products::shared_float_dtype;
use super::window::{Window, spatial};
use super::{Compaction, math, sorted_along, whole_quotient};
use crate::ops::prelude::*;

/// The positions of the boxes, best first, that no better box which is kept overlaps by over `limit`.
pub(crate) fn suppress(boxes: Tensor, scores: Tensor, limit: f64) -> Tensor {
    shared_float_dtype(&[boxes, scores]);
    let count = scores.of_rank(1..=1, "scores").size(0);
    require_same_shape(
        boxes.shape(),
        [count, 4.into()].into(),
        "the boxes and four corners for each score",
    );
    let order = sorted_along(scores, 0, true).1;
    let sides = [0, 1, 2, 3].map(|side| order.map(|row| boxes.at([row.to_index(), side.into()])));
    let area = |[left, top, right, bottom]: [Element; 4]| (right - left) * (bottom - top);
    let kept = repeat(count, &[full([count], true, DType::Bool)], |best, kept| {
        let without_overlaps = || {
            vec![map([count], |other| {
                let [a, b] = [best, other[0]].map(|row| sides.map(|side| side.at([row])));
                let shared = |axis: usize| {
                    (a[axis + 2].minimum(b[axis + 2]) - a[axis].maximum(b[axis])).maximum(0)
                };
                let both = shared(0) * shared(1);
                let overlaps = (both / (area(a) + area(b) - both))
                    .to(DType::F64)
                    .greater(limit);
                kept[0].at(other) & !(overlaps & other[0].greater(best))
            })]
        };
        branch(kept[0].at([best]), without_overlaps, || kept.clone())
    });
    (Compaction::of(kept[0]).positions()).map(|position| order.at([position.to_index()]))
}

/// The largest of some counts, as the size of a loop that serves them all.
fn most(counts: Tensor) -> SymInt {
    let largest = reduce(BinaryOp::Max, Dims::scalar(), counts.shape(), |_, i| {
        counts.at(i)
    });
    largest.item().maximum(0).to_index()
}

/// Boxes in a batch of images, each to be pooled into a grid of bins.
pub(crate) struct Regions {
    images: Tensor,
    /// Each row is an image's number, and the left, top, right and bottom.
    boxes: Tensor,
    scale: f64,
    bins: [SymInt; 2],
}

impl Regions {
    pub(crate) fn new(images: Tensor, boxes: Tensor, scale: f64, bins: [SymInt; 2]) -> Self {
        shared_float_dtype(&[images, boxes]);
        spatial(images.of_rank(4..=4, "input"), 2);
        require_equal(
            boxes.of_rank(2..=2, "rois").size(1),
            5,
            "the given and expected columns of `rois`,",
        );
        Self {
            images,
            boxes: boxes.to_opmath(),
            scale,
            bins,
        }
    }

    fn image(&self, region: SymInt) -> SymInt {
        let number = self.boxes.at([region, 0.into()]);
        number.to(DType::I64).checked(self.images.size(0))
    }

    /// Where a region starts and ends along the height or the width, in pixels.
    fn ends(&self, region: SymInt, axis: usize) -> [Element; 2] {
        [2, 4].map(|column| self.boxes.at([region, (column - axis).into()]) * self.scale)
    }

    /// `roi_align`, with `count` channels, each bin of which reads the image's `channel(index)`.
    pub(crate) fn averages(
        &self,
        samples: i64,
        is_aligned: bool,
        count: SymInt,
        channel: &dyn Fn(Dims) -> SymInt,
    ) -> Tensor {
        let (regions, dtype) = (self.boxes.size(0), self.boxes.dtype());
        let start_and_bin = |region: SymInt, axis: usize| {
            let [start, end] = self
                .ends(region, axis)
                .map(|it| if is_aligned { it - 0.5 } else { it });
            (
                start,
                if is_aligned {
                    end - start
                } else {
                    (end - start).maximum(1)
                } / self.bins[axis],
            )
        };
        let counts = [0, 1].map(|axis| {
            map([regions], |i| match samples {
                1.. => Element::from(samples).to(DType::I64),
                _ => start_and_bin(i[0], axis).1.ceil().to(DType::I64),
            })
        });
        let steps = counts.map(|counts| {
            if samples > 0 {
                samples.into()
            } else {
                most(counts)
            }
        });
        // For each sample along an axis, its place; or -1 if it adds nothing.
        let places = [0, 1].map(|axis| {
            map([regions, self.bins[axis], steps[axis]], |i| {
                let ((start, bin), count) = (start_and_bin(i[0], axis), counts[axis].at([i[0]]));
                let place = start
                    + bin * i[1]
                    + (Element::from(i[2]).to(dtype) + 0.5) * bin / count.to(dtype);
                let size = self.images.size(axis + 2);
                let counts = i[2].less(count) & place.at_least(-1) & place.at_most(size);
                counts.select(place.maximum(0).minimum(size - 1), -1)
            })
        });
        let shape = Dims::from([regions, count]).then(self.bins);
        let sums = reduce(BinaryOp::Add, shape, steps, |i, sample| {
            let [y, x] = [0, 1].map(|axis| places[axis].at([i[0], i[axis + 2], sample[axis]]));
            let plane = Dims::from([self.image(i[0]), channel(i)]);
            let read = |pixel: Dims| {
                let near = |axis: usize| pixel[axis].clamp(0, self.images.size(axis + 2) - 1);
                self.images.at(plane.then([near(0), near(1)]))
            };
            y.minimum(x).less(0).select(0, bilinear([y, x], &read))
        });
        map(shape, |i| {
            let count = (counts[0].at([i[0]]) * counts[1].at([i[0]])).maximum(1);
            (sums.at(i) / count).to(self.images.dtype())
        })
    }

    /// `roi_pool`: each bin's maximum and its place in the plane; 0 and -1 for an empty bin.
    pub(crate) fn maxima(&self) -> (Tensor, Tensor) {
        let (regions, dtype) = (self.boxes.size(0), self.boxes.dtype());
        let edges = |offset: i64, round: fn(Element) -> Element| {
            [0, 1].map(|axis| {
                map([regions, self.bins[axis]], |i| {
                    let nearest = |it: Element| {
                        (it.to(DType::F64) + Element::from(0.5).copysign(it)).to(DType::I64)
                    };
                    let [start, end] = self.ends(i[0], axis).map(nearest);
                    let bin = (end - start + 1i64).maximum(1).to(dtype) / self.bins[axis];
                    (round(bin * (i[1] + offset)).to(DType::I64) + start)
                        .maximum(0)
                        .minimum(self.images.size(axis + 2))
                })
            })
        };
        let (starts, ends) = (edges(0, Element::floor), edges(1, Element::ceil));
        let at = |edges: [Tensor; 2], i: Dims, axis: usize| edges[axis].at([i[0], i[axis + 2]]);
        let initial = |i: Dims| {
            let is_filled =
                at(starts, i, 0).less(at(ends, i, 0)) & at(starts, i, 1).less(at(ends, i, 1));
            [
                is_filled.select(-math::largest(DType::F32), 0.0).to(dtype),
                Element::from(-1).to(DType::I32),
            ]
        };
        let shape = Dims::from([regions, self.images.size(1)]).then(self.bins);
        let steps = [0, 1].map(|axis| most(ends[axis] - starts[axis]));
        let [values, places] = fold(shape, steps, initial, |i, tap, [best, found]| {
            let [y, x] = [0, 1].map(|axis| at(starts, i, axis) + tap[axis]);
            let is_inside = y.less(at(ends, i, 0)) & x.less(at(ends, i, 1));
            let value = is_inside.guard(
                self.images
                    .at([self.image(i[0]), i[1], y.to_index(), x.to_index()]),
                best,
            );
            let wins = value.greater(best);
            [
                wins.select(value, best),
                wins.select(y * self.images.size(3) + x, found),
            ]
        });
        (values.to(self.images.dtype()), places)
    }
}

/// The blend of the four pixels around `place`.
fn bilinear(place: [Element; 2], read: &dyn Fn(Dims) -> Element) -> Element {
    let [y, x] = place.map(|it| it.floor().to_index());
    let [down, right] = place.map(|it| it - it.floor());
    let row = |y: SymInt| read([y, x].into()) * (1.0 - right) + read([y, x + 1].into()) * right;
    row(y) * (1.0 - down) + row(y + 1) * down
}

/// For each channel and tap, as the channels of an image: the input where `offsets` move that tap to.
pub(crate) fn deformed(
    input: Tensor,
    window: Window,
    offsets: Tensor,
    mask: Option<Tensor>,
    groups: SymInt,
) -> Tensor {
    let dtype = shared_float_dtype(&[input, offsets, mask.unwrap_or(input)]);
    let positions = window.positions(spatial(input.of_rank(4..=4, "input"), 2));
    let (batch, taps) = (input.size(0), window.kernel.product());
    let members = whole_quotient(input.size(1), groups, "channels");
    let per_tap = |count: i64| Dims::from([batch, groups * taps * count]).then(positions);
    require_same_shape(
        offsets.shape(),
        per_tap(2),
        "`offset` and two numbers for each tap",
    );
    if let Some(mask) = mask {
        require_same_shape(
            mask.shape(),
            per_tap(1),
            "`mask` and one number for each tap",
        );
    }
    let shape = Dims::from([batch, groups, members])
        .then(window.kernel)
        .then(positions);
    let columns = map(shape, |i| {
        let (tap, position) = (i.tail(4).head(2), i.tail(2));
        let (own, source) = (
            i[1] * taps + tap.flatten(window.kernel),
            window.source(position, tap),
        );
        let place = [0, 1].map(|axis| {
            let offset = offsets.at(Dims::from([i[0], own * 2 + axis]).then(position));
            // Every place further out reads zeros too.
            (offset.to(dtype.opmath()) + source[axis])
                .maximum(-2)
                .minimum(input.size(axis + 2))
        });
        let value = bilinear(place, &|pixel| {
            input.at_or(Dims::from([i[0], i[1] * members + i[2]]).then(pixel), 0)
        });
        mask.map_or(value, |mask| {
            value * mask.at(Dims::from([i[0], own]).then(position))
        })
        .to(dtype)
    });
    columns.reshaped(Dims::from([batch, input.size(1) * taps]).then(positions))
}
