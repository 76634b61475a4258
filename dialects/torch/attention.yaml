# Attention, and the fused layers of nn.Transformer.

scaled_dot_product_attention:
  body: |
    let scoring = attention::Scoring { mask: attn_mask, is_causal, scale, grouped: enable_gqa, dropout: dropout_p };
    attention::Attention::new(query, key, value, scoring).output()
_scaled_dot_product_attention_math:
  body: |
    // This form adds even a mask of bools to the scores.
    let mask = attn_mask.map(|mask| if mask.dtype() == DType::Bool { mask.to(query.dtype()) } else { mask });
    let scoring = attention::Scoring { mask, is_causal, scale, grouped: enable_gqa, dropout: dropout_p };
    if let Some(kept) = dropout_mask.filter(|_| dropout_p > 0.0) {
        let weights = attention::Attention::new(query, key, value, attention::Scoring { dropout: 0.0, ..scoring }).weights();
        let weights = weights * kept.to(DType::Bool);
        let value = if enable_gqa { aten::repeat_interleave_self_int(value, query.size(-3) / value.size(-3), -3, None) } else { value };
        return (aten::matmul(weights, value * (1.0 / (1.0 - dropout_p))), weights);
    }
    let attention = attention::Attention::new(query, key, value, scoring);
    (attention.output(), attention.weights())
_scaled_dot_product_flash_attention_for_cpu:
  body: |
    let scoring = attention::Scoring { mask: attn_mask, is_causal, scale, grouped: true, dropout: dropout_p };
    let attention = attention::Attention::new(query.of_rank(4..=4, "query"), key, value, scoring);
    (attention.output(), attention.log_sums())

_native_multi_head_attention:
  body: |
    let (input, output) = ([qkv_weight, qkv_bias], [proj_weight, proj_bias]);
    let layer = attention::MultiHead { width: embed_dim, heads: num_head, input, output, mask, mask_type };
    let (result, weights) = layer.apply([query, key, value]);
    let sums = Reduction::new(weights.shape(), &[1], false).apply(BinaryOp::Add, |i| weights.at(i));
    match (need_weights, average_attn_weights) {
        (false, _) => (result, full([0], 0, result.dtype())),
        (true, false) => (result, weights),
        (true, true) => (result, sums.map(|sum| (sum / num_head).to(result.dtype()))),
    }
_transformer_encoder_layer_fwd:
  body: |
    let (input, output) = ([qkv_weight, qkv_bias], [proj_weight, proj_bias]);
    let layer = attention::MultiHead { width: embed_dim, heads: num_heads, input, output, mask, mask_type };
    let attended = attention::residual(src, [norm_weight_1, norm_bias_1], eps, norm_first, &|x| layer.apply([x; 3]).0);
    attention::residual(attended, [norm_weight_2, norm_bias_2], eps, norm_first, &|x| {
        let hidden = aten::linear(x, ffn_weight_1, ffn_bias_1);
        aten::linear(if use_gelu { aten::gelu(hidden, "none") } else { aten::relu(hidden) }, ffn_weight_2, ffn_bias_2)
    })
