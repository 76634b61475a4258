//! The common f32 functions, from minimax fits of the relative error.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, LOG10_E, PI};

use opsmith_runtime::DType::{F32, F64, I32, I64};

use crate::loops::{BinaryOp, Element, Kind, UnaryOp};

/// Adding this to a small f32 rounds it to an integer, which the low bits of the sum then hold.
const ROUNDER: f64 = 12_582_912.0;
/// The same for an f64.
pub(super) const WIDE_ROUNDER: f64 = 6_755_399_441_055_744.0;
/// ln 2 to nine bits, so that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_359_375;

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP: [f64; 5] = [
    0.001_381_460_23,
    0.008_368_715_64,
    0.041_668_389,
    0.166_665_211,
    0.499_999_94,
];
/// `(log(1 + f) - f) / f²` for `|f| <= 1/3`.
const LOG: [f64; 9] = [
    -0.129_489_571,
    0.140_047_58,
    -0.121_671_557,
    0.140_011_609,
    -0.166_823_059,
    0.200_107_47,
    -0.249_997_169,
    0.333_332_092,
    -0.5,
];
/// `(sin(r) / r - 1) / r²` in `r²`, for `|r| <= π/2`.
const SIN: [f64; 5] = [
    -2.388_658_69e-8,
    2.752_525_46e-6,
    -0.000_198_408_656,
    0.008_333_330_97,
    -0.166_666_672,
];
/// `erfc(x) * exp(x²) / t` in `t - 1/2`, where `t` is `2 / (2 + x)` and `0 <= x <= 10.1`.
const ERFC: [f64; 9] = [
    -0.059_097_919_6,
    0.048_324_894_2,
    0.095_328_725_9,
    -0.103_000_596,
    -0.171_868_056,
    0.145_740_911,
    0.558_939_219,
    0.687_160_969,
    0.510_791_361,
];
/// `f(x) / x` as a ratio of polynomials in `x²`, up to the `x` where `f` rounds to one.
const TANH: (f64, &[f64], &[f64]) = (
    9.02,
    &[
        1.331_911_65e-8,
        2.058_351_67e-5,
        0.003_494_036_85,
        0.133_797_199,
        1.0,
    ],
    &[
        7.762_038_76e-7,
        0.000_328_309_63,
        0.025_871_081_3,
        0.467_130_363,
        1.0,
    ],
);
const ERF: (f64, &[f64], &[f64]) = (
    3.92,
    &[
        2.050_087_46e-6,
        0.000_284_883_456,
        0.003_765_637_29,
        0.052_748_788_1,
        0.190_406_904,
        1.128_379_11,
    ],
    &[
        3.809_175_54e-5,
        0.001_162_540_98,
        0.014_969_256_7,
        0.114_109_3,
        0.502_076_447,
        1.0,
    ],
);

pub(super) fn expand(element: Element) -> Option<Element> {
    Some(match element.kind() {
        _ if element.dtype() != F32 => return None,
        Kind::Unary(UnaryOp::Exp, x) => exp(x),
        Kind::Unary(UnaryOp::Expm1, x) => x
            .abs()
            .less(LN_2 / 2.0)
            .select(small_expm1(x).copysign(x), exp(x) - 1.0),
        Kind::Unary(UnaryOp::Log, x) => log(x),
        Kind::Unary(UnaryOp::Log1p, x) => log1p(x),
        Kind::Unary(UnaryOp::Log2, x) => {
            logarithm(x, |exponent, rest| rest.multiply_add(LOG2_E, exponent))
        }
        Kind::Unary(UnaryOp::Log10, x) => logarithm(x, |exponent, rest| {
            ((exponent.to(F64) * LN_2 + rest) * LOG10_E).to(F32)
        }),
        // An f32 to the power of an f64, rounded to f32.
        Kind::Cast(wide)
            if let Kind::Binary(BinaryOp::Power, base, exponent) = wide.kind()
                && let Kind::Cast(base) = base.kind()
                && base.dtype() == F32 =>
        {
            power(base, exponent, element)
        }
        Kind::Unary(UnaryOp::Tanh, x) => saturating(x, TANH),
        Kind::Unary(UnaryOp::Erf, x) => saturating(x, ERF),
        Kind::Unary(UnaryOp::Erfc, x) => erfc(x),
        Kind::Unary(UnaryOp::Sin, x) => {
            is_huge(x).guard(element, x.equals(0.0).select(x, sine(x, 0.0)))
        }
        Kind::Unary(UnaryOp::Cos, x) => is_huge(x).guard(element, sine(x, 0.5)),
        Kind::Binary(BinaryOp::Power, base, exponent) => power(base, exponent, element),
        Kind::Binary(BinaryOp::Remainder, dividend, divisor) => {
            remainder(dividend, divisor, element)
        }
        _ => return None,
    })
}

/// C's `fmod`. In f64 every step is exact while the quotient is small, and libm takes the rest.
fn remainder(dividend: Element, divisor: Element, exact: Element) -> Element {
    let (x, y) = (dividend.to(F64), divisor.to(F64));
    let quotient = (x / y).trunc();
    let is_usual = quotient.abs().less(2f64.powi(28)) & y.abs().less(f64::INFINITY);
    (!is_usual).guard(exact, (x - quotient * y).to(F32).copysign(dividend))
}

fn small_expm1(r: Element) -> Element {
    r.polynomial(&EXP).multiply_add(r * r, r)
}

