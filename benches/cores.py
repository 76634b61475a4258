"""Count what many cores would get of each model. Nothing is timed on them.

    PYTHONPATH=benches/yardstick python benches/cores.py MODELS --runner target/release/opsmith

Each kernel is timed on one thread, and its pieces are dealt out evenly. The result is a bound on the
speed-up: it leaves out memory bandwidth and what a barrier costs.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
from pathlib import Path
from typing import Any

from cases import find_cases
from speed import REAL, model_name

THREADS = [16, 64]
# A kernel that takes so long on one thread, in milliseconds, is worth sharing among the most.
HEAVY_MS = 0.25


def bound(kernels: list[dict[str, Any]], threads: int) -> float:
    shared = (k["ms"] * math.ceil(k["pieces"] / threads) / k["pieces"] for k in kernels)
    return sum(kernel["ms"] for kernel in kernels) / sum(shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="what yardstick/models.py wrote")
    parser.add_argument("--runner", default="opsmith")
    parser.add_argument(
        "--kernels", action="store_true", help="list those with few pieces"
    )
    options = parser.parse_args()
    bounds = " | ".join(f"Bound on {threads} threads" for threads in THREADS)
    print(f"| Model | Barriers | Fewest pieces of a heavy kernel | {bounds} |")
    print("|---" + "|---:" * (2 + len(THREADS)) + "|")
    for case in find_cases(options.models):
        if case.group != REAL or case.model.suffix != ".pt2":
            continue
        command = [options.runner, "bench", case.model, "--inputs", case.inputs]
        command += ["--threads=1", "--runs=3", "--profile", "--json"]
        kernels = json.loads(subprocess.check_output(command))["profile"]["kernels"]
        heavy = [kernel for kernel in kernels if kernel["ms"] >= HEAVY_MS]
        cells = [
            model_name(case),
            str(sum(kernel["barriers"] for kernel in kernels)),
            str(min((kernel["pieces"] for kernel in heavy), default="-")),
            *(f"{bound(kernels, threads):.1f}" for threads in THREADS),
        ]
        print("|", " | ".join(cells), "|", flush=True)
        few = {(k["pieces"], k["loops"]) for k in heavy if k["pieces"] < max(THREADS)}
        for pieces, loops in sorted(few) if options.kernels else []:
            print(f"    {pieces} pieces: {loops}")


if __name__ == "__main__":
    main()
