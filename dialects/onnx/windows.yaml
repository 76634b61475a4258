# Convolution, pooling and resampling.

Conv:
  body: Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], &auto_pad).convolve(x, w, b, group)
ConvTranspose:
  body: |
    let window = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], "NOTSET");
    window.convolve_transposed([x, w], b, group, &auto_pad, [output_padding, output_shape])
DeformConv:
  body: |
    let window = Window::of_kernel(x, w, kernel_shape, [strides, dilations, pads], "NOTSET");
    let columns = sampling::deformed(x, &window, offset, mask, positive(offset_group, "offset_group"));
    let (groups, [n, _, h, width]) = (positive(group, "group"), sizes_of(offset, "offset"));
    let filters = w.reshape([groups, w.size(0) / groups, w.shape().tail(3).product()]);
    let y = filters.matmul(columns.reshape([n, groups, filters.size(2), h * width])).reshape([n, w.size(0), h, width]);
    b.map_or(y, |b| y + b.along(1, 4))
CausalConvWithState:
  body: |
    let [n, channels, length] = sizes_of(input, "input");
    let history = (weight.size(2) - 1) * positive(dilation, "dilation");
    let past = past_state.unwrap_or_else(|| Tensor::full([n, channels, history], 0, input.dtype()));
    require(past.size(2).equals(history), format!("`past_state` must hold {history} steps"));
    let all = aten::cat([past, input], 2);
    let y = if length.is(0) { input } else { aten::convolution(all, weight, bias, [1], [0], [dilation], false, [0], channels) };
    let is_plain = one_of(&activation, &["none", "silu", "swish"], "activation") == 0;
    vec![if is_plain { y } else { aten::silu(y) }, all.narrow(2, length, history)]
Col2Im:
  body: |
    let (image, kernel) = (image_shape.counts("image_shape"), block_shape.constants("block_shape"));
    Window::new(image, kernel.into(), [strides, dilations, pads], "NOTSET").fold(input)

MaxPool:
  body: |
    let window = Window::pooling(x, kernel_shape, [strides, dilations, pads], &auto_pad, ceil_mode);
    let indices = (outputs.get(1) == Some(&true)).then(|| pooling::positions_of_maxima(x, &window, storage_order != 0));
    [pooling::maximum(x, &window)].into_iter().chain(indices).collect::<Vec<_>>()
AveragePool:
  body: pooling::average(x, &Window::pooling(x, kernel_shape, [strides, dilations, pads], &auto_pad, ceil_mode), count_include_pad != 0)
LpPool:
  body: pooling::norm(x, &Window::pooling(x, kernel_shape, [strides, dilations, pads], &auto_pad, ceil_mode), p)
GlobalAveragePool:
  body: pooling::global(x, |x, axes| reduce::mean(x, axes, true))
GlobalMaxPool:
  body: pooling::global(x, |x, axes| aten::amax(x, axes, true))
GlobalLpPool:
  body: pooling::global(x, |x, axes| aten::linalg_vector_norm(x.to(DType::F64), p, axes, true, None).to(x.dtype()))
MaxUnpool:
  widens: false
  body: |
    let window = Window::pooling(x, kernel_shape, [strides, None, pads], "NOTSET", 0);
    let shape = output_shape.map_or(x.shape().head(2).then(window.covered()), |shape| shape.counts("output_shape"));
    let flat = |one: Tensor| one.reshape([one.numel()]);
    aten::scatter_src(Tensor::full([shape.product()], 0, x.dtype()), 0, flat(i), flat(x)).reshape(shape)

Resize:
  body: |
    // Opset 10 has only Upsample's way of placing samples.
    let (transform, rounding) = if opset < 11 { ("asymmetric", "floor") } else { (&*coordinate_transformation_mode, &*nearest_mode) };
    let filter = resize::Filter { cubic: cubic_coeff_a, antialias: antialias != 0, excludes_outside: exclude_outside != 0 };
    let method = resize::Method { mode: &mode, transform, rounding, filter, outside: extrapolation_value, rounds_up_when_shrinking: opset < 11 };
    let [roi, scales, sizes] = [roi, scales, sizes].map(|one| one.filter(|one| !one.numel().is(0)));
    let axes = axes_or_all(axes, x.rank());
    method.apply(x, &resize::targets(x, &axes, scales, sizes, &keep_aspect_ratio_policy), roi)
Upsample:
  body: |
    let method = resize::Method { mode: mode.strip_prefix("bi").unwrap_or(&mode), transform: "asymmetric", rounding: "floor", ..Default::default() };
    let scales = scales.or(height_scale.zip(width_scale).map(|(height, width)| Tensor::from_floats(&[1.0, 1.0, height, width])));
    method.apply(x, &resize::targets(x, &axes_or_all(None, x.rank()), scales, None, "stretch"), None)
GridSample:
  body: sampling::on_grid(x, grid, &mode, &padding_mode, align_corners)
AffineGrid:
  body: aten::affine_grid_generator(theta, size.counts("size"), align_corners != 0)
RoiAlign:
  body: |
    let modes = ["half_pixel", "output_half_pixel"];
    let is_centred = opset >= 16 && one_of(&coordinate_transformation_mode, &modes, "coordinate_transformation_mode") == 0;
    let bins = [positive(output_height, "output_height"), positive(output_width, "output_width")];
    let regions = sampling::Regions { corners: rois * spatial_scale, images: batch_indices, is_centred };
    regions.pool(x, bins, sampling_ratio, one_of(&mode, &["avg", "max"], "mode") == 1)
MaxRoiPool:
  body: sampling::largest_in_bins(x, rois, spatial_scale, with_length(pooled_shape, 2, "pooled_shape"))
NonMaxSuppression:
  body: |
    let [most, overlap, least] = [max_output_boxes_per_class, iou_threshold, score_threshold]
        .map(|one| one.filter(|one| !one.numel().is(0)).map(|one| one.scalar_of("a limit")));
    let most = most.unwrap_or_else(|| Tensor::scalar(0, DType::I64));
    let overlap = overlap.unwrap_or_else(|| Tensor::scalar(0, DType::F32));
    sampling::suppress(sampling::Boxes::new(boxes, center_point_box != 0), scores, most, overlap, least)
