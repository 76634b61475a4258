"""Measure how time and memory grow with a model's ops and weights.

    python benches/scale.py --runner target/release/opsmith [--huge]

Each line is one uncached `opsmith run`, whose result is checked against PyTorch's.
`--huge` adds a model with 4.8 GB of weights, and needs about 12 GB of memory and 5 GB of disk.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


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


def measure(runner: str, model: nn.Module, width: int) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    x = torch.randn(4, width)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = Path(scratch)
        torch.export.save(torch.export.export(model.eval(), (x,)), folder / "model.pt2")
        save_file({"input_0": x}, folder / "inputs")
        save_file({"output_0": model(x)}, folder / "expected")
        # A child of this process would inherit its peak memory, so `time` does the measuring.
        command = [
            "time",
            "--format=%e %M",
            "--output=cost",
            runner,
            "run",
            "model.pt2",
        ]
        command += ["--no-cache", "--inputs=inputs", "--expect=expected"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds, kilobytes = map(float, (folder / "cost").read_text().split())
        return seconds, kilobytes / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", type=Path, required=True)
    parser.add_argument("--huge", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)

    def report(label: str, model: nn.Module, width: int) -> None:
        seconds, memory = measure(str(options.runner.resolve()), model, width)
        print(f"| {label} | {seconds:.2f} | {memory:.0f} |", flush=True)

    print("| Model | Seconds | Peak memory, MB |\n|---|---:|---:|")
    for ops in [2_000, 20_000]:
        report(f"{ops:,} ops in residual blocks", Blocks(ops // 5, 16), 16)
    for ops in [2_000, 20_000]:
        report(f"{ops:,} elementwise ops", Chain(ops), 16)
    for layers in [3, 30, 300][: 2 + options.huge]:
        report(f"{layers * 16:,} MB of weights", Blocks(layers, 2000), 2000)


if __name__ == "__main__":
    main()
