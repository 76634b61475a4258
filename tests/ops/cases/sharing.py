"""Who sees a write: results that are only sometimes views, and buffers that share a storage."""

from collections.abc import Callable

import torch
from table import case, noise, ramp
from torch import Tensor, nn
from torch.export import Dim

aten = torch.ops.aten
BLOCK, IMAGE = noise(2, 3, 4), noise(2, 3, 2, 2)
BATCHES = [(noise(1, 3, 4),), (noise(0, 3, 4),), (noise(5, 3, 4),)]
CALLS = [(noise(6, seed=1),), (noise(6, seed=2),)]


def write_to_copies(x: Tensor) -> list[Tensor]:
    turned = x.transpose(1, 2)
    copies = [turned.contiguous(), turned.reshape(-1, 12), turned.flatten(1)]
    copies += [turned.ravel(), turned.reshape_as(x)]
    return [copy.relu_() for copy in copies] + [x * 1]


def write_to_the_original(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = x * 2
    copy = whole.transpose(1, 2).contiguous()
    return whole.neg_(), copy


def write_that_nothing_else_sees(x: Tensor) -> Tensor:
    return (x * 2).transpose(0, 1).contiguous().relu_().mT.flatten(1).neg_()


def write_to_formats(x: Tensor) -> list[Tensor]:
    last = x.to(memory_format=torch.channels_last).add_(1)
    last.to(memory_format=torch.channels_last).mul_(2)
    last[:, 1:].to(memory_format=torch.channels_last).neg_()
    last.to(memory_format=torch.contiguous_format).zero_()
    last.contiguous().zero_()
    x.mT.to(memory_format=torch.contiguous_format).sub_(3)
    return [x.contiguous(memory_format=torch.channels_last).relu_(), last]


def write_to_views(x: Tensor) -> Tensor:
    x[:, 1:].reshape(x.shape[0], -1).add_(1)
    x[..., ::2].flatten().mul_(3)
    return x.sum(0)


class Buffers(nn.Module):
    """Writes each of two views of one storage, and reads both in between."""

    def __init__(
        self,
        views: Callable[[Tensor], tuple[Tensor, Tensor]],
        persistent: tuple[bool, bool] = (True, True),
    ) -> None:
        super().__init__()
        first, second = views(ramp(12))
        self.first = nn.Buffer(first, persistent=persistent[0])
        self.second = nn.Buffer(second, persistent=persistent[1])

    def forward(self, x: Tensor) -> list[Tensor]:
        before = self.second * 1
        self.first.add_(x)
        between = self.second * 1
        self.second[0].mul_(0.5)
        return [before, between, self.first * 1]


def fresh(_: Tensor) -> tuple[Tensor, Tensor]:
    return torch.zeros(6), torch.zeros(6)


# fmt: off
CASES = [
    case("copies_at_any_batch", write_to_copies, BLOCK, dynamic="?__", also=BATCHES),
    case("original_at_any_batch", write_to_the_original, BLOCK, dynamic="?__", also=BATCHES),
    case("original_at_sizes_above_one", write_to_the_original, BLOCK, dynamic="???", also=[(noise(1, 2, 5),), (noise(0, 1, 1),)]),
    case("derived_sizes", write_to_the_original, noise(2, 5, 4), dynamic=[{1: 2 * Dim("half", max=9) + 1}], also=[(noise(2, 3, 4),)]),
    case("unseen_at_sizes_of_one", write_that_nothing_else_sees, BLOCK, dynamic="???", also=[(noise(1, 3, 4),), (noise(2, 1, 1),), (noise(1, 1, 1),)]),
    case("formats", write_to_formats, IMAGE, dynamic="?___", also=[(noise(1, 3, 2, 2),), (noise(4, 3, 2, 2),)]),
    case("views_at_any_batch", write_to_views, BLOCK, dynamic="?__", also=BATCHES[::2]),
    case("buffers_equal", Buffers(lambda w: (w[:6], w[:6])), noise(6), also=CALLS),
    case("buffers_reshaped", Buffers(lambda w: (w.view(2, 6), w.view(3, 4))), noise(6), also=CALLS),
    case("buffers_sliced_and_transposed", Buffers(lambda w: (w[2:8], w[4:10].view(2, 3).t())), noise(6), also=CALLS),
    case("buffers_not_persistent", Buffers(lambda w: (w.view(6, 2).t(), w[3:9]), (False, False)), noise(6), also=CALLS),
    case("buffers_interleaved", Buffers(lambda w: (w[::2], w[1::2])), noise(6), also=CALLS),
    case("buffers_apart_decomposed", Buffers(lambda w: (w[:6], w[6:])), noise(6), also=CALLS, decompose=True),
    case("buffers_apart_in_two_lists", Buffers(lambda w: (w[:6], w[6:]), (True, False)), noise(6), also=CALLS),
    case("buffers_equal_by_chance", Buffers(fresh, (True, False)), noise(6), also=CALLS),
    case("buffers_in_two_lists", Buffers(lambda w: (w[:6], w[3:9]), (True, False)), noise(6), refused="does not say whether `function.second`"),
    case("alias_with_strides", lambda x: aten._reshape_alias(x, [4, 3], [1, 4]) * 1, ramp(3, 4)),
    case("resize_to_channels_last", lambda x: aten.resize(x, [1, 3, 2, 2], memory_format=torch.channels_last), ramp(12)),
    case("attention_with_a_dropout_mask", lambda q, kept: aten._scaled_dot_product_attention_math(q, q, q, None, 0.25, False, kept), BLOCK, noise(2, 3, 3) > -0.5),
]
