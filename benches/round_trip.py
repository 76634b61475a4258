"""Check that other MLIR tools read what opsmith writes, for a folder of cases.

    python benches/round_trip.py CASES --runner target/release/opsmith

`--emit torch` must pass through `torch-mlir-opt` and come back as the same IR, and
`mlir-opt` must accept `--emit linalg`.
"""

from __future__ import annotations

import argparse
import filecmp
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True, text=True)


def check(model: Path, options: argparse.Namespace, folder: Path) -> str | None:
    """What went wrong, if anything did."""
    ours, theirs, before, after = (folder / f"{n}.mlir" for n in range(4))
    try:
        call(options.runner, "compile", model, "--emit", "torch", "-o", ours)
        call(options.torch_mlir_opt, ours, "-o", theirs)
        # Both go through `opt`, which drops locations as torch-mlir-opt does.
        call(options.runner, "opt", ours, "-o", before)
        call(options.runner, "opt", theirs, "-o", after)
        if not filecmp.cmp(before, after, shallow=False):
            return "the IR came back changed"
        call(options.runner, "compile", model, "--emit", "linalg", "-o", ours)
        call(options.mlir_opt, ours, "--emit-bytecode", "-o", theirs)
    except subprocess.CalledProcessError as error:
        return f"{Path(error.cmd[0]).name}: {error.stderr.strip():.300}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description="Round-trip models' MLIR text.")
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--only", default="", metavar="REGEX", help="case names")
    parser.add_argument("--runner", default="opsmith")
    parser.add_argument("--torch-mlir-opt", default="torch-mlir-opt")
    parser.add_argument("--mlir-opt", default="mlir-opt-22")
    options = parser.parse_args()
    count, failures = 0, 0
    for model in sorted(options.cases.rglob("model.*")):
        name = model.parent.relative_to(options.cases).as_posix()
        if re.search(options.only, name):
            with tempfile.TemporaryDirectory() as folder:
                problem = check(model, options, Path(folder))
            count += 1
            if problem:
                failures += 1
                print(f"{name}: {problem}", flush=True)
    print(f"{count - failures} of {count} models survive")
    return 0 if count and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
