//! `interpolate`: resizes one axis at a time, from small tables of positions and weights.
//!
//! Coordinates are computed in the precision that PyTorch uses, since rounding picks the pixels.

use super::products::shared_float_dtype;
use super::window::{each, per_axis, spatial};
use crate::ops::prelude::*;

/// The slope parameter of the cubic kernel, without and with antialiasing.
pub(crate) const SHARP_CUBIC: f64 = -0.75;
const SMOOTH_CUBIC: f64 = -0.5;

/// Keys' cubic kernel at a `distance` up to 1.
fn cubic_near(distance: Element, slope: f64) -> Element {
    ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0
}

/// Keys' cubic kernel at a `distance` from 1 to 2.
fn cubic_far(distance: Element, slope: f64) -> Element {
    distance.polynomial(&[slope, -5.0 * slope, 8.0 * slope, -4.0 * slope])
}

/// The weights of the four pixels around a point that lies `fraction` past the second.
pub(crate) fn cubic_weights(fraction: Element, slope: f64) -> [Element; 4] {
    let rest = 1.0 - fraction;
    [
        cubic_far(fraction + 1.0, slope),
        cubic_near(fraction, slope),
        cubic_near(rest, slope),
        cubic_far(rest + 1.0, slope),
    ]
}

/// An antialiasing kernel. Its number is its radius in pixels.
#[derive(Clone, Copy)]
pub(crate) enum Filter {
    Triangle = 1,
    Cubic = 2,
    Lanczos = 3,
}

impl Filter {
    fn radius(self) -> f64 {
        f64::from(self as u8)
    }

    fn weight(self, distance: Element) -> Element {
        let sinc = |x: Element| {
            let angle = x * std::f64::consts::PI;
            x.equals(0).select(1.0, angle.sin() / angle)
        };
        let inside = match self {
            Self::Triangle => 1.0 - distance,
            Self::Cubic => distance.less(1).select(
                cubic_near(distance, SMOOTH_CUBIC),
                cubic_far(distance, SMOOTH_CUBIC),
            ),
            Self::Lanczos => sinc(distance) * sinc(distance / self.radius()),
        };
        distance.less(self.radius()).select(inside, 0.0)
    }
}

#[derive(Clone, Copy)]
struct Axis {
    dim: usize,
    from: SymInt,
    to: SymInt,
    /// The factor that the model asked for, which `to / from` only approximates.
    factor: Option<f64>,
}

impl Axis {
    /// Input pixels per output pixel.
    fn step(self, align_corners: bool, dtype: DType) -> Element {
        let ratio =
            |from: SymInt, to: SymInt| Element::from(from).to(dtype) / Element::from(to).to(dtype);
        match self.factor {
            _ if align_corners => self
                .to
                .greater(1)
                .select(ratio(self.from - 1, self.to - 1), Element::zero(dtype)),
            Some(factor) => Element::from(1.0 / factor).to(dtype),
            None => ratio(self.from, self.to),
        }
    }

    /// Where the centre of an output pixel lies among those of the input's.
    fn centre(self, position: SymInt, align_corners: bool, dtype: DType) -> Element {
        let (position, step) = (
            Element::from(position).to(dtype),
            self.step(align_corners, dtype),
        );
        if align_corners {
            step * position
        } else {
            step * (position + 0.5) - 0.5
        }
    }

    /// The pixel at or before `centre`, and how far past it that is.
    fn split(self, centre: Element) -> (Element, Element) {
        let pixel = centre
            .to(DType::F32)
            .floor()
            .to(DType::I64)
            .minimum(self.from - 1);
        (
            pixel,
            (centre - pixel.to(centre.dtype()))
                .maximum(0.0)
                .minimum(1.0),
        )
    }

    /// The whole power of two that the axis grows by, where float and integer division agree.
    fn doubling(self) -> Option<i64> {
        let growth = self.to.exact_div(self.from)?.as_constant()?;
        (growth.count_ones() == 1 && self.factor.is_none_or(|factor| factor == growth as f64))
            .then_some(growth)
    }

    /// The input's pixel nearest to `pixel`.
    fn clamped(self, pixel: Element) -> SymInt {
        pixel.to_index().clamp(0, self.from - 1)
    }

    /// A table with one value for each output position.
    fn table(self, value: &dyn Fn(SymInt) -> Element) -> Tensor {
        map([self.to], |i| value(i[0]))
    }

