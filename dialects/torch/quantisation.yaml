# Quantisation that keeps ordinary dtypes: simulated in floats, or stored in plain integers.

fake_quantize_per_tensor_affine_cachemask:
  body: quantisation::simulate(self, scale.into_value(), zero_point.into_value(), None, [quant_min, quant_max])
fake_quantize_per_channel_affine_cachemask:
  body: quantisation::simulate(self, scale.into_value(), zero_point.into_value(), Some(axis), [quant_min, quant_max])
_fake_quantize_per_tensor_affine_cachemask_tensor_qparams:
  body: |
    let (output, mask) = quantisation::simulate(self, scale.into_value(), zero_point.into_value(), None, [quant_min, quant_max]);
    let disabled = fake_quant_enabled.item().equals(0);
    (map(self.shape(), |i| disabled.select(self.at(i), output.at(i))), mask.map(|inside| inside | disabled))
fake_quantize_per_tensor_affine, fake_quantize_per_tensor_affine.tensor_qparams:
  body: quantisation::simulate(self, scale.into_value(), zero_point.into_value(), None, [quant_min, quant_max]).0
fake_quantize_per_channel_affine:
  body: aten::fake_quantize_per_channel_affine_cachemask(self, scale, zero_point, axis, quant_min, quant_max).0

quantized_decomposed::quantize_per_tensor.tensor2:
  body: |
    let inverse = 1.0 / scale.item().to(DType::F64);
    let level = aten::round(input.to_opmath() * inverse) + zero_point.item();
    aten::clamp(level, quant_min.item(), quant_max.item()).to(dtype)
quantized_decomposed::quantize_per_tensor, quantized_decomposed::quantize_per_tensor.tensor:
  same_as: quantized_decomposed::quantize_per_tensor.tensor2
quantized_decomposed::dequantize_per_tensor.tensor2:
  body: (input.to(out_dtype.unwrap_or(DType::F32)) - zero_point.item()) * scale.item()
  ignores: [quant_min, quant_max, dtype]
quantized_decomposed::dequantize_per_tensor, quantized_decomposed::dequantize_per_tensor.tensor:
  same_as: quantized_decomposed::dequantize_per_tensor.tensor2
quantized_decomposed::quantize_per_channel:
  body: |
    let along = |values| quantisation::along(values, input, axis);
    aten::clamp(aten::round(input.to_opmath() * (1.0 / along(scales))) + along(zero_points), quant_min, quant_max).to(dtype)
quantized_decomposed::dequantize_per_channel:
  body: |
    let along = |values| quantisation::along(values, input, axis);
    (zero_points.map_or(input, |zero| input - along(zero)) * along(scales)).to(out_dtype.unwrap_or(DType::F32))
  ignores: [quant_min, quant_max, dtype]
quantized_decomposed::quantize_per_token:
  body: aten::clamp(aten::round(input * (1.0 / scales) + zero_points), quant_min, quant_max).to(dtype)
quantized_decomposed::dequantize_per_token:
  body: ((input - zero_points) * scales).to(output_dtype)
  ignores: [quant_min, quant_max, dtype]
quantized_decomposed::quantize_per_channel_group:
  body: |
    let spread = |values| quantisation::over_groups(values, input, group_size);
    aten::clamp(aten::round(input * (1.0 / spread(scales)) + spread(zero_points)), quant_min, quant_max).to(dtype)
quantized_decomposed::dequantize_per_channel_group:
  body: |
    let spread = |values| quantisation::over_groups(values, input, group_size);
    (zero_points.map_or(input, |zero| input - spread(zero)) * spread(scales)).to(output_dtype)
  ignores: [quant_min, quant_max, dtype]
quantized_decomposed::convert_element_type.no_fuse:
  same_as: prims::convert_element_type
