"""Measure how time and memory grow with a model's ops and weights.

    python benches/scale.py --runner target/release/opsmith [--huge]

Each line is the fastest of three uncached `opsmith run`s, checked against PyTorch.
`--huge` adds a model with 4.8 GB of weights, and needs about 12 GB of memory and 5 GB of disk.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

Save = Callable[[nn.Module, Tensor, Path], None]
RUNS = 3


class Blocks(nn.Module):
    """Residual blocks of five ops and two weights each."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(count))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = x * 0.5 + torch.tanh(layer(x)) * 0.25
        return x


class Chain(nn.Module):
    """Elementwise ops alone, which all could fuse."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for step in range(self.count // 4):
            y = torch.relu(y * (0.5 + step % 7 / 16) + x) - 0.25
        return y


def save_program(model: nn.Module, x: Tensor, path: Path) -> None:
    with path.open("wb") as file:
        torch.export.save(torch.export.export(model.eval(), (x,)), file)


def save_onnx(model: nn.Module, x: Tensor, path: Path) -> None:
    """With the older exporter, which traces the module as it runs."""
    torch.onnx.export(model.eval(), (x,), path, dynamo=False)


def measure(
    runner: str, model: nn.Module, width: int, save: Save
) -> tuple[float, float]:
    """The seconds and the peak memory in MB of the fastest run."""
    x = torch.randn(4, width)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = Path(scratch)
        save(model, x, folder / "model")
        save_file({"input_0": x}, folder / "inputs")
        save_file({"output_0": model(x)}, folder / "expected")
        # A child of this process would inherit its peak memory, so `time` does the measuring.
        command = ["time", "--format=%e %M", "--output=cost", runner, "run", "model"]
        command += ["--no-cache", "--inputs=inputs", "--expect=expected"]
        costs = []
        for _ in range(RUNS):
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            seconds, kilobytes = map(float, (folder / "cost").read_text().split())
            costs.append((seconds, kilobytes / 1000))
        return min(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", type=Path, required=True)
    parser.add_argument("--huge", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)

    def report(
        label: str, model: nn.Module, width: int, save: Save = save_program
    ) -> None:
        seconds, memory = measure(str(options.runner.resolve()), model, width, save)
        print(f"| {label} | {seconds:.2f} | {memory:.0f} |", flush=True)

    print("| Model | Seconds | Peak memory, MB |\n|---|---:|---:|")
    for ops in [2_000, 20_000]:
        report(f"{ops:,} ops in residual blocks", Blocks(ops // 5, 16), 16)
    for ops in [2_000, 20_000]:
        report(f"{ops:,} elementwise ops", Chain(ops), 16)
    for ops in [2_000, 20_000]:
        report(f"{ops:,} ops from ONNX", Blocks(ops // 5, 16), 16, save_onnx)
    for layers in [3, 30, 300][: 2 + options.huge]:
        report(f"{layers * 16:,} MB of weights", Blocks(layers, 2000), 2000)


if __name__ == "__main__":
    main()
