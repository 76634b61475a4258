//! A counter-based generator: each number is a hash of the op's key and the element's position.
//!
//! So the results depend on neither loop order nor the number of threads. The hash is SplitMix64.

use std::f64::consts::TAU;

use super::{cumulative, insertion_points, math};
use crate::ops::prelude::*;

/// 2⁶⁴ divided by the golden ratio, which spreads consecutive counters.
const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

fn word(value: u64) -> Element {
    Element::from(value as i64).to(DType::U64)
}

/// Number `counter` of the stream that `key` starts.
fn hash(key: Element, counter: Element) -> Element {
    let x = key + (counter.to(DType::U64) + 1) * word(INCREMENT);
    let x = (x ^ (x >> 30)) * word(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)) * word(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The randomness of one element.
pub(crate) struct Draw {
    pub index: Dims,
    bits: Element,
}

impl Draw {
    /// An f64 in `[0, 1)` that has `digits` binary digits.
    fn fraction(&self, digits: i32) -> Element {
        (self.bits >> (64 - digits)).to(DType::I64).to(DType::F64) * 0.5f64.powi(digits)
    }

    /// An f64 strictly between 0 and 1.
    pub(crate) fn unit(&self) -> Element {
        self.fraction(52) + 0.5f64.powi(53)
    }

    /// True with probability `p`.
    pub(crate) fn chance(&self, p: Element) -> Element {
        require(
            p.at_least(0) & p.at_most(1),
            "a probability must lie between 0 and 1",
        );
        self.unit().less(p.to(DType::F64))
    }

    pub(crate) fn exponential(&self) -> Element {
        -self.unit().log()
    }

    /// By the Box–Muller transform.
    pub(crate) fn normal(&self) -> Element {
        let second = Self {
            index: self.index,
            bits: hash(self.bits, 0.into()),
        };
        (2.0 * self.exponential()).sqrt() * (TAU * second.unit()).cos()
    }
}

/// A tensor of independent draws.
pub(crate) fn sample(shape: Dims, element: impl FnOnce(Draw) -> Element) -> Tensor {
    let key = random_key().into_iter().fold(word(0), hash);
    map(shape, |index| {
        element(Draw {
            index,
            bits: hash(key, index.flatten(shape).into()),
        })
    })
}

/// As [`sample`], for a distribution that only floats can hold.
pub(crate) fn floats(shape: Dims, dtype: DType, element: impl FnOnce(Draw) -> Element) -> Tensor {
    if !dtype.is_float() {
        refuse!("expected a float dtype, found {dtype}");
    }
    sample(shape, |draw| element(draw).to(dtype))
}

/// The binary digits of the whole numbers that a dtype holds without gaps.
fn digits(dtype: DType) -> i32 {
    match dtype {
        DType::Bool => 1,
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => 24,
        DType::F64 => 53,
        _ => dtype.bits() as i32 - i32::from(dtype.is_signed()),
    }
}

/// The end of the range of `random_()`.
pub(crate) fn whole_limit(dtype: DType) -> i64 {
    2i64.saturating_pow(digits(dtype) as u32)
        .saturating_add(dtype.is_float().into())
}

/// Floats in `[low, high)`.
pub(crate) fn uniform(shape: Dims, low: f64, high: f64, dtype: DType) -> Tensor {
    require(low <= high, "a range's end lies before its start");
    floats(shape, dtype, |draw| {
        // Rounding may reach the end, which is excluded.
        let value = (low + (high - low) * draw.fraction(digits(dtype))).to(dtype);
        value
            .equals(Element::from(high).to(dtype))
            .select(low, value)
    })
}

/// Whole numbers in `[low, high)`.
pub(crate) fn integers(shape: Dims, low: Element, high: Element, dtype: DType) -> Tensor {
    let (low, high) = (low.to(DType::I64), high.to(DType::I64));
    require(low.less(high), "the range to draw from is empty");
    if !dtype.is_float() {
        let fits = |bound: Element| bound.to(dtype).to(DType::I64).equals(bound);
        require(
            fits(low) & fits(high - 1),
            format!("the range to draw from does not fit in {dtype}"),
        );
    }
    let count = high.to(DType::U64) - low.to(DType::U64);
    sample(shape, |draw| {
        ((draw.bits % count).to(DType::I64) + low).to(dtype)
    })
}

/// `count` positions in each row of `weights`, drawn in proportion to them.
pub(crate) fn multinomial(weights: Tensor, count: SymInt, replacement: bool) -> Tensor {
    let weights = weights.of_rank(1..=2, "self").map(|weight| {
        require(
            math::is_finite(weight) & weight.at_least(0),
            "a probability is negative, infinite or NaN",
        );
        weight.to(DType::F64)
    });
    require(count.greater(0), "`num_samples` must be positive");
    let sums = cumulative(BinaryOp::Add, weights, -1, None);
    let total = |index: Dims| sums.at_or(index.with(-1, weights.size(-1) - 1), 0);
    let points = sample(weights.shape().with(-1, count), |draw| {
        require(
            total(draw.index).greater(0),
            "the probabilities of a row add up to zero",
        );
        draw.unit() * total(draw.index)
    });
    if replacement {
        return insertion_points(sums, points, false);
    }
    // A race in which each position arrives after an exponential time, at the rate of its weight.
    let speeds = sample(weights.shape(), |draw| {
        weights.at(draw.index) / draw.exponential()
    });
    aten::topk(speeds, count, -1, true, true).1
}

/// The shape of a mask that keeps or drops whole channels.
pub(crate) fn channels(input: Tensor) -> Dims {
    input
        .shape()
        .head(2)
        .then(vec![1; input.rank().saturating_sub(2)])
}

/// Which elements dropout keeps, as ones and zeros; `None` if it keeps them all.
fn kept(input: Tensor, shape: Dims, p: f64, train: bool) -> Option<Tensor> {
    require((0.0..=1.0).contains(&p), "`p` must lie between 0 and 1");
    (train && p > 0.0 && !input.numel().is(0))
        .then(|| floats(shape, input.dtype(), |draw| draw.chance((1.0 - p).into())))
}

pub(crate) fn dropout(input: Tensor, mask: Dims, p: f64, train: bool) -> Tensor {
    let scale = if p == 1.0 { 0.0 } else { 1.0 / (1.0 - p) };
    kept(input, mask, p, train).map_or(input, |kept| {
        math::pairwise(Promotion::Float, input, kept, |x, kept| x * kept * scale)
    })
}

/// Drops to SELU's lowest value, then restores a mean of 0 and a variance of 1.
pub(crate) fn alpha_dropout(input: Tensor, mask: Dims, p: f64, train: bool) -> Tensor {
    let depth = math::SELU_ALPHA * math::SELU_SCALE;
    let scale = if p == 1.0 {
        0.0
    } else {
        ((depth * depth * p + 1.0) * (1.0 - p)).powf(-0.5)
    };
    let element = |x: Element, kept: Element| (x * kept + (kept + (p - 1.0)) * depth) * scale;
    kept(input, mask, p, train).map_or(input, |kept| {
        math::pairwise(Promotion::Float, input, kept, element)
    })
}
