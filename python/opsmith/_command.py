"""Runs the `opsmith` command."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path


class Error(RuntimeError):
    """A model or a call that opsmith refused. The first line names the cause."""


def find() -> str:
    chosen = os.environ.get("OPSMITH_BIN")
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for candidate in [chosen] if chosen else ["opsmith", cargo_home / "bin/opsmith"]:
        if program := shutil.which(str(candidate)):
            return program
    raise Error(
        f"cannot find the command `{chosen or 'opsmith'}`: "
        "install it with cargo, or give its path in OPSMITH_BIN"
    )


def compile_file(entries: Mapping[str, Path], *flags: str | Path) -> str:
    """What `opsmith compile` prints."""
    models = [f"{name}={path}" for name, path in entries.items()]
    outcome = subprocess.run(
        [find(), "compile", *models, *flags],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if outcome.returncode != 0:
        # The name of a temporary file would tell the user nothing.
        cause = outcome.stderr.removeprefix("error: ")
        for name, path in entries.items():
            if len(entries) == 1:
                cause = cause.removeprefix(f"{path}: ")
            cause = cause.replace(str(path), name)
        raise Error(cause.rstrip() or f"opsmith ended with status {outcome.returncode}")
    return outcome.stdout
