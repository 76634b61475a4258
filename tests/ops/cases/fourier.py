"""Fourier transforms from real numbers to real numbers."""

from table import case, noise
from torch import fft

NORMS = (None, "forward", "ortho")
SUMS = (1e-4, 1e-4)

# fmt: off
CASES = [
    case("every_norm", lambda x: [f(x, norm=norm) for f in (fft.irfft, fft.hfft) for norm in NORMS], noise(2, 5)),
    case("long_prime_and_cut", lambda x: (fft.irfft(x, 1200), fft.hfft(x, 67), fft.irfft(x, 74), fft.irfft(x, 3, 0)), noise(2, 40), tolerance=SUMS),
    case("several_dimensions", lambda x: (fft.irfft2(x), fft.hfft2(x, (36, 7), (0, 1)), fft.irfftn(x, (2, -1)), fft.hfftn(x, norm="ortho")), noise(3, 4, 5), tolerance=SUMS),
    case("dynamic_rows", lambda x: fft.irfft(x, 40), noise(3, 6), dynamic="?_", also=[(noise(5, 6),)]),
]
