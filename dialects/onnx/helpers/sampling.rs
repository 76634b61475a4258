//! The ops of detection models: sampling images between their pixels, and choosing among boxes.

use super::{Window, one_of, positions, sizes_of};
use crate::front::passes::onnx::prelude::*;

/// The two pixels around each coordinate, with their weights.
fn neighbours(at: Tensor) -> [(Tensor, Tensor); 2] {
    let low = aten::floor(at);
    let (place, fraction) = (low.to(DType::I64), at - low);
    [(place, -fraction + 1), (place + 1, fraction)]
}

/// The four weighted terms of bilinear sampling. `pixel(row, column)` reads the image.
fn corners(rows: Tensor, columns: Tensor, pixel: impl Fn(Tensor, Tensor) -> Tensor) -> Vec<Tensor> {
    let columns = neighbours(columns);
    let terms = |(row, above): (Tensor, Tensor)| {
        columns.map(|(column, beside)| pixel(row, column) * (above * beside))
    };
    neighbours(rows).into_iter().flat_map(terms).collect()
}

/// `[batch, groups, channels, taps, height, width]`: what each tap of a deformable convolution sees.
pub(crate) fn deformed(
    x: Tensor,
    window: &Window,
    offsets: Tensor,
    mask: Option<Tensor>,
    groups: SymInt,
) -> Tensor {
    let [batch, channels, height, width] = sizes_of(x, "X");
    let (kernel, places) = (window.kernel, window.each(|axis| window.places(axis)));
    let shape = Dims::from([batch, groups, 1.into()])
        .then(kernel)
        .then(places);
    let offsets = offsets.reshape(shape.inserted(5, 2));
    let [rows, columns] = [0, 1].map(|axis| {
        let own = Dims::from([1; 4])
            .with(axis, kernel[axis])
            .with(2 + axis, places[axis]);
        let regular = (window.taps(axis) - window.before[axis])
            .transpose(0, 1)
            .reshape(own);
        offsets.select(5, axis) + regular.to(x.dtype())
    });
    let images = x.reshape([batch, groups, channels / groups, height, width]);
    let pixel = |row: Tensor, column: Tensor| {
        let is_inside =
            row.at_least(0) & row.less(height) & column.at_least(0) & column.less(width);
        let mut index: Vec<Tensor> = (0..3)
            .map(|axis| Tensor::range(images.size(axis)).along(axis, 7))
            .collect();
        index.extend([row.clamp(0, height - 1), column.clamp(0, width - 1)]);
        is_inside.choose(aten::index_tensor(images, index), 0)
    };
    let samples = super::combine(&corners(rows, columns, pixel), |a, b| a + b);
    mask.map_or(samples, |mask| samples * mask.reshape(shape))
}

pub(crate) fn on_grid(
    x: Tensor,
    grid: Tensor,
    mode: &str,
    padding: &str,
    aligns_corners: i64,
) -> Tensor {
    let mode = one_of(
        mode.strip_prefix("bi").unwrap_or(mode),
        &["linear", "nearest", "cubic"],
        "mode",
    );
    let padding = one_of(padding, &["zeros", "border", "reflection"], "padding_mode");
    aten::grid_sampler(x.to(grid.dtype()), grid, mode, padding, aligns_corners != 0).to(x.dtype())
}

/// The largest pixel in each bin of each region, which is an image's number and four corners. An empty bin gives 0.
pub(crate) fn largest_in_bins(x: Tensor, regions: Tensor, scale: f64, bins: Dims) -> Tensor {
    let regions = regions.of_rank(2..=2, "rois");
    let corner = |which: usize| {
        let at = regions.select(1, which).along(0, 3) * scale;
        aten::trunc(at + aten::sign(at) * 0.5)
    };
    // `[regions, bins, pixels]` for the rows, and for the columns.
    let [rows, columns] = [0, 1].map(|axis: usize| {
        let (start, bin) = (corner(2 - axis), Tensor::range(bins[axis]).unsqueeze(1));
        let size = (corner(4 - axis) - start + 1).clamp(1, None) / bins[axis];
        let pixel = Tensor::range(x.of_rank(4..=4, "X").size(2 + axis)) - start;
        pixel.at_least(aten::floor(bin * size)) & pixel.less(aten::ceil((bin + 1) * size))
    });
    let largest = |x: Tensor, is_inside: Tensor| {
        let inside = is_inside
            .unsqueeze(1)
            .unsqueeze(1)
            .choose(x.unsqueeze(3), f64::NEG_INFINITY);
        aten::amax(inside, [4], false).transpose(2, 3)
    };
    let images = aten::index_select(x, 0, regions.select(1, 0).to(DType::I64));
    let is_filled = aten::any_dim(rows, 2, true) & aten::any_dim(columns, 2, false).unsqueeze(1);
    is_filled
        .unsqueeze(1)
        .choose(largest(largest(images, columns), rows), 0)
}

/// RoiAlign's regions.
pub(crate) struct Regions {
    /// `[regions, 4]`: left, top, right and bottom, in pixels.
    pub corners: Tensor,
    pub images: Tensor,
    /// Whether a whole coordinate lies between pixels, and not on one.
    pub is_centred: bool,
}

/// The samples of each bin along one axis, as `[regions, bins, samples]`.
struct Samples {
    at: Tensor,
    is_counted: Tensor,
    is_near: Tensor,
}

