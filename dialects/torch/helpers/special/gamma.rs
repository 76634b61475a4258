//! The gamma function's family. Recurrences move the argument up to where Stirling's series holds.

use std::f64::consts::{PI, TAU};

use super::fits::TEMME;
use super::{first_of, wide};
use crate::ops::helpers::math;
use crate::ops::prelude::*;

/// B₂, B₄, …
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// From here on, those terms give the whole precision of an f64.
const SHIFT: i32 = 10;

/// The sum of `B(2k) / (divisor(2k) x^(2k - 2))` from k = 1.
fn bernoulli_series(x: Element, divisor: fn(f64) -> f64) -> Element {
    let terms = BERNOULLI
        .iter()
        .enumerate()
        .rev()
        .map(|(k, number)| number / divisor(2.0 * (k + 1) as f64));
    (1.0 / (x * x)).polynomial(&terms.collect::<Vec<_>>())
}

/// The sum of `term(x + k)` over the steps that the shift skips.
fn skipped_terms(x: Element, term: impl Fn(Element) -> Element) -> Element {
    (1..SHIFT).fold(term(x), |sum, k| sum + term(x + k))
}

fn is_pole(x: Element) -> Element {
    x.at_most(0) & x.equals(x.floor())
}

/// `πx`, reduced exactly by multiples of π.
fn reduced_angle(x: Element) -> Element {
    PI * (x - x.round_even())
}

fn positive_log_gamma(x: Element) -> Element {
    let is_small = x.less(SHIFT);
    let product = is_small.select((1..SHIFT).fold(x, |product, k| product * (x + k)), 1);
    let z = is_small.select(x + SHIFT, x);
    let stirling = (z - 0.5) * (z.log() - 1.0)
        + (TAU.ln() - 1.0) / 2.0
        + bernoulli_series(z, |n| n * (n - 1.0)) / z;
    (x.equals(1) | x.equals(2)).select(0, stirling - product.log())
}

/// `log |Γ(x)|`.
pub(crate) fn log_gamma(x: Element) -> Element {
    let x = wide(x);
    let positive = positive_log_gamma(x.less(0).select(1.0 - x, x));
    let reflected = PI.ln() - reduced_angle(x).sin().abs().log() - positive;
    first_of(
        [(is_pole(x), f64::INFINITY)],
        x.less(0).select(reflected, positive),
    )
}

pub(crate) fn digamma(x: Element) -> Element {
    let x = wide(x);
    let y = x.less(0).select(1.0 - x, x);
    let z = y + SHIFT;
    let positive =
        z.log() - 0.5 / z - bernoulli_series(z, |n| n) / (z * z) - skipped_terms(y, |y| 1.0 / y);
    let reflected = is_pole(x).select(f64::NAN, positive - PI / reduced_angle(x).tan());
    x.less(0).select(reflected, positive)
}

fn trigamma(x: Element) -> Element {
    let y = x.less(0).select(1.0 - x, x);
    let z = y + SHIFT;
    let positive = (1.0 + (0.5 + bernoulli_series(z, |_| 1.0) / z) / z) / z
        + skipped_terms(y, |y| 1.0 / (y * y));
    // PyTorch does not reduce this angle, so at the negative poles it gives huge, finite values.
    let cosecant = PI / (PI * x).sin();
    x.less(0).select(cosecant * cosecant - positive, positive)
}

/// The derivative of [`digamma`] of this order.
pub(crate) fn polygamma(order: i64, x: Element) -> Element {
    match order {
        ..0 => refuse!("`n` must not be negative, found {order}"),
        0 => digamma(x),
        1 => trigamma(wide(x)),
        _ => {
            let next = order as f64 + 1.0;
            zeta(next.into(), x) * libm::tgamma(next) * if order % 2 == 0 { -1.0 } else { 1.0 }
        }
    }
}

