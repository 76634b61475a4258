"""A compiled model that is called like the module that it came from.

Pickles name `Leaf`, `Convention` and `_restore` by this module.
"""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ConstantArgument,
    InputKind,
    OutputKind,
    TensorArgument,
)

from . import _cuda, _sessions, _signature
from ._calls import Caller
from ._command import Error, Pipeline, Quantization, compile_file, library_flags
from ._export import Minimum, Model, as_arguments, export, minimums, save
from ._library import FILES, Library, unpack
from ._sessions import Session
from ._tensors import HOST
from ._trees import Outline, outline
from ._views import Views, split_views

PICKLE_VERSION = 2


@dataclass(frozen=True)
class Leaf:
    """An input or an output, once containers are flattened."""

    name: str
    kind: Literal["tensor", "number", "constant"]
    value: Any = None
    minimums: Sequence[Minimum] = ()
    is_on_gpu: bool = False


def _result_types(program: ExportedProgram) -> list[tuple[str, list[int | str]]]:
    returned: Any = program.graph.output_node().args[0]
    values = [
        getattr(node, "meta", {}).get("val")
        for node, spec in zip(
            returned, program.graph_signature.output_specs, strict=True
        )
        if spec.kind == OutputKind.USER_OUTPUT
    ]
    return [
        (
            str(value.dtype).removeprefix("torch."),
            [int(it) if it.isdigit() else it for it in map(str, value.shape)],
        )
        for value in values
        if isinstance(value, torch.Tensor)
    ]


@dataclass(frozen=True)
class Convention:
    """How Python's arguments and results map to the library's tensors."""

    inputs: list[Leaf]
    outputs: list[Leaf]
    input_tree: Outline | str
    output_tree: Outline | str
    # None if the results are the library's outputs.
    views: Views | None = None
    # The dtype and the sizes of each result that is a tensor. An older pickle has none.
    results: Sequence[tuple[str, Sequence[int | str]]] | None = None

    @staticmethod
    def of(
        program: ExportedProgram,
        views: Views,
        least: Mapping[int, Sequence[Minimum]],
        whole: ExportedProgram,
    ) -> "Convention":
        """`program` and `views` are the two parts of `whole`."""
        values = {node.name: node.meta.get("val") for node in program.graph.nodes}

        def leaf(argument: Any, minimums: Sequence[Minimum] = ()) -> Leaf:
            if isinstance(argument, ConstantArgument):
                return Leaf(argument.name, "constant", argument.value)
            kind: Any = "tensor" if isinstance(argument, TensorArgument) else "number"
            is_on_gpu = getattr(values.get(argument.name), "is_cuda", False)
            return Leaf(argument.name, kind, None, minimums, is_on_gpu)

        signature, trees = program.graph_signature, program.call_spec
        inputs = [it for it in signature.input_specs if it.kind == InputKind.USER_INPUT]
        return Convention(
            [leaf(it.arg, least.get(at, ())) for at, it in enumerate(inputs)],
            [
                leaf(it.arg)
                for it in signature.output_specs
                if it.kind == OutputKind.USER_OUTPUT
            ],
            outline(trees.in_spec),
            outline(trees.out_spec),
            views,
            _result_types(whole),
        )

    def signature(self, entry: dict[str, Any]) -> _signature.Signature:
        """The library's `entry`, with the results that a caller gets and the name of each `Dim`."""
        tensors = [it for it in self.inputs if it.kind != "constant"]
        names = {
            (at, axis): name
            for at, leaf in enumerate(tensors)
            for axis, _, name in leaf.minimums
            if axis is not None and name
        }
        outputs = [
            {
                "name": f"output_{at}",
                "dtype": dtype,
                "shape": [
                    it if isinstance(it, int) else {"formula": it} for it in shape
                ],
            }
            for at, (dtype, shape) in enumerate(self.results or [])
        ]
        is_known = self.results is not None
        return _signature.read(
            entry | {"outputs": outputs} if is_known else entry, names
        )


