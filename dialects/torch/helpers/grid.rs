//! Sampling an image or a volume at the coordinates in a grid, and the grids of affine maps.

use super::products::shared_float_dtype;
use super::resize::{SHARP_CUBIC, cubic_weights};
use super::window::spatial;
use crate::ops::prelude::*;

/// More channels share tables of positions and weights, which so few would not repay.
const FEW_CHANNELS: i64 = 2;

/// What lies beyond the input's edge.
#[derive(Clone, Copy, PartialEq)]
enum Beyond {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy)]
struct Axis {
    size: Element,
    beyond: Beyond,
    align_corners: bool,
    /// PyTorch's kernels for images and for volumes treat coordinates that are not finite differently.
    in_volume: bool,
}

impl Axis {
    /// From the grid's range of -1 to 1, into pixels.
    fn in_pixels(self, coordinate: Element) -> Element {
        match self.align_corners {
            true => (coordinate + 1.0) * ((self.size - 1.0) * 0.5),
            false => (coordinate + 1.0) * (self.size * 0.5) - 0.5,
        }
    }

    /// Brings a place inside the input, unless zeros lie beyond it.
    fn confined(self, place: Element) -> Element {
        let place = match self.beyond {
            Beyond::Zeros => return place,
            Beyond::Border => place,
            Beyond::Reflection => {
                let (low, span) = if self.align_corners {
                    (0.0, self.size - 1.0)
                } else {
                    (-0.5, self.size)
                };
                let within_period = (place - low).abs() % (span * 2.0);
                within_period.minimum(span * 2.0 - within_period) + low
            }
        };
        // A NaN goes to one end, which also covers the empty span of a lone pixel.
        let last = self.size - 1.0;
        let end = if self.in_volume { last } else { 0.0.into() };
        place.is_nan().select(end, place.maximum(0.0).minimum(last))
    }

    /// The pixels that `mode` blends at `coordinate`, with their weights.
    fn taps(self, coordinate: Element, mode: i64) -> Vec<(Element, Element)> {
        let place = self.in_pixels(coordinate);
        match mode {
            0 => {
                let place = self.confined(place);
                let fraction = place - place.floor();
                let tap = |pixel: Element, weight: Element| match self.in_volume {
                    true => (pixel, pixel.within(self.size).select(weight, 0.0)),
                    false => (pixel, weight),
                };
                vec![
                    tap(place.floor(), 1.0 - fraction),
                    tap(place.floor() + 1.0, fraction),
                ]
            }
            1 => vec![(self.confined(place).round_even(), 1.0.into())],
            _ => {
                let pixels =
                    [-1.0, 0.0, 1.0, 2.0].map(|offset| self.confined(place.floor() + offset));
                pixels
                    .into_iter()
                    .zip(cubic_weights(place - place.floor(), SHARP_CUBIC))
                    .collect()
            }
        }
    }
}

/// Every choice of one tap for each axis: its position in a plane of these `sizes`, or -1 if it
/// lies outside, and its weight.
fn corners(sizes: Dims, taps: &[Vec<(Element, Element)>]) -> Vec<(Element, Element)> {
    let dtype = if sizes.product().is_at_most(1 << 24) {
        DType::I32
    } else {
        DType::I64
    };
    let mut corners = vec![(Element::zero(dtype), Element::from(1))];
    for (size, taps) in sizes.into_iter().zip(taps) {
        let joined = |&(position, weight): &(Element, Element)| {
            taps.iter().map(move |&(pixel, own)| {
                let pixel = pixel
                    .within(size)
                    .select(pixel, -1)
                    .to(dtype)
                    .minimum(size - 1);
                let is_inside = (position | pixel).at_least(0);
                (is_inside.select(position * size + pixel, -1), weight * own)
            })
        };
        corners = corners.iter().flat_map(joined).collect();
    }
    corners
}

