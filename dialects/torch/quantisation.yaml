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
