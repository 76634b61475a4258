"""Takes a model through `torch.export` to a file or to MLIR text."""

import copy
import enum
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ._command import compile_file

Model: TypeAlias = torch.nn.Module | ExportedProgram | Callable[..., Any]


class OutputType(str, enum.Enum):
    """A dialect that `export_and_import` can write. The names are torch-mlir's."""

    TORCH = "torch"
    LINALG_ON_TENSORS = "linalg-on-tensors"


class _Function(torch.nn.Module):
    """`torch.export` takes only modules. It finds the parameters' names in `forward`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function  # type: ignore[method-assign]


def as_arguments(args: Any) -> tuple[Any, ...]:
    return tuple(args) if isinstance(args, (tuple, list)) else (args,)


def as_tensors(tree: Any) -> Any:
    return pytree.tree_map_only(
        np.ndarray, lambda it: torch.from_numpy(it.copy()), tree
    )


def export(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise ValueError("an exported program has its dynamic shapes already")
        return model
    module = model if isinstance(model, torch.nn.Module) else _Function(model)
    # Export would take one tensor that is passed twice to be the same in every call.
    seen: set[int] = set()

    def distinct(tensor: torch.Tensor) -> torch.Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.detach().clone() if is_repeated else tensor

    examples = as_tensors((tuple(args), dict(kwargs or {})))
    args, kwargs = pytree.tree_map_only(torch.Tensor, distinct, examples)
    return torch.export.export(
        module, tuple(args), kwargs, dynamic_shapes=dynamic_shapes
    )


def save(program: ExportedProgram, folder: Path) -> Path:
    """Writes the same bytes for the same program, so that the cache finds it again."""
    program = copy.copy(program)
    program.example_inputs = None
    # This record of a node's ancestry holds memory addresses.
    nodes = [node for node in program.graph.nodes if "from_node" in node.meta]
    ancestries = [node.meta.pop("from_node") for node in nodes]
    try:
        torch.export.save(program, folder / "model.pt2")
    finally:
        for node, ancestry in zip(nodes, ancestries, strict=True):
            node.meta["from_node"] = ancestry
    return folder / "model.pt2"


def export_and_import(
    model: Model,
    *args: Any,
    output_type: OutputType | str = OutputType.TORCH,
    func_name: str = "main",
    dynamic_shapes: Any = None,
    **kwargs: Any,
) -> str:
    """The model as MLIR text with its weights, traced on `args` and `kwargs`."""
    name = str(getattr(output_type, "name", output_type)).upper().replace("-", "_")
    kinds = {"TORCH": "torch", "LINALG_ON_TENSORS": "linalg"}
    if name not in kinds:
        raise ValueError(
            f"output_type must be 'torch' or 'linalg-on-tensors', not {output_type!r}"
        )
    program = export(model, args, kwargs, dynamic_shapes)
    with tempfile.TemporaryDirectory() as folder:
        path = save(program, Path(folder))
        return compile_file(path, "--emit", kinds[name], f"--func-name={func_name}")
