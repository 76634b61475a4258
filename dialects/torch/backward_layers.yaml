# The backward ops of layers. `transpose` and `pull_back` derive one from its forward op; those
# that take most of a training step are written out in helpers/backward.rs.
#
# A gradient that `output_mask` leaves out has no reader, so it is never computed.

convolution_backward:
  body: |
    let operands = convolution::Convolution::new(input, weight, None, [stride, padding, dilation], groups);
    let [by_input, by_weight] = operands.gradients(grad_output, transposed.then_some(output_padding));
    (by_input, by_weight, backward::channels(grad_output.shape()).sum(|i| grad_output.at(i)).to(weight.dtype()))
  ignores: [bias_sizes, output_mask]
conv_tbc_backward:
  body: pull_back([input, weight, bias], self, |[input, weight, bias]| aten::conv_tbc(input, weight, bias, pad)).into()
linear_backward:
  body: |
    let bias = full(weight.shape().head(1), 0, weight.dtype());
    pull_back([self, weight, bias], grad_output, |[input, weight, bias]| aten::linear(input, weight, bias)).into()
  ignores: [output_mask]
matmul_backward:
  body: pull_back([self, other], grad, |[left, right]| aten::matmul(left, right)).into()
  ignores: [mask]

_scaled_dot_product_flash_attention_for_cpu_backward:
  body: |
    require(dropout_p == 0.0, "this kernel has no dropout");
    let shares = backward::attention_shares([query, key], logsumexp, attn_mask, is_causal, scale);
    backward::attention(grad_out, [query, key, value], out, shares, scale).into()
mkldnn_rnn_layer_backward:
  body: |
    require(mode == 2 && batch_sizes.is_empty(), "only an LSTM over sequences of one length is supported");
    let bias = has_biases.then(|| weight3.to_opmath() + weight4);
    let layer = backward::Lstm { input, weights: [weight1, weight2], bias, initial: [hx_, cx_tmp], output, reverse };
    layer.gradients(grad_output, [grad_hy, grad_cy]).into()
  ignores: [hy_, cy_, hidden_size, num_layers, train, bidirectional, batch_first, workspace]

# Normalisations

native_layer_norm_backward:
  body: backward::layer_norm(grad_out, input, normalized_shape.len(), Some(mean), rstd, weight, bias).into()
  ignores: [output_mask]
_fused_rms_norm_backward:
  body: |
    let [by_input, by_weight, _] = backward::layer_norm(grad_out, input, normalized_shape.len(), None, rstd, weight, None);
    (by_input, by_weight)
  ignores: [output_mask]
native_group_norm_backward:
  body: |
    let planes = [N, group.into(), whole_quotient(C, group.into(), "channels"), HxW];
    let [by_input, by_weight, by_bias] = backward::group_norm([grad_out, input].map(|x| x.reshaped(planes)), mean, rstd, weight);
    (by_input.reshaped(input.shape()), by_weight, by_bias)
  ignores: [output_mask]
native_batch_norm_backward:
  body: |
    let running_inverse = running_var.map(|variance| variance.to_opmath().map(|it| 1.0 / (it + eps).sqrt()));
    let (Some(mean), Some(inverse)) = (if train { (save_mean, save_invstd) } else { (running_mean, running_inverse) }) else {
        refuse!("the statistics of the forward pass are missing")
    };
    backward::batch_norm(grad_out, input, [mean, inverse], weight, train).into()
  ignores: [output_mask]
batch_norm_backward:
  body: aten::native_batch_norm_backward(grad_out, input, weight, running_mean, running_var, save_mean, save_var, update, eps, output_mask)
  ignores: [reserve]
_weight_norm_interface_backward, _weight_norm_differentiable_backward:
  body: pull_back([saved_v, saved_g], grad_w, |[v, g]| aten::_weight_norm_interface(v, g, dim).0).into()
  ignores: [saved_norms]

# Embeddings

embedding_dense_backward:
  body: backward::embedding(grad_output, indices, num_weights, padding_idx, scale_grad_by_freq).to(grad_output.dtype())
embedding_backward:
  body: |
    require(!sparse, "sparse gradients are not supported");
    aten::embedding_dense_backward(grad, indices, num_weights, padding_idx, scale_grad_by_freq)
_embedding_bag_backward:
  body: |
    require(!sparse && !scale_grad_by_freq, "gradients of bags that are sparse or scaled by frequency are not supported");
    let zeros = full([num_weights, grad.size(1)], 0, grad.dtype());
    if mode == 2 {
        return zeros.scatter(grad.shape(), |i, old| {
            let is_filled = bag_size.at([i[0]]).greater(0);
            (is_filled, i.with(0, is_filled.select(maximum_indices.at(i), 0).checked(num_weights)), old + grad.at(i))
        });
    }
    let bags = Bags::new(zeros, indices, offsets, offsets.numel() != grad.size(0), padding_idx);
    bags.gradient(grad, mode == 1, per_sample_weights).to(grad.dtype())
  ignores: [offset2bag]
_embedding_bag_per_sample_weights_backward:
  body: Bags::new(weight, indices, offsets, offsets.numel() != grad.size(0), padding_idx).gradient_by_factors(grad)
  ignores: [offset2bag, mode]

