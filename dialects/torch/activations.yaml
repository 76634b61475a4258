# Activations, written straight from exp, erf, tanh and log1p, which every back end vectorises.

relu:
  pointwise: math::number(self).maximum(0)
relu6:
  pointwise: self.maximum(0).minimum(6)
_add_relu.Tensor, _add_relu.Scalar:
  body: aten::relu(aten::add_tensor(self, other, alpha))
leaky_relu:
  pointwise: self.greater(0).select(self, self * negative_slope)
  dtype: float
prelu:
  body: |
    let count = weight.of_rank(0..=1, "weight").numel();
    if !count.is(1) {
        require_equal(count, if self.rank() > 1 { self.size(1) } else { 1.into() }, "the numbers of weights and of channels");
    }
    let ones = Dims::from(vec![1; self.rank()]);
    aten::_prelu_kernel(self, weight.reshaped(if self.rank() > 1 { ones.with(1, count) } else { ones }))
_prelu_kernel:
  pointwise: self.greater(0).select(self, self * weight)
  dtype: float
threshold:
  pointwise: self.at_most(threshold).select(value, self)
  promote: [self]
hardtanh:
  pointwise: self.maximum(min_val).minimum(max_val)
hardsigmoid:
  pointwise: (self + 3).maximum(0).minimum(6) / 6
  dtype: float
hardswish:
  pointwise: self * (self + 3).maximum(0).minimum(6) / 6
  dtype: float
hardshrink:
  pointwise: self.abs().at_most(lambd.to(common)).select(0, self)
  dtype: float
softshrink:
  pointwise: |
    require(lambd.at_least(0), "`lambd` must not be negative");
    self.abs().greater(lambd).select(self - lambd.copysign(self), self * 0)
  dtype: float
sigmoid:
  pointwise: math::sigmoid(self)
  dtype: int_to_float
special_expit:
  same_as: sigmoid
logit, special_logit:
  pointwise: |
    let x = match eps.map(|eps| Element::from(eps).to(self.dtype())) {
        Some(eps) if eps.as_f64() >= Some(0.0) => self.less(eps).select(eps, self.minimum(1.0 - eps)),
        _ => self,
    };
    (x / (1.0 - x)).log()
  dtype: int_to_float
log_sigmoid:
  pointwise: self.minimum(0) - (-self.abs()).exp().log1p()
  dtype: float
log_sigmoid_forward:
  body: (aten::log_sigmoid(self), self.map(|x| (-x.abs()).exp().to(self.dtype())))
silu:
  pointwise: self / (1.0 + (-self).exp())
  dtype: float
glu:
  body: |
    let size = self.of_rank(1..=usize::MAX, "self").size(dim);
    require((size % 2).equals(0), format!("the size {size} to be halved is odd"));
    let (value, gate) = (self.narrowed(dim, 0, size / 2), self.narrowed(dim, size / 2, size / 2));
    math::pairwise(Promotion::Float, value, gate, |value, gate| value / (1.0 + (-gate).exp()))
gelu:
  pointwise: |
    use std::f64::consts::FRAC_2_PI;
    match approximate.as_str() {
        "none" => self * math::normal_probability(self),
        "tanh" => 0.5 * self * (1.0 + (FRAC_2_PI.sqrt() * (self + 0.044715 * self * self * self)).tanh()),
        other => refuse!("`approximate` must be \"none\" or \"tanh\", found {other:?}"),
    }
  dtype: float
softplus:
  pointwise: (self * beta).greater(threshold).select(self, (self * beta).exp().log1p() / beta)
  dtype: float
mish:
  pointwise: self * self.exp().log1p().tanh()
  dtype: float
elu:
  pointwise: self.greater(0).select(self * scale, (self * input_scale).expm1() * (alpha * scale))
  dtype: float
selu:
  body: aten::elu(self, math::SELU_ALPHA, math::SELU_SCALE, 1)
celu:
  body: |
    require(alpha.differs(0), "`alpha` must not be zero");
    aten::elu(self, alpha, 1, 1.0 / alpha.to(DType::F64))
