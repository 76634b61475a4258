"""Losses, distances and quantisation."""

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
import torch.nn.functional as F
from table import case, noise, ramp
from torch import tensor

quantized = torch.ops.quantized_decomposed
MODES = ("none", "mean", "sum")
REGRESSIONS = [
    F.l1_loss,
    F.mse_loss,
    F.smooth_l1_loss,
    F.huber_loss,
    F.soft_margin_loss,
]
SCORES, CLASSES, WEIGHTS = noise(4, 3), tensor([2, -100, 0, 2]), ramp(3)
SCALES, ZEROS = tensor([0.05, 0.01, 0.2]), tensor([3, 0, -5])
INT8 = (-128, 127, torch.int8)

# fmt: off
CASES = [
    case("regression", lambda x, y: [f(x, y, reduction=mode) for f in REGRESSIONS for mode in MODES], SCORES, noise(4, 3, seed=1), dynamic="?_ ?_", also=[(noise(1, 3), ramp(1, 3))]),
    case("half_mean_does_not_overflow", F.mse_loss, torch.full((600,), 20.0).half(), torch.zeros(600).half()),
    case("cross_entropy", lambda x, y, w: [F.cross_entropy(x, y, w, reduction=mode, label_smoothing=0.1) for mode in MODES], SCORES, CLASSES, WEIGHTS, dynamic="?_ ? _", also=[(SCORES[:1], CLASSES[:1], WEIGHTS), (SCORES[:1], CLASSES[1:2], WEIGHTS)], fails={"out of range": (SCORES, CLASSES + 1, WEIGHTS)}),
    case("cross_entropy_decomposed", F.cross_entropy, SCORES, CLASSES, decompose=True),
    case("soft_targets", lambda x, y, w: F.cross_entropy(x, y.softmax(1), w, label_smoothing=0.2), noise(2, 3, 2), noise(2, 3, 2, seed=1), WEIGHTS),
    case("nll_forward", lambda x, y, w: [torch.ops.aten.nll_loss_forward(x, y, w, mode, -100) for mode in range(3)], SCORES, CLASSES, WEIGHTS),
    case("binary_cross_entropy_saturates", lambda x, y: F.binary_cross_entropy(x, y, reduction="none"), tensor([0, 1, 0.3, 0]), tensor([1, 0, 0.5, 0]), fails={"between 0 and 1": (ramp(4), tensor([1, 0, 0.5, 0]))}),
    case("margins", lambda x, y: (F.multi_margin_loss(x, y[:, 0], p=2), F.multilabel_margin_loss(x, y)), noise(2, 4), tensor([[3, 0, -1, 1], [1, 1, 2, 0]]), fails={"out of range": (noise(2, 4), tensor([[4, 0, -1, 1], [1, 1, 2, 0]]))}),
    case("distances", lambda a, b: [torch.cdist(a, b, p) for p in (0, 1, 2, 2.5, torch.inf)], noise(2, 3, 4), noise(2, 4, seed=1), dynamic="_?_ __", also=[(noise(2, 5, 4), noise(2, 4, seed=2))]),
    case("core_distances", lambda a: (torch.ops.aten._pdist_forward(a, 2), torch.ops.aten._cdist_forward(a, a + 1, 1, None)), SCORES),
    case("cosine_of_zero", F.cosine_similarity, tensor([[0.0, 0], [1, 2]]), tensor([[3.0, 4]])),
    case("fake_quantize", lambda x, s, z: (torch.fake_quantize_per_tensor_affine(x, 1 / 32, 3, -16, 15), torch.fake_quantize_per_tensor_affine(x, s[0], z[0], 0, 255), torch.fake_quantize_per_channel_affine(x, s, z, 1, -128, 127)), SCORES, SCALES, ZEROS.int(), tolerance=(0, 0)),
    case("per_tensor", lambda x: (q := quantized.quantize_per_tensor(x, 0.01, 3, *INT8), quantized.dequantize_per_tensor(q, 0.01, 3, *INT8)), SCORES),
    case("per_channel", lambda x, s, z: (q := quantized.quantize_per_channel(x, s, z, 1, *INT8), quantized.dequantize_per_channel(q, s, z, 1, *INT8)), SCORES, SCALES, ZEROS),
    case("per_group", lambda x, s, z: (q := quantized.quantize_per_channel_group(x, s, z, *INT8, 4), quantized.dequantize_per_channel_group(q, s, z, *INT8, 4, torch.float32)), noise(1, 12), SCALES[None], ZEROS[None]),
]
