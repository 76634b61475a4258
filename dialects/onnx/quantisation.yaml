# Quantisation to integers of 2 to 32 bits, and to 8-bit floats.

# Integers always saturate. The division has the precision that the model states.
QuantizeLinear:
  widens: false
  body: |
    let precision = stated_dtype(precision).unwrap_or(y_scale.dtype().or_float());
    let spread = |one| quantisation::spread(one, x, axis, block_size);
    let (scaled, zero) = (x.to(precision) / spread(y_scale).to(precision), y_zero_point.map(spread));
    match quantisation::Packed::of(output_dtype) {
        Some(packed) => quantisation::levels(scaled, zero, packed.range().map(Element::from)).to(DType::I8),
        None => match zero.map(Tensor::dtype).or_else(|| stated_dtype(output_dtype)).unwrap_or(DType::U8) {
            dtype if dtype.float8().is_none() => quantisation::quantise(scaled, zero, dtype),
            dtype => quantisation::cast(zero.map_or(scaled, |zero| scaled + zero.to(precision)), dtype, saturate != 0, opset),
        },
    }
DequantizeLinear:
  widens: false
  body: |
    let spread = |one| quantisation::spread(one, x, axis, block_size);
    quantisation::real(x, spread(x_scale), x_zero_point.map(spread)).to(stated_dtype(output_dtype).unwrap_or(x_scale.dtype()))
DynamicQuantizeLinear:
  body: quantisation::dynamic(x).to_vec()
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
    quantisation::convolve(&window, [x, x_scale, x_zero_point], [w, w_scale, w_zero_point], [y_scale, y_zero_point], b, group)

Pack:
  body: quantisation::Packing::new(bits, radix, group_size).pack(x.transpose(axis, -1), dtype_of(output_type)).transpose(axis, -1)
Unpack:
  body: quantisation::Packing::new(bits, radix, group_size).unpack(x.transpose(axis, -1), count.count("count")).transpose(axis, -1)
