# Written by `opsmith registry export`. Do not edit.
format: 1
torch_mlir: "20261001"
ops:
  aten.Bool.Tensor: {def: AtenBoolTensorOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Bool.float: {def: AtenBoolFloatOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Bool.int: {def: AtenBoolIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Delete.Dict_str: {def: AtenDeleteDictStrOp, operands: 2, results: 0, traits: [AllowsTypeRefinement]}
  aten.Float.Scalar: {def: AtenFloatScalarOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Float.Tensor: {def: AtenFloatTensorOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Float.str: {def: AtenFloatStrOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.FloatImplicit: {def: AtenFloatImplicitOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Int.Scalar: {def: AtenIntScalarOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Int.Tensor: {def: AtenIntTensorOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Int.bool: {def: AtenIntBoolOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.Int.float: {def: AtenIntFloatOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.IntImplicit: {def: AtenIntImplicitOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ScalarImplicit: {def: AtenScalarImplicitOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__and__.Scalar: {def: Aten__And__ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__and__.Tensor: {def: Aten__And__TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__and__.bool: {def: Aten__And__BoolOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__contains__.int_list: {def: Aten__Contains__IntListOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__contains__.str: {def: Aten__Contains__StrOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__contains__.str_list: {def: Aten__Contains__StrListOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__derive_index: {def: Aten__DeriveIndexOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__getitem__.Dict_str: {def: Aten__Getitem__DictStrOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.__getitem__.t: {def: Aten__Getitem__TOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.__interpolate.size_list_scale_list: {def: Aten__InterpolateSizeListScaleListOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__is__: {def: Aten__Is__Op, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.__isnot__: {def: Aten__Isnot__Op, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.__lshift__.Scalar: {def: Aten__Lshift__ScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__not__: {def: Aten__Not__Op, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__or__.Tensor: {def: Aten__Or__TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__or__.bool: {def: Aten__Or__BoolOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__range_length: {def: Aten__RangeLengthOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.__rshift__.Scalar: {def: Aten__Rshift__ScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._adaptive_avg_pool2d: {def: Aten_AdaptiveAvgPool2dOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._adaptive_avg_pool2d_backward: {def: Aten_AdaptiveAvgPool2dBackwardOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._adaptive_avg_pool3d: {def: Aten_AdaptiveAvgPool3dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._adaptive_avg_pool3d_backward: {def: Aten_AdaptiveAvgPool3dBackwardOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._assert_scalar: {def: Aten_AssertScalarOp, operands: 2, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._assert_tensor_metadata: {def: Aten_AssertTensorMetadataOp, operands: 6, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._cast_Float: {def: Aten_CastFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._cast_Long: {def: Aten_CastLongOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._convolution: {def: Aten_ConvolutionOp, operands: 13, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._convolution.deprecated: {def: Aten_ConvolutionDeprecatedOp, operands: 12, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._embedding_bag: {def: Aten_EmbeddingBagOp, operands: 9, results: 4, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams: {def: Aten_FakeQuantizePerTensorAffineCachemaskTensorQparamsOp, operands: 6, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._index_put_impl: {def: Aten_IndexPutImplOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._index_put_impl_: {def: Aten_IndexPutImpl_Op, operands: 5, results: 1, traits: [AllowsTypeRefinement]}
  aten._int_mm: {def: Aten_IntMmOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._linalg_det: {def: Aten_LinalgDetOp, operands: 1, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._log_softmax: {def: Aten_LogSoftmaxOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._log_softmax_backward_data: {def: Aten_LogSoftmaxBackwardDataOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._make_per_channel_quantized_tensor: {def: Aten_MakePerChannelQuantizedTensorOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._make_per_tensor_quantized_tensor: {def: Aten_MakePerTensorQuantizedTensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._reshape_alias: {def: Aten_ReshapeAliasOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten._reshape_alias_copy: {def: Aten_ReshapeAliasCopyOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._safe_softmax: {def: Aten_SafeSoftmaxOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._scaled_mm: {def: Aten_ScaledMmOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._scaled_mm_v2: {def: Aten_ScaledMmV2Op, operands: 12, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._set_item.str: {def: Aten_SetItemStrOp, operands: 3, results: 0, traits: [AllowsTypeRefinement]}
  aten._set_item.t: {def: Aten_SetItemTOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten._shape_as_tensor: {def: Aten_ShapeAsTensorOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._softmax: {def: Aten_SoftmaxOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._softmax_backward_data: {def: Aten_SoftmaxBackwardDataOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._to_copy: {def: Aten_ToCopyOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._trilinear: {def: Aten_TrilinearOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._unsafe_index_put.hacked_twin: {def: Aten_UnsafeIndexPutHackedTwinOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._unsafe_view: {def: Aten_UnsafeViewOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten._weight_norm_interface: {def: Aten_WeightNormInterfaceOp, operands: 3, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.abs: {def: AtenAbsOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.abs_: {def: AtenAbs_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.absolute: {def: AtenAbsoluteOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.absolute_: {def: AtenAbsolute_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.acos: {def: AtenAcosOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.acos_: {def: AtenAcos_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.acosh: {def: AtenAcoshOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.acosh_: {def: AtenAcosh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.adaptive_avg_pool1d: {def: AtenAdaptiveAvgPool1dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.adaptive_avg_pool2d: {def: AtenAdaptiveAvgPool2dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.adaptive_avg_pool3d: {def: AtenAdaptiveAvgPool3dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.adaptive_max_pool1d: {def: AtenAdaptiveMaxPool1dOp, operands: 2, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.adaptive_max_pool2d: {def: AtenAdaptiveMaxPool2dOp, operands: 2, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.adaptive_max_pool3d: {def: AtenAdaptiveMaxPool3dOp, operands: 2, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add: {def: AtenAddOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.Scalar: {def: AtenAddScalarOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.Tensor: {def: AtenAddTensorOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.float: {def: AtenAddFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.float_int: {def: AtenAddFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.int: {def: AtenAddIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.str: {def: AtenAddStrOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add.t: {def: AtenAddTOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.add_.Scalar: {def: AtenAdd_ScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.add_.Tensor: {def: AtenAdd_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.addbmm: {def: AtenAddbmmOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.addcdiv: {def: AtenAddcdivOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.addcdiv_: {def: AtenAddcdiv_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.addcmul: {def: AtenAddcmulOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.addcmul_: {def: AtenAddcmul_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.addmm: {def: AtenAddmmOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.alias: {def: AtenAliasOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.alias_copy: {def: AtenAliasCopyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.all: {def: AtenAllOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.all.bool: {def: AtenAllBoolOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.all.dim: {def: AtenAllDimOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.amax: {def: AtenAmaxOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.amin: {def: AtenAminOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.aminmax: {def: AtenAminmaxOp, operands: 3, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.any: {def: AtenAnyOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.any.bool: {def: AtenAnyBoolOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.any.dim: {def: AtenAnyDimOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.any.dims: {def: AtenAnyDimsOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.append.t: {def: AtenAppendTOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.arange: {def: AtenArangeOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.arange.start: {def: AtenArangeStartOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.arange.start_out: {def: AtenArangeStartOutOp, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.arange.start_step: {def: AtenArangeStartStepOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.argmax: {def: AtenArgmaxOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.argmin: {def: AtenArgminOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.argsort: {def: AtenArgsortOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.as_strided: {def: AtenAsStridedOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.as_strided_copy: {def: AtenAsStridedCopyOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.as_strided_scatter: {def: AtenAsStridedScatterOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.asin: {def: AtenAsinOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.asin_: {def: AtenAsin_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.asinh: {def: AtenAsinhOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.asinh_: {def: AtenAsinh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.atan: {def: AtenAtanOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.atan2: {def: AtenAtan2Op, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.atan2_: {def: AtenAtan2_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.atan_: {def: AtenAtan_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.atanh: {def: AtenAtanhOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.atanh_: {def: AtenAtanh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.atleast_1d: {def: AtenAtleast1dOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.atleast_2d: {def: AtenAtleast2dOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.avg_pool1d: {def: AtenAvgPool1dOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.avg_pool2d: {def: AtenAvgPool2dOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.avg_pool2d_backward: {def: AtenAvgPool2dBackwardOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.avg_pool3d: {def: AtenAvgPool3dOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.avg_pool3d_backward: {def: AtenAvgPool3dBackwardOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.baddbmm: {def: AtenBaddbmmOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.baddbmm_: {def: AtenBaddbmm_Op, operands: 5, results: 1, traits: [AllowsTypeRefinement]}
  aten.batch_norm: {def: AtenBatchNormOp, operands: 9, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bernoulli: {def: AtenBernoulliOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bernoulli.Tensor: {def: AtenBernoulliTensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bernoulli.p: {def: AtenBernoulliPOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bernoulli_.Tensor: {def: AtenBernoulli_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.bernoulli_.float: {def: AtenBernoulli_FloatOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.bilinear: {def: AtenBilinearOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.binary_cross_entropy: {def: AtenBinaryCrossEntropyOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.binary_cross_entropy_backward: {def: AtenBinaryCrossEntropyBackwardOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.binary_cross_entropy_with_logits: {def: AtenBinaryCrossEntropyWithLogitsOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bincount: {def: AtenBincountOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_and.Scalar: {def: AtenBitwiseAndScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_and.Tensor: {def: AtenBitwiseAndTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_and_.Scalar: {def: AtenBitwiseAnd_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_and_.Tensor: {def: AtenBitwiseAnd_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_left_shift.Tensor: {def: AtenBitwiseLeftShiftTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_left_shift_.Tensor: {def: AtenBitwiseLeftShift_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_not: {def: AtenBitwiseNotOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_not_: {def: AtenBitwiseNot_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_or.Tensor: {def: AtenBitwiseOrTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_or_.Tensor: {def: AtenBitwiseOr_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_right_shift.Tensor: {def: AtenBitwiseRightShiftTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_right_shift_.Tensor: {def: AtenBitwiseRightShift_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bitwise_xor.Tensor: {def: AtenBitwiseXorTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.bitwise_xor_.Tensor: {def: AtenBitwiseXor_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.bmm: {def: AtenBmmOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.broadcast_tensors: {def: AtenBroadcastTensorsOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.broadcast_to: {def: AtenBroadcastToOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.bucketize.Tensor: {def: AtenBucketizeTensorOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cat: {def: AtenCatOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ceil: {def: AtenCeilOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ceil.Scalar: {def: AtenCeilScalarOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ceil.float: {def: AtenCeilFloatOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ceil_: {def: AtenCeil_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.celu: {def: AtenCeluOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.celu_: {def: AtenCelu_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.channel_shuffle: {def: AtenChannelShuffleOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.chunk: {def: AtenChunkOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.clamp: {def: AtenClampOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp.Tensor: {def: AtenClampTensorOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp_: {def: AtenClamp_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.clamp_.Tensor: {def: AtenClamp_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.clamp_max: {def: AtenClampMaxOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp_max.Tensor: {def: AtenClampMaxTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp_max_: {def: AtenClampMax_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.clamp_max_.Tensor: {def: AtenClampMax_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.clamp_min: {def: AtenClampMinOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp_min.Tensor: {def: AtenClampMinTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.clamp_min_: {def: AtenClampMin_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.clamp_min_.Tensor: {def: AtenClampMin_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.clone: {def: AtenCloneOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.col2im: {def: AtenCol2imOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.column_stack: {def: AtenColumnStackOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.complex: {def: AtenComplexOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.constant_pad_nd: {def: AtenConstantPadNdOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.contiguous: {def: AtenContiguousOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.conv1d: {def: AtenConv1dOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv1d.padding: {def: AtenConv1dPaddingOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv2d: {def: AtenConv2dOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv2d.padding: {def: AtenConv2dPaddingOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv3d: {def: AtenConv3dOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv3d.padding: {def: AtenConv3dPaddingOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv_tbc: {def: AtenConvTbcOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv_tbc_backward: {def: AtenConvTbcBackwardOp, operands: 5, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv_transpose1d: {def: AtenConvTranspose1dOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv_transpose2d.input: {def: AtenConvTranspose2dInputOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.conv_transpose3d.input: {def: AtenConvTranspose3dInputOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.convolution: {def: AtenConvolutionOp, operands: 9, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.convolution_backward: {def: AtenConvolutionBackwardOp, operands: 11, results: 3, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.copy: {def: AtenCopyOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.copy_: {def: AtenCopy_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.copysign.Tensor: {def: AtenCopysignTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.copysign_.Tensor: {def: AtenCopysign_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.cos: {def: AtenCosOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cos_: {def: AtenCos_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.cosh: {def: AtenCoshOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cosh_: {def: AtenCosh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.cosine_embedding_loss: {def: AtenCosineEmbeddingLossOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cosine_similarity: {def: AtenCosineSimilarityOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.count_nonzero: {def: AtenCountNonzeroOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.count_nonzero.dim_IntList: {def: AtenCountNonzeroDimIntListOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cpu: {def: AtenCpuOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.cross_entropy_loss: {def: AtenCrossEntropyLossOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cuda: {def: AtenCudaOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.cumprod: {def: AtenCumprodOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.cumsum: {def: AtenCumsumOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.deg2rad: {def: AtenDeg2radOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.dequantize.self: {def: AtenDequantizeSelfOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.dequantize.tensor: {def: AtenDequantizeTensorOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.detach: {def: AtenDetachOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.detach_copy: {def: AtenDetachCopyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.device.with_index: {def: AtenDeviceWithIndexOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.diag: {def: AtenDiagOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.diag_embed: {def: AtenDiagEmbedOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.diagonal: {def: AtenDiagonalOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.diagonal_copy: {def: AtenDiagonalCopyOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.diagonal_scatter: {def: AtenDiagonalScatterOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.dim: {def: AtenDimOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div: {def: AtenDivOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.Scalar: {def: AtenDivScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.Scalar_mode: {def: AtenDivScalarModeOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.Tensor: {def: AtenDivTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.Tensor_mode: {def: AtenDivTensorModeOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.float: {def: AtenDivFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div.int: {def: AtenDivIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.div_.Scalar: {def: AtenDiv_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.div_.Scalar_mode: {def: AtenDiv_ScalarModeOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.div_.Tensor: {def: AtenDiv_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.div_.Tensor_mode: {def: AtenDiv_TensorModeOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.dot: {def: AtenDotOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.dropout: {def: AtenDropoutOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.dropout_: {def: AtenDropout_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.einsum: {def: AtenEinsumOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.elu: {def: AtenEluOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.elu_: {def: AtenElu_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.elu_backward: {def: AtenEluBackwardOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.embedding: {def: AtenEmbeddingOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.embedding_bag.padding_idx: {def: AtenEmbeddingBagPaddingIdxOp, operands: 9, results: 4, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.embedding_dense_backward: {def: AtenEmbeddingDenseBackwardOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.empty.memory_format: {def: AtenEmptyMemoryFormatOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.empty_like: {def: AtenEmptyLikeOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.empty_strided: {def: AtenEmptyStridedOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.Scalar: {def: AtenEqScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.Tensor: {def: AtenEqTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.bool: {def: AtenEqBoolOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.device: {def: AtenEqDeviceOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.float: {def: AtenEqFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.int: {def: AtenEqIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.int_list: {def: AtenEqIntListOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq.str: {def: AtenEqStrOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eq_.Scalar: {def: AtenEq_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.eq_.Tensor: {def: AtenEq_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.erf: {def: AtenErfOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.erf_: {def: AtenErf_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.erfinv: {def: AtenErfinvOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.erfinv_: {def: AtenErfinv_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.exp: {def: AtenExpOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.exp2: {def: AtenExp2Op, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.exp2_: {def: AtenExp2_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.exp_: {def: AtenExp_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.expand: {def: AtenExpandOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.expand_as: {def: AtenExpandAsOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.expand_copy: {def: AtenExpandCopyOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.expm1: {def: AtenExpm1Op, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.expm1_: {def: AtenExpm1_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.exponential: {def: AtenExponentialOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eye: {def: AtenEyeOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.eye.m: {def: AtenEyeMOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fake_quantize_per_channel_affine: {def: AtenFakeQuantizePerChannelAffineOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fake_quantize_per_channel_affine_cachemask: {def: AtenFakeQuantizePerChannelAffineCachemaskOp, operands: 6, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fake_quantize_per_tensor_affine: {def: AtenFakeQuantizePerTensorAffineOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fake_quantize_per_tensor_affine.tensor_qparams: {def: AtenFakeQuantizePerTensorAffineTensorQparamsOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fake_quantize_per_tensor_affine_cachemask: {def: AtenFakeQuantizePerTensorAffineCachemaskOp, operands: 5, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fft_fft: {def: AtenFftFftOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fft_ifft: {def: AtenFftIfftOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fft_rfft: {def: AtenFftRfftOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fill.Scalar: {def: AtenFillScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fill.Tensor: {def: AtenFillTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fill_.Scalar: {def: AtenFill_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.fill_.Tensor: {def: AtenFill_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.fix: {def: AtenFixOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fix_: {def: AtenFix_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.flatten.using_ints: {def: AtenFlattenUsingIntsOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.flip: {def: AtenFlipOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fliplr: {def: AtenFliplrOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.flipud: {def: AtenFlipudOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.float_power.Tensor_Tensor: {def: AtenFloatPowerTensorTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.floor: {def: AtenFloorOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.floor_: {def: AtenFloor_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.floor_divide: {def: AtenFloorDivideOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.floor_divide.Scalar: {def: AtenFloorDivideScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.floordiv.int: {def: AtenFloordivIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fmax: {def: AtenFmaxOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fmin: {def: AtenFminOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fmod.Scalar: {def: AtenFmodScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fmod.Tensor: {def: AtenFmodTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.fmod_.Scalar: {def: AtenFmod_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.format: {def: AtenFormatOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.frac: {def: AtenFracOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.frac_: {def: AtenFrac_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.frobenius_norm.dim: {def: AtenFrobeniusNormDimOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.full: {def: AtenFullOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.full_like: {def: AtenFullLikeOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gather: {def: AtenGatherOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge.Scalar: {def: AtenGeScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge.Tensor: {def: AtenGeTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge.float: {def: AtenGeFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge.float_int: {def: AtenGeFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge.int: {def: AtenGeIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ge_.Scalar: {def: AtenGe_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.ge_.Tensor: {def: AtenGe_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.gelu: {def: AtenGeluOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gelu_backward: {def: AtenGeluBackwardOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.get.default_str: {def: AtenGetDefaultStrOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.glu: {def: AtenGluOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.grid_sampler: {def: AtenGridSamplerOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.group_norm: {def: AtenGroupNormOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt.Scalar: {def: AtenGtScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt.Tensor: {def: AtenGtTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt.float: {def: AtenGtFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt.float_int: {def: AtenGtFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt.int: {def: AtenGtIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.gt_.Scalar: {def: AtenGt_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.gt_.Tensor: {def: AtenGt_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.hann_window.periodic: {def: AtenHannWindowPeriodicOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.hardshrink: {def: AtenHardshrinkOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.hardsigmoid: {def: AtenHardsigmoidOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.hardsigmoid_: {def: AtenHardsigmoid_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.hardswish: {def: AtenHardswishOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.hardswish_: {def: AtenHardswish_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.hardtanh: {def: AtenHardtanhOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.hardtanh_: {def: AtenHardtanh_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.hardtanh_backward: {def: AtenHardtanhBackwardOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.heaviside: {def: AtenHeavisideOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.heaviside_: {def: AtenHeaviside_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.hstack: {def: AtenHstackOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.im2col: {def: AtenIm2colOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.imag: {def: AtenImagOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.index.Tensor: {def: AtenIndexTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.index.Tensor_hacked_twin: {def: AtenIndexTensorHackedTwinOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.index_put: {def: AtenIndexPutOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.index_put.hacked_twin: {def: AtenIndexPutHackedTwinOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.index_put_: {def: AtenIndexPut_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.index_put_.hacked_twin: {def: AtenIndexPut_HackedTwinOp, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.index_select: {def: AtenIndexSelectOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.insert.t: {def: AtenInsertTOp, operands: 3, results: 0, traits: [AllowsTypeRefinement]}
  aten.instance_norm: {def: AtenInstanceNormOp, operands: 9, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.int_repr: {def: AtenIntReprOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.is_floating_point: {def: AtenIsFloatingPointOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isclose: {def: AtenIscloseOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isfinite: {def: AtenIsfiniteOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isinf: {def: AtenIsinfOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isnan: {def: AtenIsnanOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isneginf: {def: AtenIsneginfOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.isposinf: {def: AtenIsposinfOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.item: {def: AtenItemOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.join: {def: AtenJoinOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.keys.str: {def: AtenKeysStrOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.kl_div: {def: AtenKlDivOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.kthvalue: {def: AtenKthvalueOp, operands: 4, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.l1_loss: {def: AtenL1LossOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.layer_norm: {def: AtenLayerNormOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ldexp.Tensor: {def: AtenLdexpTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.le.Scalar: {def: AtenLeScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.le.Tensor: {def: AtenLeTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.le.int: {def: AtenLeIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.le_.Scalar: {def: AtenLe_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.le_.Tensor: {def: AtenLe_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.leaky_relu: {def: AtenLeakyReluOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.leaky_relu_: {def: AtenLeakyRelu_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.leaky_relu_backward: {def: AtenLeakyReluBackwardOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.len.Tensor: {def: AtenLenTensorOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.len.str: {def: AtenLenStrOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.len.t: {def: AtenLenTOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lerp.Scalar: {def: AtenLerpScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lerp.Tensor: {def: AtenLerpTensorOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lerp_.Scalar: {def: AtenLerp_ScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.lerp_.Tensor: {def: AtenLerp_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.lift_fresh_copy: {def: AtenLiftFreshCopyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_cross: {def: AtenLinalgCrossOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_det: {def: AtenLinalgDetOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_norm: {def: AtenLinalgNormOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_qr: {def: AtenLinalgQrOp, operands: 2, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_slogdet: {def: AtenLinalgSlogdetOp, operands: 1, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linalg_vector_norm: {def: AtenLinalgVectorNormOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linear: {def: AtenLinearOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.linspace: {def: AtenLinspaceOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.list.t: {def: AtenListTOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log: {def: AtenLogOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log.int: {def: AtenLogIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log10: {def: AtenLog10Op, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log10_: {def: AtenLog10_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.log1p: {def: AtenLog1pOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log1p_: {def: AtenLog1p_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.log2: {def: AtenLog2Op, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log2_: {def: AtenLog2_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.log_: {def: AtenLog_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.log_sigmoid: {def: AtenLogSigmoidOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log_sigmoid_backward: {def: AtenLogSigmoidBackwardOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log_sigmoid_forward: {def: AtenLogSigmoidForwardOp, operands: 1, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.log_softmax.int: {def: AtenLogSoftmaxIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logaddexp: {def: AtenLogaddexpOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logaddexp2: {def: AtenLogaddexp2Op, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logcumsumexp: {def: AtenLogcumsumexpOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logical_and: {def: AtenLogicalAndOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logical_and_: {def: AtenLogicalAnd_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.logical_not: {def: AtenLogicalNotOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logical_not_: {def: AtenLogicalNot_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.logical_or: {def: AtenLogicalOrOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logical_or_: {def: AtenLogicalOr_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.logical_xor: {def: AtenLogicalXorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logical_xor_: {def: AtenLogicalXor_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.logit: {def: AtenLogitOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.logit_: {def: AtenLogit_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.logsumexp: {def: AtenLogsumexpOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt.Scalar: {def: AtenLtScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt.Tensor: {def: AtenLtTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt.float: {def: AtenLtFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt.float_int: {def: AtenLtFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt.int: {def: AtenLtIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.lt_.Scalar: {def: AtenLt_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.lt_.Tensor: {def: AtenLt_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.masked_fill.Scalar: {def: AtenMaskedFillScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.masked_fill.Tensor: {def: AtenMaskedFillTensorOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.masked_fill_.Scalar: {def: AtenMaskedFill_ScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.masked_fill_.Tensor: {def: AtenMaskedFill_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.masked_scatter: {def: AtenMaskedScatterOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.masked_scatter_: {def: AtenMaskedScatter_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.masked_select: {def: AtenMaskedSelectOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.matmul: {def: AtenMatmulOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max: {def: AtenMaxOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max.dim: {def: AtenMaxDimOp, operands: 3, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max.other: {def: AtenMaxOtherOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool1d: {def: AtenMaxPool1dOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool1d_with_indices: {def: AtenMaxPool1dWithIndicesOp, operands: 6, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool2d: {def: AtenMaxPool2dOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool2d_with_indices: {def: AtenMaxPool2dWithIndicesOp, operands: 6, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool2d_with_indices_backward: {def: AtenMaxPool2dWithIndicesBackwardOp, operands: 8, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool3d: {def: AtenMaxPool3dOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool3d_with_indices: {def: AtenMaxPool3dWithIndicesOp, operands: 6, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_pool3d_with_indices_backward: {def: AtenMaxPool3dWithIndicesBackwardOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_unpool2d: {def: AtenMaxUnpool2dOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.max_unpool3d: {def: AtenMaxUnpool3dOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.maximum: {def: AtenMaximumOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mean: {def: AtenMeanOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mean.dim: {def: AtenMeanDimOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.meshgrid: {def: AtenMeshgridOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.meshgrid.indexing: {def: AtenMeshgridIndexingOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.min: {def: AtenMinOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.min.dim: {def: AtenMinDimOp, operands: 3, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.min.other: {def: AtenMinOtherOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.minimum: {def: AtenMinimumOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mish: {def: AtenMishOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mm: {def: AtenMmOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.movedim.int: {def: AtenMovedimIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.mse_loss: {def: AtenMseLossOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mse_loss_backward: {def: AtenMseLossBackwardOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul: {def: AtenMulOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.Scalar: {def: AtenMulScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.Tensor: {def: AtenMulTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.float: {def: AtenMulFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.float_int: {def: AtenMulFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.int: {def: AtenMulIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.int_float: {def: AtenMulIntFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul.left_t: {def: AtenMulLeftTOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mul_.Scalar: {def: AtenMul_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.mul_.Tensor: {def: AtenMul_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.multinomial: {def: AtenMultinomialOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.mv: {def: AtenMvOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nan_to_num: {def: AtenNanToNumOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.narrow: {def: AtenNarrowOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.narrow.Tensor: {def: AtenNarrowTensorOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.native_batch_norm: {def: AtenNativeBatchNormOp, operands: 8, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_batch_norm_backward: {def: AtenNativeBatchNormBackwardOp, operands: 10, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_dropout: {def: AtenNativeDropoutOp, operands: 3, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_dropout_backward: {def: AtenNativeDropoutBackwardOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_group_norm: {def: AtenNativeGroupNormOp, operands: 8, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_group_norm_backward: {def: AtenNativeGroupNormBackwardOp, operands: 10, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_layer_norm: {def: AtenNativeLayerNormOp, operands: 5, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.native_layer_norm_backward: {def: AtenNativeLayerNormBackwardOp, operands: 8, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.Scalar: {def: AtenNeScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.Tensor: {def: AtenNeTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.bool: {def: AtenNeBoolOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.float_int: {def: AtenNeFloatIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.int: {def: AtenNeIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.int_list: {def: AtenNeIntListOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne.str: {def: AtenNeStrOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ne_.Scalar: {def: AtenNe_ScalarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.ne_.Tensor: {def: AtenNe_TensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.neg: {def: AtenNegOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.neg.float: {def: AtenNegFloatOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.neg.int: {def: AtenNegIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.neg_: {def: AtenNeg_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.new_empty: {def: AtenNewEmptyOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.new_empty_strided: {def: AtenNewEmptyStridedOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.new_full: {def: AtenNewFullOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.new_ones: {def: AtenNewOnesOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.new_zeros: {def: AtenNewZerosOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nll_loss2d_backward: {def: AtenNllLoss2dBackwardOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nll_loss2d_forward: {def: AtenNllLoss2dForwardOp, operands: 5, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nll_loss_backward: {def: AtenNllLossBackwardOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nll_loss_forward: {def: AtenNllLossForwardOp, operands: 5, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nonzero: {def: AtenNonzeroOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nonzero_numpy: {def: AtenNonzeroNumpyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.nonzero_static: {def: AtenNonzeroStaticOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.norm.Scalar: {def: AtenNormScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.norm.ScalarOpt_dim: {def: AtenNormScalarOptDimOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.normal_functional: {def: AtenNormalFunctionalOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.numel: {def: AtenNumelOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.numpy_T: {def: AtenNumpyTOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.one_hot: {def: AtenOneHotOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ones: {def: AtenOnesOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.ones_like: {def: AtenOnesLikeOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.outer: {def: AtenOuterOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pad: {def: AtenPadOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.permute: {def: AtenPermuteOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.permute_copy: {def: AtenPermuteCopyOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pixel_shuffle: {def: AtenPixelShuffleOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pixel_unshuffle: {def: AtenPixelUnshuffleOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.poisson_nll_loss: {def: AtenPoissonNllLossOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.polar: {def: AtenPolarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pow.Scalar: {def: AtenPowScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pow.Tensor_Scalar: {def: AtenPowTensorScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pow.Tensor_Tensor: {def: AtenPowTensorTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.pow.int_float: {def: AtenPowIntFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.prelu: {def: AtenPreluOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.prod: {def: AtenProdOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.prod.dim_int: {def: AtenProdDimIntOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.quantize_per_channel: {def: AtenQuantizePerChannelOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.quantize_per_tensor: {def: AtenQuantizePerTensorOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rad2deg: {def: AtenRad2degOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rand: {def: AtenRandOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rand_like: {def: AtenRandLikeOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.randint: {def: AtenRandintOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.randint.low: {def: AtenRandintLowOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.randn: {def: AtenRandnOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.randn.generator: {def: AtenRandnGeneratorOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.randn_like: {def: AtenRandnLikeOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.random: {def: AtenRandomOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.random.from: {def: AtenRandomFromOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.real: {def: AtenRealOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.reciprocal: {def: AtenReciprocalOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.reciprocal_: {def: AtenReciprocal_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.reflection_pad1d: {def: AtenReflectionPad1dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.reflection_pad2d: {def: AtenReflectionPad2dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.reflection_pad3d: {def: AtenReflectionPad3dOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.relu: {def: AtenReluOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.relu6: {def: AtenRelu6Op, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.relu6_: {def: AtenRelu6_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.relu_: {def: AtenRelu_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.remainder.Scalar: {def: AtenRemainderScalarOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.remainder.Tensor: {def: AtenRemainderTensorOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.remainder.int: {def: AtenRemainderIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.renorm: {def: AtenRenormOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.repeat: {def: AtenRepeatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.repeat_interleave.Tensor: {def: AtenRepeatInterleaveTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.repeat_interleave.self_int: {def: AtenRepeatInterleaveSelfIntOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.replication_pad1d: {def: AtenReplicationPad1dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.replication_pad2d: {def: AtenReplicationPad2dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.replication_pad3d: {def: AtenReplicationPad3dOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.reshape: {def: AtenReshapeOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.reshape_as: {def: AtenReshapeAsOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.resize: {def: AtenResizeOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.resize_: {def: AtenResize_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.rms_norm: {def: AtenRmsNormOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.roll: {def: AtenRollOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rot90: {def: AtenRot90Op, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.round: {def: AtenRoundOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.round.decimals: {def: AtenRoundDecimalsOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.round_: {def: AtenRound_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.round_.decimals: {def: AtenRound_DecimalsOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.rrelu: {def: AtenRreluOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rrelu_: {def: AtenRrelu_Op, operands: 5, results: 1, traits: [AllowsTypeRefinement]}
  aten.rrelu_with_noise: {def: AtenRreluWithNoiseOp, operands: 6, results: 1, traits: [AllowsTypeRefinement]}
  aten.rrelu_with_noise_: {def: AtenRreluWithNoise_Op, operands: 6, results: 1, traits: [AllowsTypeRefinement]}
  aten.rrelu_with_noise_backward: {def: AtenRreluWithNoiseBackwardOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rrelu_with_noise_functional: {def: AtenRreluWithNoiseFunctionalOp, operands: 6, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rsqrt: {def: AtenRsqrtOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.rsqrt_: {def: AtenRsqrt_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.rsub.Scalar: {def: AtenRsubScalarOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scalar_tensor: {def: AtenScalarTensorOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scaled_dot_product_attention: {def: AtenScaledDotProductAttentionOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter.reduce: {def: AtenScatterReduceOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter.src: {def: AtenScatterSrcOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter.value: {def: AtenScatterValueOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter_.src: {def: AtenScatter_SrcOp, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.scatter_.value: {def: AtenScatter_ValueOp, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.scatter_add: {def: AtenScatterAddOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter_add_: {def: AtenScatterAdd_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.scatter_reduce.two: {def: AtenScatterReduceTwoOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.scatter_reduce_.two: {def: AtenScatterReduce_TwoOp, operands: 6, results: 1, traits: [AllowsTypeRefinement]}
  aten.select.int: {def: AtenSelectIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.select_copy.int: {def: AtenSelectCopyIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.select_scatter: {def: AtenSelectScatterOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.selu: {def: AtenSeluOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.selu_: {def: AtenSelu_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.sgn: {def: AtenSgnOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sgn_: {def: AtenSgn_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.sigmoid: {def: AtenSigmoidOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sigmoid_: {def: AtenSigmoid_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.sigmoid_backward: {def: AtenSigmoidBackwardOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sign: {def: AtenSignOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sign_: {def: AtenSign_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.signbit: {def: AtenSignbitOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.silu: {def: AtenSiluOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.silu_: {def: AtenSilu_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.sin: {def: AtenSinOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sin_: {def: AtenSin_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.sinh: {def: AtenSinhOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sinh_: {def: AtenSinh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.size: {def: AtenSizeOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.size.int: {def: AtenSizeIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.slice.Tensor: {def: AtenSliceTensorOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.slice.t: {def: AtenSliceTOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.slice_copy.Tensor: {def: AtenSliceCopyTensorOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.slice_scatter: {def: AtenSliceScatterOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.softmax.int: {def: AtenSoftmaxIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.softplus: {def: AtenSoftplusOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.softplus_backward: {def: AtenSoftplusBackwardOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.softshrink: {def: AtenSoftshrinkOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sort: {def: AtenSortOp, operands: 3, results: 2, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sort.int: {def: AtenSortIntOp, operands: 2, results: 0, traits: [AllowsTypeRefinement]}
  aten.special_expm1: {def: AtenSpecialExpm1Op, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.split.Tensor: {def: AtenSplitTensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.split.sizes: {def: AtenSplitSizesOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.split_copy.Tensor: {def: AtenSplitCopyTensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.split_with_sizes: {def: AtenSplitWithSizesOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.split_with_sizes_copy: {def: AtenSplitWithSizesCopyOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sqrt: {def: AtenSqrtOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sqrt.int: {def: AtenSqrtIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sqrt_: {def: AtenSqrt_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.square: {def: AtenSquareOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.square_: {def: AtenSquare_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.squeeze: {def: AtenSqueezeOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.squeeze.dim: {def: AtenSqueezeDimOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.squeeze_copy: {def: AtenSqueezeCopyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.squeeze_copy.dim: {def: AtenSqueezeCopyDimOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.stack: {def: AtenStackOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.std: {def: AtenStdOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.std.correction: {def: AtenStdCorrectionOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.std.dim: {def: AtenStdDimOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.stft: {def: AtenStftOp, operands: 9, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.stft.center: {def: AtenStftCenterOp, operands: 11, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.str: {def: AtenStrOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub: {def: AtenSubOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub.Scalar: {def: AtenSubScalarOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub.Tensor: {def: AtenSubTensorOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub.float: {def: AtenSubFloatOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub.int: {def: AtenSubIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sub_.Scalar: {def: AtenSub_ScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.sub_.Tensor: {def: AtenSub_TensorOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.sum: {def: AtenSumOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sum.dim_IntList: {def: AtenSumDimIntListOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sym_constrain_range: {def: AtenSymConstrainRangeOp, operands: 3, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.sym_constrain_range_for_size: {def: AtenSymConstrainRangeForSizeOp, operands: 3, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.t: {def: AtenTOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.t_copy: {def: AtenTCopyOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tan: {def: AtenTanOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tan_: {def: AtenTan_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.tanh: {def: AtenTanhOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tanh_: {def: AtenTanh_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.tanh_backward: {def: AtenTanhBackwardOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tensor: {def: AtenTensorOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tensor.bool: {def: AtenTensorBoolOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tensor.float: {def: AtenTensorFloatOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tensor.int: {def: AtenTensorIntOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tensor_split.sections: {def: AtenTensorSplitSectionsOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.threshold: {def: AtenThresholdOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.threshold_: {def: AtenThreshold_Op, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  aten.threshold_backward: {def: AtenThresholdBackwardOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tile: {def: AtenTileOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.to.device: {def: AtenToDeviceOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.to.dtype: {def: AtenToDtypeOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.to.dtype_layout: {def: AtenToDtypeLayoutOp, operands: 8, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.to.other: {def: AtenToOtherOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.to.prim_Device: {def: AtenToPrimDeviceOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.topk: {def: AtenTopkOp, operands: 5, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.trace: {def: AtenTraceOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.transpose.int: {def: AtenTransposeIntOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.transpose_copy.int: {def: AtenTransposeCopyIntOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tril: {def: AtenTrilOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.tril_: {def: AtenTril_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.tril_indices: {def: AtenTrilIndicesOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.triu: {def: AtenTriuOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.triu_: {def: AtenTriu_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.triu_indices: {def: AtenTriuIndicesOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.trunc: {def: AtenTruncOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.trunc_: {def: AtenTrunc_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.type_as: {def: AtenTypeAsOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.unbind.int: {def: AtenUnbindIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.unbind_copy.int: {def: AtenUnbindCopyIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.unflatten.int: {def: AtenUnflattenIntOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.unfold: {def: AtenUnfoldOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.unfold_copy: {def: AtenUnfoldCopyOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.uniform: {def: AtenUniformOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.uniform_: {def: AtenUniform_Op, operands: 4, results: 1, traits: [AllowsTypeRefinement]}
  aten.unique_consecutive: {def: AtenUniqueConsecutiveOp, operands: 4, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.unique_dim: {def: AtenUniqueDimOp, operands: 5, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.unsqueeze: {def: AtenUnsqueezeOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.unsqueeze_: {def: AtenUnsqueeze_Op, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  aten.unsqueeze_copy: {def: AtenUnsqueezeCopyOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_bilinear2d: {def: AtenUpsampleBilinear2dOp, operands: 5, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_bilinear2d.vec: {def: AtenUpsampleBilinear2dVecOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_nearest1d: {def: AtenUpsampleNearest1dOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_nearest1d.vec: {def: AtenUpsampleNearest1dVecOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_nearest2d: {def: AtenUpsampleNearest2dOp, operands: 4, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_nearest2d.vec: {def: AtenUpsampleNearest2dVecOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.upsample_nearest2d_backward: {def: AtenUpsampleNearest2dBackwardOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var: {def: AtenVarOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var.correction: {def: AtenVarCorrectionOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var.dim: {def: AtenVarDimOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var_mean: {def: AtenVarMeanOp, operands: 2, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var_mean.correction: {def: AtenVarMeanCorrectionOp, operands: 4, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.var_mean.dim: {def: AtenVarMeanDimOp, operands: 4, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.view: {def: AtenViewOp, operands: 2, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.view.dtype: {def: AtenViewDtypeOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.view_as_complex: {def: AtenViewAsComplexOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.view_as_real: {def: AtenViewAsRealOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  aten.view_copy: {def: AtenViewCopyOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.view_copy.dtype: {def: AtenViewCopyDtypeOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.warn: {def: AtenWarnOp, operands: 2, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.where.Scalar: {def: AtenWhereScalarOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.where.ScalarOther: {def: AtenWhereScalarOtherOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.where.ScalarSelf: {def: AtenWhereScalarSelfOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.where.self: {def: AtenWhereSelfOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.xlogy.Tensor: {def: AtenXlogyTensorOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.zero: {def: AtenZeroOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.zero_: {def: AtenZero_Op, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  aten.zeros: {def: AtenZerosOp, operands: 5, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  aten.zeros_like: {def: AtenZerosLikeOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  attr: {def: AttrOp, operands: 0, results: 0, traits: []}
  bind_symbolic_shape: {def: BindSymbolicShapeOp, operands: 2, results: 0, traits: []}
  class_type: {def: ClassTypeOp, operands: 0, results: 0, traits: []}
  class_type_terminator: {def: ClassTypeTerminatorOp, operands: 0, results: 0, traits: []}
  constant.bool: {def: ConstantBoolOp, operands: 0, results: 1, traits: []}
  constant.device: {def: ConstantDeviceOp, operands: 0, results: 1, traits: []}
  constant.float: {def: ConstantFloatOp, operands: 0, results: 1, traits: []}
  constant.int: {def: ConstantIntOp, operands: 0, results: 1, traits: []}
  constant.none: {def: ConstantNoneOp, operands: 0, results: 1, traits: []}
  constant.number: {def: ConstantNumberOp, operands: 0, results: 1, traits: []}
  constant.str: {def: ConstantStrOp, operands: 0, results: 1, traits: []}
  copy.to_tensor: {def: CopyToNonValueTensorOp, operands: 1, results: 1, traits: []}
  copy.to_vtensor: {def: CopyToValueTensorOp, operands: 1, results: 1, traits: [ReadOnly]}
  derefine: {def: DerefineOp, operands: 1, results: 1, traits: []}
  dtype.calculate: {def: DtypeCalculateOp, operands: 0, results: 1, traits: []}
  dtype.calculate.yield: {def: DtypeCalculateYieldOp, operands: 1, results: 0, traits: []}
  dtype.calculate.yield.dtypes: {def: DtypeCalculateYieldDtypesOp, operands: 1, results: 0, traits: [HasValueSemantics, ReadOnly]}
  global_slot: {def: GlobalSlotOp, operands: 0, results: 0, traits: []}
  global_slot.get: {def: GlobalSlotGetOp, operands: 0, results: 1, traits: []}
  global_slot.init: {def: GlobalSlotInitOp, operands: 1, results: 0, traits: []}
  global_slot.module_initializer: {def: GlobalSlotModuleInitializerOp, operands: 0, results: 0, traits: []}
  global_slot.set: {def: GlobalSlotSetOp, operands: 1, results: 0, traits: []}
  hop_flex_attention: {def: HigherOrderFlexAttentionOp, operands: 6, results: 3, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  initialize.global_slots: {def: InitializeGlobalSlotsOp, operands: 1, results: 0, traits: []}
  linear_params.create: {def: LinearParamsCreateOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  method: {def: MethodOp, operands: 0, results: 0, traits: []}
  nn_module: {def: NnModuleOp, operands: 0, results: 1, traits: []}
  nn_module_terminator: {def: NnModuleTerminatorOp, operands: 0, results: 0, traits: []}
  onnx.rotary_embedding: {def: OnnxVariantRotaryEmbeddingOp, operands: 9, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  operator: {def: OperatorOp, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  operator_terminator: {def: OperatorTerminatorOp, operands: 1, results: 0, traits: []}
  overwrite.tensor.contents: {def: OverwriteTensorContentsOp, operands: 2, results: 0, traits: []}
  per_tensor_affine.create: {def: PerTensorAffineCreateOp, operands: 3, results: 1, traits: [AllowsTypeRefinement]}
  prim.CallMethod: {def: PrimCallMethodOp, operands: 2, results: 1, traits: []}
  prim.CreateObject: {def: PrimCreateObjectOp, operands: 0, results: 1, traits: [AllowsTypeRefinement]}
  prim.DictConstruct: {def: PrimDictConstructOp, operands: 2, results: 1, traits: [AllowsTypeRefinement]}
  prim.Enter: {def: PrimEnterOp, operands: 1, results: 1, traits: []}
  prim.Exit: {def: PrimExitOp, operands: 1, results: 1, traits: []}
  prim.GetAttr: {def: PrimGetAttrOp, operands: 1, results: 1, traits: []}
  prim.If: {def: PrimIfOp, operands: 1, results: 1, traits: []}
  prim.If.yield: {def: PrimIfYieldOp, operands: 1, results: 0, traits: []}
  prim.ListConstruct: {def: PrimListConstructOp, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  prim.ListUnpack: {def: PrimListUnpackOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  prim.Load: {def: PrimLoadOp, operands: 0, results: 1, traits: []}
  prim.Loop: {def: PrimLoopOp, operands: 3, results: 1, traits: []}
  prim.Loop.condition: {def: PrimLoopConditionOp, operands: 2, results: 0, traits: []}
  prim.NumToTensor.Scalar: {def: PrimNumToTensorScalarOp, operands: 1, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.Print: {def: PrimPrintOp, operands: 1, results: 0, traits: [AllowsTypeRefinement, ReadOnly]}
  prim.RaiseException: {def: PrimRaiseExceptionOp, operands: 2, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.SetAttr: {def: PrimSetAttrOp, operands: 2, results: 0, traits: []}
  prim.Store: {def: PrimStoreOp, operands: 1, results: 0, traits: []}
  prim.TupleConstruct: {def: PrimTupleConstructOp, operands: 1, results: 1, traits: []}
  prim.TupleIndex: {def: PrimTupleIndexOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.TupleUnpack: {def: PrimTupleUnpackOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  prim.Uninitialized: {def: PrimUninitializedOp, operands: 0, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.abs.Scalar: {def: PrimAbsScalarOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.device: {def: PrimDeviceOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.dtype: {def: PrimDtypeOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.layout: {def: PrimLayoutOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.max.int: {def: PrimMaxIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.max.self_int: {def: PrimMaxSelfIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.min.int: {def: PrimMinIntOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.min.self_int: {def: PrimMinSelfIntOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prim.tolist: {def: PrimTolistOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  prim.unchecked_cast: {def: PrimUncheckedCastOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  prims.collapse: {def: PrimsCollapseOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.convert_element_type: {def: PrimsConvertElementTypeOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.iota: {def: PrimsIotaOp, operands: 6, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.prod: {def: PrimsProdOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.split_dim: {def: PrimsSplitDimOp, operands: 3, results: 1, lowered: true, traits: [AllowsTypeRefinement, ReadOnly]}
  prims.sqrt: {def: PrimsSqrtOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.squeeze: {def: PrimsSqueezeOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  prims.sum: {def: PrimsSumOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.var: {def: PrimsVarOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  prims.view_of: {def: PrimsViewOfOp, operands: 1, results: 1, traits: [AllowsTypeRefinement, ReadOnly]}
  promote_dtypes: {def: PromoteDtypesOp, operands: 2, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized.linear: {def: QuantizedLinearOp, operands: 4, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.dequantize_per_channel: {def: QuantizedDecomposedDequantizePerChannelOp, operands: 8, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.dequantize_per_channel_group: {def: QuantizedDecomposedDequantizePerChannelGroupOp, operands: 8, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.dequantize_per_tensor: {def: QuantizedDecomposedDequantizePerTensorOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.quantize_per_channel: {def: QuantizedDecomposedQuantizePerChannelOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.quantize_per_channel_group: {def: QuantizedDecomposedQuantizePerChannelGroupOp, operands: 7, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  quantized_decomposed.quantize_per_tensor: {def: QuantizedDecomposedQuantizePerTensorOp, operands: 6, results: 1, lowered: true, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  runtime.assert: {def: RuntimeAssertOp, operands: 1, results: 0, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  shape.calculate: {def: ShapeCalculateOp, operands: 0, results: 1, traits: []}
  shape.calculate.yield: {def: ShapeCalculateYieldOp, operands: 1, results: 0, traits: []}
  shape.calculate.yield.shapes: {def: ShapeCalculateYieldShapesOp, operands: 1, results: 0, traits: [HasValueSemantics, ReadOnly]}
  slot: {def: SlotOp, operands: 1, results: 0, traits: []}
  symbolic_int: {def: SymbolicIntOp, operands: 0, results: 1, traits: []}
  tensor.literal: {def: NonValueTensorLiteralOp, operands: 0, results: 1, traits: [AllowsTypeRefinement]}
  tensor_static_info_cast: {def: TensorStaticInfoCastOp, operands: 1, results: 1, traits: [AllowsTypeRefinement]}
  torchvision.deform_conv2d: {def: TorchvisionDeformConv2dOp, operands: 14, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  torchvision.nms: {def: TorchvisionNmsOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  torchvision.roi_align: {def: TorchvisionRoiAlignOp, operands: 7, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  torchvision.roi_pool: {def: TorchvisionRoiPoolOp, operands: 5, results: 2, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  valsem.aten.bernoulli.float: {def: ValsemVariantAtenBernoulliFloatOp, operands: 3, results: 1, traits: [AllowsTypeRefinement, HasValueSemantics, ReadOnly]}
  vtensor.literal: {def: ValueTensorLiteralOp, operands: 0, results: 1, traits: []}
