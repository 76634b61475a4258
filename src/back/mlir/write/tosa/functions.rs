//! The operations that TOSA lacks, in terms of those that it has. A formula may need others in turn.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, LOG10_E, PI, SQRT_2};

use opsmith_runtime::DType::{self, F32, I8, I16, I32, I64, U8, U16, U32, U64};

use crate::back::schedule::scaled_erfc;
use crate::loops::{BinaryOp, Element, Kind, Predicate, UnaryOp};

const MANTISSA_BITS: i32 = 23;

/// The type in which TOSA computes with `dtype`, if that is another.
fn widened(dtype: DType) -> Option<DType> {
    match dtype {
        I8 | I16 | U8 | U16 => Some(I32),
        U32 => Some(I64),
        _ => None,
    }
}

pub(super) fn expand(element: Element) -> Option<Element> {
    let dtype = element.dtype();
    Some(match element.kind() {
        Kind::Unary(op, x) if dtype == F32 => return function(op, x),
        Kind::Unary(op, x) => Element::unary(op, x.to(widened(dtype)?)).to(dtype),
        Kind::Binary(op, x, y) if dtype == F32 => return operator(op, x, y),
        Kind::Binary(BinaryOp::Remainder, x, y) if dtype.is_integer() => {
            y.equals(0).select(0, x - x / y * y)
        }
        Kind::Binary(op, x, y) => {
            let wide = widened(dtype)?;
            let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
            let y = if is_shift {
                y.to(wide) & (i64::from(dtype.bits()) - 1)
            } else {
                y.to(wide)
            };
            Element::binary(op, x.to(wide), y).to(dtype)
        }
        Kind::Compare(predicate @ (Predicate::Less | Predicate::LessOrEqual), x, y)
            if x.dtype() == U64 =>
        {
            Element::compare(
                predicate,
                x.bitcast(I64) ^ i64::MIN,
                y.bitcast(I64) ^ i64::MIN,
            )
        }
        Kind::Compare(predicate, x, y) => {
            let wide = widened(x.dtype())?;
            Element::compare(predicate, x.to(wide), y.to(wide))
        }
        Kind::Bitcast(x) if x.dtype() == F32 => bits_of(x).bitcast(dtype),
        Kind::Bitcast(x) if dtype == F32 => from_bits(x.bitcast(I32)),
        _ => return None,
    })
}

/// Whether the sign is set, of a zero too.
fn is_negative(x: Element) -> Element {
    x.less(0) | (1.0 / x).less(0)
}

fn is_odd(whole: Element) -> Element {
    (whole * 0.5).floor().differs(whole * 0.5)
}

fn function(op: UnaryOp, x: Element) -> Option<Element> {
    use UnaryOp::*;
    let size = x.abs();
    Some(match op {
        // A product with a reciprocal may fall just short of a quotient that is exact, and rounding
        // would make much of that.
        Floor | Ceil | Trunc | RoundEven if let Kind::Binary(BinaryOp::Divide, a, b) = x.kind() => {
            let near = (x * 2.0 + 0.5).floor() * 0.5;
            Element::unary(op, ((near * b).equals(a) & a.differs(0)).select(near, x))
        }
        Trunc => x.less(0).select(x.ceil(), x.floor()),
        RoundEven => {
            let (low, fraction) = (x.floor(), x - x.floor());
            let goes_up = fraction.greater(0.5) | (fraction.equals(0.5) & is_odd(low));
            goes_up.select(x.ceil(), low)
        }
        // In these two the rounding of the inner value cancels in the ratio.
        Expm1 => {
            let grown = x.exp();
            let small = grown.equals(1).select(x, (grown - 1.0) * (x / grown.log()));
            size.less(1).select(small, grown - 1.0)
        }
        Log1p => {
            let sum = x + 1.0;
            let small = sum.equals(1).select(x, sum.log() * (x / (sum - 1.0)));
            size.less(1).select(small, sum.log())
        }
        Log2 => x.log() * LOG2_E,
        Log10 => x.log() * LOG10_E,
        Tan => x.sin() / x.cos(),
        Asin => x.atan2(((1.0 - x) * (1.0 + x)).sqrt()),
        Acos => ((1.0 - x) * (1.0 + x)).sqrt().atan2(x),
        Atan => x.atan2(1.0),
        Sinh => {
            let grown = size.expm1();
            let small = (grown + grown / (grown + 1.0)) * 0.5;
            size.less(16).select(small, x.cosh()).copysign(x)
        }
        // The root is still finite where the whole power no longer is.
        Cosh => {
            let root = (size * 0.5).exp();
            root * 0.5 * root + (-size).exp() * 0.5
        }
        Asinh => {
            let small = (size + size * size / ((size * size + 1.0).sqrt() + 1.0)).log1p();
            size.less(4096).select(small, size.log() + LN_2).copysign(x)
        }
        Acosh => {
            let small = (x - 1.0 + ((x - 1.0) * (x + 1.0)).sqrt()).log1p();
            x.less(1)
                .select(f64::NAN, x.less(4096).select(small, x.log() + LN_2))
        }
        Atanh => ((size * 2.0 / (1.0 - size)).log1p() * 0.5).copysign(x),
        Erfc => {
            let size = size.minimum(10.1);
            x.less(1)
                .select(1.0 - x.erf(), scaled_erfc(size) * (-(size * size)).exp())
        }
        _ => return None,
    })
}