    /// A weighted sum of a few pixels, which `taps` lists with their weights for each position.
    fn blend(self, input: Tensor, taps: &dyn Fn(SymInt) -> Vec<(Element, Element)>) -> Tensor {
        let tables: Vec<(Tensor, Tensor)> = (0..taps(0.into()).len())
            .map(|tap| {
                (
                    self.table(&|at| self.clamped(taps(at)[tap].0).into()),
                    self.table(&|at| taps(at)[tap].1),
                )
            })
            .collect();
        map(input.shape().with(self.dim, self.to), |i| {
            let term = |(pixels, weights): &(Tensor, Tensor)| {
                let position = [i[self.dim]];
                input.at(i.with(self.dim, pixels.at(position).to_index())) * weights.at(position)
            };
            tables[1..]
                .iter()
                .fold(term(&tables[0]), |sum, tap| sum + term(tap))
        })
    }

    /// A weighted sum of the pixels `starts..ends`, of which `weights` has room for the most.
    fn filter(self, input: Tensor, starts: Tensor, ends: Tensor, weights: Tensor) -> Tensor {
        // A window moves back to fit, so that its pixels are read side by side.
        let longest = weights.size(1);
        let firsts = starts.map(|start| start.minimum(self.from - longest).maximum(0));
        let pixel = |i: Dims| firsts.at([i[0]]) + i[1];
        let is_used = map(weights.shape(), |i| {
            (pixel(i).at_least(starts.at([i[0]])) & pixel(i).less(ends.at([i[0]]))).to(DType::I32)
        });
        let moved = weights.view(weights.shape(), |i| {
            i.with(1, (pixel(i) - starts.at([i[0]])).maximum(0).to_index())
        });
        reduce(
            BinaryOp::Add,
            input.shape().with(self.dim, self.to),
            [longest],
            |i, k| {
                let tap = Dims::from([i[self.dim], k[0]]);
                let term = input.at(i.with(self.dim, pixel(tap).to_index())) * moved.at(tap);
                is_used.at(tap).differs(0).select(term, 0.0)
            },
        )
    }

    fn antialiased(self, input: Tensor, filter: Filter, align_corners: bool) -> Tensor {
        let dtype = input.dtype();
        // Whatever its factor, an axis that keeps its size is left alone.
        let step = self
            .from
            .equals(self.to)
            .select(Element::from(1).to(dtype), self.step(align_corners, dtype));
        let (stretch, centre) = (step.maximum(1.0), |at: SymInt| {
            step * (Element::from(at).to(dtype) + 0.5)
        });
        let support = stretch * filter.radius();
        let edge = |edge: Element| (edge.to(DType::F64) + 0.5).to(DType::I64);
        let starts = self.table(&|at| edge(centre(at) - support).maximum(0));
        let ends = self.table(&|at| edge(centre(at) + support).minimum(self.from));
        let longest = extent(
            (support.ceil().to(DType::I64) * 2i64 + 1i64).minimum(self.from),
            1,
            SymInt::MAX_SIZE,
        );
        let raw = map([self.to, longest], |i| {
            let pixel = starts.at([i[0]]) + i[1];
            let distance = ((pixel.to(dtype) - centre(i[0]) + 0.5) / stretch).abs();
            pixel
                .less(ends.at([i[0]]))
                .select(filter.weight(distance), 0.0)
                .to(dtype)
        });
        let totals = reduce(BinaryOp::Add, [self.to], [longest], |i, k| {
            raw.at(i.then(k))
        });
        let weights = map(raw.shape(), |i| {
            let total = totals.at([i[0]]);
            total.equals(0).select(raw.at(i), raw.at(i) / total)
        });
        self.filter(input, starts, ends, weights)
    }

    /// Shrinks by weighing each pixel by how much of it an output pixel covers.
    fn area_shrunk(self, input: Tensor) -> Tensor {
        /// OpenCV drops a pixel that is covered by no more than this.
        const SLIVER: f64 = 1e-3;

        let step = self.step(false, DType::F64);
        let low = |at: SymInt| step * Element::from(at).to(DType::F64);
        let high = |at: SymInt| (low(at) + step).minimum(self.from);
        let starts = self.table(&|at| (low(at) + SLIVER).floor().to(DType::I64));
        let ends = self.table(&|at| (high(at) - SLIVER).ceil().to(DType::I64));
        let longest = extent(
            (step.ceil().to(DType::I64) + 1i64).minimum(self.from),
            1,
            SymInt::MAX_SIZE,
        );
        let weights = map([self.to, longest], |i| {
            let pixel = (starts.at([i[0]]) + i[1]).to(DType::F64);
            let covered = high(i[0]).minimum(pixel + 1.0) - low(i[0]).maximum(pixel);
            (covered / (high(i[0]) - low(i[0]))).to(DType::F32)
        });
        self.filter(input, starts, ends, weights)
    }

