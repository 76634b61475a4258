# Arithmetic, rounding and elementary functions, each applied to every element.

# Arithmetic

add.Tensor:
  pointwise: math::rounded(self, common) + alpha * math::rounded(other, common)
add.Scalar, prims::add:
  same_as: add.Tensor
sub.Tensor:
  pointwise: math::number(math::rounded(self, common)) - alpha * math::rounded(other, common)
sub.Scalar, subtract.Tensor, subtract.Scalar, prims::sub:
  same_as: sub.Tensor
rsub.Tensor, rsub.Scalar:
  body: aten::sub_tensor(other, self, alpha)
mul.Tensor:
  pointwise: self * other
mul.Scalar, multiply.Tensor, multiply.Scalar, prims::mul:
  same_as: mul.Tensor
div.Tensor:
  pointwise: self / other
  dtype: int_to_float
div.Scalar, divide.Tensor, divide.Scalar, true_divide.Tensor, true_divide.Scalar:
  same_as: div.Tensor
div.Tensor_mode:
  body: |
    match rounding_mode.as_deref() {
        None => self / other,
        Some("floor") => aten::floor_divide(self, other),
        Some("trunc") => math::pairwise(Promotion::Common, self, other, math::truncating_divide),
        Some(mode) => refuse!("`rounding_mode` must be None, \"trunc\" or \"floor\", found {mode:?}"),
    }
div.Scalar_mode, divide.Tensor_mode, divide.Scalar_mode:
  same_as: div.Tensor_mode
prims::div:
  pointwise: if common.is_inexact() { self / other } else { math::truncating_divide(self, other) }
floor_divide:
  pointwise: math::floor_divide(self, other)
floor_divide.Scalar:
  same_as: floor_divide
remainder.Tensor:
  pointwise: math::modulo(math::rounded(self, common), math::rounded(other, common))
remainder.Scalar, remainder.Scalar_Tensor, prims::remainder:
  same_as: remainder.Tensor
fmod.Tensor:
  pointwise: self % math::divisor(math::rounded(other, common))
fmod.Scalar, prims::fmod:
  same_as: fmod.Tensor
neg:
  pointwise: -math::number(self)
negative, prims::neg:
  same_as: neg
abs:
  pointwise: self.abs()
absolute, prim::abs, prims::abs:
  same_as: abs
reciprocal, prims::reciprocal:
  pointwise: 1.0 / self
  dtype: int_to_float
addcmul:
  pointwise: self + value * tensor1 * tensor2
addcdiv:
  pointwise: self + value * tensor1 / tensor2
  dtype: float
lerp.Tensor:
  pointwise: |
    // Starting from the nearer end makes a weight of 1 give `end` exactly.
    let span = end - self;
    weight.abs().less(0.5).select(self + weight * span, end - span * (1.0 - weight))
  dtype: float
lerp.Scalar:
  same_as: lerp.Tensor
gcd, prims::gcd:
  body: math::greatest_common_divisor(self, other)
lcm:
  body: |
    let divisor = aten::gcd(self, other);
    let [a, b] = math::broadcast([self, other], divisor.dtype());
    map(a.shape(), |i| (a.at(i) / divisor.at(i).maximum(1) * b.at(i)).abs())

# Powers and logarithms

pow.Tensor_Tensor:
  pointwise: math::power(math::rounded(self, common), exponent)
pow.Scalar, prims::pow:
  same_as: pow.Tensor_Tensor
pow.Tensor_Scalar:
  body: math::power_by_number(self, exponent)
square:
  body: aten::pow_tensor_scalar(self, 2)
float_power.Tensor_Tensor:
  body: aten::pow_tensor_tensor(self.to(math::widest(self.dtype())), exponent.to(math::widest(exponent.dtype())))
float_power.Tensor_Scalar, float_power.Scalar:
  same_as: float_power.Tensor_Tensor
sqrt, prims::sqrt:
  pointwise: self.sqrt()
  dtype: int_to_float
rsqrt, prims::rsqrt:
  pointwise: 1.0 / self.sqrt()
  dtype: int_to_float
prims::cbrt:
  pointwise: self.to(DType::F64).abs().powf(1.0 / 3.0).copysign(self)
  dtype: float
hypot, prims::hypot:
  pointwise: self.hypot(other)
  dtype: float
exp, prims::exp:
  pointwise: self.exp()
  dtype: int_to_float
exp2, special_exp2, prims::exp2:
  pointwise: Element::from(2).powf(self)
  dtype: int_to_float
expm1, special_expm1, prims::expm1:
  pointwise: self.expm1()
  dtype: int_to_float
log, prims::log:
  pointwise: self.log()
  dtype: int_to_float
log2, prims::log2:
  pointwise: self.log2()
  dtype: int_to_float
log10, prims::log10:
  pointwise: self.log10()
  dtype: int_to_float
