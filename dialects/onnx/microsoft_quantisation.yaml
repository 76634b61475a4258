# The quantised ops of ONNX Runtime's own domain, as its quantisers write them.

com.microsoft.QuantizeLinear:
  widens: false
  body: |
    let spread = |one| quantisation::spread(one, x, axis.unwrap_or(1), 0);
    let dtype = y_zero_point.map_or(DType::U8, Tensor::dtype);
    quantisation::quantise(x / spread(y_scale), y_zero_point.map(spread), dtype)
com.microsoft.DequantizeLinear:
  widens: false
  body: |
    let spread = |one| quantisation::spread(one, x, axis.unwrap_or(1), 0);
    quantisation::real(x, spread(x_scale), x_zero_point.map(spread)).to(x_scale.dtype())

com.microsoft.QLinearAdd:
  body: |
    let sum = quantisation::real(a, a_scale, a_zero_point) + quantisation::real(b, b_scale, b_zero_point);
    quantisation::quantise(sum / c_scale, c_zero_point, a.dtype())
com.microsoft.QLinearMul:
  body: |
    let product = quantisation::real(a, a_scale, a_zero_point) * quantisation::real(b, b_scale, b_zero_point);
    quantisation::quantise(product / c_scale, c_zero_point, a.dtype())
com.microsoft.QLinearLeakyRelu:
  body: quantisation::quantise(aten::leaky_relu(quantisation::real(x, x_scale, x_zero_point), alpha) / y_scale, y_zero_point, x.dtype())
com.microsoft.QLinearSigmoid:
  body: quantisation::quantise(aten::sigmoid(quantisation::real(x, x_scale, x_zero_point)) / y_scale, y_zero_point, x.dtype())
# Its attribute `opset` says which Softmax it replaced.
com.microsoft.QLinearSoftmax:
  body: |
    let shares = over_rows(quantisation::real(x, x_scale, x_zero_point), axis, opset, |x, axis| aten::softmax_int(x, axis, None));
    quantisation::quantise(shares / y_scale, Some(y_zero_point), x.dtype())
com.microsoft.QLinearWhere:
  body: |
    let chosen = condition.choose(quantisation::real(x, x_scale, Some(x_zero_point)), quantisation::real(y, y_scale, Some(y_zero_point)));
    quantisation::quantise(chosen / z_scale, Some(z_zero_point), x.dtype())
com.microsoft.QLinearConcat:
  body: |
    require(!inputs.is_empty() && inputs.len() % 3 == 0, "each tensor must come with its scale and zero point");
    let part = |one: &[Tensor]| quantisation::quantise(quantisation::real(one[0], one[1], Some(one[2])) / y_scale, Some(y_zero_point), y_zero_point.dtype());
    aten::cat(inputs.chunks(3).map(part).collect::<Vec<_>>(), axis)
com.microsoft.QLinearReduceMean:
  body: |
    let mean = reduce::mean(quantisation::real(data, data_scale, data_zero_point), &axes, keepdims != 0);
    quantisation::quantise(mean / reduced_scale, reduced_zero_point, data.dtype())
com.microsoft.QLinearGlobalAveragePool:
  body: |
    let mean = |x| pooling::global(x, |x, axes| reduce::mean(x, axes, true));
    let mean = shapes::with_channels_first(quantisation::real(x, x_scale, Some(x_zero_point)), channels_last != 0, mean);
    quantisation::quantise(mean / y_scale, Some(y_zero_point), x.dtype())
com.microsoft.QLinearAveragePool:
  body: |
    let mean = |x| pooling::average(x, &Window::pooling(x, kernel_shape, [strides, None, pads], &auto_pad, ceil_mode), count_include_pad != 0);
    let mean = shapes::with_channels_first(quantisation::real(x, x_scale, x_zero_point), channels_last != 0, mean);
    quantisation::quantise(mean / y_scale, y_zero_point, x.dtype())
com.microsoft.QLinearConv:
  body: |
    shapes::with_channels_first(x, channels_last != 0, |x| {
        let window = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad);
        quantisation::convolve(&window, [x, x_scale, x_zero_point], [w, w_scale, w_zero_point], [y_scale, y_zero_point], b, group)
    })

com.microsoft.QGemm:
  body: |
    let oriented = |x: Tensor, is_transposed: i64| if is_transposed != 0 { x.transpose(0, 1) } else { x };
    let (a, b) = (oriented(a.of_rank(2..=2, "A"), trans_a), oriented(b.of_rank(2..=2, "B"), trans_b));
    let sums = quantisation::centred(a, Some(a_zero_point)).matmul(quantisation::centred(b, Some(b_zero_point)));
    let (sums, scale) = (c.map_or(sums, |c| sums + c).to(DType::F32), a_scale * b_scale * alpha);
    match y_scale {
        Some(y_scale) => quantisation::quantise(sums * (scale / y_scale), y_zero_point, y_zero_point.map_or(a.dtype(), Tensor::dtype)),
        None => sums * scale,
    }
com.microsoft.MatMulIntegerToFloat:
  body: quantisation::scaled_product([a, b], [a_scale, b_scale], [a_zero_point, b_zero_point], bias)
com.microsoft.DynamicQuantizeMatMul:
  body: |
    let [codes, scale, zero] = quantisation::dynamic(a);
    quantisation::scaled_product([codes, b], [scale, b_scale], [Some(zero), b_zero_point], bias)
