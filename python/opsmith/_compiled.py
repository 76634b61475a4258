"""A compiled model that is called like the module that it came from.

Pickles name `Leaf`, `Convention` and `_restore` by this module.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument

from . import _cuda
from ._calls import Caller
from ._command import Error, compile_file
from ._export import Minimum, Model, as_arguments, export, minimums, save
from ._library import InvalidArgument, Library, State
from ._trees import Outline, outline
from ._views import Views, split_views

PICKLE_VERSION = 2
FILES = ("model.so", "model.weights")


@dataclass(frozen=True)
class Leaf:
    """An input or an output, once containers are flattened."""

    name: str
    kind: Literal["tensor", "number", "constant"]
    value: Any = None
    minimums: Sequence[Minimum] = ()
    is_on_gpu: bool = False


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
        program: ExportedProgram,
        views: Views,
        least: Mapping[int, Sequence[Minimum]],
    ) -> "Convention":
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
                if it.kind.name == "USER_OUTPUT"
            ],
            outline(trees.in_spec),
            outline(trees.out_spec),
            views,
        )


class Session:
    """One user's state, such as one conversation's.

    It is called as its model is. The sessions of a model share its code and weights, and run at
    the same time. If there is state, the calls of one session take turns.
    """

    def __init__(self, state: State, callers: Mapping[str, Caller]) -> None:
        self._state, self._callers = state, callers
        self._first = next(iter(callers.values()))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._first(self._state, args, kwargs)

    def call(self, entry: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the entry of that name."""
        if entry not in self._callers:
            raise InvalidArgument(
                f"the model has no entry {entry!r}, only {list(self._callers)}"
            )
        return self._callers[entry](self._state, args, kwargs)

    def reset(self) -> None:
        """Gives the buffers the values that they had at compile time."""
        self._state.library.function("session_reset", None)(self._state.handle)

    def copy(self) -> "Session":
        """A session that goes on from this one's state."""
        state = State(self._state.library, "session_copy", self._state.handle)
        return Session(state, self._callers)

    def __copy__(self) -> "Session":
        return self.copy()

    def __deepcopy__(self, _: Any) -> "Session":
        return self.copy()

    def save(self) -> bytes:
        """The state, for `restore` in any process and from any language."""
        return self._state.save()

    def restore(self, saved: bytes) -> None:
        """Goes on from what `save` gave for a model with the same buffers, or changes nothing."""
        self._state.restore(bytes(memoryview(saved)))

    def release_workspace(self) -> None:
        """Frees the memory that the model's calls have kept for later ones. The state stays."""
        self._state.library.function("session_release", None)(self._state.handle)


class CompiledModel:
    """What `compile` returns. It may be pickled, and called from several threads at once.

    Inputs are read where they lie, and writes to them reach the caller. Outputs are NumPy arrays
    if the inputs are, and share memory with each other and with inputs as in eager PyTorch. The
    model has its own copy of the weights and buffers, and an unpickled one starts from the
    buffers' values at compile time. A call runs the first entry in `default_session`.
    """

    def __init__(
        self,
        folder: Path,
        conventions: dict[str, Convention],
        threads: int,
        device: torch.device | None = None,
    ) -> None:
        self._conventions, self._threads = conventions, threads
        self._callers = {
            name: Caller(number, convention)
            for number, (name, convention) in enumerate(conventions.items())
        }
        self._library = Library(folder / FILES[0], threads, device)
        self.entries = tuple(conventions)
        self.default_session = Session(State(self._library), self._callers)
        # Open files outlast their folder, and cost no memory until the model is pickled.
        self._files = [os.open(folder / name, os.O_RDONLY) for name in FILES]
        for file in self._files:
            weakref.finalize(self, os.close, file)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = [Path(f"/proc/self/fd/{file}").read_bytes() for file in self._files]
        return _restore, (PICKLE_VERSION, contents, self._conventions, self._threads)

    def _save(self, path: str | os.PathLike[str]) -> None:
        """Both files are whole before either replaces an old one, which may be in use."""
        code, weights = Path(path), Path(path).with_suffix(".weights")
        if code == weights:
            raise ValueError(f"{code}: that name is for the file beside the library")
        if weights.is_file():
            with weights.open("rb") as old:
                if old.read(8) not in (b"", b"OPSMITHW"):
                    raise Error(
                        f"{weights}: opsmith did not write this weights file, so will not replace it"
                    )
        with tempfile.TemporaryDirectory(dir=code.parent) as folder:
            for file, name in zip(self._files, FILES, strict=True):
                shutil.copyfile(f"/proc/self/fd/{file}", Path(folder, name))
            os.replace(Path(folder, FILES[1]), weights)
            os.replace(Path(folder, FILES[0]), code)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.default_session(*args, **kwargs)

    def call(self, entry: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the entry of that name in the default session."""
        return self.default_session.call(entry, *args, **kwargs)

    def session(self) -> Session:
        """A new session, whose buffers have the values that they had at compile time."""
        state = State(self._library, "session_create", self._library.model)
        return Session(state, self._callers)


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
    program, views = split_views(export(model, args, kwargs, shapes))
    least = {}
    if shapes is not None:
        keywords = program.call_spec.in_spec.children()[1].context
        least = minimums(model, args, {it: kwargs[it] for it in keywords}, shapes)
    folder.mkdir()
    return save(program, folder), Convention.of(program, views, least), program


def _restore(version: int, *state: Any) -> CompiledModel:
    if version > PICKLE_VERSION:
        raise Error(
            f"this model was pickled in format {version}, and the newest known is {PICKLE_VERSION}"
        )
    contents, conventions, threads = state
    if version == 1:
        conventions = {"forward": conventions}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in zip(FILES, contents, strict=True):
            Path(folder, name).write_bytes(content)
        return CompiledModel(Path(folder), conventions, threads)


def compile(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    threads: int = 0,
    pipeline: Literal["tuned", "reference"] = "tuned",
    winograd: bool = True,
    quantize: Literal["int8", "int4", "f16", "bf16"] | None = None,
    target_cpu: str = "native",
) -> CompiledModel:
    """Compiles a module, a function or an exported program, traced on `args` and `kwargs`.

    `dynamic_shapes` is as for `torch.export.export`. With 0 `threads`, a call uses all the cores
    that the process may. It runs on a CUDA device if its weights or examples are on one. The other options are those of `opsmith compile`.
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
    pipeline: Literal["tuned", "reference"] = "tuned",
    winograd: bool = True,
    quantize: Literal["int8", "int4", "f16", "bf16"] | None = None,
    target_cpu: str = "native",
) -> CompiledModel:
    """Compiles several entries into one model, with the options of `compile`.

    Weights with equal contents are stored once. Buffers with one name are one piece of state, so
    the methods of a module share its buffers.
    """
    if not entries or not all(name.isidentifier() for name in entries):
        raise ValueError(f"expected entries named by identifiers, not {list(entries)}")
    flags = [f"--pipeline={pipeline}", f"--target-cpu={target_cpu}"]
    flags += [] if winograd else ["--no-winograd"]
    flags += [f"--quantize={quantize}"] if quantize else []
    with tempfile.TemporaryDirectory() as temporary:
        folder, paths, conventions, programs = Path(temporary), {}, {}, {}
        for name, entry in entries.items():
            paths[name], conventions[name], programs[name] = _export(
                entry, folder / name
            )
        if device := _cuda.device_of(list(programs.values())):
            flags += _cuda.flags(device)
        compile_file(
            paths, "--emit=shared", "--weights=file", "-o", folder / FILES[0], *flags
        )
        return CompiledModel(folder, conventions, threads, device)
