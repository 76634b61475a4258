"""Special functions, in float64 and on both sides of every change of method."""

import torch
from table import case, edges
from torch import special, tensor

SIZES = tensor(
    [
        1e-9,
        0.01,
        0.3,
        0.99,
        1.4,
        1.99,
        2.01,
        4.7,
        6.99,
        7.01,
        7.99,
        8.01,
        9.9,
        10.1,
        26.2,
        95.5,
        600.25,
    ],
    dtype=torch.float64,
)
WIDE = torch.cat([-SIZES, SIZES, edges(torch.float64)])
TAILS = tensor(
    [0, 1e-300, 1e-40, 1e-12, 4e-4, 6e-4, 0.1, 0.49, 0.5, 0.8, 1 - 1e-9, 1, 1.5, -1],
    dtype=torch.float64,
)
SHAPES = tensor(
    [0, 1e-3, 0.5, 1, 7.5, 60, 190, 199, 201, 215, 5000, 5100, torch.inf],
    dtype=torch.float64,
)
DEGREES = tensor([[-1], [0], [1], [2], [5], [11]])
POINTS = tensor([-1.5, -1, -0.3, 0, 0.6, 1, 2.25], dtype=torch.float64)
POLYNOMIALS = [name for name in dir(special) if "polynomial" in name]

# fmt: off
CASES = [
    case("bessel_j_and_y", lambda x: (special.bessel_j0(x), special.bessel_j1(x), special.bessel_y0(x), special.bessel_y1(x), special.spherical_bessel_j0(x)), WIDE),
    case("bessel_i", lambda x: (special.i0(x), special.i0e(x), special.i1(x), special.i1e(x)), WIDE),
    case("bessel_k", lambda x: (special.modified_bessel_k0(x), special.modified_bessel_k1(x), special.scaled_modified_bessel_k0(x), special.scaled_modified_bessel_k1(x)), WIDE),
    case("airy", special.airy_ai, WIDE),
    case("error_function", lambda x: (special.erfcx(x), special.log_ndtr(x), special.ndtr(x), special.entr(x)), WIDE),
    case("inverses", lambda p: (special.ndtri(p), torch.erfinv(p), torch.erfinv(p - 1)), TAILS),
    case("gamma", lambda x: (x.lgamma(), x.digamma(), x.polygamma(2), x.polygamma(5), (x.abs() + 2).mvlgamma(3)), WIDE),
    # PyTorch's own series stops at this accuracy.
    case("trigamma", lambda x: x.polygamma(1), torch.cat([-SIZES, SIZES]), tolerance=(2e-9, 0)),
    case("zeta", special.zeta, tensor([[0.5], [1], [1.001], [2], [3], [4.5], [40]], dtype=torch.float64), WIDE),
    # Likewise its continued fraction and its asymptotic series.
    case("incomplete_gamma", lambda a, x: (torch.igamma(a, x), torch.igammac(a, x)), SHAPES[:, None], SHAPES, tolerance=(1e-8, 1e-9)),
    case("polynomials", lambda x, n: [getattr(special, name)(x, n) for name in POLYNOMIALS], POINTS, DEGREES),
    case("polynomial_of_fixed_degree", lambda x: special.legendre_polynomial_p(x, 4), POINTS.float(), dynamic="?", also=[(POINTS[:1].float(),)]),
    case("narrow_operands", lambda h, i: (h.lgamma(), h.erfinv(), i.digamma(), special.i1(i)), tensor([0.1, 0.6, 0.9]).half(), tensor([1, 2, 9])),
]
