# Matrix products and attention.

MatMul:
  body: a.matmul(b)
Gemm:
  ignores: [broadcast]
  body: |
    let oriented = |x: Tensor, is_transposed: i64| if is_transposed != 0 && x.rank() > 1 { aten::transpose_int(x, -2, -1) } else { x };
    let (a, b) = (oriented(a.of_rank(if opset < 29 { 2..=2 } else { 1..=usize::MAX }, "A"), trans_a), oriented(b.of_rank(2..=2, "B"), trans_b));
    match c.filter(|_| beta != 0.0) {
        None if alpha == 1.0 => a.matmul(b),
        Some(c) if a.dtype().is_float() && a.rank() == 2 => aten::addmm(c, a, b, beta, alpha),
        Some(c) if alpha == 1.0 && beta == 1.0 => a.matmul(b) + c,
        c => {
            let product = reduce::real(a.matmul(b)) * alpha;
            c.map_or(product, |c| product + reduce::real(c) * beta).to(a.dtype())
        }
    }
GroupedMatMul:
  body: |
    let [rows, choices] = sizes_of(group_indices, "group_indices");
    let chosen = |all: Tensor| {
        let picked = aten::index_select(all, 0, group_indices.reshape([rows * choices]));
        picked.reshape(all.shape().with(0, choices).inserted(0, rows))
    };
    let weights = chosen(if trans_b != 0 { weights.transpose(1, 2) } else { weights });
    let product = input.unsqueeze(1).unsqueeze(1).matmul(weights).select(2, 0);
    bias.map_or(product, |bias| product + chosen(bias))
Einsum:
  body: aten::einsum(equation, inputs, None)
Det:
  body: aten::linalg_det(x)

Attention:
  body: |
    let heads = [q_num_heads, kv_num_heads];
    let (query, [key, value]) = (attention::by_heads(q, heads[0]), [k, v].map(|x| attention::by_heads(x, heads[1])));
    let [key, value] = [(past_key, key), (past_value, value)].map(|(past, new)| past.map_or(new, |past| aten::cat([past, new], 2)));
    let window = [left_window_size, if is_causal != 0 { 0 } else { right_window_size }];
    let past = past_key.map_or(0.into(), |past| past.size(2));
    let masks = attention::Limits { given: attn_mask, lengths: nonpad_kv_seqlen, past, window }.masks(query, key.size(2));
    let shown = (outputs.get(3) == Some(&true)).then_some(qk_matmul_output_mode);
    let scoring = attention::Scoring { masks, scale, softcap, sink: None, precision: softmax_precision.map(dtype_of), shown };
    let (y, scores) = scoring.attend(query, key, value);
    let y = if q.rank() == 3 { attention::joined_heads(y) } else { y };
    [y, key, value].into_iter().chain(scores).collect::<Vec<_>>()
ai.onnx.preview.FlexAttention:
  body: |
    let precision = softmax_precision.map_or(q.dtype(), dtype_of);
    let modified = |graph: Option<Graph>, x: Tensor| graph.map_or(x, |graph| control::only(graph.run(&[Operand::Tensor(x)])));
    let [key, value] = [k, v].map(|x| attention::for_each_head(x, q.size(1)).to(precision));
    let scores = q.to(precision).matmul(key.transpose(2, 3)) * attention::scale_of(scale, q);
    modified(prob_mod, aten::softmax_int(modified(score_mod, scores), -1, None)).matmul(value).to(q.dtype())
# The chunk size is a hint for speed.
LinearAttention:
  ignores: [chunk_size]
  body: |
    let rule = one_of(&update_rule, &["linear", "gated", "delta", "gated_delta"], "update_rule");
    if decay.is_some() != (rule % 2 == 1) || beta.is_some() != (rule >= 2) {
        refuse!("`decay` and `beta` must be given just when the rule {update_rule} uses them");
    }
    let heads = [q_num_heads, kv_num_heads, if v_num_heads > 0 { v_num_heads } else { kv_num_heads }];
    let linear = attention::Linear { heads, decay, beta, past_state, scale: (scale != 0.0).then_some(scale) };
    linear.attend([query, key, value], outputs.get(2) == Some(&true))
RotaryEmbedding:
  body: |
    let caches = [cos_cache, sin_cache].map(|cache| position_ids.map_or(cache, |ids| cache.take(0, ids)).unsqueeze(1));
    let rotated = attention::rotate(attention::by_heads(x, num_heads), caches, stated(rotary_embedding_dim, "rotary_embedding_dim"), interleaved != 0);
    if x.rank() == 3 { attention::joined_heads(rotated) } else { rotated }

DFT:
  body: |
    let axis = axis.map_or(-2, |axis| axis.constant("axis"));
    signal::transform(input, axis, dft_length.map(|length| length.count("dft_length")), inverse != 0, onesided != 0)
STFT:
  body: |
    let (step, signal) = (frame_step.count("frame_step"), signal.of_rank(2..=3, "signal"));
    // ONNX Runtime takes a real signal without its last axis, as PyTorch exports it.
    let signal = if signal.rank() == 2 { signal.unsqueeze(2) } else { signal };
    let length = frame_length.map(|length| length.count("frame_length")).or(window.map(|window| window.size(0)));
    let length = length.unwrap_or(signal.size(1));
    require(step.at_least(1) & length.at_most(signal.size(1)), "the frames do not fit the signal");
    let starts = || Tensor::range((signal.size(1) - length) / step.max(1) + 1) * step;
    let frames = match length.as_constant().zip(step.as_constant()) {
        Some((length, step)) => aten::unfold(signal, 1, length, step).transpose(2, 3),
        None => signal.take(1, starts().unsqueeze(1) + Tensor::range(length)),
    };
    // Vocoders take the phase of bins that are tiny beside the signal. In float32 those could come out as 0 / 0.
    let frames = frames.to(DType::F64);
    signal::transform(window.map_or(frames, |window| frames * window.unsqueeze(1)), 2, None, false, onesided != 0).to(signal.dtype())
MelWeightMatrix:
  body: |
    let (bands, length) = (num_mel_bins.count("num_mel_bins"), dft_length.count("dft_length"));
    signal::mel_bands(bands, length, sample_rate, [lower_edge_hertz, upper_edge_hertz]).to(dtype_of(output_datatype))
