# Tensors made from sizes and numbers. Uninitialised ones hold zeros.

full:
  body: full(size, fill_value, dtype.unwrap_or(factory::dtype_of(&[fill_value])))
  ignores: [layout, device, pin_memory]
zeros, empty.memory_format, empty_strided, empty_permuted, _efficientzerotensor:
  body: full(size, 0, dtype.unwrap_or(default_float()))
  ignores: [layout, device, pin_memory, memory_format, stride, physical_layout]
ones:
  body: full(size, 1, dtype.unwrap_or(default_float()))
  ignores: [layout, device, pin_memory]
full_like:
  body: full(self.shape(), fill_value, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format]
zeros_like, empty_like:
  body: full(self.shape(), 0, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format]
ones_like:
  body: full(self.shape(), 1, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format]
new_full:
  body: full(size, fill_value, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory]
new_zeros, new_empty, new_empty_strided:
  body: full(size, 0, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, stride]
new_ones:
  body: full(size, 1, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory]
fill.Scalar, prims::fill:
  body: full(self.shape(), value, self.dtype())
fill.Tensor:
  body: full(self.shape(), value.of_rank(0..=0, "value").item(), self.dtype())
zero:
  body: full(self.shape(), 0, self.dtype())
prims::full:
  body: full(shape, fill_value, dtype)
  ignores: [device, requires_grad]
prims::empty, prims::empty_strided, prims::empty_permuted:
  body: full(shape, 0, dtype)
  ignores: [device, requires_grad, strides, physical_layout]

# From numbers

scalar_tensor, prims::scalar_tensor:
  body: full(Dims::scalar(), s, dtype.unwrap_or(default_float()))
  ignores: [layout, device, pin_memory]
prim::NumToTensor.Scalar, prim::NumToTensor.bool:
  body: full(Dims::scalar(), a, a.dtype())
  runtime: [a]
tensor.bool, tensor.int, tensor.float, as_tensor.bool, as_tensor.int, as_tensor.float:
  body: factory::from_nested(&t.into_value(), dtype)
  runtime: [t]
  ignores: [device, requires_grad]
tensor, as_tensor.list:
  body: factory::from_nested(&data.into_value(), dtype)
  ignores: [device, requires_grad]

# Sequences

arange:
  body: factory::arange(0.into(), end, 1.into(), dtype)
  ignores: [layout, device, pin_memory]
arange.start:
  body: factory::arange(start, end, 1.into(), dtype)
  ignores: [layout, device, pin_memory]
arange.start_step:
  body: factory::arange(start, end, step, dtype)
  ignores: [layout, device, pin_memory]
range:
  body: factory::closed_range(start, end, 1.into(), dtype)
  ignores: [layout, device, pin_memory]
range.step:
  body: factory::closed_range(start, end, step, dtype)
  ignores: [layout, device, pin_memory]
prims::iota:
  body: map([length], |i| Element::from(start + i[0] * step).to(dtype))
  ignores: [device, requires_grad]
linspace:
  body: factory::spaced(start, end, steps, dtype, |x| x)
  runtime: [steps]
  ignores: [layout, device, pin_memory]
logspace:
  body: factory::spaced(start, end, steps, dtype, |x| Element::from(base).powf(x))
  runtime: [steps]
  ignores: [layout, device, pin_memory]
linspace.Tensor_Tensor, linspace.Tensor_Scalar, linspace.Scalar_Tensor:
  body: factory::spaced(factory::end_point(start), factory::end_point(end), steps, dtype, |x| x)
  runtime: [steps]
  ignores: [layout, device, pin_memory]
logspace.Tensor_Tensor, logspace.Tensor_Scalar, logspace.Scalar_Tensor:
  body: factory::spaced(factory::end_point(start), factory::end_point(end), steps, dtype, |x| Element::from(base).powf(x))
  runtime: [steps]
  ignores: [layout, device, pin_memory]

# Patterns

eye:
  body: map([n, n], |i| i[0].equals(i[1]).to(dtype.unwrap_or(default_float())))
  ignores: [layout, device, pin_memory]
eye.m:
  body: map([n, m], |i| i[0].equals(i[1]).to(dtype.unwrap_or(default_float())))
  ignores: [layout, device, pin_memory]
one_hot:
  body: |
    let largest = || Reduction::or_all(self.shape(), &[0; 0], false).apply(BinaryOp::Max, |i| self.at(i)).item();
    let classes = if num_classes.is(-1) { (largest() + 1).to_index() } else { num_classes };
    require(classes.greater(0), "the number of classes must be positive");
    map(self.shape().then([classes]), |i| self.at(i.without(-1)).checked(classes).equals(i.at(-1)).to(DType::I64))
  runtime: [num_classes]
tril_indices:
  body: factory::row_ranges(row, col, dtype, |row| (0.into(), row + offset + 1))
  runtime: [row, col, offset]
  ignores: [layout, device, pin_memory]
triu_indices:
  body: factory::row_ranges(row, col, dtype, |row| (row + offset, col))
  runtime: [row, col, offset]
  ignores: [layout, device, pin_memory]

# Windows, as functions of a position from 0 to 1

hann_window:
  body: factory::window(window_length, true, dtype, |x| factory::cosines(x, &[0.5, -0.5]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
hann_window.periodic:
  body: factory::window(window_length, periodic, dtype, |x| factory::cosines(x, &[0.5, -0.5]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
hamming_window:
  body: factory::window(window_length, true, dtype, |x| factory::cosines(x, &[0.54, -0.46]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
hamming_window.periodic:
  body: factory::window(window_length, periodic, dtype, |x| factory::cosines(x, &[0.54, -0.46]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
hamming_window.periodic_alpha:
  body: factory::window(window_length, periodic, dtype, |x| factory::cosines(x, &[alpha, -0.46]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
hamming_window.periodic_alpha_beta:
  body: factory::window(window_length, periodic, dtype, |x| factory::cosines(x, &[alpha, -beta]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
blackman_window:
  body: factory::window(window_length, true, dtype, |x| factory::cosines(x, &[0.42, -0.5, 0.08]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
blackman_window.periodic:
  body: factory::window(window_length, periodic, dtype, |x| factory::cosines(x, &[0.42, -0.5, 0.08]))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
bartlett_window:
  body: factory::window(window_length, true, dtype, |x| 2.0 * x.minimum(1.0 - x))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
bartlett_window.periodic:
  body: factory::window(window_length, periodic, dtype, |x| 2.0 * x.minimum(1.0 - x))
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