log1p, special_log1p, prims::log1p:
  pointwise: self.log1p()
  dtype: int_to_float
logaddexp:
  pointwise: math::log_add_exp(self, other, 1.0)
  dtype: float
logaddexp2:
  pointwise: math::log_add_exp(self, other, std::f64::consts::LN_2)
  dtype: float
xlogy.Tensor:
  pointwise: (self.equals(0) & !other.is_nan()).select(0, self * other.log())
  dtype: int_to_float
xlogy.Scalar_Self, xlogy.Scalar_Other, special_xlogy, special_xlogy.self_scalar, special_xlogy.other_scalar:
  same_as: xlogy.Tensor
special_xlog1py, special_xlog1py.self_scalar, special_xlog1py.other_scalar:
  pointwise: (self.equals(0) & !other.is_nan()).select(0, self * other.log1p())
  dtype: int_to_float

# Angles

sin, prims::sin:
  pointwise: self.sin()
  dtype: int_to_float
cos, prims::cos:
  pointwise: self.cos()
  dtype: int_to_float
tan, prims::tan:
  pointwise: self.tan()
  dtype: int_to_float
asin, arcsin, prims::asin:
  pointwise: self.asin()
  dtype: int_to_float
acos, arccos, prims::acos:
  pointwise: self.acos()
  dtype: int_to_float
atan, arctan, prims::atan:
  pointwise: self.atan()
  dtype: int_to_float
atan2, arctan2, prims::atan2:
  pointwise: self.atan2(other)
  dtype: int_to_float
sinh, prims::sinh:
  pointwise: self.sinh()
  dtype: int_to_float
cosh, prims::cosh:
  pointwise: self.cosh()
  dtype: int_to_float
tanh, prims::tanh:
  pointwise: self.tanh()
  dtype: int_to_float
asinh, arcsinh, prims::asinh:
  pointwise: self.asinh()
  dtype: int_to_float
acosh, arccosh, prims::acosh:
  pointwise: self.acosh()
  dtype: int_to_float
atanh, arctanh, prims::atanh:
  pointwise: self.atanh()
  dtype: int_to_float
sinc, special_sinc:
  pointwise: |
    let angle = self * std::f64::consts::PI;
    self.equals(0).select(1, angle.sin() / angle)
  dtype: int_to_float
deg2rad:
  pointwise: self * 1f64.to_radians()
  dtype: int_to_float
rad2deg:
  pointwise: self * 1f64.to_degrees()
  dtype: int_to_float
angle:
  pointwise: |
    let of_real = || self.is_nan().select(self, Element::from(1).copysign(self).less(0).to(self.dtype()) * std::f64::consts::PI);
    if common.is_complex() { self.imaginary().atan2(self.real()) } else { of_real() }
  dtype: int_to_float

# Rounding and signs

floor, prims::floor:
  pointwise: self.floor()
ceil, prims::ceil:
  pointwise: self.ceil()
trunc, fix, prims::trunc:
  pointwise: self.trunc()
round, prims::round:
  pointwise: self.round_even()
round.decimals, special_round:
  pointwise: |
    let scale = 10f64.powf(decimals.unsigned_abs() as f64);
    match decimals {
        0 => self.round_even(),
        _ if !common.is_float() => refuse!("only floats are rounded to decimals, found {common}"),
        1.. => (self * scale).round_even() / scale,
        _ => (self / scale).round_even() * scale,
    }
frac:
  pointwise: self - self.trunc()
  dtype: float
sign, sgn, prims::sign:
  pointwise: math::sign(self)
signbit, prims::signbit:
  pointwise: if common.is_float() { Element::from(1).copysign(self).less(0) } else { self.less(0) }
  dtype: bool
copysign.Tensor, copysign.Scalar:
  pointwise: self.copysign(other)
  dtype: int_to_float
heaviside:
  pointwise: self.equals(0).select(values, self.greater(0))

# The representation of floats

nan_to_num:
  pointwise: |
    let largest = math::largest(common.part());
    let finite = |part: Element| {
        let x = part.is_nan().select(nan.unwrap_or(0.0), part);
        let x = part.equals(f64::INFINITY).select(posinf.unwrap_or(largest), x);
        part.equals(f64::NEG_INFINITY).select(neginf.unwrap_or(-largest), x)
    };
    if common.is_inexact() { self.map_parts(finite) } else { self }
nextafter, prims::nextafter:
  pointwise: math::next_after(self.to(common), other.to(common))
  dtype: float
ldexp.Tensor:
  pointwise: self.to(math::widest(common)) * Element::from(2).powf(other.to(math::widest(common)))
  dtype: int_to_float
frexp.Tensor, prims::frexp:
  body: (self.map(|x| math::split_exponent(x).0), self.map(|x| math::split_exponent(x).1))
prims::convert_element_type:
  body: a.converted(dtype)