class CompiledModel(_sessions.Model[Session]):
    """What `compile` returns. It may be pickled, and called from several threads at once.

    Inputs are read where they lie, and writes to them reach the caller. Outputs are NumPy arrays
    if the inputs are, and share memory with each other and with inputs as in eager PyTorch. The
    model has its own copy of the weights and buffers, and an unpickled one starts from the
    buffers' values at compile time.
    """

    def __init__(
        self,
        code: Path,
        conventions: dict[str, Convention],
        threads: int,
        device: torch.device | None = None,
    ) -> None:
        """A library for CUDA goes to `device`, or else to PyTorch's current one."""
        self._conventions, self._threads = conventions, threads
        library, callers, signatures = Library(code), {}, {}
        host = contextlib.nullcontext(HOST)
        with _cuda.current(device) if library.is_for_cuda else host as place:
            library.create(threads)
        for number, (name, convention) in enumerate(conventions.items()):
            entry = library.entries[number]
            callers[name] = Caller(number, entry, place, convention)
            signatures[name] = convention.signature(entry)
        super().__init__(library, callers, signatures, Session)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the shared library, for `load`, and its weights beside it."""
        for name, convention in self._conventions.items():
            if convention.views and not convention.views.are_outputs():
                raise Error(
                    f"the results of `{name}` are views, which PyTorch takes after each call, so the "
                    "library alone would give others: pickle the model, or `load` a .pt2 of it and save that"
                )
        super().save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self._library.contents()
        return _restore, (PICKLE_VERSION, contents, self._conventions, self._threads)


@dataclass(frozen=True)
class Entry:
    """A module, a method, a function or an exported program, and what to trace it on."""

    model: Model
    args: Any = ()
    kwargs: Mapping[str, Any] | None = None
    dynamic_shapes: Any = None


def _export(entry: Entry, folder: Path) -> tuple[Path, Convention, ExportedProgram]:
    model, shapes = entry.model, entry.dynamic_shapes
    args, kwargs = as_arguments(entry.args), entry.kwargs or {}
    whole = export(model, args, kwargs, shapes)
    program, views = split_views(whole)
    least = {}
    if shapes is not None:
        keywords = program.call_spec.in_spec.children()[1].context
        least = minimums(model, args, {it: kwargs[it] for it in keywords}, shapes)
    folder.mkdir()
    return save(program, folder), Convention.of(program, views, least, whole), program


def _restore(version: int, *state: Any) -> CompiledModel:
    if version > PICKLE_VERSION:
        raise Error(
            f"this model was pickled in format {version}, and the newest known is {PICKLE_VERSION}"
        )
    contents, conventions, threads = state
    if version == 1:
        conventions = {"forward": conventions}
    with tempfile.TemporaryDirectory() as folder:
        return CompiledModel(unpack(contents, folder), conventions, threads)


def compile(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    threads: int = 0,
    pipeline: Pipeline = "tuned",
    winograd: bool = True,
    quantize: Quantization | None = None,
    target_cpu: str = "native",
) -> CompiledModel:
    """Compiles a module, a function or an exported program, traced on `args` and `kwargs`.

    `dynamic_shapes` is as for `torch.export.export`. With 0 `threads`, a call uses all the cores
    that the process may. It runs on a CUDA device if its weights or examples are on one.
    The other options are those of `opsmith compile`.
    """
    return compile_entries(
        {"forward": Entry(model, args, kwargs, dynamic_shapes)},
        threads=threads,
        pipeline=pipeline,
        winograd=winograd,
        quantize=quantize,
        target_cpu=target_cpu,
    )


def compile_entries(
    entries: Mapping[str, Entry],
    *,
    threads: int = 0,
    pipeline: Pipeline = "tuned",
    winograd: bool = True,
    quantize: Quantization | None = None,
    target_cpu: str = "native",
) -> CompiledModel:
    """Compiles several entries into one model, with the options of `compile`.

    Weights with equal contents are stored once. Buffers with one name are one piece of state, so
    the methods of a module share its buffers.
    """
    if not entries or not all(name.isidentifier() for name in entries):
        raise ValueError(f"expected entries named by identifiers, not {list(entries)}")
    flags = library_flags(pipeline, winograd, quantize, target_cpu)
    with tempfile.TemporaryDirectory() as temporary:
        folder, paths, conventions, programs = Path(temporary), {}, {}, {}
        for name, entry in entries.items():
            paths[name], conventions[name], programs[name] = _export(
                entry, folder / name
            )
        if device := _cuda.device_of(list(programs.values())):
            flags += _cuda.flags(device)
        compile_file(paths, "--weights=file", "-o", folder / FILES[0], *flags)
        return CompiledModel(folder / FILES[0], conventions, threads, device)