    /// OpenCV's rule for when some axis grows: at most two pixels take part.
    fn area_grown(self, input: Tensor) -> Tensor {
        let float = |size: SymInt| Element::from(size).to(DType::F64);
        let growth = self
            .factor
            .map_or_else(|| float(self.to) / float(self.from), Element::from);
        self.blend(input, &|at| {
            let pixel = (float(at) * (1.0 / growth)).floor();
            let overhang = (float(at + 1) - (pixel + 1.0) * growth).to(DType::F32);
            let fraction = overhang.greater(0).select(overhang - overhang.floor(), 0.0);
            vec![
                (pixel.to(DType::I64), 1.0 - fraction),
                (pixel.to(DType::I64) + 1i64, fraction),
            ]
        })
    }
}

/// A batch of images, and the sizes that they are to take.
pub(crate) struct Resize {
    input: Tensor,
    axes: Vec<Axis>,
}

impl Resize {
    pub(crate) fn new(input: Tensor, sizes: Dims, factors: &[Option<f64>]) -> Self {
        let rank = factors.len();
        let from = spatial(input.of_rank(rank + 2..=rank + 2, "input"), rank);
        if sizes.len() != rank {
            refuse!("`output_size` must have {rank} values, found {sizes}");
        }
        let sizes = per_axis(sizes, rank, 1, "output_size");
        let axis = |axis: usize| Axis {
            dim: axis + 2,
            from: from[axis],
            to: sizes[axis],
            factor: factors[axis].filter(|&factor| factor > 0.0),
        };
        // The innermost axis comes first.
        Self {
            input,
            axes: (0..rank).rev().map(axis).collect(),
        }
    }

    /// From sizes or from factors, whichever is given.
    pub(crate) fn either(
        input: Tensor,
        rank: usize,
        sizes: Option<Dims>,
        factors: Option<Vec<f64>>,
    ) -> Self {
        match (sizes, factors) {
            (Some(sizes), None) => Self::new(input, sizes, &vec![None; rank]),
            (None, Some(factors)) if factors.len() == rank => {
                let from = spatial(input, rank);
                let sizes = each(rank, |axis| scaled(from[axis], factors[axis]));
                Self::new(
                    input,
                    sizes,
                    &factors.into_iter().map(Some).collect::<Vec<_>>(),
                )
            }
            _ => refuse!("expected either `output_size` or `scale_factors`, with {rank} values"),
        }
    }

    /// The same sizes, with the factors that they imply.
    pub(crate) fn by_sizes(mut self) -> Self {
        self.axes.iter_mut().for_each(|axis| axis.factor = None);
        self
    }

    /// As `interpolate` does for its `mode`.
    pub(crate) fn in_mode(&self, mode: &str, align_corners: bool, antialias: bool) -> Tensor {
        match (mode, antialias) {
            ("nearest", false) => self.nearest(),
            ("nearest-exact", false) => self.nearest_exact(),
            ("linear" | "bilinear" | "trilinear", false) => self.linear(align_corners),
            ("bicubic", false) => self.cubic(align_corners),
            ("bilinear", true) => self.antialiased(Filter::Triangle, align_corners),
            ("bicubic", true) => self.antialiased(Filter::Cubic, align_corners),
            ("area", false) => super::pooling::adaptive_average(
                self.input,
                self.axes.iter().rev().map(|axis| axis.to).collect(),
            ),
            _ => refuse!("there is no mode {mode:?} with `antialias` {antialias}"),
        }
    }

    fn pick(&self, pixel: &dyn Fn(Axis, SymInt) -> Element) -> Tensor {
        let resized = |input: Tensor, &axis: &Axis| {
            let shape = input.shape().with(axis.dim, axis.to);
            if let Some(growth) = axis.doubling() {
                return input.view(shape, |i| i.with(axis.dim, i[axis.dim] / growth));
            }
            let pixels = axis.table(&|at| axis.clamped(pixel(axis, at)).into());
            input.view(shape, |i| {
                i.with(axis.dim, pixels.at([i[axis.dim]]).to_index())
            })
        };
        self.axes.iter().fold(self.input, resized)
    }

    /// Whether PyTorch takes its kernel for small images, which picks slightly different pixels.
    fn is_small_image(&self) -> Element {
        match self.axes[..] {
            [width, height] => (width.to + height.to).at_most(128),
            _ => false.into(),
        }
    }

