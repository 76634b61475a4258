//! Rewrites expressions into the few operations that mean the same on every GPU.
//!
//! Vulkan leaves the accuracy of its mathematical functions loose, and what they and `min` do with
//! NaN open. PTX has no such functions without NVIDIA's library. What is left after this file is
//! integer arithmetic, comparisons, conversions, `+ - * /`, square roots and rounding.

use opsmith_runtime::DType::{self, BF16, Bool, F16, F32, F64, I32, I64, U8, U16, U32};

use crate::back::schedule::functions;
use crate::loops::{BinaryOp, Element, Kind, Rewriter, UnaryOp};

/// What a device is trusted to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    /// The primitives.
    Native,
    /// Those, with f32 division and square roots through f64. Vulkan lets f32 be a few units off,
    /// which would make `trunc(6 / 3)` one.
    Widened,
    /// Every instruction of PTX, which follows IEEE 754 and converts 16-bit floats itself.
    Ptx,
}

impl Arithmetic {
    /// Equal expressions of primitives. A 16-bit float becomes its bits, as a `U16`.
    pub(crate) fn expand(self, elements: &[Element]) -> Vec<Element> {
        let rules: &[fn(Element) -> Element] = match self {
            Self::Native => &[functions::without_libm, primitive],
            Self::Widened => &[widen_division, functions::without_libm, primitive],
            Self::Ptx => &[functions::without_libm, ptx_primitive],
        };
        let mut elements = elements.to_vec();
        for &rule in rules {
            let mut rewriter = Rewriter::new().with_rule(rule);
            (elements.iter_mut()).for_each(|element| *element = rewriter.element(*element));
        }
        let as_bits = |element: Element| match element.dtype() {
            F16 | BF16 => element.bitcast(U16),
            _ => element,
        };
        elements.into_iter().map(as_bits).collect()
    }
}

/// The dtype that kernels see in a buffer of `dtype`.
pub(crate) fn stored_as(dtype: DType) -> DType {
    match dtype {
        Bool => U8,
        F16 | BF16 => U16,
        other => other,
    }
}

fn widen_division(element: Element) -> Element {
    match element.kind() {
        _ if element.dtype() != F32 => element,
        Kind::Binary(BinaryOp::Divide, a, b) => (a.to(F64) / b.to(F64)).to(F32),
        Kind::Unary(UnaryOp::Sqrt, a) => a.to(F64).sqrt().to(F32),
        _ => element,
    }
}

fn ptx_primitive(element: Element) -> Element {
    match (element.kind(), element.dtype()) {
        (Kind::Load(..) | Kind::Accumulator(_), _)
        | (Kind::Select(..) | Kind::Guard(..), F16 | BF16)
        | (Kind::Binary(BinaryOp::Min | BinaryOp::Max, ..), _) => primitive(element),
        _ => element,
    }
}

fn primitive(element: Element) -> Element {
    let dtype = element.dtype();
    match element.kind() {
        Kind::Load(buffer, index) if dtype == Bool => Element::load(U8, buffer, index).differs(0),
        _ if matches!(dtype, F16 | BF16) => half_bits(element).bitcast(dtype),
        Kind::Cast(half) if half.dtype() == F16 => widen_half(half.bitcast(U16).to(U32)),
        Kind::Cast(half) if half.dtype() == BF16 => (half.bitcast(U16).to(U32) << 16).bitcast(F32),
        // Mesa 22 miscompiles a comparison of a sign extension with a constant.
        Kind::Cast(narrow) if narrow.dtype().is_signed() && dtype.is_integer() => {
            let (from, sign) = (narrow.dtype(), 1_i64 << (narrow.dtype().bits() - 1));
            match [U8, U16, U32]
                .into_iter()
                .find(|bits| bits.size() == from.size())
            {
                Some(bits) if from.size() < dtype.size() => {
                    (narrow.bitcast(bits).to(dtype) ^ sign) - sign
                }
                _ => element,
            }
        }
        Kind::MultiplyAdd(a, b, c) => primitive(primitive(a * b) + c),
        Kind::Binary(BinaryOp::Min, a, b) if dtype.is_float() => {
            (b.less(a) | b.is_nan()).select(b, a)
        }
        Kind::Binary(BinaryOp::Max, a, b) if dtype.is_float() => {
            (b.greater(a) | b.is_nan()).select(b, a)
        }
        Kind::Binary(op, a, b) if dtype.is_float() && op != BinaryOp::CopySign => {
            beside_zero(op, a, b).unwrap_or(element)
        }
        Kind::Binary(BinaryOp::CopySign, a, b) => with_sign(a, b),
        Kind::Unary(UnaryOp::Trunc, a) => with_sign(a.abs().floor(), a),
        // On a CPU with AVX2, lavapipe loses the sign of an f64 that rounds to zero.
        Kind::Unary(UnaryOp::RoundEven, a) => with_sign(element, a),
        Kind::Unary(UnaryOp::Sqrt, a) => a.less(0.0).select(f64::NAN, element),
        // MLIR's SPIR-V for it has the wrong sign at the lowest integer.
        Kind::Binary(BinaryOp::Remainder, a, b) if dtype.is_signed() => {
            b.equals(0).select(0, a - a / b * b)
        }
        _ => element,
    }
}

