"""Runs an entry of a library for results that are PyTorch's tensors."""

import ctypes
import math
import mmap
import weakref
from collections.abc import Collection, Sequence
from ctypes import c_int32, c_int64, c_uint8, c_void_p
from typing import Any

import torch
from torch import Tensor

from . import _cuda
from ._command import Error
from ._dlpack import CPU, CUDA, DLTensor, describe
from ._library import OUTPUT_TOO_SMALL, State, libc

LARGE_BYTES = 4 << 20
HOST = torch.device("cpu")


def describe_tensor(tensor: Tensor, strides: Sequence[int] | None) -> DLTensor:
    place = (CUDA, tensor.device.index) if tensor.is_cuda else (CPU, 0)
    dtype = str(tensor.dtype).removeprefix("torch.")
    return describe(tensor.data_ptr(), dtype, tensor.shape, strides, place)


def _adopt(result: DLTensor, dtype: torch.dtype) -> Tensor:
    """A tensor over memory that the model allocated, which is freed with its last view."""
    shape = result.shape[: result.ndim]
    if result.device_type == CUDA:
        device = torch.device("cuda", result.device_id)
        return _cuda.take(result.data, dtype, shape, device)
    if 0 in shape:
        libc.free(result.data)
        return torch.empty(shape, dtype=dtype, device="cpu")
    memory = (c_uint8 * (math.prod(shape) * dtype.itemsize)).from_address(result.data)
    weakref.finalize(memory, libc.free, result.data).atexit = False
    return torch.frombuffer(memory, dtype=dtype).view(shape).detach()


def _room(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Memory for a result. A large one is fresh, and small pages would each cost a fault."""
    room = torch.empty(shape, dtype=dtype, device=device)
    if room.is_cpu and room.nbytes >= LARGE_BYTES:
        skipped = -room.data_ptr() % mmap.PAGESIZE
        start, size = room.data_ptr() + skipped, room.nbytes - skipped
        libc.madvise(c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return room


def _trimmed(room: Tensor, shape: Sequence[int]) -> Tensor:
    """The result at the start of `room`, which is copied if it would keep much more alive."""
    result = room.view(-1)[: math.prod(shape)].view(shape).detach()
    return result.clone() if 2 * result.numel() < room.numel() else result


class Runner:
    """The outputs at the positions `on_gpu` stay on the library's `device`."""

    def __init__(
        self,
        number: int,
        signature: dict[str, Any],
        device: torch.device,
        on_gpu: Collection[int],
    ) -> None:
        self._number, self.signature = c_int64(number), signature
        self.device, self._on_gpu = device, on_gpu
        # By position: how many elements an output of dynamic size last had on a GPU.
        self._counts: dict[int, int] = {}
        # A size that is not fixed counts as 0, which leaves the allocation to the model.
        self._outputs = [
            (
                getattr(torch, port["dtype"]),
                [size if isinstance(size, int) else 0 for size in port["shape"]],
            )
            for port in signature["outputs"]
        ]

    def run(self, state: State, inputs: Sequence[DLTensor]) -> list[Tensor]:
        """Other Python threads go on meanwhile, and may call this too."""
        if len(inputs) != len(self.signature["inputs"]):
            raise Error(
                f"the model takes {len(self.signature['inputs'])} tensors, not {len(inputs)}"
            )
        given = (DLTensor * len(inputs))(*inputs)
        if self.signature.get("random"):
            # So `torch.manual_seed` decides the draws, and no two calls share a stream.
            state.seed(int(torch.empty((), dtype=torch.int64, device="cpu").random_()))
        # A library's own allocations on a GPU are slow, so it is first offered ample room.
        for offers_room in (True, False):
            tensors = self._rooms(offers_room)
            rooms = [describe_tensor(it, None) for it in tensors]
            results = (DLTensor * len(rooms))(*rooms)
            status = self._call(state, given, results)
            if status != OUTPUT_TOO_SMALL:
                break
        state.library.raise_for(status)
        for at, result in enumerate(results):
            if not rooms[at].data:
                tensors[at] = _adopt(result, tensors[at].dtype)
            if at in self._on_gpu and 0 in self._outputs[at][1]:
                tensors[at] = _trimmed(tensors[at], result.shape[: result.ndim])
                self._counts[at] = tensors[at].numel()
        return tensors

    def _rooms(self, offers_room: bool) -> list[Tensor]:
        rooms = []
        for at, (dtype, shape) in enumerate(self._outputs):
            if offers_room and (count := self._counts.get(at)):
                shape = [count + count // 2] + [1] * (len(shape) - 1)
            rooms.append(
                _room(shape, dtype, self.device if at in self._on_gpu else HOST)
            )
        return rooms

    def _call(self, state: State, inputs: Any, outputs: Any) -> int:
        if self.device == HOST:
            return state.library.run(state.handle, self._number, inputs, outputs)
        stream = c_void_p(torch.cuda.current_stream(self.device).cuda_stream)
        run = state.library.function("session_run_on", c_int32)
        return run(state.handle, self._number, stream, inputs, outputs)