    /// The pixel that holds the point `offset` into the output pixel `at`.
    fn pixel_under(&self, axis: Axis, at: SymInt, offset: f64) -> Element {
        let pixel = |dtype: DType| {
            let place = (Element::from(at).to(dtype) + offset) * axis.step(false, dtype);
            place.to(DType::F32).floor().to(DType::I64)
        };
        self.is_small_image().select(
            pixel(DType::F32),
            pixel(self.input.dtype().or_float().opmath()),
        )
    }

    pub(crate) fn nearest(&self) -> Tensor {
        self.pick(&|axis, at| {
            let ignores_factor =
                |growth: i64| self.is_small_image() & axis.to.equals(axis.from * growth);
            ignores_factor(1).select(
                at,
                ignores_factor(2).select(at / 2, self.pixel_under(axis, at, 0.0)),
            )
        })
    }

    pub(crate) fn nearest_exact(&self) -> Tensor {
        self.pick(&|axis, at| self.pixel_under(axis, at, 0.5))
    }

    fn separably(&self, resized: &dyn Fn(Axis, Tensor) -> Tensor) -> Tensor {
        let dtype = shared_float_dtype(&[self.input]);
        // Whole rows are blended fastest, so the innermost axis goes when there are fewest of them.
        let (shrinking, others): (Vec<Axis>, Vec<Axis>) =
            (self.axes.iter()).partition(|axis| (axis.to + 1).is_at_most(axis.from));
        (shrinking.into_iter().rev().chain(others))
            .fold(self.input.to_opmath(), |input, axis| resized(axis, input))
            .to(dtype)
    }

    pub(crate) fn linear(&self, align_corners: bool) -> Tensor {
        self.separably(&|axis, input| {
            axis.blend(input, &|at| {
                let (pixel, fraction) =
                    axis.split(axis.centre(at, align_corners, input.dtype()).maximum(0.0));
                // Whatever its factor, an axis that keeps its size is left alone.
                let is_kept = axis.from.equals(axis.to);
                let fraction = is_kept.select(Element::zero(input.dtype()), fraction);
                vec![
                    (is_kept.select(at, pixel), 1.0 - fraction),
                    (is_kept.select(at, pixel + 1i64), fraction),
                ]
            })
        })
    }

    pub(crate) fn cubic(&self, align_corners: bool) -> Tensor {
        self.separably(&|axis, input| {
            axis.blend(input, &|at| {
                let (pixel, fraction) = axis.split(axis.centre(at, align_corners, input.dtype()));
                (-1i64..)
                    .map(|offset| pixel + offset)
                    .zip(cubic_weights(fraction, SHARP_CUBIC))
                    .collect()
            })
        })
    }

    pub(crate) fn antialiased(&self, filter: Filter, align_corners: bool) -> Tensor {
        self.separably(&|axis, input| match axis.from == axis.to {
            true => input,
            false => axis.antialiased(input, filter, align_corners),
        })
    }

    /// OpenCV's `INTER_AREA`, whose weights are f32 whatever the image's dtype.
    pub(crate) fn area(&self) -> Tensor {
        let all = |holds: &dyn Fn(&Axis) -> Element| {
            (self.axes.iter()).fold(Element::from(true), |all, axis| all & holds(axis))
        };
        let copied = |axis: Axis, input: Tensor| input.narrowed(axis.dim, 0, axis.to);
        let resized = || {
            branch(
                all(&|axis| axis.step(false, DType::F64).at_least(1)),
                || vec![self.separably(&Axis::area_shrunk)],
                || vec![self.separably(&Axis::area_grown)],
            )
        };
        let is_kept = all(&|axis| axis.from.equals(axis.to));
        branch(is_kept, || vec![self.separably(&copied)], resized)[0]
    }
}

/// `floor(size * factor)`, as a formula in `size` when the product is exact.
fn scaled(size: SymInt, factor: f64) -> SymInt {
    const DENOMINATOR: i64 = 256;

    let numerator = factor * DENOMINATOR as f64;
    if numerator.fract() == 0.0 && (1.0..1e6).contains(&numerator) {
        let shared = (numerator as i64)
            .trailing_zeros()
            .min(DENOMINATOR.trailing_zeros());
        return size * (numerator as i64 >> shared) / (DENOMINATOR >> shared);
    }
    let product = (Element::from(size).to(DType::F64) * factor).to(DType::I64);
    require(
        product.within(SymInt::MAX_SIZE),
        format!("the scale factor {factor} is out of range"),
    );
    extent(product, 0, SymInt::MAX_SIZE)
}
