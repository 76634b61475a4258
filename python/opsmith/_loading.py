"""Opens a model's file or a compiled library, with NumPy alone."""

import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _elf, _signature
from ._arrays import ArrayCaller
from ._command import Error, Pipeline, Quantization, library_flags, run_compiler
from ._library import FILES, Library, unpack
from ._sessions import Model, Session

PICKLE_VERSION = 1


class LoadedSession(Session):
    """A session of a `LoadedModel`."""

    def seed(self, seed: int) -> None:
        """Restarts the random numbers, which otherwise start from a seed of the system's."""
        if not 0 <= seed < 1 << 64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        self._state.seed(seed)


class LoadedModel(Model[LoadedSession]):
    """What `load` returns. It may be pickled, and called from several threads at once.

    It takes arrays, or anything with `__dlpack__`, by position or by name. They are read where they
    lie, and writes to them reach the caller. It gives a NumPy array, or a tuple of several.
    """

    def __init__(self, code: Path, threads: int, source: Path | None = None) -> None:
        library = Library(code)
        library.create(threads)
        self._threads, self._source = threads, source
        signatures = {it["name"]: _signature.read(it, {}) for it in library.entries}
        self._arrays = [ArrayCaller(*it) for it in enumerate(signatures.values())]
        callers = dict(zip(signatures, [it.call for it in self._arrays], strict=True))
        super().__init__(library, callers, signatures, LoadedSession)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (PICKLE_VERSION, self._library.contents(), self._threads)

    def seed(self, seed: int) -> None:
        """Restarts the default session's random numbers."""
        self.default_session.seed(seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the shared library, which `load` opens without the compiler."""
        source = self._source
        if source and source.exists() and Path(path).exists() and source.samefile(path):
            raise Error(
                f"{path}: the model was read from this file, so no library may replace it"
            )
        super().save(path)


def _restore(version: int, *state: Any) -> LoadedModel:
    if version > PICKLE_VERSION:
        raise Error(
            f"this model was pickled in format {version}, and the newest known is {PICKLE_VERSION}"
        )
    contents, threads = state
    with tempfile.TemporaryDirectory() as folder:
        return LoadedModel(unpack(contents, folder), threads)


def _write_inputs(inputs: Mapping[str, Any] | Sequence[Any], path: Path) -> Path:
    if not isinstance(inputs, Mapping):
        inputs = {f"input_{at}": it for at, it in enumerate(inputs)}
    # `np.savez` keeps some names for its own arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in inputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, np.asarray(value), allow_pickle=False)
    return path


def load(
    path: str | os.PathLike[str],
    *,
    threads: int = 0,
    pipeline: Pipeline = "tuned",
    winograd: bool = True,
    quantize: Quantization | None = None,
    target_cpu: str = "native",
    entries: Sequence[str] = (),
    inputs: Mapping[str, Any] | Sequence[Any] = (),
    weights: Literal["embedded", "file"] = "embedded",
) -> LoadedModel:
    """Compiles an .onnx, .pt2 or .mlir file, or opens a library, which must be one that you trust.

    With 0 `threads`, a call uses all the cores that the process may. The other options are those of
    `opsmith compile`, so a library takes none. `inputs` are examples, by position or by name, for a
    model whose types or ranks depend on them.
    """
    path = Path(path)
    flags = library_flags(pipeline, winograd, quantize, target_cpu)
    flags += [
        f"--entry={it}" for it in ([entries] if isinstance(entries, str) else entries)
    ]
    flags += [] if weights == "embedded" else [f"--weights={weights}"]
    try:
        with path.open("rb") as file:
            is_library = file.read(4) == _elf.MAGIC
    except OSError as error:
        raise Error(f"{path}: cannot read the file: {error.strerror}") from None
    if is_library:
        if len(inputs) or flags != library_flags("tuned", True, None, "native"):
            raise Error(f"{path}: is compiled already, so takes only `threads`")
        try:
            return LoadedModel(path, threads)
        except Error as error:
            raise Error(f"{path}: {error}") from None
    with tempfile.TemporaryDirectory() as folder:
        code, source = Path(folder, FILES[0]), path.absolute()
        if len(inputs):
            flags += [f"--inputs={_write_inputs(inputs, Path(folder, 'inputs.npz'))}"]
        run_compiler(source, "-o", code, *flags)
        return LoadedModel(code, threads, source)
