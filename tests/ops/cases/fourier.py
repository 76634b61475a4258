"""Fourier transforms of every kind of length, and of frames."""

import torch
from table import case, noise
from torch import fft

NORMS = (None, "forward", "ortho")
SUMS = (1e-4, 1e-4)
WAVES, WINDOW = noise(2, 40, dtype=torch.complex64), torch.hann_window(12) + 0.25

# fmt: off
CASES = [
    case("every_norm", lambda x: [f(x, norm=norm) for f in (fft.irfft, fft.hfft) for norm in NORMS], noise(2, 5)),
    case("long_prime_and_cut", lambda x: (fft.irfft(x, 1200), fft.hfft(x, 67), fft.irfft(x, 74), fft.irfft(x, 3, 0)), noise(2, 40), tolerance=SUMS),
    case("several_dimensions", lambda x: (fft.irfft2(x), fft.hfft2(x, (36, 7), (0, 1)), fft.irfftn(x, (2, -1)), fft.hfftn(x, norm="ortho")), noise(3, 4, 5), tolerance=SUMS),
    case("dynamic_rows", lambda x: fft.irfft(x, 40), noise(3, 6), dynamic="?_", also=[(noise(5, 6),)]),
    case("complex_lengths", lambda z: [fft.fft(z, n) for n in (1, 2, 7, 16, 30, 49, 97, 256)], WAVES, tolerance=SUMS),
    case("real_lengths", lambda x: [fft.rfft(x, n) for n in (1, 2, 9, 22, 101, 400)], noise(9, 40), tolerance=SUMS),
    case("inverses", lambda z: (fft.ifft(z, dim=0), fft.irfft(z), fft.irfft(z, 15, norm="ortho"), fft.hfft(z, 12), fft.ihfft(z.real), fft.ifft2(z)), WAVES, tolerance=SUMS),
    case("core_ops", lambda x: (fft.irfft2(fft.rfft2(x) * 1j), fft.fftn(x + 2j)), noise(3, 4, 6), decompose=True, tolerance=SUMS),
    case("double", lambda x: (fft.rfft(x), fft.fft(x, 67)), noise(90, dtype=torch.float64)),
    case("dynamic_length", lambda x: (fft.rfft(x), fft.ifft(x)), noise(2, 12), dynamic="_?", also=[(noise(2, 16),), (noise(2, 37),)], tolerance=SUMS),
    case("shifts_and_frequencies", lambda x: (fft.fftshift(x), fft.ifftshift(x, 1), fft.fftfreq(5, 0.5), fft.rfftfreq(6)), noise(4, 5)),
    case("stft", lambda x, w: (torch.stft(x, 16, 5, 12, w, return_complex=True), torch.stft(x[0], 12, window=w, center=False, normalized=True, onesided=False, return_complex=True)), noise(2, 50), WINDOW, dynamic="_? _", also=[(noise(2, 71), WINDOW)], tolerance=SUMS),
    case("istft", lambda z, w: (torch.istft(z, 12, 4, window=w), torch.istft(z[0], 12, window=w, center=False, length=20)), noise(2, 7, 6, dtype=torch.complex64), WINDOW, tolerance=SUMS),
]
