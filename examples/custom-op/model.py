"""Writes model.pt2, which uses the custom op, and inputs.npz into a folder, and prints the result."""

import sys
from pathlib import Path

import numpy
import torch
from softcap import softcap


class Model(torch.nn.Module):
    """One of PyTorch's own ops, then the custom one."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Triples `x`, and caps it at 5."""
        capped: torch.Tensor = softcap(x * 3, 5.0)
        return capped


def main() -> None:
    """Exports the model into the folder that the command line names."""
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    x = torch.linspace(-4, 4, 5)
    torch.export.save(torch.export.export(Model(), (x,)), folder / "model.pt2")
    numpy.savez(folder / "inputs.npz", x=x.numpy())
    print(Model()(x))


if __name__ == "__main__":
    main()
