"""Check models on a GPU against PyTorch's results, and time them beside eager PyTorch.

Both sides start from inputs in host memory and end with outputs there. PyTorch runs in
full float32, without TF32: on CUDA if it has a device, and else on the CPU.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_leaves

YARDSTICK = Path(__file__).with_name("yardstick")
sys.path.insert(0, str(YARDSTICK))

from cases import Case, find_cases
from score import check


def pytorch_ms(case: Case, device: str, runs: int) -> float:
    module = move_to_device_pass(torch.export.load(case.model), device).module()
    tensors = load_file(case.inputs)
    inputs = [tensors[f"input_{n}"] for n in range(len(tensors))]
    times = []
    with torch.no_grad():
        for _ in range(runs + 1):
            start = time.perf_counter()
            for output in tree_leaves(module(*(x.to(device) for x in inputs))):
                output.cpu()
            times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def compare(case: Case, options: argparse.Namespace, outputs: Path) -> bool:
    """Print one line, and say whether the outputs of the last timed run were right."""
    command = [options.runner, "bench", case.model, "--inputs", case.inputs, "--json"]
    command += [
        "--device",
        options.device,
        "--runs",
        options.runs,
        "--outputs",
        outputs,
    ]
    process = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False
    )
    notes = process.stderr.strip()
    if process.returncode != 0:
        problem: str | None = f"exit status {process.returncode}: {notes}"
    else:
        problem = check(case, outputs)
    if problem:
        print(f"{case.folder.name:16} FAILED: {problem}")
        return False
    peer = "cuda" if torch.cuda.is_available() else "cpu"
    print(
        f"{case.folder.name:16} correct  {json.loads(process.stdout)['median_ms']:9.3f} ms"
        f"  PyTorch ({peer}) {pytorch_ms(case, peer, options.runs):9.3f} ms  {notes}"
    )
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "vulkan"], default="cuda")
    parser.add_argument("--runner", default="target/release/opsmith")
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument(
        "--only", default="^(sample|mnist_mlp|small_cnn|resnet18|minilm)$"
    )
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    with tempfile.TemporaryDirectory() as scratch:
        models, outputs = Path(scratch, "models"), Path(scratch, "outputs.safetensors")
        export = [sys.executable, str(YARDSTICK / "models.py"), str(models)]
        subprocess.run(
            [*export, "--only", options.only, "--formats", "pt2"], check=True
        )
        verdicts = [compare(case, options, outputs) for case in find_cases(models)]
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
