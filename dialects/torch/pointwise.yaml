# Ops whose result at each position depends only on their operands at that position.

add.Tensor:
  pointwise: self + alpha * other
add.Scalar:
  same_as: add.Tensor
sub.Tensor:
  pointwise: self - alpha * other
mul.Tensor, mul.Scalar:
  pointwise: self * other
div.Tensor:
  pointwise: self / other
  dtype: int_to_float
neg:
  pointwise: -self
relu:
  pointwise: self.maximum(0)
