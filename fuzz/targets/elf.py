"""The look that Python's `load` takes into a library."""

import contextlib
import os
import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
with atheris.instrument_imports(include=["opsmith._elf"]):
    from opsmith import Error, _elf

FILE = os.memfd_create("library")


def read(contents: bytes) -> None:
    os.ftruncate(FILE, 0)
    os.pwrite(FILE, contents, 0)
    with contextlib.suppress(Error):
        _elf.exported_name(FILE)


atheris.Setup(sys.argv, read)
atheris.Fuzz()
