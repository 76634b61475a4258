# Resizing, and sampling at given coordinates.

upsample_nearest1d:
  body: resize::Resize::new(self, output_size, &[scales]).nearest()
upsample_nearest1d.vec:
  body: resize::Resize::either(input, 1, output_size, scale_factors).nearest()
upsample_nearest2d:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).nearest()
upsample_nearest2d.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).nearest()
upsample_nearest3d:
  body: resize::Resize::new(self, output_size, &[scales_d, scales_h, scales_w]).nearest()
upsample_nearest3d.vec:
  body: resize::Resize::either(input, 3, output_size, scale_factors).nearest()

_upsample_nearest_exact1d:
  body: resize::Resize::new(self, output_size, &[scales]).nearest_exact()
_upsample_nearest_exact1d.vec:
  body: resize::Resize::either(input, 1, output_size, scale_factors).nearest_exact()
_upsample_nearest_exact2d:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).nearest_exact()
_upsample_nearest_exact2d.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).nearest_exact()
_upsample_nearest_exact3d:
  body: resize::Resize::new(self, output_size, &[scales_d, scales_h, scales_w]).nearest_exact()
_upsample_nearest_exact3d.vec:
  body: resize::Resize::either(input, 3, output_size, scale_factors).nearest_exact()

upsample_linear1d:
  body: resize::Resize::new(self, output_size, &[scales]).linear(align_corners)
upsample_linear1d.vec:
  body: resize::Resize::either(input, 1, output_size, scale_factors).linear(align_corners)
upsample_bilinear2d:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).linear(align_corners)
upsample_bilinear2d.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).linear(align_corners)
upsample_trilinear3d:
  body: resize::Resize::new(self, output_size, &[scales_d, scales_h, scales_w]).linear(align_corners)
upsample_trilinear3d.vec:
  body: resize::Resize::either(input, 3, output_size, scale_factors).linear(align_corners)
upsample_bicubic2d:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).cubic(align_corners)
upsample_bicubic2d.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).cubic(align_corners)

_upsample_bilinear2d_aa:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).antialiased(resize::Filter::Triangle, align_corners)
_upsample_bilinear2d_aa.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).antialiased(resize::Filter::Triangle, align_corners)
_upsample_bicubic2d_aa:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).antialiased(resize::Filter::Cubic, align_corners)
_upsample_bicubic2d_aa.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).antialiased(resize::Filter::Cubic, align_corners)
_upsample_lanczos2d_aa:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).antialiased(resize::Filter::Lanczos, align_corners)
_upsample_lanczos2d_aa.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).antialiased(resize::Filter::Lanczos, align_corners)
_upsample_inter_area2d:
  body: resize::Resize::new(self, output_size, &[scales_h, scales_w]).area()
_upsample_inter_area2d.vec:
  body: resize::Resize::either(input, 2, output_size, scale_factors).area()

grid_sampler:
  body: grid::sample(input.of_rank(4..=5, "input"), grid, interpolation_mode, padding_mode, align_corners)
"grid_sampler_2d, _grid_sampler_2d_cpu_fallback":
  body: grid::sample(input.of_rank(4..=4, "input"), grid, interpolation_mode, padding_mode, align_corners)
grid_sampler_3d:
  body: grid::sample(input.of_rank(5..=5, "input"), grid, interpolation_mode, padding_mode, align_corners)
affine_grid_generator:
  body: grid::affine(theta, size, align_corners)

__interpolate.size_list_scale_list:
  body: |
    let rank = input.of_rank(3..=5, "input").rank() - 2;
    let resize = resize::Resize::either(input, rank, size, scale_factor);
    let resize = if recompute_scale_factor == Some(true) { resize.by_sizes() } else { resize };
    resize.in_mode(&mode, align_corners == Some(true), antialias)
  runtime: [size]
