"""A compiled shared library, called through its C API."""

import contextlib
import ctypes
import json
import math
import mmap
import os
import weakref
from collections.abc import Collection, Sequence
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import _cuda
from ._command import Error

ABI_VERSION = 1
INVALID_ARGUMENT, OUTPUT_TOO_SMALL = 1, 2
CPU, CUDA = 1, 2
LARGE_BYTES = 4 << 20
HOST = torch.device("cpu")

_libc = ctypes.CDLL(None)
_libc.free.argtypes = _libc.dlclose.argtypes = [c_void_p]


class InvalidArgument(Error):
    """Inputs whose types, shapes or memory do not suit the model."""


class _Options(ctypes.Structure):
    _fields_ = (
        ("threads", c_int64),
        ("parallel_for", c_void_p),
        ("user", c_void_p),
        ("weights", c_char_p),
    )


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


# DLPack's `DLDataTypeCode` for each dtype that opsmith has.
_CODES = {
    **dict.fromkeys([torch.int8, torch.int16, torch.int32, torch.int64], 0),
    **dict.fromkeys([torch.uint8, torch.uint16, torch.uint32, torch.uint64], 1),
    **dict.fromkeys([torch.float16, torch.float32, torch.float64], 2),
    torch.bfloat16: 4,
    **dict.fromkeys([torch.complex64, torch.complex128], 5),
    torch.bool: 6,
    torch.float8_e4m3fn: 10,
    torch.float8_e4m3fnuz: 11,
    torch.float8_e5m2: 12,
    torch.float8_e5m2fnuz: 13,
}
_UNKNOWN_CODE = 255


def describe(
    data: int,
    dtype: torch.dtype,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    device: torch.device = HOST,
) -> _DLTensor:
    """`strides` count elements."""
    words = c_int64 * len(shape)
    code, bits = _CODES.get(dtype, _UNKNOWN_CODE), 8 * dtype.itemsize
    steps = None if strides is None else words(*strides)
    place = (CUDA, device.index) if device.type == "cuda" else (CPU, 0)
    return _DLTensor(data, *place, len(shape), code, bits, 1, words(*shape), steps, 0)


def _adopt(result: _DLTensor, dtype: torch.dtype) -> Tensor:
    """A tensor over memory that the model allocated, which is freed with its last view."""
    shape = result.shape[: result.ndim]
    if result.device_type == CUDA:
        device = torch.device("cuda", result.device_id)
        return _cuda.take(result.data, dtype, shape, device)
    if 0 in shape:
        _libc.free(result.data)
        return torch.empty(shape, dtype=dtype, device="cpu")
    memory = (c_uint8 * (math.prod(shape) * dtype.itemsize)).from_address(result.data)
    weakref.finalize(memory, _libc.free, result.data).atexit = False
    return torch.frombuffer(memory, dtype=dtype).view(shape).detach()