impl Regions {
    fn samples(&self, side: i64, length: SymInt, bins: SymInt, ratio: i64) -> Samples {
        let edge = |which: i64| self.corners.select(1, which).along(0, 3);
        let (start, extent) = (edge(side), edge(side + 2) - edge(side));
        let (start, extent) = if self.is_centred {
            (start - 0.5, extent)
        } else {
            (start, extent.clamp(1, None))
        };
        let step = extent / bins;
        let (counts, most) = if ratio > 0 {
            (
                Tensor::scalar(ratio, step.dtype()),
                super::positive(ratio, "sampling_ratio"),
            )
        } else {
            let counts = aten::ceil(step);
            let all = aten::cat(
                [
                    counts.reshape([counts.numel()]),
                    Tensor::full([1], 1, step.dtype()),
                ],
                0,
            );
            (
                counts,
                aten::max(all)
                    .to(DType::I64)
                    .count("the number of samples")
                    .max(1),
            )
        };
        let sample = Tensor::range(most).to(step.dtype()).along(2, 3);
        let at = start
            + Tensor::range(bins).along(1, 3) * step
            + (sample + 0.5) * step / counts.clamp(1, None);
        Samples {
            at: at.clamp(0, length - 1),
            is_counted: sample.less(counts).expand(at.shape()),
            is_near: at.at_least(-1) & at.at_most(length),
        }
    }

    pub(crate) fn pool(
        &self,
        x: Tensor,
        bins: [SymInt; 2],
        ratio: i64,
        takes_maximum: bool,
    ) -> Tensor {
        let [_, channels, height, width] = sizes_of(x, "X");
        let (rows, columns) = (
            self.samples(1, height, bins[0], ratio),
            self.samples(0, width, bins[1], ratio),
        );
        // The axes are regions, channels, bin rows, sample rows, bin columns and sample columns.
        let down = |x: Tensor| x.unsqueeze(1).unsqueeze(4).unsqueeze(5);
        let across = |x: Tensor| x.unsqueeze(1).unsqueeze(2).unsqueeze(3);
        let pixel = |row: Tensor, column: Tensor| {
            let (image, channel) = (self.images.along(0, 6), Tensor::range(channels).along(1, 6));
            aten::index_tensor(
                x,
                [
                    image,
                    channel,
                    row.clamp(0, height - 1),
                    column.clamp(0, width - 1),
                ],
            )
        };
        let terms = corners(down(rows.at), across(columns.at), pixel);
        let merge = |a, b| {
            if takes_maximum {
                aten::maximum(a, b)
            } else {
                a + b
            }
        };
        let values =
            (down(rows.is_near) & across(columns.is_near)).choose(super::combine(&terms, merge), 0);
        let is_counted = down(rows.is_counted) & across(columns.is_counted);
        let counts = is_counted.to(values.dtype()).sum(&[3, 5], false);
        let pooled = match takes_maximum {
            true => aten::amax(is_counted.choose(values, f64::NEG_INFINITY), [3, 5], false),
            false => is_counted.choose(values, 0).sum(&[3, 5], false) / counts,
        };
        counts.equals(0).choose(0, pooled)
    }
}

/// The least and the greatest corner of each box, as `[…, 2]`.
pub(crate) struct Boxes([Tensor; 2]);

impl Boxes {
    pub(crate) fn new(boxes: Tensor, is_centred: bool) -> Self {
        let [first, second] = [0, 2].map(|start| boxes.of_rank(3..=3, "boxes").narrow(2, start, 2));
        Self(match is_centred {
            true => [first - second / 2, first + second / 2],
            false => [aten::minimum(first, second), aten::maximum(first, second)],
        })
    }

    fn area(&self) -> Tensor {
        let sides = (self.0[1] - self.0[0]).clamp(0, None);
        sides.select(-1, 0) * sides.select(-1, 1)
    }

    /// Intersection over union.
    fn overlap(&self, other: &Self) -> Tensor {
        let shared = Self([
            aten::maximum(self.0[0], other.0[0]),
            aten::minimum(self.0[1], other.0[1]),
        ])
        .area();
        shared / (self.area() + other.area() - shared)
    }
}

/// NonMaxSuppression: each trip takes, for every image and class, the best box that is left.
pub(crate) fn suppress(
    boxes: Boxes,
    scores: Tensor,
    most: Tensor,
    overlap: Tensor,
    least: Option<Tensor>,
) -> Tensor {
    let [_, _, count] = sizes_of(scores, "scores");
    let trips = most.sizes("max_output_boxes_per_class")[0].clamp(0, count);
    if trips.is(0) {
        return Tensor::full([0, 3], 0, DType::I64);
    }
    let (scores, order) = aten::sort_stable(scores, true, 2, true);
    let images = positions(scores, 0);
    let sorted = Boxes(
        boxes
            .0
            .map(|corner| aten::index_tensor(corner, [images, order])),
    );
    let everything = || Tensor::full(scores.shape(), true, DType::Bool);
    let initial = [
        least.map_or_else(everything, |least| scores.greater(least)),
        !everything(),
    ];
    let (last, _) = repeat(trips, None, &initial, |_, carried| {
        let (is_left, places) = (carried[0], positions(scores, 2));
        let best = aten::amin(is_left.choose(places, count - 1), [2], true);
        let index = [images, positions(scores, 1), best];
        let chosen = Boxes(sorted.0.map(|corner| aten::index_tensor(corner, index)));
        let is_best = places.equals(best) & is_left;
        let is_left = is_left & !is_best & !sorted.overlap(&chosen).greater(overlap);
        Trip {
            proceed: Some(aten::any(is_left)),
            carried: vec![is_left, carried[1] | is_best],
            collected: Vec::new(),
        }
    });
    let found = aten::nonzero(last[1]);
    let [image, class, place] = [0, 1, 2].map(|column| found.select(1, column));
    aten::stack(
        [
            image,
            class,
            aten::index_tensor(order, [image, class, place]),
        ],
        1,
    )
}