# The inputs and the state stay floats: the schema does not say how they would be rounded.
com.microsoft.DynamicQuantizeLSTM:
  body: |
    let weights = |codes: Tensor, scale: Tensor, zero: Tensor| {
        let spread = |one: Tensor| one.reshape([one.size(0), 1.into(), one.shape().without(0).product()]);
        quantisation::real(codes.of_rank(3..=3, "a weight"), spread(scale), Some(spread(zero))).transpose(1, 2)
    };
    let (w, r) = (weights(w, w_scale, w_zero_point), weights(r, r_scale, r_zero_point));
    let functions = recurrent::Functions::new(activations, [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: p, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Lstm { is_coupled: input_forget != 0 }, x, &[initial_h, initial_c], &direction, false)

# An accuracy level of 4 is the file's leave to round the activations to 8 bits.
com.microsoft.MatMulNBits:
  body: |
    require(weight_prepacked == 0, "weights that are packed for one device cannot be read");
    require(a.size(-1).equals(k), format!("the last size of `A` must be {k}"));
    let size = positive(block_size, "block_size");
    let blocks = Dims::from([positive(n, "N"), (positive(k, "K") + size - 1) / size]);
    let codes = blocks::unpacked(b.reshape(blocks.then([size * bits / 8])), bits, size);
    let zeros = match zero_points {
        Some(packed) if packed.dtype() == DType::U8 => blocks::unpacked(packed.reshape(blocks.with(1, (blocks[1] * bits).ceil_div(8))), bits, blocks[1]),
        Some(zeros) => zeros.reshape(blocks),
        None => Tensor::full(blocks, 1_i64 << (bits - 1), DType::U8),
    };
    let (scales, whole) = (scales.reshape(blocks), blocks.with(1, blocks[1] * size));
    let product = match g_idx {
        Some(groups) => {
            let spread = |one: Tensor| one.take(1, groups.narrow(0, 0, k));
            a.matmul(blocks::real(codes.reshape(whole).narrow(1, 0, k), spread(scales), spread(zeros)).transpose(0, 1))
        }
        None => {
            let weights = blocks::real(codes, scales.unsqueeze(2), zeros.unsqueeze(2)).reshape(whole);
            let a = shapes::padded(a, &[a.axis(-1)], [0.into(), whole[1] - k].into(), 0);
            if accuracy_level == 4 { blocks::rounded(a, size) } else { a }.matmul(weights.transpose(0, 1))
        }
    };
    bias.map_or(product, |bias| product + bias)
com.microsoft.MatMulBnb4:
  ignores: [training_mode]
  body: |
    let shape = Dims::from([positive(n, "N"), positive(k, "K")]);
    let levels = blocks::looked_up(b, quant_type, shape.product());
    let weights = (levels * quantisation::spread(absmax.reshape([absmax.numel()]), levels, 0, block_size)).reshape(shape);
    a.matmul(if trans_b != 0 { weights.transpose(0, 1) } else { weights })
com.microsoft.GatherBlockQuantized:
  widens: false
  body: |
    // A uint8 may hold several codes, and its zero point is then the middle one by default.
    let is_packed = data.dtype() == DType::U8;
    let codes = if is_packed { blocks::unpacked(data, bits, data.size(-1) * 8 / positive(bits, "bits")) } else { data };
    let zeros = match zero_points {
        Some(zeros) if is_packed => blocks::unpacked(zeros, bits, scales.size(-1)),
        Some(zeros) => zeros,
        None => Tensor::full(scales.shape(), if is_packed { 1_i64 << (bits - 1) } else { 0 }, data.dtype()),
    };
    let spread = |one| quantisation::spread(one, codes, quantize_axis, block_size);
    quantisation::real(codes, spread(scales), Some(spread(zeros))).take(gather_axis, indices).to(scales.dtype())

# ONNX Runtime's kernels for this op neither rotate nor share a buffer.
com.microsoft.QAttention:
  body: |
    require(!is_on(do_rotary) && !is_on(past_present_share_buffer), "it cannot rotate, or write into its past");
    let all = quantisation::scaled_product([input, weight], [input_scale, weight_scale], [input_zero_point, weight_zero_point], Some(bias));
    let attention = multi_head::MultiHead { padding: mask_index, penalty: mask_filter_value, is_causal: unidirectional != 0, scale, ..Default::default() };
    attention.attend_stacked(multi_head::projected(all, None, num_heads), past, outputs.get(1) == Some(&true))
com.microsoft.QEmbedLayerNormalization:
  body: |
    let real = |codes, scale, zero| quantisation::real(codes, scale, Some(zero));
    let words = real(word_embedding_quant, word_embedding_scale, word_embedding_zero_point);
    let places = real(position_embedding_quant, position_embedding_scale, position_embedding_zero_point);
    let segments = both([segment_embedding, segment_embedding_scale], "`segment_embedding` and its scale");
    let segments = segments.map(|[codes, scale]| quantisation::real(codes, scale, segment_embedding_zero_point));
    let sum = fused::embedded([input_ids, words], (None, places), both([segment_ids, segments], "`segment_ids` and `segment_embedding`"));
    let (gamma, beta) = (real(gamma_quant, gamma_scale, gamma_zero_point), real(beta_quant, beta_scale, beta_zero_point));
    vec![aten::layer_norm(sum, [sum.size(-1)], gamma, beta, epsilon, false), fused::lengths(mask, input_ids)]
