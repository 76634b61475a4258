"""A compiled model that is called like the module that it came from."""

import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument
from torch.utils import _pytree as pytree

from ._command import Error, compile_file
from ._export import Minimum, Model, as_arguments, export, minimums, save
from ._library import InvalidArgument, Library, describe
from ._memory import Array, interleaved, is_plain, overlaps_itself
from ._trees import Outline, outline, restore
from ._views import Views, split_views

PICKLE_VERSION = 2
FILES = ("model.so", "model.weights")
NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


@dataclass(frozen=True)
class Leaf:
    """An input or an output, once containers are flattened."""

    name: str
    kind: Literal["tensor", "number", "constant"]
    value: Any = None
    minimums: Sequence[Minimum] = ()


@dataclass(frozen=True)
class Convention:
    """How Python's arguments and results map to the library's tensors."""

    inputs: list[Leaf]
    outputs: list[Leaf]
    input_tree: Outline | str
    output_tree: Outline | str
    # None if the results are the library's outputs.
    views: Views | None = None

    @staticmethod
    def of(
        program: torch.export.ExportedProgram,
        views: Views,
        least: Mapping[int, Sequence[Minimum]],
    ) -> "Convention":
        def leaf(argument: Any, minimums: Sequence[Minimum] = ()) -> Leaf:
            if isinstance(argument, ConstantArgument):
                return Leaf(argument.name, "constant", argument.value)
            kind: Any = "tensor" if isinstance(argument, TensorArgument) else "number"
            return Leaf(argument.name, kind, minimums=minimums)

        signature, trees = program.graph_signature, program.call_spec
        inputs = [it for it in signature.input_specs if it.kind == InputKind.USER_INPUT]
        return Convention(
            [leaf(it.arg, least.get(at, ())) for at, it in enumerate(inputs)],
            [
                leaf(it.arg)
                for it in signature.output_specs
                if it.kind.name == "USER_OUTPUT"
            ],
            outline(trees.in_spec),
            outline(trees.out_spec),
            views,
        )


class CompiledModel:
    """What `compile` returns. It may be pickled, and called from several threads at once.

    Inputs are read where they lie, and writes to them reach the caller. Outputs are NumPy arrays
    if the inputs are, and share memory with each other and with inputs as in eager PyTorch. The
    model has its own copy of the weights and buffers, and an unpickled one starts from the
    buffers' values at compile time.
    """

    def __init__(self, folder: Path, convention: Convention, threads: int) -> None:
        self._convention, self._threads = convention, threads
        self._input_tree = restore(convention.input_tree)
        self._output_tree = restore(convention.output_tree)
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
        # The library has a tensor for each constant number too, but none for None or a string.
        tensors, outputs = iter(self._run(values)), []
        for leaf in self._convention.outputs:
            if leaf.kind != "constant":
                tensor = next(tensors)
                outputs.append(tensor.item() if leaf.kind == "number" else tensor)
                continue
            if type(leaf.value) in NUMBERS:
                next(tensors)
            outputs.append(leaf.value)
        if next(tensors, None) is not None:
            raise Error("the compiled model has more outputs than the exported one")
        if views := self._convention.views:
            outputs = views.take(lambda at: _as_tensor(values[at]), outputs)
        arrays = [it for it in values if isinstance(it, (Tensor, np.ndarray))]
        if arrays and all(isinstance(it, np.ndarray) for it in arrays):
            outputs = [_as_array(it) for it in outputs]
        return pytree.tree_unflatten(outputs, self._output_tree)

    def _run(self, values: list[Any]) -> list[Tensor]:
        written = self._library.signature["written"]
        given: list[Array] = []
        for leaf, value in zip(self._convention.inputs, values, strict=True):
            if leaf.kind != "constant":
                given.append(_accept(leaf, value, len(given) in written))
                _check_minimums(leaf, given[-1])
            elif type(value) is not type(leaf.value) or repr(value) != repr(leaf.value):
                raise InvalidArgument(
                    f"input `{leaf.name}`: was compiled in as {leaf.value!r}, but is {value!r}"
                )
        apart: dict[int, Any] = {
            at: it.detach().clone() if isinstance(it, Tensor) else it.copy()
            for at in interleaved(given, written)
            for it in [given[at]]
        }
        described = [_describe(apart.get(at, it)) for at, it in enumerate(given)]
        results = self._library.run(described)
        for position in written:
            target = given[position]
            if position in apart:
                _copy_back(target, apart[position])
            if isinstance(target, Tensor):
                torch.autograd.graph.increment_version(target)
        return results


