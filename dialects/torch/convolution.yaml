# Convolutions, and the rearrangements between images and columns.

"convolution, _convolution, _convolution.deprecated":
  body: |
    let operands = convolution::Convolution::new(input, weight, bias, [stride, padding, dilation], groups);
    if transposed { operands.transposed(Dims::from(&output_padding[..])) } else { operands.direct() }
  ignores: [benchmark, deterministic, cudnn_enabled, allow_tf32]
_convolution_mode:
  body: |
    let operands = convolution::Convolution::new(input, weight, bias, [stride, [0].into(), dilation], groups);
    operands.padded_as(&padding).direct()

conv1d:
  body: |
    convolution::batched(input, 1, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, false, [0; 1], groups)
    })
conv1d.padding:
  body: |
    convolution::batched(input, 1, |input| {
        aten::_convolution_mode(input, weight, bias, stride, padding, dilation, groups)
    })
conv_transpose1d:
  body: |
    convolution::batched(input, 1, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, true, output_padding, groups)
    })

conv2d:
  body: |
    convolution::batched(input, 2, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, false, [0; 2], groups)
    })
conv2d.padding:
  body: |
    convolution::batched(input, 2, |input| {
        aten::_convolution_mode(input, weight, bias, stride, padding, dilation, groups)
    })
conv_transpose2d.input:
  body: |
    convolution::batched(input, 2, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, true, output_padding, groups)
    })

conv3d:
  body: |
    convolution::batched(input, 3, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, false, [0; 3], groups)
    })
conv3d.padding:
  body: |
    convolution::batched(input, 3, |input| {
        aten::_convolution_mode(input, weight, bias, stride, padding, dilation, groups)
    })
conv_transpose3d.input:
  body: |
    convolution::batched(input, 3, |input| {
        aten::convolution(input, weight, bias, stride, padding, dilation, true, output_padding, groups)
    })

conv_tbc:
  body: |
    let (input, weight) = (self.permuted(&[1, 2, 0]), weight.permuted(&[2, 1, 0]));
    aten::conv1d(input, weight, bias, [1], [pad], [1], 1).permuted(&[2, 0, 1])

im2col:
  body: window::to_columns(self, window::Window::new(2, [kernel_size, stride, padding, dilation].map(Dims::from)))
col2im:
  body: |
    let window = window::Window::new(2, [kernel_size, stride, padding, dilation].map(Dims::from));
    window::from_columns(self, window::per_axis(output_size, 2, 0, "output_size"), window)
