"""A compiled shared library, called through its C API."""

import ctypes
import json
import math
import os
import weakref
from collections.abc import Sequence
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

from ._command import Error

ABI_VERSION = 1
INVALID_ARGUMENT = 1
CPU = 1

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
    torch.bool: 6,
}
_UNKNOWN_CODE = 255


def describe(
    data: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] | None
) -> _DLTensor:
    """A tensor in CPU memory. `strides` count elements."""
    words = c_int64 * len(shape)
    code, bits = _CODES.get(dtype, _UNKNOWN_CODE), 8 * dtype.itemsize
    steps = None if strides is None else words(*strides)
    return _DLTensor(data, CPU, 0, len(shape), code, bits, 1, words(*shape), steps, 0)


def _adopt(result: _DLTensor, dtype: torch.dtype) -> Tensor:
    """A tensor over memory that the model allocated, which is freed with its last view."""
    shape = result.shape[: result.ndim]
    if 0 in shape:
        _libc.free(result.data)
        return torch.empty(shape, dtype=dtype, device="cpu")
    memory = (c_uint8 * (math.prod(shape) * dtype.itemsize)).from_address(result.data)
    weakref.finalize(memory, _libc.free, result.data).atexit = False
    return torch.frombuffer(memory, dtype=dtype).view(shape).detach()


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

    def __init__(self, code: Path, threads: int) -> None:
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
        status = self.function(name, c_int32)(*arguments)
        if status != 0:
            kind = InvalidArgument if status == INVALID_ARGUMENT else Error
            raise kind(self.function("last_error", c_char_p)().decode(errors="replace"))


class State:
    """One of a library's sessions: the default one, or else what `make` makes from `source`."""

    def __init__(
        self, library: Library, make: str | None = None, source: c_void_p | None = None
    ) -> None:
        self.library, self.handle = library, c_void_p()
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

    def run(self, entry: int, inputs: Sequence[_DLTensor]) -> list[Tensor]:
        """Other Python threads go on meanwhile, and may call this too."""
        library, signature = self.library, self.library.entries[entry]
        if len(inputs) != len(signature["inputs"]):
            raise Error(
                f"the model takes {len(signature['inputs'])} tensors, not {len(inputs)}"
            )
        tensors = [
            torch.empty(shape, dtype=dtype, device="cpu")
            for dtype, shape in library.outputs[entry]
        ]
        rooms = [describe(it.data_ptr(), it.dtype, it.shape, None) for it in tensors]
        given = (_DLTensor * len(inputs))(*inputs)
        results = (_DLTensor * len(rooms))(*rooms)
        if signature.get("random"):
            # So `torch.manual_seed` decides the draws, and no two calls share a stream.
            seed = torch.empty((), dtype=torch.int64, device="cpu").random_()
            library.function("session_seed", None)(self.handle, c_uint64(int(seed)))
        if library.has_sessions:
            library.check("session_run", self.handle, c_int64(entry), given, results)
        else:
            library.check("run", library.model, given, results)
        return [
            tensor if room.data else _adopt(result, tensor.dtype)
            for tensor, room, result in zip(tensors, rooms, results, strict=True)
        ]
