"""A compiled shared library, called through its C API."""

import ctypes
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

from ._command import Error
from ._elf import exported_name

ABI_VERSION = 1
FILES = ("model.so", "model.weights")
INVALID_ARGUMENT, OUTPUT_TOO_SMALL, BAD_WEIGHTS, OTHER_INPUTS = 1, 2, 6, 9

libc = ctypes.CDLL(None)
libc.free.argtypes = libc.dlclose.argtypes = [c_void_p]


class InvalidArgument(Error):
    """Inputs whose types, shapes or memory do not suit the model."""


class OtherInputs(InvalidArgument):
    """Inputs that deny what the code for an ONNX model took for granted."""


class _Options(ctypes.Structure):
    _fields_ = (
        ("threads", c_int64),
        ("parallel_for", c_void_p),
        ("user", c_void_p),
        ("weights", c_char_p),
    )


def _open(file: int) -> ctypes.CDLL:
    """The loader knows a library by its spelling, so this one is spelled as no other file is."""
    inode = os.fstat(file).st_ino
    digits = "".join("/." if inode >> bit & 1 else "//" for bit in range(64))
    spelling = f"{digits}/proc/self/fd/{file}"
    try:
        return ctypes.CDLL(spelling)
    except OSError as error:
        cause = str(error).removeprefix(f"{spelling}: ")
        raise Error(f"this is not a library for this machine: {cause}") from None


def _unload(handle: int, destroy: Any, model: c_void_p, owner: int) -> None:
    # A forked child has none of the threads that destroying the model would wait for.
    if os.getpid() == owner:
        destroy(model)
        libc.dlclose(handle)


def _end(library: "Library", session: c_void_p, owner: int) -> None:
    if os.getpid() == owner:
        library.function("session_destroy", None)(session)


class Library:
    """A model whose code and weights stay loaded after their files are removed."""

    def __init__(self, code: Path) -> None:
        # Open files outlast their folder, and cost no memory until the model is pickled.
        self._files: list[int] = []
        self._code, file = code, self._keep(code)
        self._name = exported_name(file)
        self._library = _open(file)
        self.model = c_void_p()
        handle, destroy = self._library._handle, self.function("destroy", None)
        unload = weakref.finalize(
            self, _unload, handle, destroy, self.model, os.getpid()
        )
        unload.atexit = False
        signature = json.loads(self.function("signature", c_char_p)())
        if signature["abi_version"] > ABI_VERSION:
            raise Error(
                f"the library has version {signature['abi_version']} of the C API, "
                f"and the newest known is {ABI_VERSION}"
            )
        # A library of release 1 has one entry and no sessions.
        self.has_sessions = "entries" in signature
        only = {"name": "forward", **signature}
        self.entries: list[dict[str, Any]] = signature.get("entries", [only])
        self.cpu: str | None = signature.get("cpu")
        self.is_for_cuda = hasattr(self._library, f"{self._name}_session_run_on")
        # Takes a session, the number of an entry, the inputs and the outputs.
        self.run: Callable[..., int]
        if self.has_sessions:
            self.run = self.function("session_run", c_int32)
        else:
            run, model = self.function("run", c_int32), self.model
            self.run = lambda _session, _entry, *tensors: run(model, *tensors)

    def _keep(self, path: Path) -> int:
        self._files.append(os.open(path, os.O_RDONLY))
        weakref.finalize(self, os.close, self._files[-1])
        return self._files[-1]

    def create(self, threads: int) -> None:
        """Makes the model, with the weights that are in the library or else beside it."""
        create, model = self.function("create", c_int32), ctypes.byref(self.model)
        status = create(ctypes.byref(_Options(threads=threads)), model)
        if status != BAD_WEIGHTS:
            return self.raise_for(status)
        weights = self._code.with_suffix(".weights")
        options = _Options(threads=threads, weights=os.fsencode(weights))
        self.raise_for(create(ctypes.byref(options), model))
        self._keep(weights)

    def function(self, name: str, result: Any) -> Any:
        function = getattr(self._library, f"{self._name}_{name}", None)
        if function is None:
            raise Error(
                "this model was compiled before there were sessions: compile it again"
            )
        function.restype = result
        return function

    def check(self, name: str, *arguments: Any) -> None:
        """Calls a function that gives a status."""
        self.raise_for(self.function(name, c_int32)(*arguments))

    def raise_for(self, status: int) -> None:
        if status != 0:
            kinds = {INVALID_ARGUMENT: InvalidArgument, OTHER_INPUTS: OtherInputs}
            message = self.function("last_error", c_char_p)().decode(errors="replace")
            raise kinds.get(status, Error)(message)

    def contents(self) -> list[bytes]:
        """What `unpack` takes."""
        return [Path(f"/proc/self/fd/{file}").read_bytes() for file in self._files]

    def save(self, code: Path) -> None:
        """Both files are whole before either replaces an old one, which may be in use."""
        places = [code, code.with_suffix(".weights")][: len(self._files)]
        for weights in places[1:]:
            if code == weights:
                raise ValueError(
                    f"{code}: that name is for the file beside the library"
                )
            if weights.is_file():
                with weights.open("rb") as old:
                    if old.read(8) not in (b"", b"OPSMITHW"):
                        raise Error(
                            f"{weights}: opsmith did not write this weights file, so will not replace it"
                        )
        with tempfile.TemporaryDirectory(dir=code.parent) as folder:
            for file, name in zip(self._files, FILES, strict=False):
                shutil.copyfile(f"/proc/self/fd/{file}", Path(folder, name))
            for place, name in reversed(list(zip(places, FILES, strict=False))):
                os.replace(Path(folder, name), place)


def unpack(contents: list[bytes], folder: str) -> Path:
    """Writes a library, and its weights if they are apart."""
    for name, content in zip(FILES, contents, strict=False):
        Path(folder, name).write_bytes(content)
    return Path(folder, FILES[0])


class State:
    """One of a library's sessions: the default one, or else what `make` makes from `source`."""

    def __init__(
        self, library: Library, make: str | None = None, source: c_void_p | None = None
    ) -> None:
        self.library, self.handle = library, c_void_p()
        if make is not None:
            library.check(make, source, ctypes.byref(self.handle))
            end = weakref.finalize(self, _end, library, self.handle, os.getpid())
            end.atexit = False
        elif library.has_sessions:
            default = library.function("default_session", c_void_p)
            self.handle.value = default(library.model)

    def seed(self, seed: int) -> None:
        self.library.function("session_seed", None)(self.handle, ctypes.c_uint64(seed))

    def save(self) -> bytes:
        saved = ctypes.create_string_buffer(
            self.library.function("session_size", c_int64)()
        )
        self.library.check("session_save", self.handle, saved, c_int64(len(saved)))
        return saved.raw

    def restore(self, saved: bytes) -> None:
        self.library.check("session_restore", self.handle, saved, c_int64(len(saved)))
