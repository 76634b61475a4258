"""The ops of backward passes."""

from typing import Any

import torch
import torch.nn.functional as F
from table import case, gradient, noise
from torch import tensor

aten = torch.ops.aten
LINE, IMAGE, ROWS = noise(2, 4, 9), noise(2, 4, 7, 6), noise(3, 5)
SCALE, SHIFT, LABELS = noise(4, seed=1), noise(4, seed=2), tensor([4, 0, 2])
ACTIVATIONS: list[Any] = [F.relu, F.gelu, F.silu, F.mish, F.elu, F.leaky_relu, F.hardtanh, F.hardswish, F.hardsigmoid, F.softplus, F.logsigmoid, F.softshrink, torch.tanh, torch.sigmoid]  # fmt: skip
SUMS = (1e-4, 1e-4)

# fmt: off
CASES = [
    gradient("activations", lambda x: torch.stack([f(x * 2) for f in ACTIVATIONS]), ROWS),
    gradient("gates", lambda x, w: F.glu(F.prelu(x, w), 1).softmax(1) + x[:, :2].log_softmax(2), LINE, SCALE),
    gradient("convolution", lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2), IMAGE, noise(6, 2, 3, 2), noise(6), tolerance=SUMS),
    gradient("convolution_with_unread_tail", lambda x, w: F.conv1d(x, w, stride=4), LINE, noise(3, 4, 2)),
    gradient("wide_convolutions", lambda x, w: F.conv2d(F.conv2d(x, w, padding=1), w, stride=2, padding=1), noise(2, 17, 6, 5), noise(17, 17, 3, 3) / 8, tolerance=SUMS),
    gradient("transposed_convolution", lambda x, w, b: F.conv_transpose1d(x, w, b, 2, 1, 1, 2), LINE, noise(4, 3, 3), noise(6), tolerance=SUMS),
    gradient("max_pool", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGE),
    gradient("average_pool", lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), IMAGE),
    gradient("adaptive_pools", lambda x: F.adaptive_avg_pool2d(x, (3, 4)) + F.adaptive_max_pool2d(x, (3, 4)), IMAGE),
    gradient("resizing", lambda x: sum(F.interpolate(x, (9, 4), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")), IMAGE),
    gradient("padding", lambda x: F.pad(x, (2, 1), "reflect") + F.pad(x, (0, 3), "replicate"), LINE),
    gradient("sampling", lambda x, grid: F.grid_sample(x, grid, align_corners=False), IMAGE, noise(2, 3, 3, 2) * 0.61, tolerance=SUMS),
    gradient("layer_norm", lambda x, w, b: F.layer_norm(x, (4,), w, b), LINE.mT, SCALE, SHIFT),
    gradient("group_norm", lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, SCALE, SHIFT, tolerance=SUMS),
    gradient("batch_norm", lambda x, w, b: F.batch_norm(x, None, None, w, b, True), IMAGE, SCALE, SHIFT, tolerance=SUMS),
    gradient("attention", lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), IMAGE, noise(2, 4, 7, 6, seed=1), noise(2, 4, 7, 6, seed=2)),
    gradient("embedding", lambda table, i: F.embedding(i, table, 1, scale_grad_by_freq=True), ROWS, tensor([[2, 1], [2, 0]])),
    gradient("cross_entropy", lambda x, y: F.cross_entropy(x, y, ignore_index=2), ROWS, LABELS),
    gradient("distances", lambda x, y: F.mse_loss(x, y) + F.huber_loss(x, y) + F.smooth_l1_loss(x, y) + F.binary_cross_entropy(x.sigmoid(), y.sigmoid()), ROWS, noise(3, 5, seed=1)),
    gradient("determinants", lambda x: x.slogdet()[1] + x.mT.slogdet()[1] * 2 + x.det(), noise(2, 3, 3), tolerance=SUMS),
    gradient("views", lambda x: x[1, 1:, ::2].diagonal() + x.unfold(2, 3, 2)[0, 0, 1], LINE),
    case("dynamic_sizes", lambda g, x, w: aten.convolution_backward(g, x, w, [3], [1], [1], [1], False, [0], 1, [True] * 3), noise(2, 3, 9), LINE, noise(3, 4, 3), dynamic="?_? ?_? ___", also=[(noise(3, 3, 5), noise(3, 4, 5), noise(3, 4, 3))], tolerance=SUMS),
]
