"""Keeps code that has weights compiled in, for as long as those weights stay as they were.

PyTorch counts no writes under `inference_mode`, through `.data` or through NumPy. So each call
compares the weights themselves with the values that were compiled in.
"""

import collections
import ctypes
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._compiled import CompiledModel

# A tensor becomes an ordinary input once it has changed `STRIKES` times within `FEW_CALLS` of a
# compilation: it is state, such as a counter that other code writes.
FEW_CALLS, STRIKES = 10, 2

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def _dense(tensor: Tensor) -> Tensor:
    """The elements in the order of their memory, copied only if that has gaps."""
    if not tensor.is_contiguous():
        axes = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        tensor = tensor.permute(axes).contiguous()
    return tensor


def _is_same(one: Tensor, other: Tensor) -> bool:
    """Bit for bit, so that a NaN equals itself. It is also much faster than `torch.equal`."""
    if (one.dtype, one.shape, one.device) != (other.dtype, other.shape, other.device):
        return False
    one = one.resolve_conj().resolve_neg()
    if one.is_cuda:
        one, other = (it.contiguous().view(-1) for it in (one, other))
        return torch.equal(one.view(torch.uint8), other.view(torch.uint8))
    if one.stride() != other.stride():
        one, other = one.contiguous(), other.contiguous()
    one, other = _dense(one), _dense(other)
    return _memcmp(one.data_ptr(), other.data_ptr(), one.nbytes) == 0


class Frozen:
    """The weights of one instance of a module, and the code that was compiled for them."""

    def __init__(self, args: Sequence[Any], positions: Iterable[int]) -> None:
        self.values: dict[int, Tensor] = {
            position: args[position].detach().clone() for position in positions
        }
        self.versions: list[CompiledModel] = []
        self.calls = 0
        self.follow(args)

    def follow(self, args: Sequence[Any]) -> None:
        self._memory = [weakref.ref(args[it].untyped_storage()) for it in self.values]

    def is_abandoned(self) -> bool:
        return any(it() is None for it in self._memory)

    def changes(self, args: Sequence[Any]) -> list[int]:
        return [at for at, it in self.values.items() if not _is_same(args[at], it)]


class Instances:
    """All instances of a class share one graph, and are told apart by where their weights lie."""

    def __init__(self, positions: Iterable[int]) -> None:
        self._positions = sorted(positions)
        self._known: dict[tuple[int, ...], Frozen] = {}
        self._strikes: collections.Counter[int] = collections.Counter()

    def _key(self, args: Sequence[Any]) -> tuple[int, ...]:
        return tuple(args[it].data_ptr() for it in self._positions)

    def find(self, args: Sequence[Any]) -> Frozen:
        frozen = self._known.get(self._key(args))
        if frozen is None or frozen.changes(args):
            frozen = self._succeed(frozen, args)
            self._known[self._key(args)] = frozen
        frozen.calls += 1
        return frozen

    def _succeed(self, earlier: Frozen | None, args: Sequence[Any]) -> Frozen:
        # A parameter that was replaced has moved, and its old memory is gone.
        for key, it in list(self._known.items()):
            if it.is_abandoned():
                self._known.pop(key, None)
                earlier = earlier or it
        if earlier is not None:
            changes = earlier.changes(args)
            if not changes:
                earlier.follow(args)
                return earlier
            self._strikes.update(changes if earlier.calls < FEW_CALLS else [])
            steady = [it for it in self._positions if self._strikes[it] < STRIKES]
            if steady != self._positions:
                self._positions, self._known = steady, {}
        return Frozen(args, self._positions)
