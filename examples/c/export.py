"""Write the models of this folder, and what each program must print according to PyTorch.

python examples/c/export.py
"""

from pathlib import Path

import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parent


class Sample(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.rand(3, 4))
        self.linear = nn.Linear(4, 5)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.linear(x + self.shift)
        return scores.clamp(min=0.0, max=1.0)


def pattern(*shape: int) -> Tensor:
    """What `fill` in common.h makes."""
    positions = torch.arange(torch.Size(shape).numel())
    return ((positions * 37 % 64) / 32 - 1).reshape(shape)


def save(name: str, model: nn.Module, example: Tensor) -> None:
    program = torch.export.export(model, (example,))
    # An export records the paths of its source files, and pickles its sample inputs.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    program.example_inputs = None
    torch.export.save(program, FOLDER / f"{name}.pt2")


def expect(name: str, rows: Tensor) -> None:
    lines = [" ".join(f"{value:.6f}" for value in row) for row in rows.tolist()]
    (FOLDER / f"{name}.expected").write_text("\n".join(lines) + "\n")


def main() -> None:
    torch.manual_seed(0)
    sample = Sample()
    # The shape of a classifier of MNIST's digits, with random weights.
    layers = [nn.Flatten(), nn.Linear(784, 8), nn.ReLU(), nn.Linear(8, 10)]
    mnist = nn.Sequential(*layers, nn.LogSoftmax(dim=1))
    cnn = torch.export.load(FOLDER.parent / "small_cnn" / "model.pt2").module()
    save("sample", sample, pattern(3, 4))
    save("mnist", mnist, pattern(1, 28, 28))
    with torch.no_grad():
        expect("sample", torch.cat([sample(pattern(3, 4)), sample(pattern(4, 3).T)]))
        expect("mnist", mnist(pattern(1, 28, 28)))
        expect("cnn", cnn(pattern(3, 1, 16, 16)[:, :, 2:14, 2:14]))
        expect("classify", cnn(pattern(3, 1, 12, 12)))


if __name__ == "__main__":
    main()
