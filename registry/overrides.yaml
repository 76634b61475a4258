# Where a schema's annotations do not tell the truth. Kept by hand; every exception gives its cause.
#
#   aliasing: never | maybe | always   whether the results share memory with the first argument
#   aliases_if: strides_allow | contiguous | unchanged | not_training | one_operand | real | undecided
#                                      when they do, if only sometimes; see AliasCondition in src/ops
#   writes: [arguments], when: flag    arguments written without an annotation (if `flag` is true)
#   per_instance: true                 those are statistics of each sample, averaged over the batch
#   value_semantics: false             the op depends on or exposes its operands' identity
#   read_only: true                    a variadic op that writes none of its operands
#   effect: true                       the op must run even when its results are unused
#   metadata_only: true                an in-place op that writes no element
#   dtype_from_out: true               an out= form that computes in `out`'s dtype unless given one
#   unpaired: true                     a variant that does not mean what its apparent partner means
#   autocast: true                     autocast converts the float operands to the result's dtype
format: 1
overrides:
  - ops: [reshape, reshape_as, flatten.using_ints]
    aliasing: maybe
    aliases_if: strides_allow
    cause: Annotated as a view, but copies when the operand's strides do not allow one.

  - ops: [contiguous, ravel]
    aliasing: maybe
    aliases_if: contiguous
    cause: Annotated as a view, but copies an operand that is not contiguous.

  - ops: [to.device, to.dtype, to.dtype_layout, to.other, to.prim_Device, to.prim_dtype, to.prim_other,
          _autocast_to_full_precision, _autocast_to_reduced_precision]
    aliasing: maybe
    aliases_if: unchanged
    cause: Annotated as a view, but copies when the dtype or the memory format changes.

  - ops: [type_as, sum_to_size]
    aliasing: maybe
    aliases_if: unchanged
    cause: Not annotated, but returns its operand when there is nothing to change.

  - ops: [conj_physical, resolve_conj, resolve_neg]
    aliasing: maybe
    aliases_if: real
    cause: Returns a real operand itself, and may copy a complex one.

  - ops: [dropout, feature_dropout, alpha_dropout, feature_alpha_dropout]
    aliasing: maybe
    aliases_if: not_training
    cause: Not annotated, but returns its operand outside training.

  - ops: [einsum, cartesian_prod]
    aliases_if: one_operand
    cause: Not annotated, but the result may be a view of a lone operand.

  - ops: [broadcast_tensors, meshgrid, meshgrid.indexing, atleast_1d.Sequence, atleast_2d.Sequence,
          atleast_3d.Sequence]
    aliases_if: undecided
    cause: Not annotated, but the results are views of the list's items.

  - ops: [_unsafe_view, unsafe_chunk, unsafe_split.Tensor, unsafe_split_with_sizes, atleast_1d, atleast_2d, atleast_3d]
    aliasing: always
    cause: Not annotated, but the results are views of the operand.

  - ops: [batch_norm, native_batch_norm, _batch_norm_impl_index, cudnn_batch_norm, miopen_batch_norm]
    writes: [running_mean, running_var]
    when: training
    cause: Updates the running statistics in training, without an annotation.

  - ops: [instance_norm]
    writes: [running_mean, running_var]
    when: use_input_stats
    per_instance: true
    cause: Updates the running statistics when it measures the input, without an annotation.

  - ops: [batch_norm_update_stats, batch_norm_gather_stats, batch_norm_gather_stats_with_counts]
    writes: [running_mean, running_var]
    cause: Updates the running statistics, without an annotation.

  - ops: [__is__, __isnot__]
    value_semantics: false
    cause: Compares the identity of its operands.

  - ops: ["prim::unchecked_cast"]
    value_semantics: false
    cause: Returns its operand, without an annotation.

  - ops: [format, percentFormat, "prim::Print", "prim::TupleUnpack", "prim::tolist"]
    read_only: true
    cause: Variadic, so its operands cannot be annotated; it only reads them.

  - ops: [_functional_assert_async.msg, _functional_assert_scalar, _functional_sym_constrain_range,
          _functional_sym_constrain_range_for_size]
    effect: true
    cause: A check, whose result is only a token.

  - ops: [requires_grad_, _coalesced_]
    metadata_only: true
    cause: Sets a flag of the tensor, but lacks the inplace_view tag.

  - ops: [set_.source_Tensor]
    unpaired: true
    cause: Makes the tensor an alias of the source, where its partner makes a copy.

  - ops: [sum.IntList_out, nansum.out, prod.int_out, mean.out, mean.dtype_out, cumsum.out, cumprod.out]
    dtype_from_out: true
    cause: Without a dtype, converts the operand to the dtype of `out` before it accumulates.

  - ops: [linear, matmul, linalg_matmul, mm, bmm, mv, addmm, addmv, addbmm, baddbmm, _addmm_activation, linalg_vecdot,
          linalg_multi_dot, einsum, tensordot, bilinear, prelu, convolution, _convolution, conv_tbc, conv1d, conv2d, conv3d,
          conv1d.padding, conv2d.padding, conv3d.padding, conv_transpose1d, conv_transpose2d.input, conv_transpose3d.input,
          scaled_dot_product_attention, _native_multi_head_attention, grid_sampler, lstm.input, lstm_cell, gru_cell,
          rnn_tanh_cell, rnn_relu_cell, "torchvision::roi_align", "torchvision::roi_pool", "torchvision::deform_conv2d"]
    autocast: true
    cause: Needs operands of one dtype. Under autocast an exported graph has several, and no casts.
