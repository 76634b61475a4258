"""Write one network as a case, and then time it in PyTorch when told to.

It prints `ready` once everything is compiled, waits for a line on standard input, and prints each
peer's median time as JSON. So several can get ready side by side, and be timed one after another.
"""

from __future__ import annotations

import argparse
import copy
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensors
import torch
from networks import NETWORKS, Inputs, Network, randomise
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

# An f32 value passes within TOLERANCE * (|expected| + the outputs' standard deviation).
TOLERANCE = 2e-4
# A 16-bit model may be this many times as far from the exact result as eager PyTorch is.
SLACK = 3

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEERS: dict[str, Callable[[nn.Module], Any]] = {
    "eager": lambda module: module,
    "compile": torch.compile,
    "graphs": lambda module: torch.compile(module, mode="reduce-overhead"),
}


def converted(inputs: Inputs, dtype: torch.dtype) -> Inputs:
    return tree_map(lambda x: x.to(dtype) if x.is_floating_point() else x, inputs)


def call(module: Any, inputs: Inputs) -> list[Tensor]:
    """From inputs in host memory to outputs there, as `opsmith bench` measures."""
    outputs = module(*tree_map(lambda x: x.to(DEVICE), inputs))
    return [output.cpu() for output in tree_leaves(outputs)]


def write_case(folder: Path, network: Network) -> tuple[nn.Module, Inputs]:
    torch.manual_seed(0)
    module = randomise(network.build()).to(network.dtype)
    example, inputs = (converted(network.inputs(), network.dtype) for _ in range(2))
    program = torch.export.export(
        module, example, dynamic_shapes=network.dynamic_shapes
    )
    torch.export.save(program, folder / "model.pt2")
    module = module.to(DEVICE)
    exact = call(copy.deepcopy(module).double(), converted(inputs, torch.float64))
    rtol, atol = TOLERANCE, TOLERANCE * min(float(x.std()) for x in exact)
    if network.dtype != torch.float32:
        pairs = zip(call(module, inputs), exact, strict=True)
        rtol, atol = 0, SLACK * max(float((a - b).abs().max()) for a, b in pairs)
    tensors.save(folder / "inputs.safetensors", "input", tree_leaves(inputs))
    expected = [x.to(network.dtype) for x in exact]
    tensors.save(folder / "expected.safetensors", "output", expected)
    (folder / "case.json").write_text(json.dumps({"rtol": rtol, "atol": atol}))
    return module, inputs


def median_ms(module: Any, inputs: Inputs, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call(module, inputs)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peers", nargs="*")
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    # opsmith's f32 is full f32.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = bool(options.peers)
    module, inputs = write_case(options.folder, NETWORKS[options.name])
    ready = {}
    for name in options.peers:
        try:
            peer = PEERS[name](module)
            median_ms(peer, inputs, min(options.runs, 4))
            ready[name] = peer
        except Exception:  # noqa: BLE001 - compilers raise anything
            traceback.print_exc()
    print("ready", flush=True)
    sys.stdin.readline()
    times = {name: median_ms(x, inputs, options.runs) for name, x in ready.items()}
    print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
