# The backward ops of activations and losses.

threshold_backward:
  pointwise: self.at_most(threshold).select(0, grad_output)
  promote: [grad_output, self]
hardtanh_backward:
  pointwise: (self.at_most(min_val) | self.at_least(max_val)).select(0, grad_output)
  promote: [grad_output, self]
hardshrink_backward:
  pointwise: self.abs().at_most(lambd.to(common)).select(0, grad_out)
softshrink_backward:
  same_as: hardshrink_backward
leaky_relu_backward:
  pointwise: self.greater(0).select(grad_output, grad_output * negative_slope)
  ignores: [self_is_result]
rrelu_with_noise_backward:
  body: |
    if training { grad_output * noise } else { aten::leaky_relu_backward(grad_output, self, (lower + upper) / 2.0, self_is_result) }
_prelu_kernel_backward:
  body: |
    let [by_result, x, slope] = math::broadcast([grad_output, self, weight], self.dtype());
    let by_input = map(x.shape(), |i| x.at(i).greater(0).select(by_result.at(i), by_result.at(i) * slope.at(i)).to(x.dtype()));
    (by_input, map(x.shape(), |i| x.at(i).greater(0).select(0, by_result.at(i) * x.at(i)).to(x.dtype())))
hardsigmoid_backward:
  pointwise: self.abs().less(3).select(grad_output / 6, 0)
hardswish_backward:
  pointwise: self.at_most(-3).select(0, self.less(3).select(grad_output * (self / 3 + 0.5), grad_output))
sigmoid_backward:
  pointwise: grad_output * ((1.0 - output) * output).conjugate()
tanh_backward:
  pointwise: grad_output * (1.0 - output * output).conjugate()
logit_backward:
  pointwise: |
    let (margin, outside) = eps.filter(|&eps| eps >= 0.0).map_or((0.0, f64::NAN), |eps| (eps, 0.0));
    let margin = Element::from(margin).to(self.dtype());
    (self.less(margin) | self.greater(1.0 - margin)).select(outside, grad_output / (self * (1.0 - self)))
log_sigmoid_backward:
  body: math::pairwise(Promotion::Float, grad_output, self, |by_result, x| by_result * math::sigmoid(-x))
  ignores: [buffer]
silu_backward:
  pointwise: grad_output * math::sigmoid(self) * (1.0 + self * (1.0 - math::sigmoid(self)))
mish_backward:
  pointwise: |
    let gate = self.exp().log1p().tanh();
    grad_output * (gate + self * math::sigmoid(self) * (1.0 - gate * gate))
softplus_backward:
  pointwise: (self * beta).greater(threshold).select(grad_output, grad_output * math::sigmoid(self * beta))
  promote: [grad_output, self]
elu_backward:
  pointwise: |
    let height = if is_result { self_or_result + alpha * scale } else { alpha * scale * (self_or_result * input_scale).exp() };
    grad_output * self_or_result.at_most(0).select(height * input_scale, scale)
  promote: [grad_output, self_or_result]
gelu_backward:
  pointwise: |
    let peak = std::f64::consts::FRAC_2_PI.sqrt();
    let gate = (peak * (self + 0.044715 * self * self * self)).tanh();
    grad_output * match approximate.as_str() {
        "none" => math::normal_probability(self) + self * (0.5 * peak) * (-0.5 * self * self).exp(),
        "tanh" => 0.5 * (1.0 + gate + self * (1.0 - gate * gate) * peak * (1.0 + 3.0 * 0.044715 * self * self)),
        other => refuse!("`approximate` must be \"none\" or \"tanh\", found {other:?}"),
    }
infinitely_differentiable_gelu_backward:
  same_as: gelu_backward
glu_backward:
  body: |
    let half = whole_quotient(self.size(dim), 2.into(), "elements");
    let gate = aten::sigmoid(self.narrowed(dim, half, half).to_opmath());
    let by_gate = aten::sigmoid_backward(grad_output * self.narrowed(dim, 0, half).to_opmath(), gate);
    concat(&[grad_output * gate, by_gate], dim).to(self.dtype())
_softmax_backward_data:
  body: |
    let dtype = products::shared_float_dtype(&[grad_output, output]);
    let shape = require_same_shape(grad_output.shape(), output.shape(), "the gradient and the output");
    let sums = Reduction::new(shape, &[dim], false).apply(BinaryOp::Add, |i| grad_output.at(i) * output.at(i));
    let dtype = if (dtype, input_dtype) == (DType::F32, DType::F16) { input_dtype } else { dtype };
    map(shape, |i| (output.at(i) * (grad_output.at(i) - sums.at(i.without(dim)))).to(dtype))
_log_softmax_backward_data:
  body: |
    let dtype = products::shared_float_dtype(&[grad_output, output]);
    let shape = require_same_shape(grad_output.shape(), output.shape(), "the gradient and the output");
    let sums = Reduction::new(shape, &[dim], false).apply(BinaryOp::Add, |i| grad_output.at(i));
    let dtype = if (dtype, input_dtype) == (DType::F32, DType::F16) { input_dtype } else { dtype };
    map(shape, |i| (grad_output.at(i) - output.at(i).exp() * sums.at(i.without(dim))).to(dtype))

# Losses

mse_loss_backward:
  body: loss::slopes(grad_output, [self, target], reduction, |[x, y]| 2.0 * (x - y))
smooth_l1_loss_backward:
  body: loss::slopes(grad_output, [self, target], reduction, |[x, y]| (x - y).abs().at_least(beta).select(math::sign(x - y), (x - y) / beta))
huber_loss_backward:
  body: loss::slopes(grad_output, [self, target], reduction, |[x, y]| (x - y).maximum(-delta).minimum(delta))
soft_margin_loss_backward:
  body: loss::slopes(grad_output, [self, target], reduction, |[x, y]| -y * math::sigmoid(-x * y))
binary_cross_entropy_backward:
  body: |
    let operands = [self, target, loss::or_one(weight)];
    loss::slopes(grad_output, operands, reduction, |[x, y, weight]| weight * (x - y) / ((1.0 - x) * x).maximum(1e-12))
nll_loss_backward, nll_loss2d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::nll_loss(x, target, weight, reduction, ignore_index))
  ignores: [total_weight]
multi_margin_loss_backward:
  body: pull_back([self], grad_output, |[x]| aten::multi_margin_loss(x, target, p, margin, weight, reduction))[0]
multilabel_margin_loss_backward:
  body: pull_back([self], grad_output, |[x]| aten::multilabel_margin_loss(x, target, reduction))[0]
  ignores: [is_target]
_cdist_backward:
  body: |
    let batched = |points: Tensor| points.broadcast_to(grad_output.shape().without_tail(2).then(points.shape().tail(2)));
    pull_back([batched(x1)], grad_output, |[x]| distance::all_pairs(x, x2.to_opmath(), p))[0]
  ignores: [cdist]
_pdist_backward:
  body: pull_back([self], grad_output, |[x]| distance::upper_pairs(x, p))[0]
  ignores: [pdist]