quantized_decomposed::choose_qparams.tensor:
  ignores: [dtype]
  body: |
    let [low, high] = quantisation::block_range(input, input.shape()).map(|extreme| extreme.reshaped([1]));
    let scale = aten::clamp_min(((high - low) / (quant_max - quant_min)).to(DType::F32), eps);
    (scale.to(DType::F64), aten::clamp(aten::neg(aten::round(low / scale)) + quant_min, quant_min, quant_max).to(DType::I64))
quantized_decomposed::choose_qparams_per_token:
  body: |
    require(dtype == DType::I8, "`dtype` must be int8");
    let greatest = aten::amax(aten::abs(input), [-1], true);
    let scales = aten::clamp_min(if input.dtype() == DType::F16 { greatest.to(DType::F32) } else { greatest }, 1e-5) / 127;
    (scales, scales.map(|scale| Element::zero(scale.dtype())))
quantized_decomposed::choose_qparams_per_token_asymmetric:
  ignores: [dtype]
  body: |
    let [low, high] = quantisation::block_range(input, Dims::from(vec![1; input.rank()]).with(-1, input.size(-1)));
    let scale = aten::clamp_min((high - low) / 255, f64::from(f32::EPSILON));
    let (low, high) = (low / scale, high / scale);
    let zero = aten::where_self(aten::gt_scalar((low - 128) + (high + 127), 0), -128 - low, 127 - high);
    (scale.to(DType::F64), aten::round(aten::clamp(zero, -128, 127)).to(DType::I64))
quantized_decomposed::_choose_qparams_per_token_asymmetric_impl:
  same_as: quantized_decomposed::choose_qparams_per_token_asymmetric

torchao::quantize_affine:
  body: |
    let spread = |values| quantisation::over_blocks(values, input, block_size);
    let [low, high] = quantisation::limits(output_dtype, quant_min, quant_max);
    let level = aten::round(input * spread(1.0 / scale));
    aten::clamp(zero_point.map_or(level, |zero| level + spread(zero)), low, high).to(output_dtype)
torchao::dequantize_affine:
  ignores: [input_dtype, quant_min, quant_max]
  body: |
    let (spread, codes) = (|values| quantisation::over_blocks(values, input, block_size), input.to(output_dtype));
    (zero_point.map_or(codes, |zero| codes - spread(zero).to(output_dtype)) * spread(scale)).to(output_dtype)
torchao::choose_qparams_affine:
  body: |
    let input = input.unwrap_or_else(|| refuse!("`input` is missing"));
    let [least, most] = quantisation::limits(target_dtype, quant_min, quant_max);
    let [low, high] = quantisation::block_range(input, block_size);
    let scale = match &*mapping_type {
        "ASYMMETRIC" => (high - low) / (most - least),
        "SYMMETRIC" => aten::maximum(aten::neg(low), high) / ((most - least) * 0.5),
        "SYMMETRIC_NO_CLIPPING_ERR" => aten::maximum(low / least, high / most),
        other => refuse!("the mapping {other:?} is not known"),
    };
    let smallest_normal = if input.dtype() == DType::F16 { 2f64.powi(-14) } else { f32::MIN_POSITIVE.into() };
    let scale = aten::clamp_min(scale, eps.unwrap_or(smallest_normal.into()));
    let zero = match &*mapping_type {
        "ASYMMETRIC" => aten::clamp(least - aten::round(low / scale), least, most).to(zero_point_dtype.unwrap_or(DType::I32)),
        _ => scale.map(|_| ((most + least + 1) * 0.5).trunc().to(zero_point_dtype.unwrap_or(input.dtype()))),
    };
    // Without `keepdim`, a dimension that is one block of several elements goes.
    let counts = scale.shape();
    let shape: Dims = (0..counts.len()).filter(|&dim| keepdim || block_size[dim].is(1) || !counts[dim].is(1)).map(|dim| counts[dim]).collect();
    (scale.to(scale_dtype.unwrap_or(input.dtype())).reshaped(shape), zero.reshaped(shape))
