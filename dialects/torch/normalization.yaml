# Normalisations and softmax.

layer_norm:
  body: aten::native_layer_norm(input, normalized_shape, weight, bias, eps).0
  ignores: [cudnn_enable]
native_layer_norm:
  body: normalization::layer(input, normalized_shape, weight, bias, eps)
rms_norm:
  body: normalization::root_mean_square(input, normalized_shape, weight, eps).0
_fused_rms_norm:
  body: normalization::root_mean_square(input, normalized_shape.into(), weight, eps)
group_norm:
  body: |
    let shape = input.of_rank(2..=usize::MAX, "input").shape();
    let plane = shape.tail(shape.len() - 2).product();
    aten::native_group_norm(input, weight, bias, shape[0], shape[1], plane, num_groups, eps).0
  ignores: [cudnn_enabled]
native_group_norm:
  body: |
    let shape = Dims::from([N, C, HxW]);
    let is_as_given = input.rank() >= 2 && input.shape().head(2) == shape.head(2);
    let planes = if is_as_given { input } else { input.reshaped(shape) };
    require_equal(input.numel(), shape.product(), "the input's and the given numbers of elements");
    let (result, mean, inverse_deviation) = normalization::group(planes, group, weight, bias, eps);
    (result.reshaped(input.shape()), mean, inverse_deviation)

batch_norm:
  body: |
    if input.numel().is(0) {
        return input;
    }
    aten::native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps).0
  ignores: [cudnn_enabled]
instance_norm:
  body: normalization::PerChannel::new(input, weight, bias, [running_mean, running_var], eps).instance(use_input_stats).result
  ignores: [momentum, cudnn_enabled]
native_batch_norm:
  body: normalization::PerChannel::new(input, weight, bias, [running_mean, running_var], eps).batch(training).with_saved()
  ignores: [momentum]
_native_batch_norm_legit.no_stats:
  body: aten::native_batch_norm(input, weight, bias, None, None, training, momentum, eps)
_native_batch_norm_legit_no_training:
  body: aten::native_batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps)
_batch_norm_no_update:
  body: |
    let (result, mean, inverse) = aten::native_batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps);
    (result, mean, inverse, full([0], 0, DType::U8))
_native_batch_norm_legit_functional:
  body: |
    let running = [running_mean, running_var];
    let normalized = normalization::PerChannel::new(input, weight, bias, running.map(Some), eps).batch(training);
    let ([mean, inverse], [new_mean, new_variance]) = (normalized.saved, normalized.updated(running, momentum));
    (normalized.result, mean, inverse, new_mean, new_variance)
_batch_norm_with_update_functional:
  body: |
    let (result, mean, inverse, new_mean, new_variance) =
        aten::_native_batch_norm_legit_functional(input, weight, bias, running_mean, running_var, true, momentum, eps);
    (result, mean, inverse, full([0], 0, DType::U8), new_mean, new_variance)

_weight_norm:
  body: normalization::weight(v, g, dim).0
_weight_norm_interface:
  body: |
    let (result, norms) = normalization::weight(v, g, v.axis(dim) as i64);
    (result, norms.reshaped(g.shape()))

"softmax.int, special_softmax":
  body: aten::_softmax(dtype.map_or(self, |dtype| aten::to_dtype(self, dtype, false, false, None)), dim, false)
"log_softmax.int, special_log_softmax":
  body: aten::_log_softmax(dtype.map_or(self, |dtype| aten::to_dtype(self, dtype, false, false, None)), dim, false)
_softmax:
  body: |
    let result = normalization::Softmax::new(self, dim).probabilities();
    if half_to_float { result } else { result.to(self.dtype()) }
_log_softmax:
  body: |
    let result = normalization::Softmax::new(self, dim).logarithms();
    if half_to_float { result } else { result.to(self.dtype()) }
_safe_softmax:
  body: |
    let dtype = dtype.unwrap_or(self.dtype());
    let softmax = normalization::Softmax::new(self.to(dtype), dim);
    softmax.normalized(softmax.exponentials(), Some(0.0)).to(dtype)
