//! Arithmetic on elements as PyTorch defines it, where that takes more than a line.

use crate::ops::prelude::*;

pub(crate) const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
pub(crate) const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

/// A pointwise op on two tensors, for a `body:` that chooses among several.
pub(crate) fn pairwise(
    rule: Promotion,
    a: Tensor,
    b: Tensor,
    element: impl FnOnce(Element, Element) -> Element,
) -> Tensor {
    Pointwise::map(rule, &[a.into_value(), b.into_value()], &[], |point| {
        element(point.promoted(a), point.promoted(b))
    })
}

/// The tensors with one shape and one dtype, for ops that need a loop for each element.
pub(crate) fn broadcast<const N: usize>(tensors: [Tensor; N], dtype: DType) -> [Tensor; N] {
    let shape = broadcast_shapes(tensors.map(Tensor::shape));
    tensors.map(|tensor| map(shape, |index| tensor.at_broadcast(index, shape).to(dtype)))
}

/// `x`, unless it is a bool.
pub(crate) fn number(x: Element) -> Element {
    if x.dtype() == DType::Bool {
        refuse!("expected numbers, found bool");
    }
    x
}

/// `x` as a tensor of the `common` dtype would hold it. Sums, remainders and powers round a number
/// to a 16-bit float before they compute in f32; products and quotients do not.
pub(crate) fn rounded(x: Element, common: DType) -> Element {
    x.to(common).to(common.opmath())
}

/// `x`, if it is a bool or, as older models have it, a byte.
pub(crate) fn mask(x: Element) -> Element {
    if !matches!(x.dtype(), DType::Bool | DType::U8) {
        refuse!("a mask must be bool, found {}", x.dtype());
    }
    x
}

pub(crate) fn is_finite(x: Element) -> Element {
    x.real().abs().less(f64::INFINITY) & x.imaginary().abs().less(f64::INFINITY)
}

/// f64, or for a complex `dtype` pairs of f64.
pub(crate) fn widest(dtype: DType) -> DType {
    dtype.promote(DType::F64)
}

/// The dtype of `parts`, of which complex numbers are to be made.
pub(crate) fn part_dtype(parts: &[Tensor]) -> DType {
    match super::products::shared_dtype(parts) {
        dtype @ (DType::F32 | DType::F64) => dtype,
        other => refuse!("complex numbers are made of float32 or float64, found {other}"),
    }
}

pub(crate) fn complex_operand(x: Tensor) -> Tensor {
    if !x.dtype().is_complex() {
        refuse!("expected complex numbers, found {}", x.dtype());
    }
    x
}

pub(crate) fn sigmoid(x: Element) -> Element {
    1.0 / (1.0 + (-x).exp())
}

/// `x` over its magnitude, or zero.
pub(crate) fn sign(x: Element) -> Element {
    match x.dtype().is_complex() {
        true => x.equals(0).select(x, x / x.abs()),
        false => x.greater(0).to(x.dtype()) - x.less(0).to(x.dtype()),
    }
}

/// Whether every element of a bool tensor is true.
pub(crate) fn holds_everywhere(flags: Tensor) -> Element {
    reduce(BinaryOp::And, Dims::scalar(), flags.shape(), |_, step| {
        flags.at(step)
    })
    .item()
}

/// The largest finite value of a float dtype.
pub(crate) fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        _ => dtype
            .float8()
            .map_or(f64::MAX, |it| it.decode(it.greatest).into()),
    }
}

/// The least and the greatest finite value of a dtype.
pub(crate) fn limits(dtype: DType) -> [Element; 2] {
    match dtype.is_inexact() {
        true => [-1.0, 1.0].map(|sign| (sign * largest(dtype.part())).into()),
        false => [BinaryOp::Max, BinaryOp::Min].map(|op| super::identity_of(op, dtype)),
    }
}

/// `x`. If it is an integer, zero fails the call.
pub(crate) fn divisor(x: Element) -> Element {
    if !x.dtype().is_float() {
        require(x.differs(0), "integer division by zero");
    }
    x
}