/// `grid_sample`. The modes are ATen's numbers: bilinear, nearest, bicubic; zeros, border, reflection.
pub(crate) fn sample(
    input: Tensor,
    grid: Tensor,
    mode: i64,
    padding_mode: i64,
    align_corners: bool,
) -> Tensor {
    let (dtype, rank) = (shared_float_dtype(&[input, grid]), input.rank() - 2);
    let sizes = spatial(input, rank);
    let batch = require_equal(
        input.size(0),
        grid.of_rank(rank + 2..=rank + 2, "grid").size(0),
        "batch sizes",
    );
    require_equal(
        grid.size(-1),
        rank,
        "the numbers of coordinates and of spatial dimensions",
    );
    if !(0..=2).contains(&mode) {
        refuse!("`interpolation_mode` must be 0, 1 or 2, found {mode}");
    }
    let beyond = match padding_mode {
        0 => Beyond::Zeros,
        1 => Beyond::Border,
        2 => Beyond::Reflection,
        _ => refuse!("`padding_mode` must be 0, 1 or 2, found {padding_mode}"),
    };
    let points = Dims::from([batch]).then(grid.shape().without(-1).tail(rank));
    let corners = |point: Dims| {
        let taps = |(axis, size): (usize, SymInt)| {
            // A grid lists the innermost axis first.
            let coordinate = grid.at(point.then([rank - 1 - axis])).to(dtype.opmath());
            Axis {
                size: Element::from(size).to(dtype.opmath()),
                beyond,
                align_corners,
                in_volume: rank == 3,
            }
            .taps(coordinate, mode)
        };
        corners(
            sizes,
            &sizes.into_iter().enumerate().map(taps).collect::<Vec<_>>(),
        )
    };
    let planes = input.reshaped(input.shape().head(2).then([sizes.product()]));
    let term = |i: Dims, (position, weight): (Element, Element)| {
        let value = planes.at(i.head(2).then([position.maximum(0).to_index()]));
        position.less(0).select(0, value.to(dtype.opmath())) * weight
    };
    let shape = points.inserted(1, input.size(1));
    if input.size(1).is_at_most(FEW_CHANNELS) {
        return map(shape, |i| {
            let terms = corners(i.without(1))
                .into_iter()
                .map(|corner| term(i, corner));
            terms
                .reduce(|sum, term| sum + term)
                .expect("there is a corner")
                .to(dtype)
        });
    }
    let count = corners(vec![0; points.len()].into()).len();
    let table = |part: &dyn Fn((Element, Element)) -> Element| {
        map(points.inserted(1, count), |i| {
            let values = corners(i.without(1)).into_iter().map(part).enumerate();
            let chosen = values
                .reduce(|(_, earlier), (at, value)| (at, i[1].equals(at).select(value, earlier)));
            chosen.expect("there is a corner").1
        })
    };
    let positions = table(&|corner| corner.0);
    let weights = table(&|corner| corner.1.to(dtype.opmath()));
    let sums = reduce(BinaryOp::Add, shape, [count], |i, corner| {
        let at = i.with(1, corner[0]);
        term(i, (positions.at(at), weights.at(at)))
    });
    sums.to(dtype)
}

/// `affine_grid`: where `theta` sends the centre of each pixel of a tensor of this `shape`.
pub(crate) fn affine(theta: Tensor, shape: Dims, align_corners: bool) -> Tensor {
    let dtype = shared_float_dtype(&[theta]);
    if !(4..=5).contains(&shape.len()) {
        refuse!("`size` must have 4 or 5 values, found {shape}");
    }
    let rank = shape.len() - 2;
    require_same_shape(
        theta.shape(),
        shape.head(1).then([rank, rank + 1]),
        "`theta` and the maps of the batch",
    );
    map(shape.without(1).then([rank]), |i| {
        let entry = |column: usize| theta.at(Dims::from([i[0], i.at(-1), column.into()]));
        let term = |column: usize| {
            let (position, size) = (i[rank - column], shape[rank + 1 - column]);
            let span = if align_corners {
                (size - 1).max(1)
            } else {
                size
            };
            let centre = Element::from(position * 2 + 1 - size).to(dtype.opmath()) / span;
            entry(column) * centre.to(dtype)
        };
        ((1..rank).fold(term(0), |sum, column| sum + term(column)) + entry(rank)).to(dtype)
    })
}
