"""Write ten small models as .pt2 and in each of torch-mlir's text forms.

    python interop.py OUT

OUT/<model> is a case, and also holds tm.<form>.mlir, or tm.<form>.err if torch-mlir fails.
"""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from cases import write_case
from torch import Tensor, nn
from torch.export import Dim
from torch_mlir import fx, ir
from torch_mlir.compiler_utils import OutputType
from torch_mlir.dialects import torch as torch_dialect

FORMS = {
    "torch": "torch",
    "linalg": "linalg-on-tensors",
    "tosa": "tosa",
    "stablehlo": "stablehlo",
}


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(64, 128, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


class Scatter(nn.Module):
    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return torch.zeros_like(x).scatter_add(
            0, target[:, None].expand(-1, 64), x[source]
        )


class Attention(nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Sampler(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values, indices = x.softmax(-1).topk(8)
        return values.cumsum(-1), indices


def cnn() -> nn.Module:
    return nn.Sequential(
        *(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(64, 10)),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 64), nn.Softmax(-1)
    )


def models() -> dict[str, tuple[nn.Module, tuple[Tensor, ...]]]:
    noise, whole = torch.randn, torch.randint
    depthwise = nn.Sequential(
        *(nn.Conv2d(32, 32, 3, 2, 1, groups=32), nn.Hardswish(), nn.Conv2d(32, 64, 1)),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    )
    encoder = nn.TransformerEncoderLayer(128, 4, 256, 0.0, "gelu", batch_first=True)
    embedding = nn.Sequential(
        nn.Embedding(1000, 128), nn.LayerNorm(128), nn.Linear(128, 128)
    )
    return {
        "cnn": (cnn(), (noise(1, 3, 64, 64),)),
        "mlp": (mlp(), (noise(32, 256),)),
        "dynamic_cnn": (cnn(), (noise(3, 3, 32, 32),)),
        "depthwise": (depthwise, (noise(1, 32, 56, 56),)),
        "transformer": (encoder, (noise(1, 64, 128),)),
        "lstm": (Lstm(), (noise(2, 12, 64),)),
        "scatter": (
            Scatter(),
            (noise(500, 64), whole(500, (4000,)), whole(500, (4000,))),
        ),
        "attention": (Attention(), tuple(noise(1, 4, 128, 32) for _ in range(3))),
        "embedding": (embedding, (whole(1000, (2, 64)),)),
        "topk": (Sampler(), (noise(4, 1000),)),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for name, (module, inputs) in models().items():
        folder = Path(sys.argv[1], name)
        outputs = module.eval()(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        write_case(folder, name, inputs, outputs, 1e-3, 1e-4)
        shapes = ({0: Dim("batch")},) if name.startswith("dynamic") else None
        program = torch.export.export(module, inputs, dynamic_shapes=shapes)
        torch.export.save(program, folder / "model.pt2")
        raw = str(fx.export_and_import(program, output_type="raw"))
        (folder / "tm.raw.mlir").write_text(raw)
        for form, output_type in FORMS.items():
            context = ir.Context()
            torch_dialect.register_dialect(context)
            parsed = ir.Module.parse(raw, context)
            try:
                lowered = fx._module_lowering(
                    False, False, OutputType.get(output_type), parsed
                )
                (folder / f"tm.{form}.mlir").write_text(str(lowered))
            except Exception as error:  # noqa: BLE001 - torch-mlir raises bare ones
                (folder / f"tm.{form}.err").write_text(str(error))


if __name__ == "__main__":
    main()
