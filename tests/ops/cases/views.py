"""Views, copies and padding; and writes through views, to inputs and to `out=`."""

import torch
import torch.nn.functional as F
from table import case, noise, ramp
from torch import Tensor, tensor

aten = torch.ops.aten
GRID, BLOCK = ramp(3, 4), ramp(2, 3, 4)


def write_through_a_chain(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    early = x.transpose(0, 1)
    x[:, 1:].unsqueeze(0).mT[0, ::2].mul_(y[0])
    x.diagonal().fill_(-1)
    return early * 1, x.sum(0)


def write_to_pieces(x: Tensor) -> Tensor:
    first, second = x.chunk(2, 1)
    first.add_(second)
    second.unbind(0)[1].zero_()
    return x.flatten().cumsum(0)


def reshape_may_copy(x: Tensor) -> Tensor:
    x.t().reshape(-1).zero_()
    x.reshape(-1)[5:].neg_()
    x.t().contiguous().add_(1)
    x.to(torch.float32)[0].add_(9)
    return x * 1


def change_shapes_in_place(x: Tensor) -> Tensor:
    y = x * 2
    y.t_().unsqueeze_(0)[0, 1].add_(1)
    return y.squeeze_(0)


def reductions_to_out(x: Tensor, values: Tensor, places: Tensor) -> Tensor:
    torch.max(x, 1, out=(values[0], places))
    torch.sum(x, 1, out=values[1])
    return torch.mv(x, x[0], out=values[2])


def copies_to_out(x: Tensor, out: Tensor) -> Tensor:
    torch.cat([x[1:], x[:1]], out=out[0])
    torch.index_select(x, 1, tensor([3, 3, 0, 1]), out=out[1])
    return out.sum(0)


# fmt: off
CASES = [
    case("reshapes", lambda x: (x.view(4, -1), x.mT.reshape(3, 8), x.flatten(1).unflatten(1, (2, -1)), x[:, :1].squeeze(), x.movedim(0, -1)), BLOCK),
    case("dynamic_reshapes", lambda x: (x.reshape(-1, 2), x.transpose(0, 1).flatten(), x.view(x.shape[0], -1)[:, 1::3], x[:, None].expand(-1, 2, -1, -1)), BLOCK, dynamic="??_", also=[(ramp(1, 5, 4),), (ramp(5, 2, 4),)]),
    case("slices", lambda x: (x[-9:9], x[:, 3:1], x[..., -3::2], x[-1], x.narrow(2, -2, 1), x.diagonal(1, 2, 1), x.unfold(2, 2, 1)), BLOCK),
    case("pieces", lambda x: (x.split(3, 2), x.split([1, 2], 1), x.tensor_split(3, -1), x.unbind(0)), BLOCK),
    case("core_views", lambda x: (x.permute(2, 0, 1), x[0, :, :1].squeeze(1), aten.squeeze.dims(x[:1, :1], [0, 1]), x.split(2, 1), aten.alias(x) + 1, x.diagonal(), x.as_strided((2, 2), (5, 2), 1), x.flip(0, 2), x.repeat(1, 2, 1)), BLOCK, decompose=True),
    case("view_copies", lambda x: (aten.permute_copy(x, [1, 0]), aten.slice_copy(x, 1, 1, 3), aten.expand_copy(x[:1], [2, 4]), aten.unbind_copy(x)), GRID),
    case("bits_reinterpreted", lambda x: (x.view(torch.int32), x.view(torch.uint8), x.view(torch.int64)), GRID),
    case("conversions", lambda x: [x.to(kind) for kind in (torch.bool, torch.int8, torch.int32, torch.float16, torch.bfloat16, torch.float64)], tensor([-2.7, -0.0, 0.4, 1.00390625, 99.5]), decompose=True, tolerance=(0, 0)),
    case("joins", lambda a, b: (torch.cat([a, b.long(), a[:0]]), torch.stack([a.sum(0), b[0]], 1), torch.cat([a, b]).roll(2, 0)), GRID, ramp(2, 4), dynamic="?_ ?_", also=[(ramp(1, 4), ramp(6, 4))]),
    case("padding", lambda x: [F.pad(x, (1, -1, 0, 2), value=7)] + [F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")], BLOCK, dynamic="__?", also=[(ramp(2, 3, 9),)]),
    case("core_padding", lambda x: [pad(x, [1] * 2 * rank) for pad, rank in ((aten.reflection_pad2d, 2), (aten.reflection_pad3d, 3), (aten.replication_pad2d, 2), (aten.replication_pad3d, 3))] + [aten.reflection_pad1d(x[0], [2, 0])], BLOCK[None]),
    case("shuffles", lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2), x.rot90(1, (2, 3))), ramp(1, 4, 2, 2)),
    case("write_through_a_chain", write_through_a_chain, GRID, noise(2), dynamic="?_ _", also=[(ramp(2, 4), noise(2))]),
    case("chain_decomposed", write_through_a_chain, GRID, noise(2), decompose=True),
    case("write_to_pieces", write_to_pieces, GRID),
    case("reshape_may_copy", reshape_may_copy, GRID),
    case("change_shapes_in_place", change_shapes_in_place, GRID),
    case("in_place_keeps_the_dtype", lambda h, d: h.add_(d).div_(3), GRID.half(), noise(4).double()),
    case("reductions_to_out", reductions_to_out, noise(3, 4), ramp(3, 3), tensor([9, 9, 9])),
    case("copies_to_out", copies_to_out, GRID, BLOCK),
]
