"""Reductions, scans, sorting and searching."""

from math import inf, nan

import torch
from table import case, edges, noise, ramp
from torch import Tensor, tensor

aten = torch.ops.aten
TIES = tensor(
    [[1, nan, 3, nan, 3], [2, -inf, 2, 0, -0.0], [-inf] * 5, [0, -0.0, inf, inf, 0]]
)
KINDS = [
    torch.uint8,
    torch.int8,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float64,
]
ROUNDINGS = ["linear", "lower", "higher", "midpoint", "nearest"]


def scrambled(length: int, modulus: int = 101) -> Tensor:
    """Floats in no order, which repeat if there are more than `modulus`."""
    return (torch.arange(length) * 7919 % modulus - modulus // 2).float()


def with_nans(values: Tensor) -> Tensor:
    return values.masked_fill(values == 7, nan)


def long_top(offsets: Tensor) -> list[tuple[Tensor, Tensor]]:
    rows = scrambled(50_000, 50_021) * offsets
    return [
        rows.topk(5),
        rows.double().topk(3, largest=False),
        rows.T[:700].topk(300, 0),
    ]


# fmt: off
CASES = [
    case("dynamic_sums", lambda x: (x.sum(), x.sum(1), x.mean((0, -1), keepdim=True), x.prod(0), x.amax(1), x.logsumexp(-1), x.norm(dim=0)), noise(3, 4, 2), dynamic="??_", also=[(noise(1, 1, 2),), (noise(5, 19, 2),)]),
    case("long_sums_stay_accurate", lambda x: [f(x.expand(1000, 1000) * 1) for f in (torch.sum, torch.mean, lambda y: y.flatten().cumsum(0)[-1])], tensor(0.1), tolerance=(1e-6, 0)),
    case("half_sums_round_once", lambda x: (x.sum(), x.mean(), x.cumsum(0)[-1], x.bfloat16().sum(), x.var()), torch.full((3000,), 1.5).half()),
    case("integer_sums", lambda x: (x.sum(), x.prod(), x.cumsum(0), x.sum(dtype=torch.int8), x.bool().sum(), x.byte().any(), x.mean(dtype=torch.float64)), tensor([100, 100, -7], dtype=torch.int8)),
    case("empty_and_scalar", lambda x, s: (x.sum(1), x.mean(1), x.prod(1), x.amax(0), x.all(1), x.logsumexp(1), x.median(), x.cumsum(1), x.sort(1), s.sum(0), s.max(-1), s.cummin(0), s.sort(), s.topk(1), s.var()), noise(2, 0), tensor(2.0)),
    case("extremes_of_ties_and_nan", lambda x: (x.max(1), x.min(1), x.argmax(), x[1:].argmin(), x.double().max(0), x.double().argmin(1), x.cummax(1), x.cummin(1)), TIES),
    case("extremes_of_each_dtype", lambda x: [(x.to(kind).max(0), x.to(kind).argmin(keepdim=True), x.to(kind).sort(dim=0, stable=True, descending=True)) for kind in KINDS], tensor([[3, -128], [127, 0], [3, -1]])),
    case("dynamic_argmax", lambda x: (x.argmax(1), x.min(0), x.argmin()), noise(2, 3), dynamic="??", also=[(TIES,), (noise(1, 1),)]),
    case("variance_under_a_large_mean", lambda x: (x.var(1), torch.std_mean(x, 1, correction=0), x.var(1, correction=9), (x * 1e25).std()), noise(2, 5) + 30_000),
    case("core_reductions", lambda x: (x.var(1), x.std(), x.norm(1), x.any(), x.all(0), x.nansum(0), x.nanmean(), x.count_nonzero(), aten.any.dims(x, [])), noise(3, 4), decompose=True),
    case("non_finite", lambda x: (x.logsumexp(1), x.logcumsumexp(1), x.nansum(1), x.nanmean(1), [x.norm(p, 1) for p in (0, 1, 2, 3, -1, inf, -inf)]), TIES),
    case("sort_edges", lambda x: [x.sort(stable=True, descending=down) for down in (False, True)], torch.cat([edges(), edges().flip(0)]), tolerance=(0, 0)),
    case("long_sort", lambda x: (x.sort(stable=True), x.double().view(-1, 2).sort(dim=0, stable=True, descending=True)), with_nans(scrambled(1030))),
    case("dynamic_sort", lambda x: x.sort(stable=True), noise(5), dynamic="?", also=[(with_nans(scrambled(n)),) for n in (1, 64, 65, 128, 129, 300)]),
    case("top_of_long_rows", long_top, tensor([[1.0], [-2.0]])),
    case("top_values_of_ties", lambda x: (x.topk(20).values, x.topk(20, largest=False).values, x.topk(0)), with_nans(scrambled(400))),
    case("dynamic_top", lambda x: (x.topk(2), x.topk(x.shape[0] - 1), x.kthvalue(2)), scrambled(9), dynamic="?", also=[(scrambled(90),), (scrambled(3),)]),
    case("medians", lambda x: (x.median(1), x.nanmedian(1), x.median(), x.nanmedian(), x[1:].mode(1).values), TIES),
    case("quantiles", lambda x, q: [f(x, q, 1, interpolation=how) for f in (torch.quantile, torch.nanquantile) for how in ROUNDINGS], tensor([[4, nan, 1, 2], [8, 2, 4, 1], [nan] * 4]), tensor([0, 0.3, 0.5, 1]), fails={"between 0 and 1": (noise(3, 4), ramp(4))}),
    case("searches", lambda s, x: (torch.searchsorted(s, x), torch.bucketize(x, s, right=True, out_int32=True), torch.searchsorted(s, 1), torch.isin(x, s)), tensor([-1, 0, 0, 1.5]), edges(), dynamic="? ?", also=[(ramp(1), edges()), (ramp(300) / 2, edges())]),
    case("gradients", lambda y, x: [torch.gradient(y, spacing=spacing, dim=1, edge_order=order) for spacing in ([x], 0.5) for order in (1, 2)], noise(2, 6), ramp(6) ** 2),
    case("differences", lambda y, x: (y.diff(), torch.trapezoid(y, x), torch.cumulative_trapezoid(y, dx=2)), noise(2, 6), ramp(6) ** 2, dynamic="_? ?", also=[(noise(2, 9), ramp(9) ** 2)]),
    case("histograms", lambda x: (x.histc(4), x.histc(3, -1, 1), x.histogram(4, density=True), x.histogram(tensor([-1, 0, 0.5]))), noise(20), also=[(torch.ones(20),)], fails={"finite": (noise(20) / 0,)}),
]
