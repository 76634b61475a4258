"""Runs an entry of a library on arrays, with NumPy alone.

A call on a small model is mostly this file. So the descriptions of one call's tensors are kept, and
the next changes only their addresses and sizes if its arrays are dense.
"""

import ctypes
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import empty, ndarray

from ._command import Error
from ._dlpack import DTYPES, DLTensor, borrow, describe
from ._library import OUTPUT_TOO_SMALL, InvalidArgument, State, libc
from ._signature import Signature, TensorSpec

WORDS = ctypes.sizeof(DLTensor) // 8
NAMES = {element: name for name, element in DTYPES.items()}

# NumPy's ABI has an array's address right after the object's header. `array.ctypes` would take as
# long as the rest of a call.
HEADER_BYTES = object.__basicsize__
pointer_at = ctypes.c_void_p.from_address


def _dtype(spec: TensorSpec) -> np.dtype:
    if not spec.dtype.startswith(("bfloat", "float8")):
        return np.dtype(spec.dtype)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(
            f"`{spec.name}` is {spec.dtype}, which NumPy lacks: pip install ml_dtypes"
        ) from None
    return np.dtype(getattr(ml_dtypes, spec.dtype))


def _from_numbers(spec: TensorSpec, value: Any) -> ndarray:
    """Python's numbers have no width, so they take the input's."""
    found, dtype = np.asarray(value), _dtype(spec)
    kinds = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(dtype.kind, "biuf")
    if found.size and found.dtype.kind not in kinds:
        raise TypeError(f"must be {spec.dtype}, but is {found.dtype}")
    array = found.astype(dtype)
    if dtype.kind in "iu" and not np.array_equal(array, found):
        raise ValueError(f"has a number that does not fit {spec.dtype}")
    return array


def _view(spec: TensorSpec, value: Any) -> tuple[DLTensor, bool, Any]:
    """As `borrow`, for any value. It is copied only where no strides could describe it."""
    given = value
    if isinstance(value, np.generic):
        value = np.asarray(value)
    elif isinstance(value, (int, float, complex, list, tuple)):
        value = _from_numbers(spec, value)
    if isinstance(value, ndarray):
        if value.dtype.name != spec.dtype:
            raise TypeError(f"must be {spec.dtype}, but is {value.dtype}")
        if not value.dtype.isnative or any(it % value.itemsize for it in value.strides):
            value = value.astype(value.dtype.newbyteorder("="))
        steps = [it // value.itemsize for it in value.strides]
        strides = None if value.flags.c_contiguous else steps
        tensor = describe(value.ctypes.data, spec.dtype, value.shape, strides)
        return tensor, value is given and value.flags.writeable, value
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"must be an array, not {type(value).__name__}")
    if hasattr(value, "resolve_neg"):
        # DLPack cannot say that one of PyTorch's tensors is lazily negated, or has a gradient.
        value = value.resolve_conj().resolve_neg()
    is_own = value is given
    tensor, is_writable, capsule = borrow(
        value.detach() if getattr(value, "requires_grad", False) else value
    )
    found = NAMES.get((tensor.code, tensor.bits), "another dtype")
    if found != spec.dtype:
        raise TypeError(f"must be {spec.dtype}, but is {found}")
    return tensor, is_own and is_writable, capsule


class _Allocation:
    """A result's memory, which the model allocated."""

    def __init__(self, address: int, shape: tuple[int, ...], item: int) -> None:
        self._address, self._free = address, libc.free
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": f"|V{item}",
            "shape": shape,
        }

    def __del__(self) -> None:
        self._free(self._address)


class _Port:
    """A tensor of a frame. `shape` is what `sizes`, the memory of its description, holds."""

    def __init__(self, spec: TensorSpec, position: int) -> None:
        self.spec, self.slot, self.rank = spec, WORDS * position, len(spec.shape)
        self.sizes = (ctypes.c_int64 * self.rank)()
        self.format = struct.Struct(f"{self.rank}q")
        self.dtype: Any = None
        self.shape: Any = None

    def dense(self, shape: Sequence[int]) -> DLTensor:
        self.shape, self.sizes[:] = tuple(shape), [*shape]
        tensor = describe(0, self.spec.dtype, shape, None)
        tensor.shape = self.sizes
        return tensor


