"""Write ResNet-50 and MiniLM at batch 16 and 64, as cases for `yardstick/speed.py`.

PYTHONPATH=benches/yardstick python benches/batches.py OUT --formats pt2,onnx
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial

from models import MODELS, Model, main, noise, padded_tokens


def batched(size: int) -> dict[str, Model]:
    sentences = partial(padded_tokens, 128, [100] * size)
    return {
        f"resnet50_{size}": replace(
            MODELS["resnet50"], inputs=noise(size, 3, 224, 224)
        ),
        f"minilm_{size}": replace(MODELS["minilm"], inputs=sentences),
    }


if __name__ == "__main__":
    sys.exit(main(batched(16) | batched(64)))