# Pooling

max_pool2d_with_indices_backward, adaptive_max_pool2d_backward, fractional_max_pool2d_backward:
  body: pooling::unpool(grad_output, indices, window::spatial(self, 2), |old, new| old + new)
  ignores: [kernel_size, stride, padding, dilation, ceil_mode, output_size]
max_pool3d_with_indices_backward, adaptive_max_pool3d_backward, fractional_max_pool3d_backward:
  body: pooling::unpool(grad_output, indices, window::spatial(self, 3), |old, new| old + new)
  ignores: [kernel_size, stride, padding, dilation, ceil_mode, output_size]
avg_pool2d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::avg_pool2d(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override))
avg_pool3d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::avg_pool3d(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override))
_adaptive_avg_pool2d_backward:
  body: transpose(self.shape(), grad_output, |x| pooling::adaptive_average(x, grad_output.shape().tail(2)))
_adaptive_avg_pool3d_backward:
  body: transpose(self.shape(), grad_output, |x| pooling::adaptive_average(x, grad_output.shape().tail(3)))

# Resizing and sampling

upsample_nearest1d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_nearest1d(x, output_size, scales))
upsample_nearest2d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_nearest2d(x, output_size, scales_h, scales_w))
upsample_nearest3d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_nearest3d(x, output_size, scales_d, scales_h, scales_w))
_upsample_nearest_exact1d_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_nearest_exact1d(x, output_size, scales))
_upsample_nearest_exact2d_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_nearest_exact2d(x, output_size, scales_h, scales_w))
_upsample_nearest_exact3d_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_nearest_exact3d(x, output_size, scales_d, scales_h, scales_w))
upsample_linear1d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_linear1d(x, output_size, align_corners, scales))
upsample_bilinear2d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_bilinear2d(x, output_size, align_corners, scales_h, scales_w))
upsample_trilinear3d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_trilinear3d(x, output_size, align_corners, scales_d, scales_h, scales_w))
upsample_bicubic2d_backward:
  body: transpose(input_size, grad_output, |x| aten::upsample_bicubic2d(x, output_size, align_corners, scales_h, scales_w))
_upsample_bilinear2d_aa_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_bilinear2d_aa(x, output_size, align_corners, scales_h, scales_w))
_upsample_bicubic2d_aa_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_bicubic2d_aa(x, output_size, align_corners, scales_h, scales_w))
_upsample_lanczos2d_aa_backward:
  body: transpose(input_size, grad_output, |x| aten::_upsample_lanczos2d_aa(x, output_size, align_corners, scales_h, scales_w))
grid_sampler_2d_backward, grid_sampler_3d_backward, _grid_sampler_2d_cpu_fallback_backward:
  body: pull_back([input, grid], grad_output, |[input, grid]| aten::grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)).into()
  ignores: [output_mask]
affine_grid_generator_backward:
  body: transpose(size.head(1).then([grad.size(-1), grad.size(-1) + 1]), grad, |theta| grid::affine(theta, size, align_corners))

# Padding and views

reflection_pad1d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::reflection_pad1d(x, padding))
reflection_pad2d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::reflection_pad2d(x, padding))
reflection_pad3d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::reflection_pad3d(x, padding))
replication_pad1d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::replication_pad1d(x, padding))
replication_pad2d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::replication_pad2d(x, padding))
replication_pad3d_backward:
  body: transpose(self.shape(), grad_output, |x| aten::replication_pad3d(x, padding))
select_backward:
  body: aten::select_scatter(full(input_sizes, 0, grad_output.dtype()), grad_output, dim, index)
slice_backward:
  body: aten::slice_scatter(full(input_sizes, 0, grad_output.dtype()), grad_output, dim, start, end, step)
diagonal_backward:
  body: aten::diagonal_scatter(full(input_sizes, 0, grad_output.dtype()), grad_output, offset, dim1, dim2)
unfold_backward:
  body: transpose(input_sizes, grad_in, |x| windows_along(x, dim, size, step))
trace_backward:
  body: transpose(sizes, grad, aten::trace)
index_select_backward:
  body: aten::index_add(full(self_sizes, 0, grad.dtype()), dim, index, grad, 1)
gather_backward:
  body: aten::scatter_add(full(self.shape(), 0, grad.dtype()), dim, index, grad)
  ignores: [sparse_grad]
cummaxmin_backward:
  body: aten::scatter_add(full(input.shape(), 0, grad.dtype()), dim, indices, grad)
value_selecting_reduction_backward:
  body: |
    let [grad, indices] = [grad, indices].map(|x| if keepdim || sizes.is_empty() { x } else { aten::unsqueeze(x, dim) });
    aten::scatter_src(full(sizes, 0, grad.dtype()), dim, indices, grad)
masked_select_backward:
  body: aten::masked_scatter(full(broadcast_shapes([input.shape(), mask.shape()]), 0, grad.dtype()), mask, grad)
masked_scatter_backward:
  body: |
    let taken = aten::masked_select(grad_output, mask);
    map(sizes, |i| taken.at_or([i.flatten(sizes)], 0))
