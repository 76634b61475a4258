"""Linear algebra on small dense matrices."""

import torch
from table import case, noise, ramp
from torch import Tensor, linalg, tensor

SQUARES = noise(2, 4, 4)
SINGULAR = tensor([[1.0, 2], [2, 4]])
LOOSE = (1e-4, 1e-4)


def definite(size: int) -> Tensor:
    return noise(size, size) @ noise(size, size).T + torch.eye(size)


# fmt: off
CASES = [
    case("solve", lambda a, b: (linalg.solve(a, b), linalg.solve(a, b[:, 0]), linalg.solve(a, b.T, left=False), a.inverse(), a.det(), a.slogdet()), definite(3), noise(3, 2), dynamic="?? ?_", also=[(noise(5, 5), noise(5, 2)), (ramp(1, 1), noise(1, 2))], fails={"singular": (SINGULAR, SINGULAR)}, tolerance=LOOSE),
    case("zero_needs_a_pivot", lambda a: (linalg.lu(a), linalg.lu_factor(a), a.det(), a.logdet()), tensor([[0.0, 1], [2, 3]])),
    case("singular", lambda a: (linalg.inv_ex(a).info, linalg.lu_factor_ex(a), a.slogdet(), linalg.cond(a, 1), linalg.matrix_rank(a), a.pinverse(1e-6), linalg.cholesky_ex(a).info), SINGULAR),
    case("cholesky", lambda a: (linalg.cholesky(a), linalg.cholesky(a, upper=True), linalg.cholesky(a).cholesky_inverse()), definite(4), fails={"positive definite": (-definite(4),)}, tolerance=LOOSE),
    case("triangles", lambda a, b: [linalg.solve_triangular(a, b, upper=upper, left=left, unitriangular=left) for upper in (False, True) for left in (False, True)], SQUARES + 3 * torch.eye(4), noise(4, 4), tolerance=LOOSE),
    case("singular_values", lambda a: (linalg.svdvals(a), linalg.pinv(a), linalg.matrix_rank(a), linalg.matrix_norm(a, "nuc")), noise(3, 4).double(), dynamic="??", also=[(noise(9, 12).double(),), (noise(1, 5).double(),), (torch.zeros(2, 2).double(),)]),
    case("scale_does_not_matter", lambda a: (linalg.svdvals(a * 1e200) / 1e200, linalg.svdvals(a * 1e-200) * 1e200, linalg.eigvalsh(a)), SQUARES.double()),
    case("powers", lambda a: (a.matrix_power(0), a.matrix_power(5), a.matrix_power(-2), (a * 9).matrix_exp()), SQUARES.double()),
    case("small_products", lambda x, y: (linalg.cross(x, y), linalg.vander(x), torch.vander(y[0], 2), torch.combinations(y[0])), ramp(2, 3), noise(1, 3)),
    case("reflections", lambda a, tau, x: (linalg.householder_product(a, tau), torch.ormqr(a, tau, x), torch.ormqr(a, tau, x[:, :0]), torch.ormqr(a, tau, x.T[:0], left=False)), noise(4, 3), noise(3), noise(4, 2), tolerance=LOOSE),
    case("empty_batches", lambda a, tau: (torch.ormqr(a, tau, a, False, True), linalg.householder_product(a, tau), linalg.inv(a), linalg.det(a), linalg.cholesky(a), linalg.svdvals(a), linalg.eigvalsh(a), linalg.solve(a, a), a.matrix_exp()), torch.zeros(0, 3, 3), torch.zeros(0, 3)),
    case("qr", lambda x: (*linalg.qr(x), *linalg.qr(x[..., :2], "complete")), SQUARES, tolerance=(1e-4, 1e-4)),
    case("ldl_solve", linalg.ldl_solve, *linalg.ldl_factor((noise(2, 6, 6) * (1 - torch.eye(6))).tril() + torch.eye(6) / 8), noise(2, 6, 2), tolerance=(1e-4, 1e-4)),
    case("free_signs_are_refused", linalg.eigh, SQUARES, refused="linalg_eigh"),
]