pub(crate) fn truncating_divide(a: Element, b: Element) -> Element {
    (a / divisor(b)).trunc()
}

/// Whether `a % b`, which has the sign of `a`, is on the other side of zero from `b`.
fn opposes(remainder: Element, b: Element) -> Element {
    remainder.differs(0) & (remainder.less(0) ^ b.less(0))
}

/// Python's `//`.
pub(crate) fn floor_divide(a: Element, b: Element) -> Element {
    if !a.dtype().is_float() {
        return a.floor_divide(divisor(b));
    }
    // `floor(a / b)` would be one too many where the quotient rounds up to a whole number.
    let remainder = a % b;
    let quotient = (a - remainder) / b - opposes(remainder, b).to(a.dtype());
    let whole = quotient.floor();
    let whole = (quotient - whole).greater(0.5).select(whole + 1, whole);
    b.equals(0).select(a / b, whole.copysign(a / b))
}

/// Python's `%`, whose result has the divisor's sign.
pub(crate) fn modulo(a: Element, b: Element) -> Element {
    let remainder = a % divisor(b);
    if let (Some(a), Some(b)) = (a.as_index(), b.as_index())
        && b.is_at_least(1)
    {
        return Element::from(a % b).weak_if(remainder.is_weak());
    }
    opposes(remainder, b).select(remainder + b, remainder)
}

pub(crate) fn power(base: Element, exponent: Element) -> Element {
    let dtype = base.dtype();
    if dtype.is_inexact() {
        return base.powf(exponent);
    }
    let (mut product, mut square) = (Element::from(1).to(dtype), base);
    for bit in 0..i64::from(dtype.bits()) {
        product = ((exponent >> bit) & 1)
            .differs(0)
            .select(product * square, product);
        square = square * square;
    }
    // Of the negative powers only those of 1 and -1 are whole, and the loop has their sign right.
    (exponent.less(0) & base.abs().differs(1)).select(Element::zero(dtype), product)
}

/// `base ** exponent`, for a Python number as the exponent.
pub(crate) fn power_by_number(base: Tensor, exponent: Element) -> Tensor {
    let operands = [base.into_value(), exponent.into_value()];
    Pointwise::map(Promotion::Common, &operands, &[], |point| {
        let narrow = rounded(exponent, point.common());
        let wide = exponent.real().to(DType::F64);
        // For f32 alone, PyTorch keeps all of the exponent's digits.
        match point.common() == DType::F32 && narrow.to(DType::F64) != wide {
            true => point.promoted(base).powf(wide),
            false => simplified_power(point.promoted(base), narrow),
        }
    })
}

/// As [`power`], with the multiplications and roots that PyTorch uses for a constant exponent.
pub(crate) fn simplified_power(base: Element, exponent: Element) -> Element {
    if !base.dtype().is_inexact() {
        require(
            exponent.at_least(0),
            "integers cannot be raised to a negative power",
        );
    }
    let is_real = exponent.imaginary().as_f64() == Some(0.0);
    match exponent.real().as_f64().filter(|_| is_real) {
        Some(0.0) => Element::from(1).to(base.dtype()),
        Some(1.0) => base,
        Some(2.0) => base * base,
        Some(3.0) => base * base * base,
        Some(0.5) => base.sqrt(),
        Some(-0.5) => 1.0 / base.sqrt(),
        Some(-1.0) => 1.0 / base,
        Some(-2.0) => 1.0 / (base * base),
        _ => power(base, exponent),
    }
}

/// The logarithm of the sum of two powers, in the base whose natural logarithm is `log_base`.
pub(crate) fn log_add_exp(a: Element, b: Element, log_base: f64) -> Element {
    if a.dtype().is_complex() {
        let is_rising = a.real().less(b.real());
        let (low, high) = (is_rising.select(a, b), is_rising.select(b, a));
        let sum = high + ((low - high) * log_base).exp().log1p() / log_base;
        return low.real().equals(f64::NEG_INFINITY).select(high, sum);
    }
    // Equal infinities have no difference.
    let gap = a.equals(b).select(0, (a - b).abs());
    a.maximum(b) + (gap * -log_base).exp().log1p() / log_base
}

