//! What the f64 functions are built from.

use opsmith_runtime::DType::I64;

use super::single::WIDE_ROUNDER;
use crate::loops::Element;

/// The first `bits` significant bits of `value`.
pub(super) const fn leading(value: f64, bits: u32) -> f64 {
    f64::from_bits(value.to_bits() & (u64::MAX << (53 - bits)))
}

/// The sum of `coefficient(n) * x^n` for `n` below `terms`.
pub(super) fn series(x: Element, terms: i32, coefficient: impl Fn(i32) -> f64) -> Element {
    x.polynomial(&(0..terms).rev().map(coefficient).collect::<Vec<_>>())
}

pub(super) fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// A whole number below 2^51 as an `I64`. AVX2 would convert it one lane at a time.
pub(super) fn integer(whole: Element) -> Element {
    (whole + WIDE_ROUNDER).bitcast(I64) - WIDE_ROUNDER.to_bits() as i64
}
