# Fourier transforms that take and give real numbers. A real spectrum is its own conjugate, so
# `hfft` differs from `irfft` only in which `norm` divides.

fft_irfft:
  body: fourier::real_signal(self, n.map(|n| [n].into()), Some(&[dim]), norm.as_deref(), "backward")
fft_irfft2:
  body: fourier::real_signal(self, s, Some(&dim), norm.as_deref(), "backward")
fft_irfftn:
  body: fourier::real_signal(self, s, dim.as_deref(), norm.as_deref(), "backward")
fft_hfft:
  body: fourier::real_signal(self, n.map(|n| [n].into()), Some(&[dim]), norm.as_deref(), "forward")
fft_hfft2:
  body: fourier::real_signal(self, s, Some(&dim), norm.as_deref(), "forward")
fft_hfftn:
  body: fourier::real_signal(self, s, dim.as_deref(), norm.as_deref(), "forward")
