"""torchvision's ops, and the products of a mixture of experts."""

import torch
from table import case, noise
from torch import Tensor, tensor
from torchvision import ops

IMAGE = noise(2, 4, 7, 6)
REGIONS = tensor([[0, 0.5, 1, 9, 11], [1, -3, -2, 4.5, 3], [1, 6, 6, 6, 6], [0, 8, 9, 30, 30]])  # fmt: skip


def boxes(count: int) -> tuple[Tensor, Tensor]:
    corners, sizes = noise(2, count, 2, seed=count).abs()
    return torch.cat([corners, corners + sizes + 0.5], 1), noise(
        count
    ).argsort().float()


# fmt: off
CASES = [
    case("nms", lambda b, s: (ops.nms(b, s, 0.3), ops.nms(b, s, 0.15)), *boxes(20), dynamic="?_ ?", also=[boxes(45)]),
    case("roi_align", lambda x, r: (ops.roi_align(x, r, (2, 3), 0.5), ops.roi_align(x, r, 2, 0.5, 2, True)), IMAGE, REGIONS),
    case("roi_pool", lambda x, r: ops.roi_pool(x, r, (2, 3), 0.5), IMAGE, REGIONS),
    case("deform_conv2d", lambda x, o, w, b, m: (ops.deform_conv2d(x, o, w, b, 2, 1, mask=m), ops.deform_conv2d(x, o, w, None, 2, 1)), IMAGE, noise(2, 24, 4, 4), noise(6, 2, 3, 2), noise(6), noise(2, 12, 4, 4)),
    case("grouped_mm", torch._grouped_mm, noise(8, 8, dtype=torch.bfloat16), noise(3, 8, 8, dtype=torch.bfloat16), tensor([3, 3, 8], dtype=torch.int32)),
]
