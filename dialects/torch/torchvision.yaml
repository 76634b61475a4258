# torchvision's ops for detection: helpers/detection.rs.

torchvision::nms:
  body: detection::suppress(dets, scores, iou_threshold)
torchvision::roi_align:
  body: |
    let regions = detection::Regions::new(input, rois, spatial_scale, [pooled_height, pooled_width]);
    regions.averages(sampling_ratio, aligned, input.size(1), &|i| i[1])
torchvision::ps_roi_align:
  body: |
    let regions = detection::Regions::new(input, rois, spatial_scale, [pooled_height, pooled_width]);
    let count = whole_quotient(input.size(1), pooled_height * pooled_width, "channels");
    let channel = |i: Dims| (i[1] * pooled_height + i[2]) * pooled_width + i[3];
    let averages = regions.averages(sampling_ratio, true, count, &channel);
    (averages, map(averages.shape(), |i| Element::from(channel(i)).to(DType::I32)))
torchvision::roi_pool:
  body: detection::Regions::new(input, rois, spatial_scale, [pooled_height, pooled_width]).maxima()
torchvision::deform_conv2d:
  body: |
    let settings = [[stride_h, stride_w], [pad_h, pad_w], [dilation_h, dilation_w]].map(Dims::from);
    let window = window::Window::new(2, [weight.of_rank(4..=4, "weight").shape().tail(2), settings[0], settings[1], settings[2]]);
    let columns = detection::deformed(input, window, offset, use_mask.then_some(mask), offset_groups);
    let filters = weight.reshaped([weight.size(0), weight.shape().tail(3).product(), 1.into(), 1.into()]);
    aten::conv2d(columns, filters, bias, [1], [0], [1], groups)

torchvision::_roi_align_backward:
  body: |
    let forward = |x| torchvision::roi_align(x, rois.to_opmath(), spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned);
    transpose([batch_size, channels, height, width].into(), grad, forward)
torchvision::_roi_pool_backward:
  body: |
    require_same_shape(grad.of_rank(4..=4, "grad").shape(), argmax.shape(), "the gradient and `argmax`");
    let planes = full([batch_size, channels, height * width], 0, grad.dtype()).scatter(grad.shape(), |i, old| {
        let image = rois.at([i[0], 0.into()]).to(DType::I64).checked(batch_size);
        (argmax.at(i).at_least(0), [image, i[1].min(channels - 1), argmax.at(i).maximum(0).checked(height * width)].into(), old + grad.at(i))
    });
    planes.reshaped([batch_size, channels, height, width])
  ignores: [spatial_scale, pooled_height, pooled_width]
torchvision::_deform_conv2d_backward:
  body: |
    let forward = |[input, weight, offset, mask, bias]: [Tensor; 5]| {
        torchvision::deform_conv2d(input, weight, offset, mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups, use_mask)
    };
    pull_back([input, weight, offset, mask, bias], grad, forward).into()