/// Arithmetic with a constant zero, which lavapipe simplifies as if there were no NaN and no -0.
fn beside_zero(op: BinaryOp, left: Element, right: Element) -> Option<Element> {
    use BinaryOp::{Add, Divide, Multiply, Subtract};
    let zero = Element::zero(left.dtype());
    let x = (left == zero)
        .then_some(right)
        .or((right == zero).then_some(left))?;
    Some(match op {
        Add => x.equals(zero).select(zero, x),
        Subtract if left == zero => x.equals(zero).select(zero, -x),
        Multiply => (x.abs().less(f64::INFINITY)).select(with_sign(zero, x), f64::NAN),
        Divide if left == zero => x.abs().greater(zero).select(with_sign(zero, x), f64::NAN),
        Divide => x * f64::INFINITY,
        _ => return None,
    })
}

/// Merging the bits would be shorter, but lavapipe can miscompile that on a CPU with AVX-512.
fn with_sign(magnitude: Element, sign: Element) -> Element {
    let bits = if sign.dtype() == F32 { I32 } else { I64 };
    (sign.bitcast(bits).less(0)).select(-magnitude.abs(), magnitude.abs())
}

/// The bits of a 16-bit float, which need no support for those from the device.
fn half_bits(half: Element) -> Element {
    match half.kind() {
        Kind::Load(buffer, index) => Element::load(U16, buffer, index),
        Kind::Accumulator(position) => Element::accumulator(U16, position),
        Kind::Select(condition, a, b) => condition.select(a.bitcast(U16), b.bitcast(U16)),
        Kind::Guard(condition, a, b) => condition.guard(a.bitcast(U16), b.bitcast(U16)),
        Kind::Cast(single) if half.dtype() == F16 => round_to_half(single).to(U16),
        Kind::Cast(single) => {
            let rounded = shift_to_even(single.bitcast(U32), 16);
            single.is_nan().select(0x7fc0, rounded).to(U16)
        }
        _ => half.bitcast(U16),
    }
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
fn shift_to_even(bits: Element, count: i64) -> Element {
    (bits + ((bits >> count) & 1) + ((1_i64 << (count - 1)) - 1)) >> count
}

/// What lies between the exponent fields of equal f32 and f16 values.
const REBIAS: i64 = (127 - 15) << 23;

fn widen_half(bits: Element) -> Element {
    let magnitude = bits & 0x7fff;
    let subnormal = (magnitude.to(F32) * 2f64.powi(-24)).bitcast(U32);
    let moved = magnitude << 13;
    let normal = magnitude
        .less(0x7c00)
        .select(moved + REBIAS, moved | 0x7f80_0000);
    (magnitude.less(0x400).select(subnormal, normal) | (bits >> 15 << 31)).bitcast(F32)
}

fn round_to_half(single: Element) -> Element {
    let (bits, magnitude) = (single.bitcast(U32), single.abs());
    // Beside one half, an f32's last place is that of a subnormal f16.
    let subnormal = (magnitude + 0.5).bitcast(U32) - i64::from(0.5f32.to_bits());
    let normal = shift_to_even(magnitude.bitcast(U32) - REBIAS, 13).minimum(0x7c00);
    let number = magnitude.less(2f64.powi(-14)).select(subnormal, normal);
    single.is_nan().select(0x7e00, number) | (bits >> 31 << 15)
}
