"""Core ATen overloads that Python's usual spellings do not reach."""

import torch
from table import case, edges, noise, ramp
from torch import Tensor, tensor

aten = torch.ops.aten
GRID, WHOLE = noise(3, 4), tensor([-7, 0, 5, 12])
BITS = [aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor]
LOGIC = [aten.logical_and, aten.logical_or, aten.logical_xor]


def pooled_gradient(image: Tensor) -> Tensor:
    window = ([2, 2], [1, 1], [0, 0], [1, 1], False)
    values, places = aten.max_pool2d_with_indices(image, *window)
    return aten.max_pool2d_with_indices_backward(values, image, *window, places)


# fmt: off
CASES = [
    case("bits_and_logic", lambda a, b: [op(a, b) for op in BITS + LOGIC], WHOLE, tensor([[0], [6]])),
    case("classes", lambda x: (aten.isinf(x), aten.amin(x[1:], [0])), edges()),
    case("functional_writes", lambda x, y: (aten.copy(x, y), aten.fill.Scalar(y, 2.5), aten.select_scatter(x, y.float(), 0, -1)), GRID, WHOLE),
    case("atan2_out", lambda a, out: aten.atan2.out(a[0], a[1], out=out), GRID, ramp(4)),
    case("number_from_data", lambda x, n: x * aten._local_scalar_dense(n), GRID, tensor(3)),
    case("sizes", lambda x: (x * aten.sym_numel(x), x * aten.sym_stride.int(x, 0)), GRID, dynamic="??", also=[(noise(2, 7),)]),
    case("resize", lambda x: (x * 2).resize_(2, 5), GRID),
    case("batch_norm_updates", lambda x, m, v: aten._native_batch_norm_legit(x, None, None, m, v, True, 0.25, 1e-5), GRID, noise(4), ramp(4)),
    case("columns", lambda x: aten.col2im(x, [3, 4], [2, 2], [1, 1], [0, 0], [1, 1]), noise(1, 4, 6)),
    case("pooled_gradient", pooled_gradient, GRID[None]),
]
