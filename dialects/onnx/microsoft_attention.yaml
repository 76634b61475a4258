# Attention and rotary embeddings of ONNX Runtime's own domain.

# The cache keeps its type, and is written where it lies.
com.microsoft.GroupQueryAttention:
  widens: false
  body: |
    let [query, key, value] = grouped::operands(query, both([key, value], "`key` and `value`"), [num_heads, kv_num_heads]);
    let query = fused::normalised_heads(query, q_norm_weight, q_norm_epsilon.unwrap_or(qk_norm_epsilon));
    let key = fused::normalised_heads(key, k_norm_weight, k_norm_epsilon.unwrap_or(qk_norm_epsilon));
    let step = grouped::Step::new(query, seqlens_k, query_seqlens, total_sequence_length);
    let [query, key] = [query, key].map(|x| match both([cos_cache, sin_cache], "`cos_cache` and `sin_cache`") {
        _ if !is_on(do_rotary) || x.size(2).is(0) => x,
        Some(tables) => attention::rotate_at(x, tables, step.angles(position_ids), is_on(rotary_interleaved)),
        None => refuse!("`do_rotary` needs `cos_cache` and `sin_cache`"),
    });
    grouped::Grouped {
        step,
        past: both([past_key, past_value], "`past_key` and `past_value`"),
        formats: [(k_quant_type, k_scale), (v_quant_type, v_scale)].map(|(kind, scale)| grouped::Format::new(&kind, scale, kv_cache_bit_width, key)),
        is_causal: causal != 0,
        window: local_window_size,
        evicts: sliding_window_cache != 0,
        bias: attention_bias,
        sink: head_sink.or((smooth_softmax == 1).then(|| Tensor::full([1], 0, DType::F32))),
        scale,
        softcap: softcap.unwrap_or(0.0),
        shown: if outputs.get(3) == Some(&true) { qk_output } else { 0 },
    }.attend([query, key, value])

com.microsoft.MultiHeadAttention:
  body: |
    multi_head::MultiHead {
        padding: key_padding_mask,
        penalty: mask_filter_value,
        bias: attention_bias,
        is_causal: unidirectional != 0,
        scale,
        past: both([past_key, past_value], "`past_key` and `past_value`"),
        filled: past_sequence_length,
        beams: cache_indirection,
        shows_scores: outputs.get(3) == Some(&true),
    }.attend(multi_head::operands(query, [key, value], bias, num_heads))
com.microsoft.Attention:
  body: |
    let [query, key, value] = multi_head::projected(plus(input.matmul(weights), bias), qkv_hidden_sizes, num_heads);
    let filled = past_sequence_length.filter(|_| is_on(past_present_share_buffer));
    let start = filled.map(|filled| filled.count("past_sequence_length")).or(past.map(|past| past.size(3)));
    let [query, key] = [query, key].map(|x| match is_on(do_rotary) {
        true => multi_head::rotated(x, stated(rotary_embedding_dim, "rotary_embedding_dim"), start.unwrap_or(0.into())),
        false => x,
    });
    let (padding, penalty, bias, is_causal) = (mask_index, mask_filter_value, attention_bias, unidirectional != 0);
    let attention = multi_head::MultiHead { padding, penalty, bias, is_causal, scale, filled, ..Default::default() };
    attention.attend_stacked([query, key, value], past, outputs.get(1) == Some(&true))

# ONNX Runtime's kernels do not read `scale`, and `is_packed_batching` only lifts one of its checks.
com.microsoft.RotaryEmbedding:
  widens: false
  ignores: [scale, is_packed_batching]
  body: |
    let width = stated(rotary_embedding_dim, "rotary_embedding_dim");
    let tables = [cos_cache, sin_cache].map(|table| table.of_rank(2..=2, "a cache"));
    let x = match (input.of_rank(3..=4, "input").rank(), width) {
        (3, None) => input.reshape(input.shape().with(2, input.size(2) / (tables[0].size(1) * 2).max(1)).then([tables[0].size(1) * 2])).transpose(1, 2),
        _ => attention::by_heads(input, num_heads),
    };
    require((tables[0].size(1) * 2).equals(width.unwrap_or(x.size(3))), "the caches must hold an angle for each pair that is rotated");
    let places = match position_ids.rank() {
        2 => position_ids,
        _ => (position_ids.scalar_of("position_ids") + Tensor::range(x.size(2))).unsqueeze(0),
    };
    let rotated = attention::rotate_at(x, tables, places, is_on(interleaved));
    if input.rank() == 3 { attention::joined_heads(rotated) } else { rotated }
# The indirection's shape has the beam width too.
com.microsoft.DecoderMaskedMultiHeadAttention:
  ignores: [beam_width, output_qk]
  body: |
    multi_head::MultiHead {
        padding: mask_index,
        penalty: mask_filter_value,
        bias: attention_bias,
        is_causal: false,
        scale,
        past: both([past_key, past_value], "`past_key` and `past_value`"),
        filled: past_sequence_length.filter(|_| is_on(past_present_share_buffer)),
        beams: cache_indirection,
        shows_scores: outputs.get(3) == Some(&true),
    }.attend(multi_head::operands(query, [key, value], bias, num_heads))
