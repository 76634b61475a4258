# Quantisation to 8, 16 and 32-bit integers.

# Integers always saturate. The division has the precision that the model states.
QuantizeLinear:
  widens: false
  since: 10
  ignores: [saturate]
  body: |
    let dtype = y_zero_point.map(Tensor::dtype).or(stated_dtype(output_dtype)).unwrap_or(DType::U8);
    let precision = stated_dtype(precision).unwrap_or(y_scale.dtype().or_float());
    let spread = |one| quantisation::spread(one, x, axis, block_size);
    quantisation::quantise(x.to(precision) / spread(y_scale).to(precision), y_zero_point.map(spread), dtype)
DequantizeLinear:
  widens: false
  since: 10
  body: |
    let spread = |one| quantisation::spread(one, x, axis, block_size);
    let centred = quantisation::centred(x, x_zero_point.map(spread));
    (centred.to(DType::F32) * spread(x_scale).to(DType::F32)).to(stated_dtype(output_dtype).unwrap_or(x_scale.dtype()))
DynamicQuantizeLinear:
  body: |
    let (low, high) = (aten::min(x).clamp(None, 0), aten::max(x).clamp(0, None));
    let scale = high.equals(low).choose(1, (high - low) / 255);
    let zero = quantisation::quantise(-low / scale, None, DType::U8);
    vec![quantisation::quantise(x / scale, Some(zero), DType::U8), scale, zero]
MatMulInteger:
  body: quantisation::centred(a, a_zero_point.map(quantisation::per_row)).matmul(quantisation::centred(b, b_zero_point))
QLinearMatMul:
  body: |
    let a = quantisation::centred(a, Some(quantisation::per_row(a_zero_point)));
    let sums = a.matmul(quantisation::centred(b, Some(b_zero_point)));
    let scale = quantisation::per_row(a_scale) * b_scale / y_scale;
    quantisation::quantise(sums.to(DType::F32) * scale, Some(y_zero_point), y_zero_point.dtype())
ConvInteger:
  body: |
    let window = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad);
    let filters = quantisation::centred(w, w_zero_point.map(|zero| zero.along(0, w.rank())));
    window.convolve(quantisation::centred(x, x_zero_point), filters, None, group)
QLinearConv:
  body: |
    let window = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad);
    let filters = quantisation::centred(w, Some(w_zero_point.along(0, w.rank())));
    let sums = window.convolve(quantisation::centred(x, Some(x_zero_point)), filters, b, group);
    let scale = x_scale * w_scale.along(1, x.rank()) / y_scale;
    quantisation::quantise(sums.to(DType::F32) * scale, Some(y_zero_point), y_zero_point.dtype())

Pack:
  body: quantisation::Packing::new(bits, radix, group_size).pack(x.transpose(axis, -1), dtype_of(output_type)).transpose(axis, -1)
Unpack:
  body: quantisation::Packing::new(bits, radix, group_size).unpack(x.transpose(axis, -1), count.count("count")).transpose(axis, -1)
