"""Time what `yardstick/speed.py` skips: dynamic shapes, and ONNX twins.

    PYTHONPATH=benches/yardstick python benches/twins.py MODELS --runner target/release/opsmith

Each line is a ratio of two medians. The two sides alternate, and the best round of each counts.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from cases import find_cases
from speed import REAL, OnnxRuntime, model_name, peer_bench

Timer = Callable[[], float]
DECODER_RUNS = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="what yardstick/models.py wrote")
    parser.add_argument("--runner", default="opsmith")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    cases = {case.folder.name: case for case in find_cases(options.models)}

    def ours(model: str, inputs: str) -> Timer:
        command = [options.runner, "bench", cases[model].model, "--json"]
        command += ["--inputs", cases[inputs].inputs, f"--threads={options.threads}"]
        return lambda: json.loads(subprocess.check_output(command))["median_ms"]

    def compare(label: str, first: Timer, second: Timer) -> None:
        rounds = [(first(), second()) for _ in range(options.rounds)]
        top, bottom = (min(times) for times in zip(*rounds, strict=True))
        print(
            f"| {label} | {top:.4g} | {bottom:.4g} | {top / bottom:.2f} |", flush=True
        )

    print("| A / B | A, ms | B, ms | Ratio |\n|---|---:|---:|---:|")
    static = ours("minilm-pt2", "minilm-pt2")
    compare("MiniLM dynamic / static", ours("minilm_dynamic-pt2", "minilm-pt2"), static)
    with tempfile.TemporaryDirectory() as scratch:
        decoder = "decoder_step-pt2"
        peer = peer_bench(OnnxRuntime(cases[decoder], options.threads, Path(scratch)))
        compare(
            "decoder_step opsmith / ONNX Runtime",
            ours(decoder, decoder),
            lambda: peer(DECODER_RUNS, None).median_ms,
        )
    for name, case in cases.items():
        twin = f"{model_name(case)}-onnx"
        if case.group == REAL and name.endswith("-pt2") and twin in cases:
            label = f"{model_name(case)} ONNX / .pt2"
            compare(label, ours(twin, twin), ours(name, name))


if __name__ == "__main__":
    main()
