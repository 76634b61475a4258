"""Write this folder's model, its inputs and PyTorch's outputs for them.

python examples/small_cnn/export.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


class SmallCnn(nn.Module):
    """Sorts 12x12 images into five classes. Its weights are random."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.linear = nn.Linear(4 * 6 * 6, 5)

    def forward(self, images: Tensor) -> Tensor:
        features = torch.max_pool2d(self.norm(self.convolution(images)).relu(), 2)
        scores: Tensor = self.linear(features.flatten(1))
        return scores.softmax(-1)


def main() -> None:
    folder = Path(__file__).parent
    torch.manual_seed(0)
    model, images = SmallCnn(), torch.randn(2, 1, 12, 12)
    with torch.no_grad():
        model(3 * images + 1)  # gives the batch norm statistics of its own
        expected = model.eval()(images)

    batch = torch.export.Dim("batch", max=64)
    program = torch.export.export(model, (images,), dynamic_shapes=({0: batch},))
    # An export records the paths of its source files, and pickles its sample inputs.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    program.example_inputs = None
    torch.export.save(program, folder / "model.pt2")
    save_file({"images": images}, folder / "inputs.safetensors")
    save_file({"output_0": expected}, folder / "expected.safetensors")


if __name__ == "__main__":
    main()
