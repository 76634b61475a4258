//! Every function in f64, from series whose coefficients are worked out here.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, PI};

use opsmith_runtime::DType::{F64, I32, I64};

use super::series::{factorial, integer, leading, series};
use super::trigonometry::{angle, of_any_angle};
use crate::loops::{BinaryOp, Element, Kind, UnaryOp};

/// ln 2 to 21 bits, so that its product with an exponent is exact, and the rest of it.
const LN_2_HIGH: f64 = leading(LN_2, 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
/// What `LOG10_E` lacks.
const LOG10_E_LOW: f64 = 1.098_319_650_216_765e-17;

pub(super) fn expand(element: Element) -> Element {
    let dtype = element.dtype();
    let wide = match element.kind() {
        _ if !dtype.is_float() => return element,
        Kind::Unary(op, x) => match unary(op) {
            Some(function) => function(x.to(F64)),
            None => return element,
        },
        Kind::Binary(BinaryOp::Power, x, y) => power(x.to(F64), y.to(F64)),
        Kind::Binary(BinaryOp::Atan2, y, x) => angle(y.to(F64), x.to(F64)),
        Kind::Binary(BinaryOp::Remainder, x, y) => remainder(x.to(F64), y.to(F64)),
        _ => return element,
    };
    wide.to(dtype)
}

fn unary(op: UnaryOp) -> Option<fn(Element) -> Element> {
    use UnaryOp::*;
    Some(match op {
        Negate | Abs | Not | Floor | Ceil | Trunc | RoundEven | Sqrt => return None,
        Exp => exp,
        Expm1 => expm1,
        Log => log,
        Log1p => log1p,
        Log2 => |x| {
            let (exponent, [high, low]) = split_logarithm(x);
            if_ordinary(x, (high + low) * LOG2_E + exponent)
        },
        Log10 => |x| {
            let [high, low] = long_logarithm(x);
            let [product, error] = exact_product(high, LOG10_E.into());
            if_ordinary(x, product + (error + low * LOG10_E + high * LOG10_E_LOW))
        },
        Sin => |x| of_any_angle(Sin, x),
        Cos => |x| of_any_angle(Cos, x),
        Tan => |x| of_any_angle(Tan, x),
        Asin => |x| angle(x, ((1.0 - x) * (1.0 + x)).sqrt()),
        Acos => |x| angle(((1.0 - x) * (1.0 + x)).sqrt(), x),
        Atan => |x| angle(x, 1.0.into()),
        Sinh => |x| hyperbolic(x, |grown| grown + grown / (grown + 1.0)).copysign(x),
        Cosh => |x| hyperbolic(x, |grown| grown * grown / (grown + 1.0) + 2.0),
        Tanh => |x| {
            let grown = expm1(x.abs().minimum(20.0) * 2.0);
            (grown / (grown + 2.0)).copysign(x)
        },
        Asinh => |x| {
            let excess = x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt());
            area(x.abs(), excess).copysign(x)
        },
        Acosh => |x| {
            let excess = (x - 1.0) + ((x - 1.0) * (x + 1.0)).sqrt();
            x.less(1.0).select(f64::NAN, area(x, excess))
        },
        Atanh => |x| (log1p(x.abs() * 2.0 / (1.0 - x.abs())) * 0.5).copysign(x),
        Erf => |x| {
            let far = (1.0 - far_erfc(x.abs())).copysign(x);
            x.abs().less(0.5).select(near_erf(x), far)
        },
        Erfc => |x| {
            let tail = far_erfc(x.abs());
            let far = x.less(0.0).select(2.0 - tail, tail);
            x.abs().less(0.5).select(1.0 - near_erf(x), far)
        },
    })
}

/// `value * 2^exponent`. Two steps reach subnormals and infinity.
fn scale(value: Element, exponent: Element) -> Element {
    let power = |exponent: Element| ((exponent + 1023) << 52).bitcast(F64);
    value * power(exponent >> 1) * power(exponent - (exponent >> 1))
}

