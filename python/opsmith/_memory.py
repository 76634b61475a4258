"""Tells exactly whether inputs overlap, where the library compares only their first and last bytes."""

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

Array: TypeAlias = Tensor | np.ndarray


def is_plain(value: Any) -> bool:
    """Whether `value` is a tensor that strides describe, in CPU memory or on a CUDA device."""
    return (
        isinstance(value, Tensor)
        and (value.is_cpu or value.is_cuda)
        and value.layout == torch.strided
        and not value.is_nested
    )


def _footprint(value: Array) -> np.ndarray:
    """An array over the same bytes, whatever their dtype."""
    if isinstance(value, np.ndarray):
        return value
    if value.numel() == 0:
        return np.empty(0)
    interface = {
        "version": 3,
        "data": (value.data_ptr(), True),
        "typestr": f"|V{value.itemsize}",
        "shape": tuple(value.shape),
        "strides": tuple(it * value.itemsize for it in value.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=value))


def overlaps_itself(value: Array) -> bool:
    if isinstance(value, Tensor) and value.is_contiguous():
        return False
    array = _footprint(value)
    if array.size == 0:
        return False
    # Only the difference of two indices matters. Where they first differ, one may as well be 0.
    for _ in range(array.ndim):
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def interleaved(inputs: list[Array], written: list[int]) -> list[int]:
    """The written inputs that lie among another's elements, yet share none with any."""
    arrays = [_footprint(it) for it in inputs] if written else []
    found = []
    for position in written:
        own = arrays[position]
        near = [
            other
            for index, other in enumerate(arrays)
            if index != position and np.may_share_memory(own, other)
        ]
        if near and not any(np.shares_memory(own, other) for other in near):
            found.append(position)
    return found
