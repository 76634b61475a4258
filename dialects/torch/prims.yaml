# The `prims` ops whose arguments differ from their `aten` twin's. The others share its entry.

prims::sum:
  body: primitive_reduction(inp, dims, output_dtype, |x, over| over.sum(|i| x.at(i)))
prims::prod:
  body: primitive_reduction(inp, dims, output_dtype, |x, over| over.apply(BinaryOp::Multiply, |i| x.at(i)))
prims::xor_sum:
  body: primitive_reduction(inp, dims, output_dtype, |x, over| over.apply(BinaryOp::Xor, |i| x.at(i)))
prims::amax:
  body: primitive_reduction(inp, dims, output_dtype, |x, over| over.extreme(BinaryOp::Max, x))
prims::amin:
  body: primitive_reduction(inp, dims, output_dtype, |x, over| over.extreme(BinaryOp::Min, x))
prims::var:
  body: aten::var_correction(inp.to(output_dtype.unwrap_or(inp.dtype())), dims, correction.unwrap_or(1.0), false)
prims::maximum_value:
  body: math::limits(dtype)[1]
prims::minimum_value:
  body: math::limits(dtype)[0]
prims::fma:
  pointwise: a * b + c
prims::spherical_bessel_j0:
  same_as: special_spherical_bessel_j0

prims::cat:
  same_as: cat
prims::clone:
  same_as: clone
prims::copy_strided, prims::device_put:
  body: a
  ignores: [stride, device, non_blocking]
prims::collapse:
  body: aten::view(a, merged(a.shape(), start, end))
prims::reshape:
  body: aten::view(a, shape)
prims::rev:
  same_as: flip
prims::as_strided_scatter:
  same_as: as_strided_scatter

prims::full_like:
  body: full(a.shape(), fill_value, dtype)
  ignores: [device, requires_grad]
prims::normal:
  body: aten::normal_tensor_tensor(full(shape, mean, dtype), std, Value::None)
  ignores: [device, requires_grad, generator]
prims::uniform:
  body: random::uniform(shape, f64::bind(&low.into_value(), "low"), f64::bind(&high.into_value(), "high"), dtype)
  ignores: [device, stride, generator]
prims::_make_token:
  body: full([0], 0, DType::F32)
prims::_sink_tokens:
  body: ()
  ignores: [tokens]
