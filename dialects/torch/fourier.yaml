# Fourier transforms: helpers/fourier/.

fft_fft:
  body: fourier::Request::along(self, n, dim, norm).forward()
fft_fft2:
  body: fourier::Request::over(self, s, Some(dim), norm).forward()
fft_fftn:
  body: fourier::Request::over(self, s, dim, norm).forward()
fft_ifft:
  body: fourier::Request::along(self, n, dim, norm).inverse()
fft_ifft2:
  body: fourier::Request::over(self, s, Some(dim), norm).inverse()
fft_ifftn:
  body: fourier::Request::over(self, s, dim, norm).inverse()
fft_rfft:
  body: fourier::Request::along(self, n, dim, norm).of_real()
fft_rfft2:
  body: fourier::Request::over(self, s, Some(dim), norm).of_real()
fft_rfftn:
  body: fourier::Request::over(self, s, dim, norm).of_real()
fft_irfft:
  body: fourier::Request::along(self, n, dim, norm).to_real()
fft_irfft2:
  body: fourier::Request::over(self, s, Some(dim), norm).to_real()
fft_irfftn:
  body: fourier::Request::over(self, s, dim, norm).to_real()
fft_hfft:
  body: fourier::Request::along(self, n, dim, norm).of_hermitian()
fft_hfft2:
  body: fourier::Request::over(self, s, Some(dim), norm).of_hermitian()
fft_hfftn:
  body: fourier::Request::over(self, s, dim, norm).of_hermitian()
fft_ihfft:
  body: fourier::Request::along(self, n, dim, norm).to_hermitian()
fft_ihfft2:
  body: fourier::Request::over(self, s, Some(dim), norm).to_hermitian()
fft_ihfftn:
  body: fourier::Request::over(self, s, dim, norm).to_hermitian()

# Here `normalization` divides by 1, by the root of the size, or by the size.

_fft_c2c:
  body: |
    let dims = dim.as_constants().unwrap_or_else(|| refuse!("`dim` must be constant"));
    let axes = distinct_axes(self.rank(), &dims);
    fourier::normalized(fourier::complex_to_complex(self, &axes, forward), self.shape(), &axes, normalization)
_fft_r2c:
  body: |
    let axes = distinct_axes(self.rank(), &dim);
    fourier::normalized(fourier::real_to_complex(self, &axes, onesided), self.shape(), &axes, normalization)
_fft_c2r:
  body: |
    let axes = distinct_axes(self.rank(), &dim);
    let signal = fourier::complex_to_real(self, &axes, last_dim_size);
    fourier::normalized(signal, signal.shape(), &axes, normalization)
prims::fft_c2c:
  body: aten::_fft_c2c(self, dim, 0, forward)
prims::fft_r2c:
  body: aten::_fft_r2c(self, dim, 0, onesided)
prims::fft_c2r:
  body: aten::_fft_c2r(self, dim, 0, last_dim_size)

fft_fftfreq:
  body: fourier::frequencies(n, n, d, dtype, |k| k.less((n + 1) / 2).select(k, k - n))
  runtime: [n]
  ignores: [layout, device, pin_memory]
fft_rfftfreq:
  body: fourier::frequencies(n / 2 + 1, n, d, dtype, |k| k.into())
  runtime: [n]
  ignores: [layout, device, pin_memory]

# Transforms of short frames

stft:
  body: aten::stft_center(self, n_fft, hop_length, win_length, window, false, "constant", normalized, onesided, return_complex, align_to_window)
stft.center:
  body: |
    let frames = fourier::Frames::new(n_fft, hop_length, win_length, window, normalized);
    let (signal, count) = frames.covering(self, center, &pad_mode, align_to_window == Some(true));
    let spectra = frames.spectra(signal, count, onesided);
    let is_complex = self.dtype().is_complex() || window.is_some_and(|window| window.dtype().is_complex());
    if return_complex.unwrap_or(is_complex) { spectra } else { spectra.interleaved() }
istft:
  body: |
    let frames = fourier::Frames::new(n_fft, hop_length, win_length, window, normalized);
    frames.joined(frames.inverted(self, onesided, return_complex), center, length)
  runtime: [length]
