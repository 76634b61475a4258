"""DLPack's tensor, which is also the C API's."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

CPU, CUDA = 1, 2

# The `DLDataTypeCode` and the bits of each dtype that opsmith has.
DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
}
_UNKNOWN = (255, 0)
_READ_ONLY, _COPIED = 1, 2


class DLTensor(ctypes.Structure):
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


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    prototype = ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)
    return prototype((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_contents = _capsule_function("PyCapsule_GetPointer", c_void_p)


def describe(
    data: int,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    place: tuple[int, int] = (CPU, 0),
) -> DLTensor:
    """`strides` count elements."""
    words, element = c_int64 * len(shape), DTYPES.get(dtype, _UNKNOWN)
    steps = None if strides is None else words(*strides)
    return DLTensor(data, *place, len(shape), *element, 1, words(*shape), steps, 0)


def borrow(value: Any) -> tuple[DLTensor, bool, object]:
    """The tensor of `value`, whether writes to it reach `value`, and what keeps it valid."""
    try:
        capsule = value.__dlpack__(max_version=(1, 0))
    except TypeError:
        # DLPack before 1.0 does not say whether memory may be written.
        capsule = value.__dlpack__()
    if not _is_named(capsule, b"dltensor_versioned"):
        return DLTensor.from_address(_contents(capsule, b"dltensor")), False, capsule
    managed = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    if managed.version[0] != 1:
        raise BufferError(f"version {managed.version[0]} of DLPack is unknown")
    return managed.tensor, not managed.flags & (_READ_ONLY | _COPIED), capsule
