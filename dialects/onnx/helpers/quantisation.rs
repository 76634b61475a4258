//! Scales and zero points, and codes that are packed into words.

use super::{Window, positive, reduce, shapes};
pub(crate) use crate::front::import::onnx::packed::Packed;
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
    let (axis, shape) = (x.axis(axis), parameter.shape());
    let size = positive(block_size, "block_size");
    require(
        shape.size(axis).equals(x.size(axis).ceil_div(size)),
        "there must be one scale for each block along the axis",
    );
    // As views, the blocks stay a plain division of the index.
    (parameter
        .unsqueeze(axis + 1)
        .expand(shape.inserted(axis + 1, size)))
    .reshape(shape.with(axis, shape.size(axis) * size))
    .narrow(axis, 0, x.size(axis))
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
    let range = [true, false].map(|is_least| reduce::limit(dtype, is_least));
    levels(scaled, zero, range).to(dtype)
}

/// As [`quantise`], to the floats that are integers in `range`.
pub(crate) fn levels(scaled: Tensor, zero: Option<Tensor>, range: [Element; 2]) -> Tensor {
    // A 16-bit quotient could not hold its sum with the zero point.
    let rounded = aten::round(scaled.to(scaled.dtype().opmath()));
    let shifted = zero.map_or(rounded, |zero| rounded + zero.to(rounded.dtype()));
    shifted.clamp(range[0], range[1])
}

/// `x` as a `dtype`. An 8-bit float that is too large `saturates`, or else is not finite.
pub(crate) fn cast(x: Tensor, dtype: DType, saturates: bool, opset: i64) -> Tensor {
    let Some(format) = dtype.float8().filter(|_| x.dtype() != dtype) else {
        return x.to(dtype);
    };
    let (x, greatest) = (x.to(DType::F32), f64::from(format.decode(format.greatest)));
    let inside = x.clamp(-greatest, greatest);
    match saturates {
        // Until opset 24, the types with one zero kept NaN for the infinities.
        true if !format.has_negative_zero && opset < 24 => aten::isinf(x).choose(x, inside),
        true => inside,
        false if format.overflow() == format.greatest => {
            let last_step = greatest - f64::from(format.decode(format.greatest - 1));
            aten::gt_scalar(aten::abs(x), greatest + last_step / 2.0).choose(x * f64::NAN, x)
        }
        false => x,
    }
    .to(dtype)
}

/// The codes, the scale and the zero point of `x` as `uint8`, over a range that holds it and zero.
pub(crate) fn dynamic(x: Tensor) -> [Tensor; 3] {
    let (low, high) = (aten::min(x).clamp(None, 0), aten::max(x).clamp(0, None));
    let scale = high.equals(low).choose(1, (high - low) / 255);
    let zero = quantise(-low / scale, None, DType::U8);
    [quantise(x / scale, Some(zero), DType::U8), scale, zero]
}

/// What `codes` stand for, as `float32`.
pub(crate) fn real(codes: Tensor, scale: Tensor, zero: Option<Tensor>) -> Tensor {
    let centred = match zero {
        _ if codes.dtype().float8().is_none() => centred(codes, zero),
        Some(zero) => codes.to(DType::F32) - zero.to(DType::F32),
        None => codes,
    };
    centred.to(DType::F32) * scale.to(DType::F32)
}

/// The product of what two matrices of codes stand for, plus `bias`.
pub(crate) fn scaled_product(
    [a, b]: [Tensor; 2],
    scales: [Tensor; 2],
    zeros: [Option<Tensor>; 2],
    bias: Option<Tensor>,
) -> Tensor {
    let sums = centred(a, zeros[0].map(per_row)).matmul(centred(b, zeros[1]));
    let product = sums.to(DType::F32) * (per_row(scales[0]) * scales[1]);
    bias.map_or(product, |bias| product + bias)
}

/// A convolution from codes to codes. Each comes with its scale and zero point.
pub(crate) fn convolve(
    window: &Window,
    [x, x_scale, x_zero]: [Tensor; 3],
    [w, w_scale, w_zero]: [Tensor; 3],
    [y_scale, y_zero]: [Tensor; 2],
    bias: Option<Tensor>,
    groups: i64,
) -> Tensor {
    let filters = centred(w, Some(w_zero.along(0, w.rank())));
    let sums = window.convolve(centred(x, Some(x_zero)), filters, bias, groups);
    let scale = x_scale * w_scale.along(1, x.rank()) / y_scale;
    quantise(sums.to(DType::F32) * scale, Some(y_zero), y_zero.dtype())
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
