"""Export the cases in cases/FAMILY.py, and store them with PyTorch's results.

    python tests/ops/generate.py [FAMILY]...

data/FAMILY.zip holds `index.json`, and `bytes`, to which the index points with
[start, end] pairs. All the graphs are in that one stream, where they compress best.
"""

from __future__ import annotations

import argparse
import copy
import io
import json
import logging
import runpy
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from table import Case, Inputs
from torch import Tensor
from torch.export import Dim
from torch.utils import _pytree as pytree

FOLDER = Path(__file__).parent
FORMAT = 1
# rtol and atol. Other dtypes must be exact.
TOLERANCES = {
    torch.bfloat16: (1.6e-2, 1e-3),
    torch.float16: (2e-3, 1e-4),
    torch.float32: (2e-5, 1e-5),
    torch.float64: (1e-9, 1e-12),
    torch.complex64: (2e-5, 1e-5),
    torch.complex128: (1e-9, 1e-12),
}
NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Wrapper(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        is_module = isinstance(function, torch.nn.Module)
        self.function = copy.deepcopy(function) if is_module else function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


class Store:
    """A stream of bytes that holds each distinct piece once."""

    def __init__(self) -> None:
        self.stream = bytearray()
        self.places: dict[bytes, list[int]] = {}

    def add(self, data: bytes) -> list[int]:
        if data not in self.places:
            self.places[data] = [len(self.stream), len(self.stream) + len(data)]
            self.stream += data
        return self.places[data]

    def tensor(self, value: Tensor) -> dict[str, Any]:
        flat = torch.empty(value.numel(), dtype=value.dtype)
        flat.view(value.shape).copy_(value.detach())
        return {
            "dtype": str(value.dtype).removeprefix("torch."),
            "shape": list(value.shape),
            "bytes": self.add(flat.view(torch.uint8).numpy().tobytes()),
        }


def copies(inputs: Inputs) -> tuple[Tensor, ...]:
    return tuple(t.clone(memory_format=torch.contiguous_format) for t in inputs)


def dynamic_shapes(case: Case) -> Any:
    if case.dynamic is None:
        return None
    if not isinstance(case.dynamic, str):
        return (tuple(case.dynamic),)
    words = case.dynamic.split()
    shapes = [{k: Dim.DYNAMIC for k, c in enumerate(w) if c == "?"} for w in words]
    return (tuple(shapes),)


def without_sources(node: Any) -> Any:
    """Metadata holds stack traces, and so the paths of whoever exported the graph."""
    if isinstance(node, list):
        return [without_sources(item) for item in node]
    if isinstance(node, dict):
        return {
            k: {} if k == "metadata" else without_sources(v) for k, v in node.items()
        }
    return node


def export(case: Case, store: Store) -> dict[str, list[int]]:
    """The files of the case's .pt2, but for its sample inputs and its random id."""
    program = torch.export.export(
        Wrapper(case.function),
        copies(case.calls[0]),
        dynamic_shapes=dynamic_shapes(case),
    )
    saved = io.BytesIO()
    torch.export.save(
        program.run_decompositions() if case.decompose else program, saved
    )
    files = {}
    with zipfile.ZipFile(saved) as archive:
        for name in archive.namelist():
            data = archive.read(name)
            if name.endswith("models/model.json"):
                graph = without_sources(json.loads(data))
                data = json.dumps(graph, separators=(",", ":")).encode()
            if "sample_inputs" not in name and "serialization_id" not in name:
                files[name] = store.add(data)
    return files


def record(case: Case, store: Store) -> dict[str, Any]:
    def expectation(value: Any) -> dict[str, Any]:
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=NUMBERS[type(value)])
        tolerance = case.tolerance or TOLERANCES.get(value.dtype, (0, 0))
        return {**store.tensor(value), "tolerance": tolerance}

    torch.manual_seed(0)
    model, calls, failures = Wrapper(case.function), [], []
    for inputs in case.calls:
        after = copies(inputs)
        results = [r for r in pytree.tree_leaves(model(*after)) if r is not None]
        calls.append(
            {
                "inputs": [store.tensor(t) for t in inputs],
                "outputs": [expectation(result) for result in results],
                "inputs_after": [expectation(t) for t in after],
            }
        )
    for message, inputs in case.fails.items():
        try:
            model(*copies(inputs))
        except (RuntimeError, IndexError, ValueError, ArithmeticError, AssertionError):
            failures.append(
                {"inputs": [*map(store.tensor, inputs)], "message": message}
            )
        else:
            raise ValueError(f"PyTorch accepts the inputs listed under {message!r}")
    return {
        "name": case.name,
        "files": export(case, store),
        "refused": case.refused,
        "calls": calls,
        "failures": failures,
    }


def generate(source: Path) -> None:
    torch.manual_seed(0)  # for the weights of modules
    store, records, errors = Store(), [], []
    for case in runpy.run_path(str(source))["CASES"]:
        try:
            records.append(record(case, store))
        except Exception as error:  # noqa: BLE001 - lists every bad case at once
            errors.append(f"{source.stem}/{case.name}: {error!r:.400}")
    if errors:
        raise SystemExit("\n".join(errors))
    checksum = zlib.crc32(source.read_bytes())
    index = {"format": FORMAT, "source_checksum": checksum, "cases": records}
    members = {"index.json": json.dumps(index).encode(), "bytes": bytes(store.stream)}
    path = FOLDER / "data" / f"{source.stem}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so equal contents give an equal file.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)
    print(f"{path.name}: {len(records)} cases, {path.stat().st_size // 1000} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerate the op tests' data.")
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="default: all")
    named = [FOLDER / "cases" / f"{name}.py" for name in parser.parse_args().families]
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    for source in named or sorted(FOLDER.glob("cases/*.py")):
        generate(source)


if __name__ == "__main__":
    main()
