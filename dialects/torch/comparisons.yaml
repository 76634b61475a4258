# Comparing, choosing and bit operations, each applied to every element.

eq.Tensor:
  pointwise: self.equals(other)
  dtype: bool
eq.Scalar, prims::eq:
  same_as: eq.Tensor
ne.Tensor:
  pointwise: self.differs(other)
  dtype: bool
ne.Scalar, not_equal.Tensor, not_equal.Scalar, prims::ne:
  same_as: ne.Tensor
lt.Tensor:
  pointwise: self.less(other)
  dtype: bool
lt.Scalar, less.Tensor, less.Scalar, prims::lt:
  same_as: lt.Tensor
le.Tensor:
  pointwise: self.at_most(other)
  dtype: bool
le.Scalar, less_equal.Tensor, less_equal.Scalar, prims::le:
  same_as: le.Tensor
gt.Tensor:
  pointwise: self.greater(other)
  dtype: bool
gt.Scalar, greater.Tensor, greater.Scalar, prims::gt:
  same_as: gt.Tensor
ge.Tensor:
  pointwise: self.at_least(other)
  dtype: bool
ge.Scalar, greater_equal.Tensor, greater_equal.Scalar, prims::ge:
  same_as: ge.Tensor
isclose:
  pointwise: |
    if rtol < 0.0 || atol < 0.0 {
        refuse!("`rtol` and `atol` must not be negative, found {rtol} and {atol}");
    }
    // PyTorch composes this from whole ops, and where each rounds decides borderline cases.
    let rounded = |x: Element| x.map_parts(|part| part.to(common.or_float().part()));
    let error = rounded(rounded(self) - rounded(other)).abs();
    let allowed = rounded(rounded(rounded(other) * rtol).abs() + atol);
    self.equals(other) | (self.is_nan() & other.is_nan() & equal_nan) | (math::is_finite(error) & error.at_most(allowed))
  dtype: bool
allclose:
  body: math::holds_everywhere(aten::isclose(self, other, rtol, atol, equal_nan))
equal:
  body: |
    let same_shape = aten::is_same_size(self, other);
    if same_shape.as_bool() == Some(false) {
        return same_shape;
    }
    let shared: Dims = self.shape().into_iter().zip(other.shape()).map(|(a, b)| a.min(b)).collect();
    same_shape & math::holds_everywhere(aten::eq_tensor(self.with_shape(shared), other.with_shape(shared)))

# Classes of values

isnan:
  pointwise: self.is_nan()
  dtype: bool
isinf:
  pointwise: self.real().abs().equals(f64::INFINITY) | self.imaginary().abs().equals(f64::INFINITY)
  dtype: bool
isposinf:
  pointwise: self.equals(f64::INFINITY)
  dtype: bool
isneginf:
  pointwise: self.equals(f64::NEG_INFINITY)
  dtype: bool
isfinite, prims::isfinite:
  pointwise: math::is_finite(self)
  dtype: bool
isreal:
  pointwise: self.imaginary().equals(0)
  dtype: bool

# Choosing

where.self:
  pointwise: math::mask(condition).select(self, other)
  promote: [self, other]
where.Scalar, where.ScalarSelf, where.ScalarOther, prims::where:
  same_as: where.self
masked_fill.Scalar:
  pointwise: math::mask(mask).select(value, self)
  promote: [self]
masked_fill.Tensor:
  body: aten::masked_fill_scalar(self, mask, value.of_rank(0..=0, "value").item())
maximum:
  pointwise: self.maximum(other)
max.other, prims::maximum:
  same_as: maximum
minimum:
  pointwise: self.minimum(other)
min.other, prims::minimum:
  same_as: minimum
fmax, prims::fmax:
  pointwise: (other.is_nan() | self.greater(other)).select(self, other)
fmin, prims::fmin:
  pointwise: (other.is_nan() | self.less(other)).select(self, other)
clamp, clamp.Tensor:
  pointwise: |
    if min.is_none() && max.is_none() {
        refuse!("at least one of `min` and `max` must be given");
    }
    let raised = min.map_or(self, |min| self.maximum(min));
    max.map_or(raised, |max| raised.minimum(max))
clip:
  same_as: clamp
clip.Tensor:
  same_as: clamp.Tensor
clamp_min, clamp_min.Tensor:
  pointwise: self.maximum(min)
clamp_max, clamp_max.Tensor:
  pointwise: self.minimum(max)
tril:
  body: |
    let x = self.of_rank(2..=usize::MAX, "self");
    map(x.shape(), |i| (i.at(-1) - i.at(-2)).at_most(diagonal).select(x.at(i), Element::zero(x.dtype())))
triu:
  body: |
    let x = self.of_rank(2..=usize::MAX, "self");
    map(x.shape(), |i| (i.at(-1) - i.at(-2)).at_least(diagonal).select(x.at(i), Element::zero(x.dtype())))

# Truth values

logical_not:
  pointwise: self.equals(0)
  dtype: bool
logical_and:
  pointwise: self.to(DType::Bool) & other.to(DType::Bool)
  dtype: bool
logical_or:
  pointwise: self.to(DType::Bool) | other.to(DType::Bool)
  dtype: bool
logical_xor:
  pointwise: self.to(DType::Bool) ^ other.to(DType::Bool)
  dtype: bool

# Bits

bitwise_not, prims::bitwise_not:
  pointwise: self ^ Element::from(-1).to(common)
bitwise_and.Tensor:
  pointwise: self & other
bitwise_and.Scalar, bitwise_and.Scalar_Tensor, __and__.Tensor, __and__.Scalar, prims::bitwise_and:
  same_as: bitwise_and.Tensor
bitwise_or.Tensor:
  pointwise: self | other
bitwise_or.Scalar, bitwise_or.Scalar_Tensor, __or__.Tensor, __or__.Scalar, prims::bitwise_or:
  same_as: bitwise_or.Tensor
bitwise_xor.Tensor:
  pointwise: self ^ other
bitwise_xor.Scalar, bitwise_xor.Scalar_Tensor, __xor__.Tensor, __xor__.Scalar, prims::bitwise_xor:
  same_as: bitwise_xor.Tensor
bitwise_left_shift.Tensor:
  pointwise: other.within(i64::from(common.bits())).select(self << other, 0)
bitwise_left_shift.Tensor_Scalar, bitwise_left_shift.Scalar_Tensor, __lshift__.Tensor, __lshift__.Scalar, prims::shift_left:
  same_as: bitwise_left_shift.Tensor
bitwise_right_shift.Tensor:
  pointwise: |
    // A shift that is too long, or negative, leaves only the sign.
    other.within(i64::from(common.bits())).select(self >> other, -self.less(0).to(common))
bitwise_right_shift.Tensor_Scalar, bitwise_right_shift.Scalar_Tensor, __rshift__.Tensor, __rshift__.Scalar, prims::shift_right_arithmetic:
  same_as: bitwise_right_shift.Tensor
