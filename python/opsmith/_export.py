"""Takes a model through `torch.export` to a file or to MLIR text."""

import copy
import dataclasses
import enum
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

import numpy as np
import torch
from torch._functorch._aot_autograd import subclass_parametrization
from torch._library.fake_impl import FakeImplCtx
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ._command import Error, compile_file
from ._trees import open_dataclasses, savable

Model: TypeAlias = torch.nn.Module | ExportedProgram | Callable[..., Any]

TABLES = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")
JOINT_OUTPUTS = (
    OutputKind.LOSS_OUTPUT,
    OutputKind.GRADIENT_TO_PARAMETER,
    OutputKind.GRADIENT_TO_USER_INPUT,
)


class OutputType(str, enum.Enum):
    """A dialect that `export_and_import` can write. The names are torch-mlir's."""

    TORCH = "torch"
    LINALG_ON_TENSORS = "linalg-on-tensors"
    TOSA = "tosa"
    STABLEHLO = "stablehlo"


class Minimum(NamedTuple):
    # None for an input that is itself a number.
    axis: int | None
    size: int
    # What the user calls that size.
    name: str | None


class _Function(torch.nn.Module):
    """`torch.export` takes only modules. It finds the parameters' names in `forward`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function  # type: ignore[method-assign]
        owner = getattr(function, "__self__", None)
        if isinstance(owner, torch.nn.Module):
            # A method sees the traced weights and buffers, under the names that its module has.
            for table in TABLES:
                self.__dict__[table] = owner.__dict__[table]
        # Export records the lines of `forward` methods alone, unless it can be told of others.
        if anchor := getattr(torch.fx.proxy, "_register_stack_trace_anchor", None):
            anchor(function)


def as_arguments(args: Any) -> tuple[Any, ...]:
    return tuple(args) if isinstance(args, (tuple, list)) else (args,)


def as_tensors(tree: Any) -> Any:
    return pytree.tree_map_only(
        np.ndarray, lambda it: torch.from_numpy(it.copy()), tree
    )


class _Integer(int):
    """Python shares its small integers, but each of these is an object of its own."""


def _as_module(model: Any) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _Function(model)


def _examples(args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> Any:
    # Export would take one tensor that is passed twice to be the same in every call.
    seen: set[int] = set()

    def distinct(tensor: torch.Tensor) -> torch.Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.detach().clone() if is_repeated else tensor

    examples = as_tensors((tuple(args), dict(kwargs or {})))
    return pytree.tree_map_only(torch.Tensor, distinct, examples)


def _require_data(weights: Iterable[tuple[str, Any]]) -> None:
    for name, it in weights:
        if isinstance(it, torch.Tensor) and it.numel() > 0:
            if isinstance(it, FakeTensor):
                raise Error(f"weight `{name}` is a fake tensor, so it has no data")
            if it.is_meta:
                raise Error(
                    f"weight `{name}` is on the meta device, so it has no data; "
                    "load the weights first"
                )


def _unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """A twin whose weights are plain, where some are subclasses such as torchao's."""
    if not any(map(is_traceable_wrapper_subclass, module.parameters())):
        return module
    shared = {id(it): it for it in (*module.parameters(), *module.buffers())}
    twin = copy.deepcopy(module, shared)
    return subclass_parametrization.unwrap_tensor_subclass_parameters(twin)


def _trace(
    module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any
) -> ExportedProgram:
    hook = module.register_forward_hook(lambda _, args, out: open_dataclasses(out))
    # Through this method torchvision claims that `nms` keeps two boxes or more.
    any_size = FakeImplCtx.new_dynamic_size
    try:
        with mock.patch.object(FakeImplCtx, "create_unbacked_symint", any_size):
            return torch.export.export(
                module, args, kwargs, dynamic_shapes=dynamic_shapes
            )
    except Exception:
        # PyTorch would speak only of two devices, or of two fake modes.
        _require_data([*module.named_parameters(), *module.named_buffers()])
        raise
    finally:
        hook.remove()


def _flatten_results(program: ExportedProgram, container: type) -> Any:
    """Gives `program` a call signature of its own, and returns that."""
    call: Any = copy.copy(program.module_call_graph[0])
    results = container([0] * len(program.graph_signature.user_outputs))
    call.signature = dataclasses.replace(
        call.signature, out_spec=pytree.tree_structure(results)
    )
    program._module_call_graph = [call]
    return call.signature


