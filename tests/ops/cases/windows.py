"""Convolution, pooling, resizing and grid sampling."""

from math import inf, nan

import torch
import torch.nn.functional as F
from table import case, noise, ramp
from torch import tensor

aten = torch.ops.aten
LINE, IMAGE, VOLUME = noise(2, 4, 9), noise(2, 4, 7, 6), noise(1, 2, 4, 5, 3)
SPOILED = tensor([[[[1, nan, 3, 3], [-inf, -inf, 3, 0], [-inf, -inf, 2, inf]]]])
PADDINGS = ["zeros", "border", "reflection"]

# fmt: off
CASES = [
    case("conv1d", lambda x, w, b: (F.conv1d(x, w, b, 2, 3, 2, 2), F.conv1d(x[0], w, padding="same", groups=2)), LINE, noise(6, 2, 4), noise(6)),
    case("conv2d_dynamic", lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2)), IMAGE, noise(5, 4, 3, 2), noise(5), dynamic="?_?? ____ _", also=[(noise(1, 4, 12, 19), noise(5, 4, 3, 2), noise(5))]),
    case("depthwise", lambda x, w: F.conv2d(x, w, padding=1, groups=4), IMAGE, noise(8, 1, 3, 3), decompose=True),
    case("conv3d", lambda x, w: F.conv3d(x, w, stride=(1, 2, 1), padding=1), VOLUME, noise(3, 2, 2, 3, 2), decompose=True),
    case("transposed", lambda x, w, b: F.conv_transpose2d(x, w, b, (2, 3), (1, 0), (1, 2), 2, (1, 2)), IMAGE[:, :, :3, :3], noise(4, 3, 3, 2), noise(6), dynamic="?_?_ ____ _", also=[(noise(1, 4, 5, 3), noise(4, 3, 3, 2), noise(6))], decompose=True),
    case("constant_weights", torch.nn.Sequential(torch.nn.Conv2d(4, 17, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(17, 3, 1)), IMAGE),
    case("other_dtypes", lambda x, w: [F.conv1d((x * 8).to(kind), (w * 8).to(kind)) for kind in (torch.int64, torch.bfloat16, torch.float64)], LINE, noise(2, 4, 3)),
    case("empty_batch", lambda x, w: (F.conv1d(x, w), F.max_pool1d(x, 2)), noise(0, 4, 5), noise(2, 4, 3)),
    case("columns", lambda x: F.fold(F.unfold(x, (3, 2), padding=1, stride=2), (7, 6), (3, 2), padding=1, stride=2), IMAGE, decompose=True),
    case("max_pool_edges", lambda x: F.max_pool2d(x, 2, ceil_mode=True, return_indices=True), SPOILED),
    case("max_pools", lambda x, v: (F.max_pool2d(x, 3, 2, 1, (1, 2)), F.max_pool3d(v, 2, 1, 1, return_indices=True)), IMAGE, VOLUME, decompose=True),
    case("averages", lambda x, v: (F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool3d(v, 2, divisor_override=3), F.avg_pool1d(x[0], 2)), IMAGE, VOLUME),
    case("adaptive", lambda x, v: (F.adaptive_avg_pool2d(x, (3, 4)), F.adaptive_avg_pool3d(v, (3, 2, 2)), F.adaptive_max_pool2d(x, (2, 5), True)), IMAGE, VOLUME, decompose=True),
    case("dynamic_pools", lambda x: (F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, (2, 3)), F.adaptive_avg_pool1d(x[0], 2)), noise(2, 2, 9, 8), dynamic="?_??", also=[(noise(1, 2, 6, 13),)]),
    case("unpool", lambda x, i: F.max_unpool2d(x, i, 2), ramp(1, 1, 1, 2), tensor([[[[5, 2]]]]), fails={"out of range": (ramp(1, 1, 1, 2), tensor([[[[5, 8]]]]))}),
    case("resizing", lambda x: [F.interpolate(x, (5, 9), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")], IMAGE[:1, :2]),
    case("scales_and_corners", lambda x: (F.interpolate(x, scale_factor=1.7), F.interpolate(x, scale_factor=0.6, mode="bilinear"), F.interpolate(x, (1, 8), mode="bilinear", align_corners=True), F.interpolate(x, (3, 4), mode="bicubic", antialias=True)), IMAGE[:1, :2]),
    case("dynamic_resizing", lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, (4, 5), mode="bilinear")), IMAGE[:1, :2], dynamic="__??", also=[(noise(1, 2, 3, 11),)], decompose=True),
    case("grids", lambda x, g: [F.grid_sample(x, g, mode, padding, padding == "border") for mode in ("bilinear", "nearest") for padding in PADDINGS], IMAGE[:1, :2], noise(1, 3, 4, 2)),
    case("affine_grid", lambda x, t: aten.grid_sampler_2d(x, F.affine_grid(t, [1, 2, 3, 4], False), 2, 0, False), IMAGE[:1, :2], noise(1, 2, 3)),
]
