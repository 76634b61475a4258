"""Time IREE on our linalg, beside its time on torch-mlir's.

    PYTHONPATH=benches/yardstick python benches/linalg_on_iree.py CASES --runner opsmith

CASES is what yardstick/interop.py wrote. Each text is checked, and then runs on one
thread. The two take turns, and each time is the median of its calls.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cases import Case, find_cases
from iree import runtime
from safetensors.numpy import load_file
from through import installed

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-stack-allocation-limit=262144",
)
PRODUCERS = ("opsmith", "tm")
SECONDS = 1.0


def compiled(case: Case, producer: str) -> Path:
    return case.folder / f"{producer}.linalg.vmfb"


def build(case: Case, runner: str) -> bool:
    """Compile both texts. False if IREE rejects torch-mlir's; it must take ours."""
    ours = case.folder / "opsmith.linalg.mlir"
    emit = [runner, "compile", case.model, "--emit=linalg", "--func-name=main"]
    subprocess.run([*emit, "-o", ours], check=True)
    compiler = installed("iree.compiler", "iree-compile")
    return not any(
        subprocess.run(
            [compiler, *FLAGS, case.folder / f"{producer}.linalg.mlir"]
            + ["-o", compiled(case, producer)],
            stderr=None if producer == "opsmith" else subprocess.DEVNULL,
            check=producer == "opsmith",
        ).returncode
        for producer in PRODUCERS
    )


def checked_call(case: Case, producer: str) -> Callable[[], object]:
    config = runtime.Config("local-sync")
    code = compiled(case, producer).read_bytes()
    module = runtime.VmModule.copy_buffer(config.vm_instance, code)
    function = runtime.load_vm_module(module, config)["main"]
    given, expected = load_file(case.inputs), load_file(case.expected)
    inputs = [
        runtime.asdevicearray(config.device, given[f"input_{i}"])
        for i in range(len(given))
    ]
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    for i in range(len(expected)):
        found, wanted = np.array(results[i]), expected[f"output_{i}"]
        if not np.allclose(found, wanted, case.rtol, case.atol):
            sys.exit(f"{case.folder.name}: output {i} of {producer}'s text is wrong")
    return lambda: function(*inputs)


def milliseconds(case: Case) -> list[float]:
    calls = [checked_call(case, producer) for producer in PRODUCERS]
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + SECONDS
    while len(times[0]) < 5 or time.perf_counter() < end:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]


def report(cases: list[Case]) -> None:
    print("| Model | Ours, ms | torch-mlir's, ms | Ratio |\n|---|---|---|---|")
    ratios = []
    for case in cases:
        ours, theirs = milliseconds(case)
        ratios.append(ours / theirs)
        print(f"| {case.folder.name} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |")
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path)
    parser.add_argument("--runner", default="opsmith")
    options = parser.parse_args()
    report([case for case in find_cases(options.cases) if build(case, options.runner)])


if __name__ == "__main__":
    main()
