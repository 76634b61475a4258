//! Resize, one axis at a time: each output position is a weighted sum of a few input positions.

use super::{one_of, reduce, with_length};
use crate::front::passes::onnx::prelude::*;

/// What one axis becomes. Its scale is `stretched / original`, kept apart so that it stays exact.
pub(crate) struct Target {
    axis: usize,
    size: SymInt,
    stretched: Tensor,
    original: Tensor,
}

impl Target {
    fn known_scale(&self) -> Option<f64> {
        Some(self.stretched.known_number()? / self.original.known_number()?)
    }
}

fn real(size: SymInt) -> Tensor {
    Tensor::scalar(size, DType::F64)
}

fn size_from(value: Tensor) -> SymInt {
    value.to(DType::I64).count("a resized length")
}

pub(crate) fn targets(
    x: Tensor,
    axes: &[usize],
    scales: Option<Tensor>,
    sizes: Option<Tensor>,
    policy: &str,
) -> Vec<Target> {
    let sizes = match (scales, sizes) {
        (Some(scales), None) => return scaled(x, axes, scales),
        (None, Some(sizes)) => with_length(sizes.counts("sizes"), axes.len(), "sizes"),
        _ => refuse!("exactly one of `scales` and `sizes` must be given"),
    };
    let own = |(&axis, size): (&usize, SymInt)| {
        let (stretched, original) = if size == x.size(axis) {
            (1.into(), 1.into())
        } else {
            (size, x.size(axis))
        };
        Target {
            axis,
            size,
            stretched: real(stretched),
            original: real(original),
        }
    };
    let mut targets: Vec<Target> = axes.iter().zip(sizes).map(own).collect();
    let policy = one_of(
        policy,
        &["stretch", "not_larger", "not_smaller"],
        "keep_aspect_ratio_policy",
    );
    let scales = targets
        .iter()
        .filter(|_| policy != 0)
        .map(|one| one.stretched / one.original);
    let pick = |a, b| {
        if policy == 1 {
            aten::minimum(a, b)
        } else {
            aten::maximum(a, b)
        }
    };
    if let Some(scale) = scales.reduce(pick) {
        for target in &mut targets {
            target.size = size_from(scale * x.size(target.axis) + 0.5);
            (target.stretched, target.original) = (scale, real(1.into()));
        }
    }
    targets
}

fn scaled(x: Tensor, axes: &[usize], scales: Tensor) -> Vec<Target> {
    require(
        scales.numel().equals(axes.len()),
        format!("`scales` must have {} values", axes.len()),
    );
    let target = |(position, &axis): (usize, &usize)| {
        // The scales are float32, and sizes and coordinates round as they do in that type.
        let stretched = scales.select(0, position);
        let size = match stretched.known_number() {
            Some(scale) if scale.is_nan() || scale <= 0.0 => {
                refuse!("a scale must be positive, found {scale}")
            }
            Some(scale) if scale.fract() == 0.0 && scale < 1e6 => x.size(axis) * scale as i64,
            _ => size_from(stretched * x.size(axis)),
        };
        Target {
            axis,
            size,
            stretched,
            original: Tensor::scalar(1, scales.dtype()),
        }
    };
    axes.iter().enumerate().map(target).collect()
}

#[derive(Default)]
pub(crate) struct Filter {
    pub cubic: f64,
    pub antialias: bool,
    pub excludes_outside: bool,
}

#[derive(Default)]
pub(crate) struct Method<'a> {
    pub mode: &'a str,
    pub transform: &'a str,
    pub rounding: &'a str,
    pub filter: Filter,
    /// The value of a sample that a crop puts outside the input.
    pub outside: f64,
    pub rounds_up_when_shrinking: bool,
}

/// The most taps that are added one by one, and not by a reduction.
const MAX_UNROLLED: i64 = 4;

