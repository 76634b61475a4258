//! Scales and zero points, and codes that are packed into words.

use super::{positive, reduce, shapes};
use crate::front::passes::onnx::prelude::*;

/// A scale or zero point (one in all, one for each position along `axis`, or one for each block)
/// in a shape that broadcasts to `x`.
pub(crate) fn spread(parameter: Tensor, x: Tensor, axis: i64, block_size: i64) -> Tensor {
    if parameter.numel().is(1) {
        return parameter.scalar_of("the scale");
    }
    if block_size == 0 {
        require(
            parameter.numel().equals(x.size(axis)),
            "there must be one scale for each position along the axis",
        );
        return parameter.along(axis, x.rank());
    }
    let blocks = aten::floor_divide(
        Tensor::range(x.size(axis)),
        positive(block_size, "block_size"),
    );
    aten::index_select(parameter, axis, blocks)
}

/// A vector with one value for each row of a matrix, as a column.
pub(crate) fn per_row(parameter: Tensor) -> Tensor {
    match parameter.rank() {
        1 if parameter.numel().is(1) => parameter.scalar_of("the scale"),
        1 => parameter.unsqueeze(1),
        _ => parameter,
    }
}

/// Rounds to even, adds the zero point and saturates.
pub(crate) fn quantise(scaled: Tensor, zero: Option<Tensor>, dtype: DType) -> Tensor {
    if !dtype.is_integer() || dtype.size() > 2 {
        refuse!("quantising to {dtype} is not supported");
    }
    // A 16-bit quotient could not hold its sum with the zero point.
    let rounded = aten::round(scaled.to(scaled.dtype().opmath()));
    let shifted = zero.map_or(rounded, |zero| rounded + zero.to(rounded.dtype()));
    shifted
        .clamp(reduce::limit(dtype, true), reduce::limit(dtype, false))
        .to(dtype)
}

/// `x` less its zero point, as `int32`.
pub(crate) fn centred(x: Tensor, zero: Option<Tensor>) -> Tensor {
    if !x.dtype().is_integer() {
        refuse!("expected integers, found {}", x.dtype());
    }
    zero.map_or_else(
        || x.to(DType::I32),
        |zero| x.to(DType::I32) - zero.to(DType::I32),
    )
}

/// Groups of digits as codes of `width` bits, in a stream that starts at the lowest bit.
pub(crate) struct Packing {
    radix: i64,
    group: i64,
    width: i64,
}

/// `base` to the power of `0..count`.
fn powers(base: i64, count: i64) -> Tensor {
    let all: Vec<i64> = (0..count as u32).map(|power| base.pow(power)).collect();
    Tensor::from_values(&[all.len()], &all)
}

/// Replaces each number along the last axis with its `count` digits, lowest first.
fn to_digits(x: Tensor, base: i64, count: i64) -> Tensor {
    let shifted = aten::floor_divide(x.unsqueeze(-1), powers(base, count));
    aten::remainder_tensor(shifted, base).reshape(x.shape().with(-1, x.size(-1) * count))
}

/// The inverse of [`to_digits`]. Zeros fill up the last number.
fn from_digits(x: Tensor, base: i64, count: i64) -> Tensor {
    let numbers = x.size(-1).ceil_div(count);
    let filled = shapes::padded(
        x,
        &[x.axis(-1)],
        [0.into(), numbers * count - x.size(-1)].into(),
        0,
    );
    (filled.reshape(x.shape().with(-1, numbers).then([count])) * powers(base, count))
        .sum(&[-1], false)
}

fn word_bits(dtype: DType) -> i64 {
    match dtype {
        DType::U8 | DType::U32 => dtype.bits().into(),
        _ => refuse!("words must be uint8 or uint32, found {dtype}"),
    }
}

impl Packing {
    pub(crate) fn new(bits: Option<i64>, radix: Option<i64>, group: Option<i64>) -> Self {
        let (radix, group) = match (bits, radix, group) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..=62)) => (radix, group),
            _ => refuse!(
                "expected `bits` from 1 to 8, or else `radix` from 2 to 256 and `group_size`"
            ),
        };
        let codes = i64::checked_pow(radix, group as u32)
            .unwrap_or_else(|| refuse!("a code needs more than 63 bits"));
        Self {
            radix,
            group,
            width: (i64::BITS - (codes - 1).leading_zeros()).into(),
        }
    }

    pub(crate) fn pack(&self, digits: Tensor, dtype: DType) -> Tensor {
        let digits = digits.to(DType::I64);
        aten::_assert_async_msg(
            aten::all(digits.less(self.radix)),
            "a value is too large for its code",
        );
        let stream = to_digits(from_digits(digits, self.radix, self.group), 2, self.width);
        from_digits(stream, 2, word_bits(dtype)).to(dtype)
    }

    pub(crate) fn unpack(&self, words: Tensor, count: SymInt) -> Tensor {
        let (each, bits) = (
            word_bits(words.dtype()),
            count.ceil_div(self.group) * self.width,
        );
        require(
            words.size(-1).equals(bits.ceil_div(each)),
            "the number of words does not fit `count`",
        );
        let codes = from_digits(
            to_digits(words.to(DType::I64), 2, each).narrow(-1, 0, bits),
            2,
            self.width,
        );
        let is_valid = codes.less(self.radix.pow(self.group as u32));
        aten::_assert_async_msg(aten::all(is_valid), "a code is too large for its radix");
        to_digits(codes, self.radix, self.group)
            .narrow(-1, 0, count)
            .to(DType::U8)
    }
}
