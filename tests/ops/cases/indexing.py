"""Gathers, scatters, advanced indexing, embeddings, and sizes that the data decides."""

from math import nan

import torch
import torch.nn.functional as F
from table import case, noise, ramp
from torch import Tensor, tensor

aten = torch.ops.aten
RANGE = "out of range"
GRID, BLOCK = ramp(3, 4), ramp(2, 3, 4)
PLACES, ROWS = tensor([[2, 0, 2], [1, 1, 0]]), tensor([2, 0, 2])
MASK = tensor([[True, False, True, True], [False] * 4, [False, True, False, True]])
REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]


def assign_under_masks(x: Tensor, mask: Tensor) -> Tensor:
    y = x.clone()
    y[:, mask] = -1
    y[0, mask[:, 0]] = tensor([9.0, 8, 7, 6])
    return y.index_put((x > 20,), tensor(0.5), accumulate=True)


def append_to_cache(cache: Tensor, positions: Tensor, new: Tensor) -> Tensor:
    cache[:, positions] = new
    return cache.sum(1)


def bags(weight: Tensor, indices: Tensor, offsets: Tensor) -> list[Tensor]:
    modes = ["sum", "mean", "max"]
    return [
        F.embedding_bag(indices, weight, offsets, mode=mode, padding_idx=row)
        for mode in modes
        for row in (None, 1)
    ]


# fmt: off
CASES = [
    case("gather", lambda x, i: x.gather(1, i), GRID, PLACES, dynamic="_? _?", also=[(ramp(3, 1), tensor([[0], [0]]))], fails={RANGE: (GRID, PLACES - 1), "an index is": (GRID, PLACES + 2)}),
    case("index_select", lambda x, i: x.index_select(-2, i), BLOCK, ROWS.int(), fails={RANGE: (BLOCK, -ROWS.int())}),
    case("take_wraps", lambda x, i: (x.take(i), x.take_along_dim(i[None], 1), x.put(i, ramp(3), accumulate=True), x.index_fill(1, i, 0)), GRID, tensor([-1, 3, -4]), fails={RANGE: (GRID, tensor([0, 0, -13]))}),
    case("embedding", F.embedding, PLACES, GRID, dynamic="?? __", also=[(tensor([[1]]), GRID)], fails={RANGE: (PLACES - 1, GRID)}),
    case("index_placement", lambda x, i: (x[:, i], x[i % 2, :, i], x[:, i, i.T[:, :1, None]], x[..., None, -i], x[:, i[:0]]), BLOCK, PLACES, fails={RANGE: (BLOCK, PLACES - 4)}),
    case("index_by_aranges", lambda x: x[torch.arange(x.shape[0])[:, None], torch.arange(x.shape[1]).flip(0)], GRID, dynamic="??", also=[(ramp(1, 1),), (ramp(5, 2),)]),
    case("index_by_masks", lambda x, m: (x[:, m], x[1, m[:, 0]], x[x > 9], x.masked_select(m), x[:, m].sum(1)), BLOCK, MASK, also=[(-BLOCK, MASK & False), (BLOCK, MASK | True)]),
    case("assign_under_masks", assign_under_masks, BLOCK, MASK, also=[(BLOCK, MASK & False)]),
    case("index_put", lambda x, i, v: (x.index_put((i,), v, accumulate=True), aten.index_put(x, [None, -i[:2]], v[:2]), aten._unsafe_index_put(x, [i[:2]], v), aten._unsafe_index(x, [None, i])), GRID, ROWS, noise(4), fails={RANGE: (GRID, ROWS + 1, noise(4))}),
    case("append_to_cache", append_to_cache, ramp(2, 6, 3), tensor([4, 5]), noise(2, 2, 3), dynamic="___ ? _?_", also=[(ramp(2, 6, 3), tensor([0]), noise(2, 1, 3))]),
    case("scatters", lambda x, i, s: (x.scatter(0, i[:1], s), x.scatter(1, i, 2.5), x.scatter_add(1, i, s)), GRID, PLACES, noise(3, 4), fails={RANGE: (GRID, PLACES - 1, GRID)}),
    case("scatter_reductions", lambda x, i, s: [x.scatter_reduce(1, i, s, how, include_self=own) for how in REDUCTIONS for own in (False, True)], GRID, PLACES, tensor([[nan, 2, 3], [-4, -5, 6]])),
    case("integer_means_round_down", lambda x, i, s: (x.scatter_reduce(0, i, s, "mean"), x.index_reduce(0, i, s, "mean", include_self=False)), tensor([1, 2, 3]), ROWS, tensor([-4, -1, -7])),
    case("slices_decomposed", lambda x, i, s: (x.index_add(0, i, s, alpha=2), x.index_copy(0, i[:2], s[:2]), x.index_fill(1, i, 7), x.masked_scatter(x > 5, s)), GRID, ROWS, noise(3, 4), decompose=True),
    case("masked_scatter", lambda x, m, s: x.masked_scatter(m, s), GRID, MASK, noise(6), fails={"fewer elements": (GRID, MASK | True, noise(6))}),
    case("nonzero", lambda x: (x.nonzero(), torch.where(x), x.nonzero_static(size=6, fill_value=-2)), MASK, dynamic="??", also=[(MASK & False,), (MASK[:1, :1],), (MASK | True,)]),
    case("unique", lambda x: (x.unique(return_inverse=True, return_counts=True), x.unique(dim=0, return_counts=True), x.unique_consecutive(return_inverse=True, return_counts=True)), tensor([[2, 1], [1, 9], [2, 1], [1, 1]]), dynamic="?_", also=[(torch.arange(600).view(300, 2) * 7 % 22,), (tensor([[5, 5]]),)]),
    case("repeat_interleave", lambda x, r: (x.repeat_interleave(r, 0), r.repeat_interleave(2), torch.repeat_interleave(r)), GRID, ROWS, also=[(GRID, ROWS * 0)], fails={"negative": (GRID, ROWS - 1)}),
    case("repeats_of_a_known_total", lambda x, r: x.repeat_interleave(r, 0, output_size=4), GRID, ROWS, fails={"sum of `repeats`": (GRID, ROWS + 1)}),
    case("bincount", lambda i, w: (i.bincount(), i.bincount(w, minlength=5)), ROWS, noise(3), also=[(ROWS * 4, noise(3))], fails={"negative": (-ROWS, noise(3))}),
    case("bags", bags, noise(3, 4), tensor([1, 2, 0, 1, 1, 2]), tensor([0, 3, 3, 5]), fails={RANGE: (GRID, tensor([1, 2, 0, 1, 1, 3]), tensor([0, 3, 3, 5])), "`offsets` must rise": (GRID, PLACES.flatten(), tensor([1, 3, 3, 5]))}),
    case("core_bags", lambda w, i, o: [aten._embedding_bag(w, i, o, False, mode, False, None, True) for mode in (1, 2)], noise(3, 4), PLACES.flatten(), tensor([0, 2, 2, 6])),
    case("segments", lambda x, n: [torch.segment_reduce(x, how, lengths=n) for how in ("sum", "prod", "mean", "max", "min")], noise(4, 2), ROWS, fails={"add up": (noise(4, 2), ROWS // 2)}),
]
