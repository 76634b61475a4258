"""Runs the `opsmith` command."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

Pipeline: TypeAlias = Literal["tuned", "reference"]
Quantization: TypeAlias = Literal["int8", "int4", "f16", "bf16"]


class Error(RuntimeError):
    """A model or a call that opsmith refused. The first line names the cause."""


def _candidates() -> Iterator[str | os.PathLike[str]]:
    # A wheel's own command goes first, since its environment need not be active.
    from importlib.metadata import distributions

    packages = Path(__file__).parents[1]
    for wheel in distributions(name="opsmith", path=[str(packages)]):
        if any(it.match("bin/opsmith") for it in wheel.files or []):
            # After `pip install --target` it is not where the wheel's record says.
            yield packages / "bin/opsmith"
            yield from (it.locate() for it in wheel.files or [] if it.name == "opsmith")
    yield "opsmith"
    yield Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "bin/opsmith"


def find() -> str:
    chosen = os.environ.get("OPSMITH_BIN")
    for candidate in [chosen] if chosen else _candidates():
        if program := shutil.which(str(candidate)):
            return program
    raise Error(
        f"cannot find the command `{chosen or 'opsmith'}`: "
        "install the wheel, or the command with cargo, or give its path in OPSMITH_BIN"
    )


def library_flags(
    pipeline: Pipeline, winograd: bool, quantize: Quantization | None, target_cpu: str
) -> list[str]:
    flags = ["--emit=shared", f"--pipeline={pipeline}", f"--target-cpu={target_cpu}"]
    flags += [] if winograd else ["--no-winograd"]
    return flags + ([f"--quantize={quantize}"] if quantize else [])


def run_compiler(*arguments: str | Path) -> str:
    """What `opsmith compile` prints."""
    outcome = subprocess.run(
        [find(), "compile", *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if outcome.returncode != 0:
        cause = outcome.stderr.removeprefix("error: ").rstrip()
        raise Error(cause or f"opsmith ended with status {outcome.returncode}")
    return outcome.stdout


def compile_file(entries: Mapping[str, Path], *flags: str | Path) -> str:
    """The same for temporary files, whose names would tell the user nothing."""
    models = [f"{name}={path}" for name, path in entries.items()]
    try:
        return run_compiler(*models, *flags)
    except Error as error:
        cause = str(error)
    for name, path in entries.items():
        if len(entries) == 1:
            cause = cause.removeprefix(f"{path}: ")
        cause = cause.replace(str(path), name)
    raise Error(cause)
