"""What export saves besides aten's ops: loops over rows, blocks, and `prims`."""

import torch
import torch.nn.functional as F
from table import case, noise
from torch import Tensor
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows

prims = torch.ops.prims
ROWS = noise(4, 3)


def running(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    return scan(
        lambda h, row: ((h @ w + row).tanh(), h * row), x[0] * 0, x, reverse=True
    )


def mixed(x: Tensor) -> tuple[Tensor, ...]:
    with torch.autocast("cpu", torch.bfloat16):
        product = x @ x.T
        with torch.autocast("cpu", enabled=False):
            exact = x.T @ x
        return product, exact, F.mse_loss(product, product.T * 2), x + 1


# fmt: off
CASES = [
    case("vmap", torch.vmap(torch.outer, 1), ROWS, noise(5, 3)),
    case("scan", running, ROWS, noise(3, 3), dynamic="?_ __", also=[(noise(7, 3), noise(3, 3))]),
    case("map", lambda x, y: map_rows(lambda row, y: (row.sin() + y, row.sum()), x, y), ROWS, noise(3)),
    case("associative_scan", lambda x: associative_scan(lambda a, b: a * b, x, 1, combine_mode="generic"), ROWS),
    case("autocast", mixed, ROWS),
    case("prims", lambda x: (prims.broadcast_in_dim(x, [4, 2, 3], [0, 2]), prims.sum(x, [1]), prims.convert_element_type(x, torch.int32), prims.rev(x, [0]), prims.mul(x, x)), ROWS),
    case("transposed_with_dynamic_kernel", lambda x, w: F.conv_transpose1d(x, w, stride=2, padding=1), noise(2, 4, 5), noise(4, 3, 3), dynamic="___ __?", also=[(noise(2, 4, 5), noise(4, 3, 6))]),
]
