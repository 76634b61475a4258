"""Matrix products, attention, normalisations and recurrent layers."""

from math import inf

import torch
import torch.nn.functional as F
from table import case, noise, ramp
from torch import Tensor, nn, tensor

attend = F.scaled_dot_product_attention
LEFT, RIGHT, STACK = noise(3, 5), noise(5, 4, seed=1), noise(2, 3, 5, seed=2)
QUERY, KEY, VALUE = noise(2, 4, 3, 8), noise(2, 2, 5, 8, seed=1), noise(2, 2, 5, 6)
ALLOWED = tensor([[True, False, True, True, False], [False] * 5, [True] * 5])
IMAGE, SCALE, SHIFT = noise(3, 4, 2, 5), ramp(4), noise(4)


def heads(batch: int, queries: int, keys: int) -> tuple[Tensor, Tensor]:
    return noise(batch, 2, queries, 8), noise(batch, 2, keys, 8, seed=1)


# fmt: off
CASES = [
    case("products", lambda a, b, s: (a @ b, s @ b, a[0] @ b, s @ b[:, 0], a[0] @ a[1], s[:, None] @ s.mT), LEFT, RIGHT, STACK),
    case("core_products", lambda a, b, s: (a @ b, s @ s.mT, F.linear(a, b.T, b[0])), LEFT, RIGHT, STACK, decompose=True),
    case("dynamic_product", torch.mm, LEFT, RIGHT, dynamic="?? ??", also=[(noise(1, 1), noise(1, 1)), (noise(15, 9), noise(9, 37))]),
    case("zero_beta_ignores_nan", lambda c, a, b: (c.addmm(a, b, beta=0, alpha=2), a[:, :0] @ b[:0]), torch.full((4,), torch.nan), LEFT, RIGHT),
    case("product_dtypes", lambda a, b: [(a * 9).to(kind) @ (b * 9).to(kind) for kind in (torch.int8, torch.int64, torch.float16, torch.float64)], LEFT, RIGHT),
    case("einsum", lambda a, b, s: (torch.einsum("...ij,jk,ij->k...", s, b, a), torch.einsum("ii", a[:, :3]), torch.einsum("bij,ij->bj", s, a[:1])), LEFT, RIGHT, STACK),
    case("attention_masks", lambda q, k, v, m: (attend(q, k, v, m, enable_gqa=True), attend(q, k, v, is_causal=True, scale=0.5, enable_gqa=True), attend(q[:, :2], k, v, torch.where(m, 0.5, -inf))), QUERY, KEY, VALUE, ALLOWED),
    case("dynamic_attention", lambda q, k: attend(q, k, k, is_causal=True), *heads(3, 4, 5), dynamic="?_?_ ?_?_", also=[heads(1, 1, 1), heads(1, 1, 37), heads(2, 19, 19)]),
    case("attention_decomposed", lambda q, k, v, m: attend(q[:, :2], k, v, m), QUERY, KEY, VALUE, ALLOWED, decompose=True),
    case("encoder_layer", nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval(), noise(2, 3, 8)),
    case("softmax_edges", lambda x: (x.softmax(1), x.log_softmax(1), x.half().softmax(0, torch.float32)), tensor([[1e4, 1e4 - 1, -inf], [-inf] * 3, [0, inf, 1]]), decompose=True),
    case("norms", lambda x, w, b: (F.layer_norm(x, (2, 5)), F.group_norm(x, 2, w, b), F.instance_norm(x, weight=w), F.rms_norm(x, (5,)), F.batch_norm(x, b, w, w, b)), IMAGE, SCALE, SHIFT, dynamic="?___ _ _", also=[(IMAGE[:1], SCALE, SHIFT)]),
    case("core_norms", lambda x, w, b: (F.layer_norm(x.mT, (2,), w[:2], b[:2]), F.group_norm(x, 2, w, b), F.batch_norm(x, b, w, w, b), F.batch_norm(x, None, None, training=True)), IMAGE, SCALE, SHIFT, decompose=True),
    case("norm_under_a_large_mean", lambda x: F.layer_norm(x, (16,)), noise(2, 16) + 1000, tolerance=(1e-3, 1e-3)),
    case("running_statistics_change", lambda x, m, v: F.batch_norm(x, m, v, training=True, momentum=0.3), IMAGE, SHIFT, SCALE),
    case("lstm", nn.LSTM(3, 5, 2, bidirectional=True, batch_first=True), noise(2, 4, 3)),
    case("projected_lstm", nn.LSTM(3, 5, proj_size=2, bias=False), noise(4, 2, 3)),
    case("gru_from_a_state", nn.GRU(3, 4), noise(5, 2, 3), noise(1, 2, 4), dynamic="_?_ _?_", also=[(noise(5, 3, 3), noise(1, 3, 4))]),
    case("rnn", nn.RNN(3, 4, nonlinearity="relu", bidirectional=True), noise(5, 3)),
    case("lstm_cell", nn.LSTMCell(3, 4), noise(2, 3)),
]