/// The float next to `from` in the direction of `toward`.
pub(crate) fn next_after(from: Element, toward: Element) -> Element {
    let dtype = from.dtype();
    let integer = match dtype.size() {
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    };
    let bits = from.bitcast(integer);
    let grows = from.less(toward) ^ from.less(0);
    let smallest = toward.less(0).select(
        Element::from(1 + (-1i64 << (dtype.bits() - 1))).to(integer),
        1,
    );
    let next = from
        .equals(0)
        .select(smallest, grows.select(bits + 1, bits - 1))
        .bitcast(dtype);
    let next = from.equals(toward).select(toward, next);
    (from.is_nan() | toward.is_nan()).select(f64::NAN, next)
}

/// C's `frexp`: a mantissa in `[0.5, 1)` of the same dtype, and an int32 exponent.
pub(crate) fn split_exponent(x: Element) -> (Element, Element) {
    if !x.dtype().is_float() {
        refuse!("expected floats, found {}", x.dtype());
    }
    let wide = x.to(DType::F64);
    let is_subnormal = wide.abs().less(f64::MIN_POSITIVE);
    let bits = is_subnormal
        .select(wide * 2f64.powi(64), wide)
        .bitcast(DType::I64);
    let exponent = ((bits >> 52) & 0x7ff) - is_subnormal.select(1022 + 64, 1022);
    let mantissa = ((bits & !(0x7ff_i64 << 52)) | (1022_i64 << 52)).bitcast(DType::F64);
    let splits = is_finite(wide) & wide.differs(0);
    (
        splits.select(mantissa, wide).to(x.dtype()),
        splits.select(exponent, 0).to(DType::I32),
    )
}

pub(crate) fn greatest_common_divisor(a: Tensor, b: Tensor) -> Tensor {
    let dtype = result_type(&[a.into_value(), b.into_value()]);
    if !dtype.is_integer() {
        refuse!("expected integers, found {dtype}");
    }
    let [a, b] = broadcast([a, b], dtype);
    // Euclid's slowest operands are Fibonacci numbers, which gain a bit every 1.44 steps.
    let steps = i64::from(dtype.bits()) * 3 / 2 + 1;
    let sizes = [a, b].map(|x| x.map(Element::abs));
    repeat_while(steps, true.into(), &sizes, |_, pair| {
        let larger = map(a.shape(), |i| {
            pair[1].at(i).equals(0).select(pair[0].at(i), pair[1].at(i))
        });
        let rest = map(a.shape(), |i| pair[0].at(i) % pair[1].at(i));
        (
            !holds_everywhere(rest.map(|x| x.equals(0))),
            vec![larger, rest],
        )
    })[0]
}

/// The probability that a standard normal variable is below `x`.
///
/// `1 + erf` would cancel in the lower tail. In f32, the logarithm of the nearer tail is a minimax
/// fit on 0..6.2, good to 5e-8 of the probability or 5e-4 of the tail, which falls for ever after.
pub(crate) fn normal_probability(x: Element) -> Element {
    if x.dtype() != DType::F32 {
        return 0.5 * (x * -std::f64::consts::FRAC_1_SQRT_2).erfc();
    }
    let logarithm = x.abs().polynomial(&[
        -6.101_369_6e-7,
        1.083_442_93e-5,
        -5.165_373_3e-5,
        -2.747_060_2e-4,
        5.114_340_2e-3,
        -3.652_222_08e-2,
        -0.318_261_594,
        -0.797_888_637,
        -std::f64::consts::LN_2,
    ]);
    // Eager PyTorch's tail is zero long before. A subnormal one would slow the next layer's products.
    let tail = (logarithm.less(-60.0))
        .select(f64::NEG_INFINITY, logarithm)
        .exp();
    x.less(0.0).select(tail, 1.0 - tail)
}
