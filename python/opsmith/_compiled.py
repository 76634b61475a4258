"""A compiled model that is called like the module that it came from."""

import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from ._command import Error, compile_file
from ._export import Model, as_arguments, export, save
from ._library import InvalidArgument, Library, describe

PICKLE_VERSION = 1
FILES = ("model.so", "model.weights")
NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


@dataclass(frozen=True)
class Leaf:
    """An input or an output, once containers are flattened."""

    name: str
    kind: Literal["tensor", "number", "constant"]
    value: Any = None


@dataclass(frozen=True)
class Convention:
    """How Python's arguments and results map to the library's tensors."""

    inputs: list[Leaf]
    outputs: list[Leaf]
    # Both as `treespec_dumps` writes them, which pickles whatever containers they describe.
    input_tree: str
    output_tree: str

    @staticmethod
    def of(program: torch.export.ExportedProgram) -> "Convention":
        def leaf(argument: Any) -> Leaf:
            if isinstance(argument, ConstantArgument):
                return Leaf(argument.name, "constant", argument.value)
            is_tensor = isinstance(
                argument, torch.export.graph_signature.TensorArgument
            )
            return Leaf(argument.name, "tensor" if is_tensor else "number")

        signature, trees = program.graph_signature, program.call_spec
        return Convention(
            [
                leaf(it.arg)
                for it in signature.input_specs
                if it.kind == InputKind.USER_INPUT
            ],
            [
                leaf(it.arg)
                for it in signature.output_specs
                if it.kind.name == "USER_OUTPUT"
            ],
            pytree.treespec_dumps(trees.in_spec),
            pytree.treespec_dumps(trees.out_spec),
        )


class CompiledModel:
    """What `compile` returns. It may be pickled, and called from several threads at once.

    Inputs are read where they lie, and writes to them reach the caller. Outputs are NumPy arrays
    if the inputs are. The model has its own copy of the weights and buffers, and an unpickled
    one starts from the buffers' values at compile time.
    """

    def __init__(self, folder: Path, convention: Convention, threads: int) -> None:
        self._convention, self._threads = convention, threads
        self._input_tree = pytree.treespec_loads(convention.input_tree)
        self._output_tree = pytree.treespec_loads(convention.output_tree)
        self._keywords: list[str] = self._input_tree.children()[1].context
        self._library = Library(folder / FILES[0], threads)
        # Open files outlast their folder, and cost no memory until the model is pickled.
        self._files = [os.open(folder / name, os.O_RDONLY) for name in FILES]
        for file in self._files:
            weakref.finalize(self, os.close, file)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = [Path(f"/proc/self/fd/{file}").read_bytes() for file in self._files]
        return _restore, (PICKLE_VERSION, contents, self._convention, self._threads)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.keys() == set(self._keywords):
            kwargs = {name: kwargs[name] for name in self._keywords}
        values, tree = pytree.tree_flatten((args, kwargs))
        if tree != self._input_tree:
            names = [leaf.name for leaf in self._convention.inputs]
            expected = pytree.tree_unflatten(names, self._input_tree)
            raise InvalidArgument(
                f"the arguments must be arranged as when compiled: {expected}"
            )
        results = self._run(values)
        arrays = [it for it in values if isinstance(it, (Tensor, np.ndarray))]
        wants_numpy = bool(arrays) and all(isinstance(it, np.ndarray) for it in arrays)

        def output(leaf: Leaf, tensor: Tensor) -> Any:
            if leaf.kind == "number":
                return tensor.item()
            return (
                tensor.numpy()
                if wants_numpy and tensor.dtype != torch.bfloat16
                else tensor
            )

        # The library has a tensor for each constant number too, but none for None or a string.
        tensors, outputs = iter(results), []
        for leaf in self._convention.outputs:
            if leaf.kind != "constant":
                outputs.append(output(leaf, next(tensors)))
                continue
            if type(leaf.value) in NUMBERS:
                next(tensors)
            outputs.append(leaf.value)
        if next(tensors, None) is not None:
            raise Error("the compiled model has more outputs than the exported one")
        return pytree.tree_unflatten(outputs, self._output_tree)

    def _run(self, values: list[Any]) -> list[Tensor]:
        written = self._library.signature["written"]
        given: list[Tensor | np.ndarray] = []
        for leaf, value in zip(self._convention.inputs, values, strict=True):
            if leaf.kind != "constant":
                given.append(_accept(leaf, value, len(given) in written))
            elif type(value) is not type(leaf.value) or repr(value) != repr(leaf.value):
                raise InvalidArgument(
                    f"input `{leaf.name}`: was compiled in as {leaf.value!r}, but is {value!r}"
                )
        try:
            results = self._library.run([_describe(it) for it in given])
        except InvalidArgument as error:
            found = ", ".join(f"{it.dtype}{list(it.shape)}" for it in given)
            raise InvalidArgument(f"{error}; the inputs are {found}") from None
        for position in written:
            if isinstance(tensor := given[position], Tensor):
                torch.autograd.graph.increment_version(tensor)
        return results