def _with_gradients_returned(program: ExportedProgram) -> ExportedProgram:
    """The loss and the gradients of a joint graph are results like any other."""
    specs = [
        dataclasses.replace(spec, kind=OutputKind.USER_OUTPUT, target=None)
        if spec.kind in JOINT_OUTPUTS
        else spec
        for spec in program.graph_signature.output_specs
    ]
    if specs == program.graph_signature.output_specs:
        return program
    program = copy.copy(program)
    program._graph_signature = dataclasses.replace(
        program.graph_signature, output_specs=specs
    )
    _flatten_results(program, tuple)
    return program


def export(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
) -> ExportedProgram:
    if not isinstance(model, ExportedProgram):
        args, kwargs = _examples(args, kwargs)
        model = _trace(_unwrapped(_as_module(model)), args, kwargs, dynamic_shapes)
    elif dynamic_shapes is not None:
        raise ValueError("an exported program has its dynamic shapes already")
    stored = {**model.state_dict, **model.constants}
    inputs = model.graph.find_nodes(op="placeholder")
    _require_data(
        (spec.target, stored[spec.target])
        for node, spec in zip(inputs, model.graph_signature.input_specs, strict=True)
        if node.users and spec.target in stored
    )
    return _with_gradients_returned(model)


def minimums(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dynamic_shapes: Any,
) -> dict[int, list[Minimum]]:
    """The least sizes that `dynamic_shapes` allows and their names, by the position of the flattened input.

    An exported program cannot tell a minimum of 2 from PyTorch's assumption that no size is less.
    """
    module, (args, kwargs) = _as_module(model), _examples(args, kwargs)
    if hasattr(dynamic_shapes, "dynamic_shapes"):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
    examples: Any = pytree.tree_map_only(
        lambda it: type(it) is int, _Integer, (args, kwargs)
    )
    positions = {id(it): at for at, it in enumerate(pytree.tree_leaves(examples))}
    found: dict[int, list[Minimum]] = {}

    def note(path: Any, example: Any, shape: Any) -> None:
        if isinstance(shape, (list, tuple)):
            shape = dict(enumerate(shape))
        for axis, size in shape.items() if isinstance(shape, dict) else [(None, shape)]:
            least, name = getattr(size, "min", None), getattr(size, "__name__", None)
            if least or name:
                minimum = Minimum(axis, int(least or 0), name)
                found.setdefault(positions[id(example)], []).append(minimum)

    named: Any = _combine_args(module, *examples)
    if isinstance(dynamic_shapes, (list, tuple)):
        named = type(dynamic_shapes)(named.values())
    if dynamic_shapes:
        _tree_map_with_path(note, named, dynamic_shapes, tree_name="inputs")
    return found


def _make_persistent(program: ExportedProgram) -> None:
    """A .pt2 records which tensors share memory only among those of the state dict."""
    moved = {name: it for name, it in program.constants.items() if torch.is_tensor(it)}
    signature = program.graph_signature
    specs = [
        dataclasses.replace(spec, kind=InputKind.BUFFER, persistent=True)
        if spec.target in moved
        else spec
        for spec in signature.input_specs
    ]
    program._graph_signature = dataclasses.replace(signature, input_specs=specs)
    program._state_dict = {**program.state_dict, **moved}
    program._constants = {
        name: it for name, it in program.constants.items() if name not in moved
    }


def save(program: ExportedProgram, folder: Path) -> Path:
    """Writes the same bytes for the same program, so that the cache finds it again."""
    program = copy.copy(program)
    program.example_inputs = None
    _make_persistent(program)
    # The compiler returns outputs flat, and a .pt2 cannot hold every container.
    signature = _flatten_results(program, list)
    signature.in_spec = savable(signature.in_spec)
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
    backend_legal_ops: Sequence[str] | None = None,
    **kwargs: Any,
) -> str:
    """The model as MLIR text with its weights, traced on `args` and `kwargs`."""
    name = str(getattr(output_type, "name", output_type)).upper().replace("-", "_")
    if name not in OutputType.__members__:
        known = ", ".join(repr(it.value) for it in OutputType)
        raise ValueError(f"output_type must be one of {known}, not {output_type!r}")
    kind = OutputType[name].value.removesuffix("-on-tensors")
    program = export(model, args, kwargs, dynamic_shapes)
    with tempfile.TemporaryDirectory() as folder:
        path = save(program, Path(folder))
        legal = [f"--legal-ops={name}" for name in backend_legal_ops or []]
        return compile_file(
            {"forward": path}, "--emit", kind, f"--func-name={func_name}", *legal
        )