fn operator(op: BinaryOp, x: Element, y: Element) -> Option<Element> {
    let has_no_sign = |it: Element| matches!(it.kind(), Kind::Unary(UnaryOp::Abs, _));
    Some(match op {
        BinaryOp::Divide if let Some(divisor) = y.as_f64() => ((1.0 / divisor) as f32)
            .is_normal()
            .then(|| x * (1.0 / divisor))?,
        // MLIR folds a product with zero to zero, even that of a NaN.
        BinaryOp::Multiply if x.as_f64() == Some(0.0) => Element::binary(BinaryOp::Subtract, y, y),
        BinaryOp::Multiply if y.as_f64() == Some(0.0) => Element::binary(BinaryOp::Subtract, x, x),
        BinaryOp::CopySign => is_negative(y).select(-x.abs(), x.abs()),
        BinaryOp::Atan2 => angle(x, y),
        // TOSA's power is undefined for a negative base.
        BinaryOp::Power if !has_no_sign(x) && x.as_f64().is_none_or(|it| it.is_sign_negative()) => {
            let (size, is_whole) = (x.abs().powf(y), y.floor().equals(y));
            let signed = (is_whole & is_odd(y) & is_negative(x)).select(-size, size);
            (!is_whole & x.less(0) & x.greater(f64::NEG_INFINITY)).select(f64::NAN, signed)
        }
        _ => return None,
    })
}

/// `atan2(y, x)`, from the series of the arctangent within an eighth of a half turn.
fn angle(y: Element, x: Element) -> Element {
    let (low, high) = (x.abs().minimum(y.abs()), x.abs().maximum(y.abs()));
    let ratio = high
        .equals(0)
        .select(0.0, low.equals(high).select(1.0, low / high));
    let is_far = ratio.greater(SQRT_2 - 1.0);
    let near = is_far.select((ratio - 1.0) / (ratio + 1.0), ratio);
    let series = (0..9)
        .rev()
        .map(|power| (-1f64).powi(power) / f64::from(2 * power + 1));
    let small = (near * near).polynomial(&series.collect::<Vec<_>>()) * near;
    let octant = is_far.select(small + FRAC_PI_4, small);
    let quadrant = y.abs().greater(x.abs()).select(FRAC_PI_2 - octant, octant);
    is_negative(x).select(PI - quadrant, quadrant).copysign(y)
}

/// The bits of an exponent, from the highest, for a number that is 1 or more.
fn exponent_steps() -> impl Iterator<Item = i32> {
    (0..7).rev().map(|bit| 1 << bit)
}

/// The bits of an f32 as an `I32`. Every NaN gives the same.
fn bits_of(x: Element) -> Element {
    let (size, zero) = (x.abs(), Element::zero(I32));
    let mut exponent = size.less(1).select(zero, 126);
    let mut fraction = size.less(1).select(size * 2f64.powi(126), size);
    for step in exponent_steps() {
        let is_large = fraction.at_least(2f64.powi(step));
        exponent = is_large.select(exponent + step, exponent);
        fraction = is_large.select(fraction * 2f64.powi(-step), fraction);
    }
    // The leading one of a normal number adds the 1 that its exponent still lacks.
    let finite = (exponent << MANTISSA_BITS) + (fraction * 2f64.powi(MANTISSA_BITS)).to(I32);
    let special = x.is_nan().select(zero + 0x7fc0_0000, 0x7f80_0000);
    let bits = size.less(f64::INFINITY).select(finite, special);
    is_negative(x).select(bits | i32::MIN, bits)
}

fn from_bits(bits: Element) -> Element {
    let (exponent, mantissa) = (
        (bits >> MANTISSA_BITS) & 255,
        bits & ((1 << MANTISSA_BITS) - 1),
    );
    let whole = exponent
        .equals(0)
        .select(mantissa, mantissa | (1 << MANTISSA_BITS));
    let (fraction, is_small) = (
        whole.to(F32) * 2f64.powi(-MANTISSA_BITS),
        exponent.less(127),
    );
    let mut size = is_small.select(fraction * 2f64.powi(-126), fraction);
    let rest = is_small.select(exponent.maximum(1) - 1, exponent - 127);
    for step in exponent_steps() {
        size = (rest & step)
            .differs(0)
            .select(size * 2f64.powi(step), size);
    }
    let special = mantissa
        .equals(0)
        .select(Element::from(f64::INFINITY).to(F32), f64::NAN);
    let size = exponent.equals(255).select(special, size);
    bits.less(0).select(-size, size)
}
