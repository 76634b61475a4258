# Ops that work element by element.

Abs:
  body: aten::abs(x)
Ceil:
  body: aten::ceil(x)
Floor:
  body: aten::floor(x)
Round:
  body: aten::round(x)
Reciprocal:
  body: aten::reciprocal(x)
Sqrt:
  body: aten::sqrt(x)
Exp:
  body: aten::exp(input)
Expm1:
  body: aten::expm1(input)
Log:
  body: aten::log(input)
Log1p:
  body: aten::log1p(input)
Sin:
  body: aten::sin(input)
Cos:
  body: aten::cos(input)
Tan:
  body: aten::tan(input)
Asin:
  body: aten::asin(input)
Acos:
  body: aten::acos(input)
Atan:
  body: aten::atan(input)
Sinh:
  body: aten::sinh(input)
Cosh:
  body: aten::cosh(input)
Tanh:
  body: aten::tanh(input)
Asinh:
  body: aten::asinh(input)
Acosh:
  body: aten::acosh(input)
Atanh:
  body: aten::atanh(input)
IsNaN:
  body: aten::isnan(x)
Not:
  body: aten::logical_not(x)
BitwiseNot:
  body: aten::bitwise_not(x)
Neg:
  body: aten::neg(x)
Erf:
  body: aten::erf(input).to(input.dtype())
Sign:
  body: if input.dtype().is_float() { aten::isnan(input).choose(input, aten::sign(input)) } else { aten::sign(input) }
IsInf:
  body: |
    match (detect_negative != 0, detect_positive != 0) {
        (true, true) => aten::isinf(x),
        (true, false) => aten::isneginf(x),
        (false, true) => aten::isposinf(x),
        (false, false) => Tensor::full(x.shape(), false, DType::Bool),
    }

Add:
  ignores: [broadcast]
  body: a + aligned(b, a, axis)
Sub:
  ignores: [broadcast]
  body: a - aligned(b, a, axis)
Mul:
  ignores: [broadcast]
  body: a * aligned(b, a, axis)
Div:
  ignores: [broadcast]
  body: divide(a, divisor(aligned(b, a, axis)))
Mod:
  body: if fmod != 0 { aten::fmod_tensor(a, divisor(b)) } else { aten::remainder_tensor(a, divisor(b)) }
Pow:
  ignores: [broadcast]
  body: |
    let y = aligned(y, x, axis);
    match (x.dtype().is_float(), y.known_number()) {
        (true, Some(exponent)) if y.rank() <= x.rank() => aten::pow_tensor_scalar(x, exponent),
        _ => {
            let common = match (x.dtype().is_float(), y.dtype().is_float()) {
                (true, true) => x.dtype().promote(y.dtype()),
                (false, false) => DType::I64,
                _ => DType::F64,
            };
            aten::pow_tensor_tensor(x.to(common), y.to(common)).to(x.dtype())
        }
    }
Max:
  body: combine(&data_0, aten::maximum)
Min:
  body: combine(&data_0, aten::minimum)
Sum:
  body: combine(&data_0, |a, b| a + b)
Mean:
  body: combine(&data_0, |a, b| a + b) / data_0.len() as f64
Clip:
  body: |
    let [min, max] = [min, max].map(|bound| bound.map(|bound| bound.scalar_of("min or max").to(input.dtype())));
    match [min, max].map(|bound| bound.map(Tensor::known_number)) {
        [None, None] => input,
        [low, high] if input.dtype().is_float() && low != Some(None) && high != Some(None) => {
            input.clamp(low.flatten().map(Element::from), high.flatten().map(Element::from))
        }
        _ => aten::clamp_tensor(input, min, max),
    }

Equal:
  ignores: [broadcast]
  body: a.equals(aligned(b, a, axis))
Less:
  ignores: [broadcast]
  body: a.less(aligned(b, a, axis))
LessOrEqual:
  body: a.at_most(b)
Greater:
  ignores: [broadcast]
  body: a.greater(aligned(b, a, axis))
GreaterOrEqual:
  body: a.at_least(b)
Where:
  body: condition.choose(x, y)
And:
  ignores: [broadcast]
  body: a & aligned(b, a, axis)
Or:
  ignores: [broadcast]
  body: a | aligned(b, a, axis)
Xor:
  ignores: [broadcast]
  body: aten::logical_xor(a, aligned(b, a, axis))
BitwiseAnd:
  body: aten::bitwise_and_tensor(a, b)
BitwiseOr:
  body: aten::bitwise_or_tensor(a, b)
BitwiseXor:
  body: aten::bitwise_xor_tensor(a, b)
BitShift:
  body: |
    let shift = one_of(&direction, &["LEFT", "RIGHT"], "direction");
    if shift == 0 { aten::bitwise_left_shift_tensor(x, y) } else { aten::bitwise_right_shift_tensor(x, y) }

# Rounding and saturation apply only to 8-bit floats, which are refused.
Cast:
  ignores: [round_mode]
  body: quantisation::cast(input, dtype_of(to), saturate != 0, opset)
CastLike:
  widens: false
  ignores: [round_mode]
  body: quantisation::cast(input, target_type.dtype(), saturate != 0, opset)
BitCast:
  body: |
    if dtype_of(to).size() != input.dtype().size() {
        refuse!("{} and {} differ in width", input.dtype(), dtype_of(to));
    }
    aten::view_dtype(input, dtype_of(to))