def _room(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Memory for a result. A large one is fresh, and small pages would each cost a fault."""
    room = torch.empty(shape, dtype=dtype, device=device)
    if room.is_cpu and room.nbytes >= LARGE_BYTES:
        skipped = -room.data_ptr() % mmap.PAGESIZE
        start, size = room.data_ptr() + skipped, room.nbytes - skipped
        _libc.madvise(c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return room


def _trimmed(room: Tensor, shape: Sequence[int]) -> Tensor:
    """The result at the start of `room`, which is copied if it would keep much more alive."""
    result = room.view(-1)[: math.prod(shape)].view(shape).detach()
    return result.clone() if 2 * result.numel() < room.numel() else result


def _unload(library: ctypes.CDLL, model: c_void_p, owner: int) -> None:
    # A forked child has none of the threads that destroying the model would wait for.
    if os.getpid() == owner:
        library.forward_destroy(model)
        _libc.dlclose(library._handle)


def _end(library: "Library", session: c_void_p, owner: int) -> None:
    if os.getpid() == owner:
        library.function("session_destroy", None)(session)


class Library:
    """A model whose code and weights stay loaded after their files are removed."""

    def __init__(self, code: Path, threads: int, device: torch.device | None) -> None:
        """A library for CUDA goes to `device`, or else to PyTorch's current one."""
        self._library = library = ctypes.CDLL(str(code))
        signature = json.loads(self.function("signature", c_char_p)())
        if signature["abi_version"] != ABI_VERSION:
            raise Error(
                "this package and the opsmith command are of different versions"
            )
        # A library in a pickle of format 1 has one entry and no sessions.
        self.has_sessions = "entries" in signature
        self.entries: list[dict[str, Any]] = signature.get("entries", [signature])
        self.model = c_void_p()
        self.function("destroy", None)
        unload = weakref.finalize(self, _unload, library, self.model, os.getpid())
        unload.atexit = False
        weights = os.fsencode(code.with_suffix(".weights"))
        options = _Options(threads=threads, weights=weights)
        is_for_cuda = hasattr(library, "forward_session_run_on")
        place = _cuda.current(device) if is_for_cuda else contextlib.nullcontext(HOST)
        with place as self.device:
            self.check("create", ctypes.byref(options), ctypes.byref(self.model))
        # A size that is not fixed counts as 0, which leaves the allocation to the model.
        self.outputs = [
            [
                (
                    getattr(torch, port["dtype"]),
                    [size if isinstance(size, int) else 0 for size in port["shape"]],
                )
                for port in entry["outputs"]
            ]
            for entry in self.entries
        ]

    def function(self, name: str, result: Any) -> Any:
        function = getattr(self._library, f"forward_{name}", None)
        if function is None:
            raise Error(
                "this model was pickled before there were sessions: compile it again"
            )
        function.restype = result
        return function

    def check(self, name: str, *arguments: Any) -> None:
        """Calls a function that gives a status."""
        self.raise_for(self.function(name, c_int32)(*arguments))

    def raise_for(self, status: int) -> None:
        if status != 0:
            kind = InvalidArgument if status == INVALID_ARGUMENT else Error
            raise kind(self.function("last_error", c_char_p)().decode(errors="replace"))


class State:
    """One of a library's sessions: the default one, or else what `make` makes from `source`."""

    def __init__(
        self, library: Library, make: str | None = None, source: c_void_p | None = None
    ) -> None:
        self.library, self.handle = library, c_void_p()
        # By entry and position: how many elements an output of dynamic size last had on a GPU.
        self._counts: dict[tuple[int, int], int] = {}
        if make is not None:
            library.check(make, source, ctypes.byref(self.handle))
            end = weakref.finalize(self, _end, library, self.handle, os.getpid())
            end.atexit = False
        elif library.has_sessions:
            default = library.function("default_session", c_void_p)
            self.handle.value = default(library.model)

    def save(self) -> bytes:
        saved = ctypes.create_string_buffer(
            self.library.function("session_size", c_int64)()
        )
        self.library.check("session_save", self.handle, saved, c_int64(len(saved)))
        return saved.raw

    def restore(self, saved: bytes) -> None:
        self.library.check("session_restore", self.handle, saved, c_int64(len(saved)))

    def run(
        self, entry: int, inputs: Sequence[_DLTensor], on_gpu: Collection[int] = ()
    ) -> list[Tensor]:
        """Other Python threads go on meanwhile, and may call this too.

        The outputs at the positions `on_gpu` stay on the library's device.
        """
        library, signature = self.library, self.library.entries[entry]
        if len(inputs) != len(signature["inputs"]):
            raise Error(
                f"the model takes {len(signature['inputs'])} tensors, not {len(inputs)}"
            )
        given = (_DLTensor * len(inputs))(*inputs)
        if signature.get("random"):
            # So `torch.manual_seed` decides the draws, and no two calls share a stream.
            seed = torch.empty((), dtype=torch.int64, device="cpu").random_()
            library.function("session_seed", None)(self.handle, c_uint64(int(seed)))
        # A library's own allocations on a GPU are slow, so it is first offered ample room.
        for offers_room in (True, False):
            tensors = self._rooms(entry, on_gpu, offers_room)
            rooms = [
                describe(it.data_ptr(), it.dtype, it.shape, None, it.device)
                for it in tensors
            ]
            results = (_DLTensor * len(rooms))(*rooms)
            status = self._call(entry, given, results)
            if status != OUTPUT_TOO_SMALL:
                break
        library.raise_for(status)
        for at, result in enumerate(results):
            if not rooms[at].data:
                tensors[at] = _adopt(result, tensors[at].dtype)
            if at in on_gpu and 0 in library.outputs[entry][at][1]:
                tensors[at] = _trimmed(tensors[at], result.shape[: result.ndim])
                self._counts[entry, at] = tensors[at].numel()
        return tensors

    def _rooms(
        self, entry: int, on_gpu: Collection[int], offers_room: bool
    ) -> list[Tensor]:
        rooms = []
        for at, (dtype, shape) in enumerate(self.library.outputs[entry]):
            if offers_room and (count := self._counts.get((entry, at))):
                shape = [count + count // 2] + [1] * (len(shape) - 1)
            device = self.library.device if at in on_gpu else HOST
            rooms.append(_room(shape, dtype, device))
        return rooms

    def _call(self, entry: int, inputs: Any, outputs: Any) -> int:
        library, number = self.library, c_int64(entry)
        if library.device != HOST:
            stream = c_void_p(torch.cuda.current_stream(library.device).cuda_stream)
            run = library.function("session_run_on", c_int32)
            return run(self.handle, number, stream, inputs, outputs)
        if library.has_sessions:
            run = library.function("session_run", c_int32)
            return run(self.handle, number, inputs, outputs)
        return library.function("run", c_int32)(library.model, inputs, outputs)