impl Method<'_> {
    pub(crate) fn apply(&self, x: Tensor, targets: &[Target], roi: Option<Tensor>) -> Tensor {
        let is_nearest = one_of(self.mode, &["nearest", "linear", "cubic"], "mode") == 0;
        let roi = match (self.transform, roi) {
            ("tf_crop_and_resize", None) => refuse!("`roi` is missing"),
            ("tf_crop_and_resize", Some(roi)) => {
                Some(roi.to(DType::F64).reshape([2, targets.len()]))
            }
            _ => None,
        };
        let mut y = if is_nearest { x } else { reduce::real(x) };
        let mut is_outside = None;
        for (position, target) in targets.iter().enumerate() {
            let (axis, length) = (target.axis, x.size(target.axis));
            if target.known_scale() == Some(1.0) && roi.is_none() {
                continue;
            }
            let at = self.coordinates(target, length, roi.map(|roi| roi.select(1, position)));
            y = match is_nearest {
                true => aten::index_select(y, axis, self.nearest(target, at).clamp(0, length - 1)),
                false => self.interpolated(y, target, at),
            };
            if roi.is_some() {
                let own = (at.less(0) | at.greater(length - 1)).along(axis, x.rank());
                is_outside = Some(is_outside.map_or(own, |others| others | own));
            }
        }
        if let Some(is_outside) = is_outside {
            y = is_outside.choose(Tensor::scalar(self.outside, y.dtype()), y);
        }
        if y.dtype() != x.dtype() && !x.dtype().is_float() {
            y = aten::round(y).clamp(
                reduce::limit(x.dtype(), true),
                reduce::limit(x.dtype(), false),
            );
        }
        y.to(x.dtype())
    }

    /// Where in the input each output position lies.
    fn coordinates(&self, target: &Target, length: SymInt, crop: Option<Tensor>) -> Tensor {
        let places = Tensor::range(target.size).to(target.stretched.dtype());
        let unscaled = |x: Tensor| x * target.original / target.stretched;
        let is_single = || Tensor::scalar(target.size, DType::I64).equals(1);
        let corner_to_corner = || places * (length - 1) / (target.size - 1).max(1);
        match (self.transform, crop) {
            (_, Some(crop)) => {
                let (start, end) = (crop.select(0, 0), crop.select(0, 1));
                let spread =
                    is_single().choose(real(length - 1) / 2, corner_to_corner().to(DType::F64));
                start * (length - 1) + spread * (end - start)
            }
            ("asymmetric", _) => unscaled(places),
            ("align_corners", _) => corner_to_corner(),
            ("half_pixel", _) => unscaled(places + 0.5) - 0.5,
            ("tf_half_pixel_for_nn", _) => unscaled(places + 0.5),
            ("pytorch_half_pixel", _) => is_single().choose(0, unscaled(places + 0.5) - 0.5),
            ("half_pixel_symmetric", _) => {
                let covered = unscaled(Tensor::scalar(target.size, places.dtype()));
                unscaled(places + 0.5) - 0.5 + (-covered + length) / 2
            }
            (other, _) => refuse!("the coordinate transformation {other:?} is not known"),
        }
    }

    fn nearest(&self, target: &Target, at: Tensor) -> Tensor {
        let modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];
        let whole = match one_of(self.rounding, &modes, "nearest_mode") {
            _ if self.rounds_up_when_shrinking => {
                (target.stretched.less(target.original)).choose(aten::ceil(at), aten::floor(at))
            }
            0 => aten::ceil(at - 0.5),
            1 => aten::floor(at + 0.5),
            2 => aten::floor(at),
            _ => aten::ceil(at),
        };
        whole.to(DType::I64)
    }

    /// The weight of a sample at each `distance`.
    fn weights(&self, distance: Tensor) -> Tensor {
        if self.mode == "linear" {
            return (-distance + 1).clamp(0, None);
        }
        let a = self.filter.cubic;
        let near = (distance * (a + 2.0) - (a + 3.0)) * distance * distance + 1;
        let far = (((distance - 5) * distance + 8) * distance - 4) * a;
        distance
            .at_most(1)
            .choose(near, distance.less(2).choose(far, 0))
    }

    fn interpolated(&self, x: Tensor, target: &Target, at: Tensor) -> Tensor {
        let (axis, length) = (target.axis, x.size(target.axis));
        // Against aliasing, the filter widens as the axis shrinks.
        let scale = if self.filter.antialias {
            target.known_scale()
        } else {
            Some(1.0)
        };
        let radius = if self.mode == "linear" { 1.0 } else { 2.0 };
        let (narrowing, reach) = match scale.map(|scale| scale.min(1.0)) {
            Some(scale) => (
                Tensor::scalar(scale, DType::F64),
                SymInt::from((radius / scale).ceil().min(1e9) as i64),
            ),
            None => {
                let scale = (target.stretched / target.original).to(DType::F64);
                // An empty result has a scale of zero, and needs no taps.
                let scale = scale.greater(0).choose(scale.clamp(None, 1), 1);
                (
                    scale,
                    size_from(aten::ceil(aten::reciprocal(scale) * radius)),
                )
            }
        };
        let at = at.to(DType::F64).unsqueeze(0);
        let places =
            aten::floor(at).to(DType::I64) + (Tensor::range(reach * 2) - (reach - 1)).unsqueeze(1);
        let mut weights = self.weights(aten::abs(at - places) * narrowing);
        if self.filter.excludes_outside {
            weights = (places.at_least(0) & places.less(length)).choose(weights, 0);
        }
        if self.filter.excludes_outside || self.filter.antialias {
            let total = weights.sum(&[0], true);
            weights = weights / total.equals(0).choose(1, total);
        }
        let (places, weights) = (places.clamp(0, length - 1), weights.to(x.dtype()));
        let Some(taps) = (reach * 2)
            .as_constant()
            .filter(|&taps| taps <= MAX_UNROLLED)
        else {
            let shape = weights.shape().then(vec![1; x.rank() - axis - 1]);
            return (x.take(axis, places) * weights.reshape(shape)).sum(&[axis as i64], false);
        };
        let term = |tap| {
            aten::index_select(x, axis, places.select(0, tap))
                * weights.select(0, tap).along(axis, x.rank())
        };
        (1..taps).fold(term(0), |total, tap| total + term(tap))
    }
}
