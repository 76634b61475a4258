# Pooling. The indices of a maximum are a fold of their own, which is dropped when nothing uses it.

max_pool1d:
  body: pooling::maximum(self, window::Window::pooling(1, [&kernel_size, &stride, &padding, &dilation], ceil_mode)).0
max_pool1d_with_indices:
  body: pooling::maximum(self, window::Window::pooling(1, [&kernel_size, &stride, &padding, &dilation], ceil_mode))
avg_pool1d:
  body: |
    let window = window::Window::pooling(1, [&kernel_size, &stride, &padding, &[1]], ceil_mode);
    pooling::average(self, window, count_include_pad, None)
adaptive_avg_pool1d:
  body: pooling::adaptive_average(self, window::per_axis(output_size, 1, 0, "output_size"))
adaptive_max_pool1d:
  body: pooling::adaptive_maximum(self, window::per_axis(output_size, 1, 0, "output_size"))

max_pool2d:
  body: pooling::maximum(self, window::Window::pooling(2, [&kernel_size, &stride, &padding, &dilation], ceil_mode)).0
max_pool2d_with_indices:
  body: pooling::maximum(self, window::Window::pooling(2, [&kernel_size, &stride, &padding, &dilation], ceil_mode))
avg_pool2d:
  body: |
    let window = window::Window::pooling(2, [&kernel_size, &stride, &padding, &[1]], ceil_mode);
    pooling::average(self, window, count_include_pad, divisor_override)
"adaptive_avg_pool2d, _adaptive_avg_pool2d":
  body: pooling::adaptive_average(self, window::per_axis(output_size, 2, 0, "output_size"))
adaptive_max_pool2d:
  body: pooling::adaptive_maximum(self, window::per_axis(output_size, 2, 0, "output_size"))
fractional_max_pool2d:
  body: pooling::fractional_maximum(self, 2, &kernel_size, &output_size, random_samples)
max_unpool2d:
  body: pooling::unpool(self, indices, window::per_axis(output_size, 2, 0, "output_size"), |_, new| new)

max_pool3d:
  body: pooling::maximum(self, window::Window::pooling(3, [&kernel_size, &stride, &padding, &dilation], ceil_mode)).0
max_pool3d_with_indices:
  body: pooling::maximum(self, window::Window::pooling(3, [&kernel_size, &stride, &padding, &dilation], ceil_mode))
avg_pool3d:
  body: |
    let window = window::Window::pooling(3, [&kernel_size, &stride, &padding, &[1]], ceil_mode);
    pooling::average(self, window, count_include_pad, divisor_override)
"adaptive_avg_pool3d, _adaptive_avg_pool3d":
  body: pooling::adaptive_average(self, window::per_axis(output_size, 3, 0, "output_size"))
adaptive_max_pool3d:
  body: pooling::adaptive_maximum(self, window::per_axis(output_size, 3, 0, "output_size"))
fractional_max_pool3d:
  body: pooling::fractional_maximum(self, 3, &kernel_size, &output_size, random_samples)
max_unpool3d:
  body: pooling::unpool(self, indices, window::per_axis(output_size, 3, 0, "output_size"), |_, new| new)
  ignores: [stride, padding]
