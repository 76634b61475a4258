"""The words that the tables in cases/ are written in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan, prod
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

Inputs = Sequence[Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    calls: Sequence[Inputs]
    dynamic: str | Sequence[Any] | None
    decompose: bool
    fails: Mapping[str, Inputs]
    refused: str | None
    tolerance: tuple[float, float] | None


def case(
    name: str,
    function: Callable[..., Any],
    *inputs: Tensor,
    dynamic: str | Sequence[Any] | None = None,
    also: Sequence[Inputs] = (),
    decompose: bool = False,
    fails: Mapping[str, Inputs] | None = None,
    refused: str | None = None,
    tolerance: tuple[float, float] | None = None,
) -> Case:
    """A function or module, exported with `inputs` and compared with eager PyTorch.

    Its results are compared, and so are its inputs afterwards.

    dynamic: a word for each input, of `?` for each dynamic size and `_` for each
        static one, as in "?_ _"; or an item of export's `dynamic_shapes` for each.
    also: further inputs for the same compiled model. Its buffers carry over.
    decompose: test the graph that `run_decompositions()` gives.
    fails: inputs that PyTorch rejects, each under a part of our error's text.
    refused: a part of the error that compiling must give.
    tolerance: rtol and atol, in place of those for each result's dtype. With (0, 0)
        the signs of zeros must agree too.
    """
    calls = [inputs, *also]
    return Case(
        name, function, calls, dynamic, decompose, fails or {}, refused, tolerance
    )


def gradient(
    name: str, function: Callable[..., Any], *inputs: Tensor, **options: Any
) -> Case:
    """A case of the ops that autograd runs for the gradients of the float `inputs`."""

    def gradients(*given: Tensor) -> Sequence[Tensor]:
        given, weights = given[:-1], given[-1]
        with torch.enable_grad():
            leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in given]
            wanted = [t for t in leaves if t.requires_grad]
            return torch.autograd.grad(function(*leaves), wanted, weights)

    result = function(*inputs)
    inputs = (*inputs, noise(*result.shape, seed=9, dtype=result.dtype))
    return case(name, make_fx(gradients)(*inputs), *inputs, **options)


def noise(*shape: int, seed: int = 0, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normal values, in multiples of 1/64 so that they compress."""
    if dtype.is_complex:
        return torch.view_as_complex(noise(*shape, 2, seed=seed)).to(dtype)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return ((values * 64).round() / 64).to(dtype)


def ramp(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """1, 2, 3, ...: every element differs, so a misplaced one shows."""
    return torch.arange(1, prod(shape) + 1).reshape(shape).to(dtype)


def edges(dtype: torch.dtype = torch.float32) -> Tensor:
    """The floats that formulas get wrong, and some ordinary ones."""
    values = [nan, -inf, -30, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 1.5, 2, 30, inf]
    return torch.tensor(values, dtype=dtype)
