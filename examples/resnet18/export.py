"""Download a trained ResNet-18, and write what the crate needs into model/.

pip install timm
python examples/resnet18/export.py
"""

from pathlib import Path

import timm
import torch
from PIL import Image


def main() -> None:
    folder = Path(__file__).parent / "model"
    folder.mkdir(exist_ok=True)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    model = torch.nn.Sequential(network, torch.nn.Softmax(-1)).eval()
    program = torch.export.export(model, (torch.zeros(1, 3, 224, 224),))
    torch.export.save(program, folder / "resnet18.pt2")
    classes = timm.data.ImageNetInfo()
    labels = map(classes.index_to_description, range(classes.num_classes()))
    (folder / "labels.txt").write_text("\n".join(labels))

    # For the crate's test: a picture that needs no resizing, and PyTorch's verdict on it.
    picture = Image.effect_mandelbrot((235, 235), (-2, -1.5, 1, 1.5), 40)
    picture = Image.merge("RGB", [picture.rotate(90 * turn) for turn in range(3)])
    picture.save(folder / "check.png")
    config = timm.data.resolve_model_data_config(network)
    with torch.no_grad():
        chances = model(timm.data.create_transform(**config)(picture)[None])[0]
    (folder / "check.txt").write_text("\n".join(map(str, chances.tolist())))


if __name__ == "__main__":
    main()
