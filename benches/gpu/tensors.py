"""Read, write and compare safetensors files with PyTorch alone, which is all that the check may need."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

DTYPES = {
    "BOOL": torch.bool,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def save(path: Path, prefix: str, tensors: Sequence[Tensor]) -> None:
    names = {dtype: name for name, dtype in DTYPES.items()}
    header, data = {}, bytearray()
    for number, tensor in enumerate(tensors):
        dense, start = tensor.cpu().contiguous(), len(data)
        data += ctypes.string_at(dense.data_ptr(), dense.nbytes)
        header[f"{prefix}_{number}"] = {
            "dtype": names[dense.dtype],
            "shape": list(dense.shape),
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def load(path: Path) -> dict[str, Tensor]:
    contents = path.read_bytes()
    first = 8 + int.from_bytes(contents[:8], "little")
    tensors = {}
    for name, entry in json.loads(contents[8:first]).items():
        if name == "__metadata__":
            continue
        start, end = entry["data_offsets"]
        data = bytearray(contents[first + start : first + end])
        dtype = DTYPES[entry["dtype"]]
        flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0).to(dtype)
        tensors[name] = flat.reshape(entry["shape"])
    return tensors


def difference(actual: Path, expected: Path, rtol: float, atol: float) -> str | None:
    """What is wrong with the tensors in `actual`, or None."""
    results, wanted = load(actual), load(expected)
    if results.keys() != wanted.keys():
        return f"outputs {sorted(results)}, expected {sorted(wanted)}"
    for name, want in wanted.items():
        got = results[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{name} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
        got, want = got.flatten(), want.flatten()
        if want.is_floating_point():
            bad = ~got.double().isclose(want.double(), rtol, atol, equal_nan=True)
        else:
            bad = got != want
        if bad.any():
            at = int(bad.nonzero()[0])
            return (
                f"{name}: {int(bad.sum())} of {len(bad)} values differ, "
                f"first at {at}: {got[at].item()}, expected {want[at].item()}"
            )
    return None