def _copy_back(target: Array, values: Any) -> None:
    # `data` is free of autograd's rules, as the library's own writes are.
    if isinstance(target, Tensor):
        target.data.copy_(values)
    else:
        target[...] = values


def _as_tensor(value: Any) -> Tensor:
    """An input that results are views of. An array is copied if no tensor can stand for it."""
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad else value
    array = np.asarray(value)
    fits = all(it >= 0 and it % array.itemsize == 0 for it in array.strides)
    if not (fits and array.dtype.isnative and array.flags.writeable):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def _as_array(value: Any) -> Any:
    has_array = isinstance(value, Tensor) and value.dtype != torch.bfloat16
    return value.numpy() if has_array else value


def _check_minimums(leaf: Leaf, value: Array) -> None:
    for axis, least, name in leaf.minimums:
        # The library reports a wrong rank.
        if value.ndim == 0 if axis is None else -value.ndim <= axis < value.ndim:
            found = value.item() if axis is None else value.shape[axis]
            if found < least:
                what = "its value" if axis is None else f"dimension {axis}"
                what += f" (`{name}`)" if name else ""
                raise InvalidArgument(
                    f"input `{leaf.name}`: {what} must be at least {least}, but is {found}"
                )


def _accept(leaf: Leaf, value: Any, is_written: bool) -> Array:
    """`value` as plain memory. It is copied only where no strides could describe it."""
    if leaf.kind == "number" and type(value) in NUMBERS:
        return torch.tensor(value, dtype=NUMBERS[type(value)], device="cpu")
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(value, Tensor):
        if not is_plain(value) or isinstance(value, FakeTensor):
            place = "fake" if isinstance(value, FakeTensor) else "sparse or nested"
            place = place if value.is_cpu else f"on the {value.device} device"
            raise InvalidArgument(
                f"input `{leaf.name}`: must be a dense tensor in CPU memory, but is {place}"
            )
        plain: Array = value.resolve_neg()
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
    if is_written and overlaps_itself(plain):
        raise InvalidArgument(
            f"input `{leaf.name}`: is written, so must not overlap itself"
        )
    return plain


def _describe(value: Array) -> Any:
    if isinstance(value, Tensor):
        return describe(value.data_ptr(), value.dtype, value.shape, value.stride())
    strides = [stride // value.itemsize for stride in value.strides]
    return describe(
        value.ctypes.data, getattr(torch, value.dtype.name), value.shape, strides
    )


def _restore(version: int, *state: Any) -> CompiledModel:
    if version > PICKLE_VERSION:
        raise Error(
            f"this model was pickled in format {version}, and the newest known is {PICKLE_VERSION}"
        )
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
    args, kwargs = as_arguments(args), kwargs or {}
    program, views = split_views(export(model, args, kwargs, dynamic_shapes))
    least = {}
    if dynamic_shapes is not None:
        keywords = program.call_spec.in_spec.children()[1].context
        least = minimums(
            model, args, {it: kwargs[it] for it in keywords}, dynamic_shapes
        )
    flags = [f"--pipeline={pipeline}", f"--target-cpu={target_cpu}"]
    flags += [] if winograd else ["--no-winograd"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = save(program, folder)
        compile_file(
            path, "--emit=shared", "--weights=file", "-o", folder / FILES[0], *flags
        )
        return CompiledModel(folder, Convention.of(program, views, least), threads)
