//! Relatives of the error function and of the normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::fits::{ERFCX, ERFINV};
use super::wide;
use crate::ops::prelude::*;

/// `erfc(x) exp(x²)`.
pub(crate) fn scaled_erfc(x: Element) -> Element {
    let (x, size) = (wide(x), wide(x).abs());
    let positive = ERFCX[0].at(4.0 / (4.0 + size)) / (1.0 + size);
    x.less(0).select(2.0 * (x * x).exp() - positive, positive)
}

/// `erfinv(x)`, given also `1 - x²`, which the caller can compute without cancellation.
fn invert(x: Element, complement: Element) -> Element {
    let [centre, tail] = &ERFINV;
    let w = -complement.log();
    let ratio = w
        .at_most(centre.high)
        .select(centre.at(w), tail.at(w.log()) * w.sqrt());
    x * complement.equals(0).select(f64::INFINITY, ratio)
}

pub(crate) fn inverse_erf(x: Element) -> Element {
    let x = x.to(x.dtype().or_float().opmath());
    invert(x, (1.0 - x) * (1.0 + x))
}

/// The point below which a standard normal variable lies with probability `p`.
pub(crate) fn normal_quantile(p: Element) -> Element {
    let p = wide(p);
    SQRT_2 * invert(2.0 * p - 1.0, 4.0 * p * (1.0 - p))
}

/// The logarithm of the standard normal distribution function.
pub(crate) fn log_normal_cdf(x: Element) -> Element {
    let t = wide(x) * FRAC_1_SQRT_2;
    t.less(-0.5).select(
        (scaled_erfc(-t) * 0.5).log() - t * t,
        (t.erfc() * -0.5).log1p(),
    )
}
