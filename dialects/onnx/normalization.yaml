# Normalisation.

BatchNormalization:
  body: |
    let [scale, b, mean, variance] = [scale, b, input_mean, input_var].map(|one| one.to(x.dtype()));
    // Without `spatial`, each element of a sample is a channel.
    let (shape, is_flat) = (x.shape(), spatial == Some(0));
    let x = if is_flat { shapes::matrix(x, 1) } else { x };
    let [scale, b, mean, variance] = [scale, b, mean, variance].map(|one| if is_flat { one.reshape([one.numel()]) } else { one });
    let normalized = |mean: Tensor, variance: Tensor| aten::batch_norm(x, scale, b, mean, variance, false, 0.0, epsilon, false).reshape(shape);
    if training_mode == 0 && is_test != Some(0) && (opset >= 14 || outputs.len() == 1 || is_test.is_some()) {
        vec![normalized(mean, variance)]
    } else {
        let axes: Vec<i64> = (0..x.rank() as i64).filter(|&axis| axis != 1).collect();
        let (new_variance, new_mean) = aten::var_mean_correction(x, axes, 0, false);
        let running = |old: Tensor, new: Tensor| (old * momentum + new * (1.0 - momentum)).to(input_mean.dtype());
        vec![normalized(new_mean, new_variance), running(mean, new_mean), running(variance, new_variance), new_mean, aten::rsqrt(new_variance + epsilon)]
    }
InstanceNormalization:
  body: aten::instance_norm(input, scale, b, None, None, true, 0.0, epsilon, false)
GroupNormalization:
  ignores: [stash_type]
  body: |
    // Before opset 21 there is one scale and one bias for each group.
    let members = x.size(1) / positive(num_groups, "num_groups");
    let [scale, bias] = [scale, bias].map(|one| if opset < 21 { aten::repeat_interleave_self_int(one, members, 0, None) } else { one });
    aten::group_norm(x, num_groups, scale, bias, epsilon, false)
LayerNormalization:
  body: |
    let shape = x.shape().tail(x.rank() - x.axis(axis));
    let fits = scale.shape() == shape && b.is_none_or(|b| b.shape() == shape);
    let (y, mean, inverse) = aten::native_layer_norm(x, shape, fits.then_some(scale), b.filter(|_| fits), epsilon);
    let y = if fits { y } else { b.map_or(y * scale, |b| y * scale + b) };
    vec![y, mean.to(dtype_of(stash_type)), inverse.to(dtype_of(stash_type))]
RMSNormalization:
  ignores: [stash_type]
  body: aten::rms_norm(x, x.shape().tail(x.rank() - x.axis(axis)), None, epsilon).to(scale.dtype()) * scale
MeanVarianceNormalization:
  body: |
    let axes = if across_channels == Some(1) { (0..x.rank() as i64).collect() } else { axes };
    let (variance, mean) = aten::var_mean_correction(x, axes, 0, true);
    if normalize_variance == Some(0) { x - mean } else { (x - mean) / (aten::sqrt(variance) + epsilon) }
LpNormalization:
  body: |
    // In float64, the squares of narrower floats can neither overflow nor vanish.
    let x = input.to(DType::F64);
    let norm = aten::linalg_vector_norm(x, p, [axis], true, None);
    norm.equals(0).choose(0, x / norm).to(input.dtype())
LRN:
  body: |
    let before = (positive(size, "size") - 1) / 2;
    let squares = shapes::padded(x * x, &[1], [before, -before + size - 1].into(), 0);
    let sums = aten::unfold(squares, 1, size, 1).sum(&[-1], false);
    x / aten::pow_tensor_scalar(sums * (alpha / size as f64) + bias, beta)