/// By the Euler–Maclaurin formula.
fn positive_zeta(s: Element, q: Element) -> Element {
    let z = q + SHIFT;
    let (mut factor, mut tail) = (s / (2.0 * z), z / (s - 1.0) + 0.5);
    for (k, number) in (1..).zip(BERNOULLI) {
        tail = tail + number * factor;
        factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (z * z * ((2 * k + 1) * (2 * k + 2)));
    }
    let scale = z.powf(-s);
    skipped_terms(q, |q| q.powf(-s))
        + (scale.equals(0) & math::is_finite(z)).select(0, scale * tail)
}

/// Hurwitz's: the sum of `(q + k)^-s` from k = 0.
pub(crate) fn zeta(s: Element, q: Element) -> Element {
    let (s, q) = (wide(s), wide(q));
    let fraction = q - q.floor();
    let positive = positive_zeta(s, q.less(0).select(fraction, q));
    // The terms below zero are, but for their sign, the start of another such sum.
    let below =
        Element::from(-1.0).powf(s) * (positive_zeta(s, q.ceil() - q) - positive_zeta(s, 1.0 - q));
    let edges = [
        (s.equals(1), f64::INFINITY),
        (s.less(1), f64::NAN),
        (is_pole(q), f64::INFINITY),
    ];
    first_of(edges, q.less(0).select(positive + below, positive))
}

/// Up to this `a`, the series and the continued fraction converge within [`STEPS`].
const LARGE: f64 = 200.0;
const STEPS: i64 = 140;

/// The regularised incomplete gamma function: Q(a, x) if `upper`, else P(a, x).
pub(crate) fn incomplete_gamma(a: Tensor, x: Tensor, upper: bool) -> Tensor {
    let dtype = result_type(&[a.into_value(), x.into_value()]);
    if !dtype.is_float() {
        refuse!("expected floats, found {dtype}");
    }
    let [a, x] = math::broadcast([a, x], DType::F64);
    // P's power series and Q's continued fraction, each from its innermost term outward.
    let step = |index: Dims, step: Dims, [series, fraction]: [Element; 2]| {
        let (a, x, k) = (a.at(index), x.at(index), wide((STEPS - step[0]).into()));
        [
            1.0 + series * x / (a + k),
            k * (a - k) / (x - a + 2.0 * k + 1.0 + fraction),
        ]
    };
    let [series, fraction] = fold(a.shape(), [STEPS], |_| [0.0.into(); 2], step);
    map(a.shape(), |index| {
        let (a, x) = (a.at(index), x.at(index));
        let scale = (a * x.log() - x - positive_log_gamma(a)).exp();
        let (p, q) = (
            scale * series.at(index) / a,
            scale / (x - a + 1.0 + fraction.at(index)),
        );
        let (below, above) = if upper { (1.0 - p, q) } else { (p, 1.0 - q) };
        let value = a
            .greater(LARGE)
            .select(temme(a, x, upper), x.less(a + 1.0).select(below, above));
        let (at_start, at_end) = (
            x.equals(0) | a.equals(f64::INFINITY),
            a.equals(0) | x.equals(f64::INFINITY),
        );
        let is_undefined = !(a.at_least(0) & x.at_least(0)) | (at_start & at_end);
        first_of(
            [
                (is_undefined, f64::NAN),
                (at_start, upper.into()),
                (at_end, (!upper).into()),
            ],
            value,
        )
        .to(dtype)
    })
}

/// Temme's expansion for a large `a`.
fn temme(a: Element, x: Element, upper: bool) -> Element {
    let excess = (x - a) / a;
    let exponent = (excess - excess.log1p()).maximum(0);
    // Outside the fits' interval the factor before them underflows.
    let eta = (2.0 * exponent)
        .sqrt()
        .minimum(TEMME[0].high)
        .copysign(excess);
    let terms = TEMME
        .iter()
        .rev()
        .fold(Element::from(0.0), |sum, fit| sum / a + fit.at(eta));
    let sign = if upper { 1.0 } else { -1.0 };
    0.5 * (sign * eta * (0.5 * a).sqrt()).erfc()
        + sign * terms * (-a * exponent).exp() / (TAU * a).sqrt()
}
