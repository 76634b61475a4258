//! Bessel functions of order 0 or 1, and Airy's: a series near zero and another far from it.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_4};

use super::fits::{AIRY, AIRY_WAVE, I_FAR, I_NEAR, J_NEAR, K_FAR, K_NEAR, WAVE_0, WAVE_1, Y_NEAR};
use super::{Fit, wide};
use crate::ops::prelude::*;

/// `x` to the power `order`.
fn raised(x: Element, order: usize) -> Element {
    if order == 0 { 1.0.into() } else { x }
}

/// Odd for order 1 and even for order 0.
fn parity(x: Element, order: usize) -> Element {
    raised(Element::from(1.0).copysign(x), order)
}

/// `I(x) exp(-|x|)`.
pub(crate) fn scaled_bessel_i(order: usize, x: Element) -> Element {
    let (x, size) = (wide(x), wide(x).abs());
    let far = I_FAR[order].at(1.0 / size) / size.sqrt() * parity(x, order);
    size.at_most(8)
        .select(I_NEAR[order].at(size) * raised(x, order), far)
}

pub(crate) fn bessel_i(order: usize, x: Element) -> Element {
    scaled_bessel_i(order, x) * wide(x).abs().exp()
}

/// `K(x)`, times `exp(x)` if `scaled`.
pub(crate) fn bessel_k(order: usize, x: Element, scaled: bool) -> Element {
    let x = wide(x);
    let logarithmic = x.log() * bessel_i(order, x) * if order == 0 { -1.0 } else { 1.0 };
    let near = K_NEAR[order].at(x * x) / raised(x, order) + logarithmic;
    let far = K_FAR[order].at(1.0 / x) / x.sqrt();
    let (near, far) = if scaled {
        (near * x.exp(), far)
    } else {
        (near, far * (-x).exp())
    };
    x.equals(0)
        .select(f64::INFINITY, x.at_most(2).select(near, far))
}

/// The real and imaginary parts of a slowly changing amplitude times `exp(i(x - shift))`.
fn wave([real, imaginary]: &[Fit; 2], x: Element, shift: f64) -> (Element, Element) {
    let (p, q) = (real.at(1.0 / (x * x)), imaginary.at(1.0 / (x * x)) / x);
    // Subtracting the shift from a large x would lose it.
    let cosine = x.cos() * shift.cos() + x.sin() * shift.sin();
    let sine = x.sin() * shift.cos() - x.cos() * shift.sin();
    (p * cosine - q * sine, p * sine + q * cosine)
}

/// `J(x)` and `Y(x)` beyond 8.
fn hankel(order: usize, x: Element) -> (Element, Element) {
    let (j, y) = wave(
        [&WAVE_0, &WAVE_1][order],
        x,
        FRAC_PI_4 * (2 * order + 1) as f64,
    );
    (j / x.sqrt(), y / x.sqrt())
}

fn near_j(order: usize, x: Element) -> Element {
    J_NEAR[order].at(x * x) * raised(x, order)
}

pub(crate) fn bessel_j(order: usize, x: Element) -> Element {
    let x = wide(x);
    x.abs().at_most(8).select(
        near_j(order, x),
        hankel(order, x.abs()).0 * parity(x, order),
    )
}

pub(crate) fn bessel_y(order: usize, x: Element) -> Element {
    let x = wide(x);
    let near = Y_NEAR[order].at(x * x) / raised(x, order) + FRAC_2_PI * x.log() * near_j(order, x);
    x.equals(0).select(
        f64::NEG_INFINITY,
        x.at_most(8).select(near, hankel(order, x).1),
    )
}

pub(crate) fn airy_ai(x: Element) -> Element {
    let x = wide(x);
    let [near, decay] = &AIRY;
    let root = x.abs().sqrt();
    let z = x.abs() * root * (2.0 / 3.0);
    let far = x.less(0).select(
        wave(&AIRY_WAVE, z, FRAC_PI_4).0,
        decay.at(1.0 / z) * (-z).exp(),
    );
    let value = (x.at_least(near.low) & x.at_most(near.high)).select(near.at(x), far / root.sqrt());
    // PyTorch gives no limit at either infinity.
    x.equals(f64::INFINITY).select(f64::NAN, value)
}