def _accept(leaf: Leaf, value: Any, is_written: bool) -> Tensor | np.ndarray:
    """`value` as plain memory. It is copied only where no strides could describe it."""
    if leaf.kind == "number" and type(value) in NUMBERS:
        return torch.tensor(value, dtype=NUMBERS[type(value)], device="cpu")
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(value, Tensor):
        if (
            value.device.type != "cpu"
            or value.layout != torch.strided
            or value.is_nested
        ):
            raise InvalidArgument(
                f"input `{leaf.name}`: must be a dense tensor in CPU memory"
            )
        plain: Tensor | np.ndarray = value.resolve_neg()
    elif (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "biuf"
        and value.itemsize <= 8
    ):
        is_odd = not value.dtype.isnative or any(
            it % value.itemsize for it in value.strides
        )
        plain = value.astype(value.dtype.newbyteorder("=")) if is_odd else value
    else:
        raise InvalidArgument(
            f"input `{leaf.name}`: must be a {leaf.kind} of real numbers, not {type(value).__name__}"
        )
    is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
    if is_written and (plain is not value or is_read_only):
        raise InvalidArgument(
            f"input `{leaf.name}`: the model cannot write to this memory"
        )
    return plain


def _describe(value: Tensor | np.ndarray) -> Any:
    if isinstance(value, Tensor):
        return describe(value.data_ptr(), value.dtype, value.shape, value.stride())
    strides = [stride // value.itemsize for stride in value.strides]
    return describe(
        value.ctypes.data, getattr(torch, value.dtype.name), value.shape, strides
    )


def _restore(version: int, *state: Any) -> CompiledModel:
    if version != PICKLE_VERSION:
        raise Error(f"this model was pickled in format {version}, not {PICKLE_VERSION}")
    contents, convention, threads = state
    with tempfile.TemporaryDirectory() as folder:
        for name, content in zip(FILES, contents, strict=True):
            Path(folder, name).write_bytes(content)
        return CompiledModel(Path(folder), convention, threads)


def compile(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    threads: int = 0,
    pipeline: Literal["tuned", "reference"] = "tuned",
    winograd: bool = True,
    target_cpu: str = "native",
) -> CompiledModel:
    """Compiles a module, a function or an exported program, traced on `args` and `kwargs`.

    `dynamic_shapes` is as for `torch.export.export`. With 0 `threads`, a call uses all the cores
    that the process may. The other options are those of `opsmith compile`.
    """
    program = export(model, as_arguments(args), kwargs, dynamic_shapes)
    flags = [f"--pipeline={pipeline}", f"--target-cpu={target_cpu}"]
    flags += [] if winograd else ["--no-winograd"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = save(program, folder)
        compile_file(
            path, "--emit=shared", "--weights=file", "-o", folder / FILES[0], *flags
        )
        return CompiledModel(folder, Convention.of(program), threads)
