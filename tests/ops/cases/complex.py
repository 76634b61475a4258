"""Complex numbers."""

import torch
from table import case, noise
from torch import linalg, tensor

Z, W = (noise(3, 4, seed=seed, dtype=torch.complex64) for seed in (0, 1))
FAR = tensor([1e30 + 1e30j, -4 + 0j, complex(-4, -0.0), 3j])
FUNCTIONS = "exp expm1 log log1p sqrt rsqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sigmoid sgn reciprocal angle abs"

# fmt: off
CASES = [
    case("arithmetic", lambda z, w: (z + 2j * w, z - w, z * w, z / w, -z, z**2, z**w, z == w, z.isfinite()), Z, W),
    case("functions", lambda z: [getattr(torch, name)(z) for name in FUNCTIONS.split()], Z),
    case("double", lambda z: (z.exp(), z.log(), z.sqrt(), z @ z.mH), Z.to(torch.complex128)),
    case("no_square_overflows", lambda z: (z.abs(), z.sqrt(), z.log(), z / z.flip(0).roll(1).sgn()), FAR),
    case("promotion", lambda z, x: (z * x, z * x.double(), x + 1j, x.long() * 2j, z.to(torch.complex128), z.bool(), torch.where(x > 0, z, 1.5)), Z, noise(4)),
    case("parts", lambda z, x: (z.real, z.imag, z.conj(), torch.view_as_real(z), torch.view_as_complex(x), torch.complex(x, -x), torch.polar(x.abs(), x)), Z, noise(3, 2)),
    case("input_as_pairs", torch.view_as_real, Z),
    case("writes_through_parts", lambda z: (z.imag.mul_(2), torch.view_as_real(z)[0].zero_(), z.conj()[1].add_(1j), z + 0)[-1], Z),
    case("reductions", lambda z: (z.sum(), z.mean(0), z.prod(1), z.cumsum(1), z.cumprod(0), z.var(1), linalg.vector_norm(z)), Z),
    case("products", lambda z, w: (z @ w.mH, torch.vdot(z[0], w[0]), torch.einsum("ij,ik->jk", z, w), torch.conv1d(z[None], w[None, :, :2])), Z, W),
    case("solving", lambda z: (linalg.inv(z[:, :3]), linalg.det(z[:, 1:]), linalg.cholesky(z @ z.mH + torch.eye(3))), Z, tolerance=(1e-4, 1e-4)),
    case("moving", lambda z, i: (torch.cat([z, z.flip(1)]), z[i], z.index_add(0, i, z[:2]), torch.nn.functional.pad(z, (1, 2)), torch.full((2,), 1 - 2j)), Z, tensor([2, 2])),
    case("weights", torch.nn.Linear(4, 2, dtype=torch.complex64), Z),
]
