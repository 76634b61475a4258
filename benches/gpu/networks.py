"""Well-known architectures in plain PyTorch, with random weights, so that nothing is downloaded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

Inputs = tuple[Any, ...]


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    inputs: Callable[[], Inputs]
    dynamic_shapes: Any = None
    dtype: torch.dtype = torch.float32
    # Whether a software driver runs it in seconds.
    is_light: bool = False


def convolution(inputs: int, outputs: int, size: int, **options: int) -> nn.Module:
    stride, groups = options.get("stride", 1), options.get("groups", 1)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Residual(nn.Module):
    def __init__(self, skip: nn.Module, *layers: nn.Module) -> None:
        super().__init__()
        self.skip, self.layers = skip, nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.skip(x)


def classifier(layers: Sequence[nn.Module], width: int) -> nn.Module:
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)
    return nn.Sequential(*layers, *head)


def resnet50() -> nn.Module:
    layers = [convolution(3, 64, 7, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    width = 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            inner, stride = 64 << stage, 2 if stage and not block else 1
            projection = convolution(width, 4 * inner, 1, stride=stride)
            bottleneck = Residual(
                nn.Identity() if block else projection,
                *(convolution(width, inner, 1), nn.ReLU()),
                *(convolution(inner, inner, 3, stride=stride), nn.ReLU()),
                convolution(inner, 4 * inner, 1),
            )
            layers, width = [*layers, bottleneck, nn.ReLU()], 4 * inner
    return classifier(layers, width)


def mobilenet_v2() -> nn.Module:
    layers, width = [convolution(3, 32, 3, stride=2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2)]
    for outputs, blocks, first_stride in [*stages, (320, 1, 1)]:
        for block in range(blocks):
            inner = width if outputs == 16 else 6 * width
            expand = [convolution(width, inner, 1), nn.ReLU6()] * (inner != width)
            stride = 1 if block else first_stride
            depthwise = convolution(inner, inner, 3, stride=stride, groups=inner)
            body = [*expand, depthwise, nn.ReLU6(), convolution(inner, outputs, 1)]
            layers += [Residual(nn.Identity(), *body)] if block else body
            width = outputs
    return classifier([*layers, convolution(width, 1280, 1), nn.ReLU6()], 1280)


class Block(nn.Module):
    """A transformer layer. With `past` it also gives the keys and values so far."""

    def __init__(self, width: int, heads: int, *, norm_first: bool) -> None:
        super().__init__()
        self.heads, self.norm_first = heads, norm_first
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.output = nn.Linear(width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(
        self, x: Tensor, mask: Tensor | None = None, past: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Tensor, Tensor]:
        source = self.norms[0](x) if self.norm_first else x
        query, key, value = (
            project(source).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in self.projections
        )
        if past:
            key, value = torch.cat([past[0], key], 2), torch.cat([past[1], value], 2)
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        if self.norm_first:
            return x + self.feed(self.norms[1](x)), key, value
        x = self.norms[0](x)
        return self.norms[1](x + self.feed(x)), key, value


class MiniLm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(30522, 384), nn.Embedding(512, 384)
        self.norm = nn.LayerNorm(384)
        self.blocks = nn.ModuleList(Block(384, 12, norm_first=False) for _ in range(6))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.places.weight[: ids.shape[1]])
        for block in self.blocks:
            x = block(x, mask.bool()[:, None, None, :])[0]
        weights = mask.unsqueeze(-1).to(x.dtype)
        return functional.normalize((x * weights).sum(1) / weights.sum(1), dim=1)


class DecoderStep(nn.Module):
    """One token of a model of distilgpt2's size, whose cache is passed in and returned."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        self.norm = nn.LayerNorm(768)
        self.blocks = nn.ModuleList(Block(768, 12, norm_first=True) for _ in range(6))

    def forward(self, token: Tensor, past: Sequence[Tensor]) -> list[Tensor]:
        length = past[0].shape[2]
        place = torch.arange(length, length + 1, device=token.device)
        x, present = self.words(token) + self.places(place), []
        for layer, block in enumerate(self.blocks):
            x, *pair = block(x, None, past[2 * layer : 2 * layer + 2])
            present += pair
        return [functional.linear(self.norm(x), self.words.weight), *present]


class VitBase(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, 768, 16, 16)
        self.first = nn.Parameter(torch.zeros(1, 1, 768))
        self.places = nn.Parameter(torch.zeros(197, 768))
        self.blocks = nn.ModuleList(Block(768, 12, norm_first=True) for _ in range(12))
        self.head = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 1000))

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.first.expand(len(x), -1, -1), x], 1) + self.places
        for block in self.blocks:
            x = block(x)[0]
        return self.head(x[:, 0])


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


def images(batch: int) -> Callable[[], Inputs]:
    return lambda: (torch.randn(batch, 3, 224, 224),)


def sentences(batch: int) -> Callable[[], Inputs]:
    def inputs() -> Inputs:
        mask = (torch.arange(128) < torch.randint(64, 128, (batch, 1))).long()
        return torch.randint(30000, (batch, 128)) * mask, mask

    return inputs


def token_and_cache() -> Inputs:
    return torch.randint(30000, (1, 1)), [torch.randn(1, 12, 37, 64) for _ in range(12)]


@torch.no_grad()
def randomise(module: nn.Module) -> nn.Module:
    """Stock weights leave biases at zero and scales at one, which hides miscompilations."""
    for name, parameter in module.named_parameters():
        if "weight" in name and parameter.ndim > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module.eval()


PAST = (None, [{2: Dim("past", min=1, max=1022)}] * 12)
NETWORKS = {
    "resnet50": Network(resnet50, images(1)),
    "minilm": Network(MiniLm, sentences(1), is_light=True),
    "decoder_step": Network(DecoderStep, token_and_cache, PAST),
    "mobilenet_v2": Network(mobilenet_v2, images(1), is_light=True),
    "vit_base": Network(VitBase, images(1)),
    "lstm": Network(Tagger, lambda: (torch.randn(1, 64, 128),), is_light=True),
    "resnet50_batch32": Network(resnet50, images(32)),
    "minilm_batch32": Network(MiniLm, sentences(32)),
}
NETWORKS |= {
    f"{name}_{suffix}": replace(NETWORKS[name], dtype=dtype, is_light=False)
    for name, suffix, dtype in [
        ("resnet50", "f16", torch.float16),
        ("minilm", "f16", torch.float16),
        ("decoder_step", "bf16", torch.bfloat16),
        ("resnet50_batch32", "f16", torch.float16),
        ("minilm_batch32", "bf16", torch.bfloat16),
    ]
}