/// The rounded product, and what the rounding lost.
fn exact_product(a: Element, b: Element) -> [Element; 2] {
    let [a_high, b_high] = [a, b].map(|x| (x.bitcast(I64) & (-1_i64 << 27)).bitcast(F64));
    let (a_low, b_low, product) = (a - a_high, b - b_high, a * b);
    let error = (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low;
    [product, error]
}

/// The rounded sum, and what the rounding lost. `large` is zero or the larger.
fn exact_sum(large: Element, small: Element) -> [Element; 2] {
    let sum = large + small;
    [sum, (large - sum) + small]
}

/// For `|x| <= ln(2) / 2`.
fn small_expm1(x: Element) -> Element {
    series(x, 13, |n| 1.0 / factorial(n + 2)) * (x * x) + x
}

/// `exp(x + tail)`, where `tail` is below the last place of `x`.
fn long_exp(x: Element, tail: Element) -> Element {
    let x = x.minimum(710.0).maximum(-746.0);
    let count = (x * LOG2_E).round_even();
    let reduced = (x - count * LN_2_HIGH) + (tail - count * LN_2_LOW);
    scale(small_expm1(reduced) + 1.0, integer(count))
}

fn exp(x: Element) -> Element {
    long_exp(x, 0.0.into())
}

fn expm1(x: Element) -> Element {
    let is_small = x.abs().less(LN_2 / 2.0);
    is_small.select(small_expm1(x).copysign(x), exp(x) - 1.0)
}

/// For a positive, finite `x`: its binary exponent, and the logarithm of the rest in two parts.
fn split_logarithm(x: Element) -> (Element, [Element; 2]) {
    let is_subnormal = x.less(f64::MIN_POSITIVE);
    let bits = is_subnormal.select(x * 2f64.powi(54), x).bitcast(I64);
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let offset = (bits - (exponent << 52)).bitcast(F64) - 1.0;
    // log(1 + f) is 2 atanh(f / (2 + f)).
    let [divisor, divisor_low] = exact_sum(2.0.into(), offset);
    let ratio = offset / divisor;
    let [product, error] = exact_product(ratio, divisor);
    let ratio_low = ((offset - product) - error - ratio * divisor_low) / divisor;
    let square = ratio * ratio;
    let rest = series(square, 12, |n| 2.0 / f64::from(2 * n + 3)) * square * ratio;
    (
        is_subnormal.select(exponent - 54, exponent).to(I32).to(F64),
        exact_sum(ratio * 2.0, ratio_low * (square * 2.0 + 2.0) + rest),
    )
}

/// The logarithm of a positive, finite `x` to about 58 bits, as a sum.
fn long_logarithm(x: Element) -> [Element; 2] {
    let (exponent, [high, low]) = split_logarithm(x);
    let [sum, error] = exact_sum(exponent * LN_2_HIGH, high);
    exact_sum(sum, error + low + exponent * LN_2_LOW)
}

/// `value` where `x` is positive and finite, else what any logarithm gives.
fn if_ordinary(x: Element, value: Element) -> Element {
    let special = (x.equals(0.0)).select(f64::NEG_INFINITY, x.less(0.0).select(f64::NAN, x));
    (x.greater(0.0) & x.less(f64::INFINITY)).select(value, special)
}

fn log(x: Element) -> Element {
    if_ordinary(x, long_logarithm(x)[0])
}

fn log1p(x: Element) -> Element {
    let sum = x + 1.0;
    let lost = (sum.greater(0.0) & x.less(1e15)).select((x - (sum - 1.0)) / sum, 0.0);
    sum.equals(1.0).select(x, log(sum) + lost)
}

fn power(base: Element, exponent: Element) -> Element {
    let magnitude = base.abs();
    let [high, low] = long_logarithm(magnitude);
    let [product, error] = exact_product(if_ordinary(magnitude, high), exponent);
    let tail = (product.abs().less(750.0)).select(error + low * exponent, 0.0);
    let is_unit = magnitude.equals(1.0) & !exponent.is_nan();
    let value = is_unit.select(1.0, long_exp(product, tail));
    let is_whole = exponent.floor().equals(exponent);
    let is_odd = is_whole & ((exponent * 0.5).floor() * 2.0).differs(exponent);
    let is_complex = base.less(0.0) & base.greater(f64::NEG_INFINITY) & !is_whole;
    let value = is_complex.select(f64::NAN, is_odd.select(value.copysign(base), value));
    (base.equals(1.0) | exponent.equals(0.0)).select(1.0, value)
}

/// Half of `doubled(exp(|x|) - 1)`, or of `exp(|x|)` where the two agree.
fn hyperbolic(x: Element, doubled: fn(Element) -> Element) -> Element {
    let root = exp(x.abs() * 0.5);
    (x.abs().less(20.0)).select(doubled(expm1(x.abs())) * 0.5, root * 0.5 * root)
}

/// `log(1 + excess)`, where that sum tends to `2 * x` and may overflow before `x` does.
fn area(x: Element, excess: Element) -> Element {
    let is_large = x.greater(2f64.powi(28));
    let logarithm = log1p(is_large.select(x - 1.0, excess));
    is_large.select(logarithm + LN_2, logarithm)
}

fn near_erf(x: Element) -> Element {
    let coefficient = |n| (-1f64).powi(n) * FRAC_2_SQRT_PI / factorial(n) / f64::from(2 * n + 1);
    series(x * x, 13, coefficient) * x
}

/// For `x >= 1/2`: the trapezoidal rule on erfc's integral over the real line, less its pole.
fn far_erfc(x: Element) -> Element {
    const STEP: f64 = 0.5;
    let x = x.minimum(28.0);
    let [square, error] = exact_product(x, x);
    let term = |n: i32| {
        let node = (f64::from(n) * STEP).powi(2);
        2.0 * (-node).exp() / (square + node)
    };
    let sum = (1..=13)
        .rev()
        .map(term)
        .fold(0.0.into(), |sum: Element, term| sum + term);
    let pole = (x.less(PI / STEP)).select(2.0 / (exp(x * (2.0 * PI / STEP)) - 1.0), 0.0);
    (sum + 1.0 / square) * x * (STEP / PI) * long_exp(-square, -error) - pole
}

/// C's `fmod`, exactly: the remainder of one integer mantissa times a power of two by the other.
fn remainder(dividend: Element, divisor: Element) -> Element {
    let [(mantissa, from), (modulus, to)] = [dividend, divisor].map(|x| {
        let bits = x.abs().bitcast(I64);
        let exponent = (bits >> 52).maximum(1);
        (bits - ((exponent - 1) << 52), exponent)
    });
    // The quotient in floats is a few units off, so the wrapped difference is the true one.
    let multiply = |a: Element, b: Element| {
        let quotient = (a.to(F64) * b.to(F64) / modulus.to(F64)).to(I64);
        (a * b - (quotient - 16) * modulus) % modulus
    };
    let shift = from - to;
    let power = (0..6).rev().fold(
        (Element::from(1) << (shift >> 6)) % modulus,
        |power, bit: i64| (multiply(power, power) << ((shift >> bit) & 1)) % modulus,
    );
    let far = multiply(mantissa % modulus, power);
    let rest = shift.greater(10).guard(far, (mantissa << shift) % modulus);
    let value = scale(rest.to(F64), to - 1075).copysign(dividend);
    let is_defined = dividend.abs().less(f64::INFINITY) & divisor.abs().greater(0.0);
    let value = dividend.abs().less(divisor.abs()).select(dividend, value);
    is_defined.select(value, f64::NAN)
}
