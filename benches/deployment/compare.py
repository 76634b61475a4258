"""Compare a C program that calls a compiled library with `opsmith bench` and ONNX Runtime.

CASES is a folder that benches/yardstick/models.py wrote, with the formats pt2 and onnx. The model
must have one float32 input and one output. Each program's output is checked against PyTorch's.
Rounds alternate between fresh processes, and each figure is the median over the rounds. The first
result is timed from before the process starts, with its files in the page cache.

The exit status is 1 unless the library is within 5% of `opsmith bench`, and gives its first result
in less time and memory than ONNX Runtime.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from safetensors.numpy import load_file

HERE = Path(__file__).parent
BENCH, LIBRARY, PEER = "opsmith bench", "library", "ONNX Runtime"
COLUMNS = {"first": "first result, ms", "peak": "peak, MiB", "run": "later runs, ms"}

Figures = dict[str, float]


def call(*words: object) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(engine: str, library: Path, include: Path, folder: Path) -> Path:
    """A program of main.c and one engine, linked against `library`."""
    # A Python wheel has the library only under its full version, but it calls itself NAME.so.1.
    (folder / f"{library.name.split('.')[0]}.so.1").symlink_to(library.resolve())
    sources = [HERE / "main.c", HERE / f"{engine}.c"]
    flags = ["-O2", f"-I{include}", f"-Wl,-rpath,{folder}"]
    call("cc", *flags, *sources, library.resolve(), "-o", folder / engine)
    return folder / engine


def contenders(
    options: argparse.Namespace, scratch: Path
) -> dict[str, Callable[[], Figures]]:
    case = options.cases / f"{options.model}-pt2"
    tolerances = json.loads((case / "case.json").read_text())
    [given] = load_file(case / "inputs.safetensors").values()
    [expected] = load_file(case / "expected.safetensors").values()
    given.tofile(scratch / "input")
    counts = [options.threads, options.runs]

    def program(path: Path, model: object) -> Figures:
        start = time.monotonic()
        files = [scratch / "input", scratch / "output"]
        first, peak, *runs = map(
            float, call(path, model, *counts, *files, *given.shape).split()
        )
        found = np.fromfile(scratch / "output", np.float32).reshape(expected.shape)
        np.testing.assert_allclose(
            found, expected, tolerances["rtol"], tolerances["atol"]
        )
        return {
            "first": 1e3 * (first - start),
            "peak": peak / 1024,
            "run": median(runs),
        }

    def bench() -> Figures:
        flags = [f"--threads={options.threads}", f"--runs={options.runs}", "--json"]
        inputs = f"--inputs={case / 'inputs.safetensors'}"
        report = call(options.runner, "bench", case / "model.pt2", inputs, *flags)
        return {"run": json.loads(report)["median_ms"]}

    found: dict[str, Callable[[], Figures]] = {BENCH: bench}
    for name, weights in [(LIBRARY, "embedded"), (f"{LIBRARY}, weights file", "file")]:
        (folder := scratch / weights).mkdir()
        library = folder / "libmodel.so"
        flags = ["--emit=shared", f"--weights={weights}", "--no-cache"]
        call(options.runner, "compile", case / "model.pt2", *flags, "-o", library)
        model = library.with_suffix(".weights") if weights == "file" else ""
        found[name] = partial(program, build("opsmith", library, folder, folder), model)
    print(call("ldd", scratch / "embedded/libmodel.so"))
    peer = build("onnxruntime", options.ort_library, options.ort_include, scratch)
    found[PEER] = partial(
        program, peer, options.cases / f"{options.model}-onnx/model.onnx"
    )
    return found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--runner", default="opsmith", help="the opsmith command")
    parser.add_argument(
        "--ort-include",
        type=Path,
        required=True,
        help="the folder of onnxruntime_c_api.h",
    )
    parser.add_argument(
        "--ort-library",
        type=Path,
        required=True,
        help="libonnxruntime.so, as new or newer",
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures = contenders(options, Path(scratch))
        rounds = [
            {name: measure() for name, measure in measures.items()}
            for _ in range(options.rounds)
        ]
    table = {
        name: {key: median(it[name][key] for it in rounds) for key in figures}
        for name, figures in rounds[0].items()
    }
    print(f"{'':24}" + "".join(f"{title:>18}" for title in COLUMNS.values()))
    for name, row in table.items():
        cells = [f"{row[key]:18.2f}" if key in row else " " * 18 for key in COLUMNS]
        print(f"{name:24}" + "".join(cells))
    ratio = table[LIBRARY]["run"] / table[BENCH]["run"]
    print(f"\n{LIBRARY} / {BENCH}: {ratio:.3f}")
    is_ahead = all(table[LIBRARY][key] < table[PEER][key] for key in ["first", "peak"])
    return 0 if ratio <= 1.05 and is_ahead else 1


if __name__ == "__main__":
    sys.exit(main())