fn exp(x: Element) -> Element {
    // Masked scores are hugely negative, and a product that underflows is very slow on x86.
    let vanishes = x.less(-103.98);
    let x = vanishes.select(0.0, x.minimum(89.0));
    let rounded = x.multiply_add(LOG2_E, ROUNDER);
    let count = rounded - ROUNDER;
    let reduced = count.multiply_add(LN_2_HIGH - LN_2, count.multiply_add(-LN_2_HIGH, x));
    vanishes.select(0.0, scaled(small_expm1(reduced) + 1.0, rounded))
}

/// `value * 2^n`, where `rounded` is `n + ROUNDER`. Two steps reach subnormals and infinity.
fn scaled(value: Element, rounded: Element) -> Element {
    let biased = rounded.bitcast(I32) + 2 * 127;
    let half = biased >> 1;
    value * (half << 23).bitcast(F32) * ((biased - half) << 23).bitcast(F32)
}

/// A positive, finite `x` as `2^exponent * mantissa`, with the mantissa in `2/3..4/3`.
fn decompose(x: Element) -> (Element, Element) {
    let is_subnormal = x.less(f64::from(f32::MIN_POSITIVE));
    let bits = is_subnormal.select(x * 2f64.powi(24), x).bitcast(I32);
    let exponent = (bits - i64::from((2.0f32 / 3.0).to_bits())) >> 23;
    (
        is_subnormal.select(exponent - 24, exponent).to(F32),
        (bits - (exponent << 23)).bitcast(F32),
    )
}

/// `combine` gets the exponent and the natural logarithm of the mantissa.
fn logarithm(x: Element, combine: fn(Element, Element) -> Element) -> Element {
    let (exponent, mantissa) = decompose(x);
    let offset = mantissa - 1.0;
    let finite = combine(
        exponent,
        offset
            .polynomial(&LOG)
            .multiply_add(offset * offset, offset),
    );
    let special = x
        .equals(0.0)
        .select(f64::NEG_INFINITY, x.less(0.0).select(f64::NAN, x));
    (x.greater(0.0) & x.less(f64::INFINITY)).select(finite, special)
}

fn log(x: Element) -> Element {
    logarithm(x, |exponent, rest| {
        exponent.multiply_add(LN_2_HIGH, exponent.multiply_add(LN_2 - LN_2_HIGH, rest))
    })
}

/// Adds back, to first order, what rounding `1 + x` lost.
fn log1p(x: Element) -> Element {
    let sum = x + 1.0;
    let correction = (sum.greater(0.0) & x.less(1e7)).select((x - (sum - 1.0)) / sum, 0.0);
    sum.equals(1.0).select(x, log(sum) + correction)
}

fn saturating(x: Element, (limit, numerator, denominator): (f64, &[f64], &[f64])) -> Element {
    let square = x * x;
    let ratio = x * square.polynomial(numerator) / square.polynomial(denominator);
    square
        .greater(limit * limit)
        .select(x, ratio)
        .minimum(1.0)
        .maximum(-1.0)
}

/// `erfc(x) * exp(x²)` for `0 <= x <= 10.1`.
pub(crate) fn scaled_erfc(x: Element) -> Element {
    let shrunk = 2.0 / (x + 2.0);
    (shrunk - 0.5).polynomial(&ERFC) * shrunk
}

fn erfc(x: Element) -> Element {
    let size = x.abs().minimum(10.1);
    // The square of twelve bits is exact. The error of a rounded one would grow a hundredfold.
    let high = (size.bitcast(I32) & -4096).bitcast(F32);
    let correction = small_expm1((high - size) * (high + size));
    let factor = scaled_erfc(size);
    let tail = factor.multiply_add(correction, factor) * exp(-(high * high));
    let value = x.less(0.0).select(2.0 - tail, tail);
    x.equals(0.0).select(1.0, value)
}

/// Beyond this, f64 does not hold enough of π, and libm takes over.
fn is_huge(x: Element) -> Element {
    x.abs().greater(65_536.0)
}

/// `sin(x + phase * π)`.
fn sine(x: Element, phase: f64) -> Element {
    const PI_HIGH: f64 = 3.141_592_651_605_606;
    const PI_LOW: f64 = 1.984_187_159_361_081e-9;
    let wide = x.to(F64);
    let rounded = wide.multiply_add(FRAC_1_PI, phase) + WIDE_ROUNDER;
    let turns = (rounded - WIDE_ROUNDER) - phase;
    debug_assert!((PI_HIGH + PI_LOW - PI).abs() < 1e-15);
    let reduced = turns
        .multiply_add(-PI_LOW, turns.multiply_add(-PI_HIGH, wide))
        .to(F32);
    let square = reduced * reduced;
    let value = square
        .polynomial(&SIN)
        .multiply_add(square * reduced, reduced)
        .minimum(1.0)
        .maximum(-1.0);
    (value.bitcast(I32) ^ (rounded.bitcast(I64).to(I32) << 31)).bitcast(F32)
}

/// `2^(exponent * log2(base))` in f64, so that a power that f32 can hold is exact. libm takes the
/// special cases.
fn power(base: Element, exponent: Element, exact: Element) -> Element {
    let (whole, mantissa) = decompose(base);
    let ratio = (mantissa.to(F64) - 1.0) / (mantissa.to(F64) + 1.0);
    let series = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].map(|odd| 2.0 * LOG2_E / odd);
    let scale = ((ratio * ratio).polynomial(&series) * ratio + whole) * exponent;
    let count = scale.round_even();
    let taylor = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
        .map(|degree| (1..=degree).map(|k| LN_2 / f64::from(k)).product());
    let fraction = (scale - count).polynomial(&taylor);
    let value = scaled(fraction.to(F32), count.to(F32) + ROUNDER);
    let is_ordinary = base.greater(0.0) & base.less(f64::INFINITY) & scale.abs().less(160.0);
    (!is_ordinary).guard(exact, value)
}
