# The ops into which ONNX Runtime's optimisers fuse several plain ones.

SimplifiedLayerNormalization:
  body: |
    let y = aten::rms_norm(x, x.shape().tail(x.rank() - x.axis(axis)), None, epsilon).to(scale.dtype()) * scale;
    vec![y, fused::inverse_root(x, axis, epsilon).to(dtype_of(stash_type))]
# It takes no mean away, so it reports one of zero.
com.microsoft.SkipSimplifiedLayerNormalization:
  body: |
    let sum = plus(input + skip, bias);
    let inverse = fused::inverse_root(sum, -1, epsilon).to(DType::F32);
    vec![aten::rms_norm(sum, [sum.size(-1)], gamma, epsilon), Tensor::full(inverse.shape(), 0, DType::F32), inverse, sum]
com.microsoft.SkipLayerNormalization:
  body: |
    let sum = plus(input + skip, bias);
    let (y, mean, inverse) = aten::native_layer_norm(sum, [sum.size(-1)], gamma, beta, epsilon);
    vec![y, mean.to(DType::F32), inverse.to(DType::F32), sum]
com.microsoft.EmbedLayerNormalization:
  ignores: [mask_index_type]
  body: |
    let segments = both([segment_ids, segment_embedding], "`segment_ids` and `segment_embedding`");
    let sum = fused::embedded([input_ids, word_embedding], (position_ids, position_embedding), segments);
    vec![aten::layer_norm(sum, [sum.size(-1)], gamma, beta, epsilon, false), fused::lengths(mask, input_ids), sum]
com.microsoft.GroupNorm:
  body: fused::group_norm(x, [gamma, beta], groups, epsilon, activation, channels_last)
com.microsoft.SkipGroupNorm:
  body: |
    let axis = if channels_last != 0 { 3 } else { 1 };
    let skip = if skip.rank() == 2 { skip.reshape(Dims::from([1; 4]).with(0, skip.size(0)).with(axis, skip.size(1))) } else { skip };
    let sum = plus(x + skip, bias.map(|bias| bias.along(axis, 4)));
    vec![fused::group_norm(sum, [gamma, beta], groups, epsilon, activation, channels_last), sum]
com.microsoft.GatedRMSNorm:
  body: |
    let groups = x.reshape(x.shape().with(-1, x.size(-1) / scale.numel().max(1)).then([scale.numel()]));
    let gate = if one_of(&activation, &["sigmoid", "silu", "swish"], "activation") == 0 { aten::sigmoid(gate) } else { aten::silu(gate) };
    aten::rms_norm(groups, [scale.numel()], scale, epsilon).reshape(x.shape()) * gate

com.microsoft.Gelu:
  body: aten::gelu(x, "none")
com.microsoft.BiasGelu:
  body: aten::gelu(a + b, "none")
com.microsoft.FastGelu:
  body: aten::gelu(plus(x, bias), "tanh")
com.microsoft.GemmFastGelu:
  body: aten::gelu(plus(x.matmul(w), bias), "tanh")
com.microsoft.QuickGelu:
  body: swish(x, alpha)
com.microsoft.BiasSplitGelu:
  body: |
    let halves = shapes::split(x + bias, -1, [x.size(-1) / 2; 2].into());
    halves[0] * aten::gelu(halves[1], "none")
com.microsoft.BiasAdd:
  body: x + bias + skip

com.microsoft.FusedMatMul:
  body: fused::product([a, b], [trans_batch_a, trans_batch_b], [trans_a, trans_b], alpha)
com.microsoft.TransposeMatMul:
  body: fused::product([a, b], [0, 0], [trans_a, trans_b], alpha)
com.microsoft.FusedGemm:
  body: |
    let product = fused::product([a.of_rank(2..=2, "A"), b.of_rank(2..=2, "B")], [0, 0], [trans_a, trans_b], alpha);
    let sum = c.filter(|_| beta != 0.0).map_or(product, |c| aten::add_tensor(product, c, beta));
    fused::activated(sum, activation, [activation_alpha, activation_beta.or(activation_gamma)].into_iter().flatten().collect())
com.microsoft.FusedConv:
  body: |
    let y = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad).convolve(x, w, b, group);
    fused::activated(plus(y, z), activation, activation_params.unwrap_or_default())
com.microsoft.NhwcFusedConv:
  body: |
    let convolve = |x| Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad).convolve(x, w, b, group);
    fused::activated(plus(shapes::with_channels_first(x, true, convolve), z), activation, activation_params.unwrap_or_default())
# Its filters have their channels last too.
com.microsoft.NhwcConv:
  body: |
    let w = aten::movedim_int(w, -1, 1);
    shapes::with_channels_first(x, true, |x| Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad).convolve(x, w, b, group))
com.microsoft.NhwcMaxPool:
  body: |
    shapes::with_channels_first(x, true, |x| pooling::maximum(x, &Window::pooling(x, kernel_shape, [strides, dilations, pads], &auto_pad, ceil_mode)))
