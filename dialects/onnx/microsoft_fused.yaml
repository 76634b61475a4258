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