class _Frame:
    """The tensors of one call in progress."""

    def __init__(self, signature: Signature) -> None:
        specs, count = signature.inputs + signature.outputs, len(signature.inputs)
        ports = [_Port(spec, at) for at, spec in enumerate(specs)]
        self.inputs, self.outputs = ports[:count], ports[count:]
        self.tensors = (DLTensor * (len(specs) + 1))()
        self.words = memoryview(self.tensors).cast("B").cast("Q")
        self.results = ctypes.c_void_p(ctypes.addressof(self.tensors[count]))
        for at, port in enumerate(self.outputs, count):
            port.dtype = _dtype(port.spec)
            shape = [it if isinstance(it, int) else 0 for it in port.spec.shape]
            self.tensors[at] = port.dense(shape)
        outputs = enumerate(self.outputs)
        self.dynamic = [(at, it) for at, it in outputs if it.shape != it.spec.shape]

    def describe(self, port: _Port, value: Any, is_written: bool) -> Any:
        """Gives what must stay alive during the call."""
        try:
            tensor, is_writable, owner = _view(port.spec, value)
            if is_written and not is_writable:
                raise ValueError("the model cannot write to this memory")
        except (TypeError, ValueError, BufferError) as error:
            raise InvalidArgument(f"input `{port.spec.name}`: {error}") from None
        is_plain = type(owner) is ndarray and not tensor.strides and not is_written
        port.dtype = owner.dtype if is_plain and owner.ndim == port.rank else None
        if port.dtype is not None:
            data, tensor = tensor.data, port.dense(owner.shape)
            tensor.data = data
        self.tensors[port.slot // WORDS] = tensor
        return owner


class ArrayCaller:
    """One entry of a library. Any number of threads may call it."""

    def __init__(self, number: int, signature: Signature) -> None:
        self._number, self._signature = ctypes.c_int64(number), signature
        self._names = [it.name for it in signature.inputs]
        self._idle: list[_Frame] = []
        # Until a call shows otherwise, inputs of the same shapes give outputs of the same shapes.
        self._depends_on_data = False

    def call(self, state: State, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if kwargs or len(args) != len(self._names):
            args = self.arrange(args, kwargs)
        results = self.run(state, args)
        return results[0] if len(results) == 1 else tuple(results)

    def arrange(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        rest = self._names[len(args) :]
        if len(args) + len(kwargs) == len(self._names):
            try:
                return [*args, *map(kwargs.__getitem__, rest)]
            except KeyError:
                pass
        faults = [f"input `{it}` is missing" for it in rest if it not in kwargs]
        for name in kwargs:
            if name not in rest:
                cause = "is given twice" if name in self._names else "is not an input"
                faults.append(f"`{name}` {cause}")
        cause = ", and ".join(faults) or f"{len(args)} inputs are too many"
        raise InvalidArgument(f"{cause}: the model is {self._signature}")

    def run(self, state: State, values: Sequence[Any]) -> list[ndarray]:
        """`values` has one for each input."""
        try:
            frame, is_as_before = self._idle.pop(), not self._depends_on_data
        except IndexError:
            frame, is_as_before = _Frame(self._signature), False
        words, owners, results = frame.words, [], []
        for port, value in zip(frame.inputs, values):
            if (
                type(value) is ndarray
                and value.dtype is port.dtype
                and value.ndim == port.rank
                and value.flags.c_contiguous
            ):
                words[port.slot] = pointer_at(id(value) + HEADER_BYTES).value or 0
                if value.shape != port.shape:
                    port.shape, is_as_before = value.shape, False
                    port.format.pack_into(port.sizes, 0, *port.shape)
            else:
                is_written = port.spec.name in self._signature.written
                owners.append(frame.describe(port, value, is_written))
                is_as_before = False
        if not is_as_before:
            for _, port in frame.dynamic:
                port.shape = None
        for port in frame.outputs:
            if port.shape is None:
                room: Any = None
                words[port.slot] = 0
            else:
                room = empty(port.shape, port.dtype)
                words[port.slot] = pointer_at(id(room) + HEADER_BYTES).value or 0
            results.append(room)
        library = state.library
        status = library.run(state.handle, self._number, frame.tensors, frame.results)
        # The frame of a call that fails is dropped, and the call has changed nothing.
        if status == OUTPUT_TOO_SMALL and is_as_before:
            self._depends_on_data = True
            return self.run(state, values)
        if status:
            library.raise_for(status)
        for at, port in frame.dynamic:
            shape = port.format.unpack_from(port.sizes)
            if port.shape is None:
                memory = _Allocation(words[port.slot], shape, port.dtype.itemsize)
                results[at] = np.asarray(memory).view(port.dtype)
            elif shape != port.shape:
                self._depends_on_data = True
                results[at] = results[at].flat[: math.prod(shape)].reshape(shape)
            port.shape = shape
        self._idle.append(frame)
        return results
