"""Write cases for many architectures, in small configurations with random weights.

Each is saved as exported (`<name>-pt2`) and after `run_decompositions()`
(`<name>-decomposed`). `yardstick/score.py` runs them:

    PYTHONPATH=benches/yardstick python benches/architectures.py OUT
    python benches/yardstick/score.py OUT --runner target/release/opsmith --min-pass 1

`--full-size` writes a shorter table at the sizes that people deploy, as `.pt2` and as
ONNX, for `yardstick/speed.py`.
"""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.export import Dim

# isort: split
from models import Dynamic, Field, Model, Tensors, noise, randomized, write_model

VOCABULARY = 200
AUTO = Dim.AUTO
TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
TRANSLATOR = {
    "vocab_size": VOCABULARY,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
    "pad_token_id": 0,
    "use_cache": False,
}
SPEECH = TEXT | {
    "conv_dim": (16, 16, 16),
    "conv_stride": (5, 2, 2),
    "conv_kernel": (10, 3, 2),
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(3, VOCABULARY, (batch, length))


def sentences(batch: int, length: int) -> Tensors:
    """Token ids and their attention mask. Each row is two shorter than the last."""
    used = length - 2 * torch.arange(batch)
    return tokens(batch, length), (torch.arange(length) < used[:, None]).long()


def vision(build: Callable[[], nn.Module], size: int, dynamic: str = "") -> Model:
    """A model of images. `dynamic` holds the letters of NCHW that may vary."""

    def calibrated() -> nn.Module:
        return randomized(build(), 8, 3, size, size)

    if not dynamic:
        return Model(calibrated, noise(1, 3, size, size))
    height = size + 32 if "H" in dynamic else size
    shapes = ({"NCHW".index(letter): AUTO for letter in dynamic},)
    example = Dynamic(noise(2, 3, size, size), shapes)
    return Model(calibrated, noise(3, 3, height, size), example)


def from_timm(name: str, size: int, dynamic: str = "", **options: Any) -> Model:
    return vision(
        lambda: timm.create_model(name, num_classes=20, **options), size, dynamic
    )


def hugging_face(kind: str, options: dict[str, Any], field: str, *names: str) -> Field:
    build = getattr(transformers, kind)
    return Field(randomized(build(build.config_class(**options))), field, *names)


def text(kind: str, options: dict[str, Any], dynamic: bool = False) -> Model:
    field = "last_hidden_state" if kind.endswith("Model") else "logits"
    shapes = (({0: AUTO, 1: AUTO},) * 2,)
    return Model(
        lambda: hugging_face(kind, options, field, "input_ids", "attention_mask"),
        lambda: sentences(3, 19),
        Dynamic(lambda: sentences(2, 12), shapes) if dynamic else None,
    )


def translator(
    kind: str, options: dict[str, Any], source: str, make: Callable[[], Tensor]
) -> Model:
    return Model(
        lambda: hugging_face(kind, options, "logits", source, "decoder_input_ids"),
        lambda: (make(), tokens(2, 7)),
    )


def perceiver(
    kind: str, options: dict[str, Any], field: str, source: str, *shape: int
) -> Model:
    return Model(lambda: hugging_face(kind, options, field, source), noise(*shape))


class UNet(nn.Module):
    """Goes down by pooling, and up by a transposed convolution and by resizing."""

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.first = self.block(3, width)
        self.second = self.block(width, 2 * width)
        self.third = self.block(2 * width, 2 * width)
        self.grow = nn.ConvTranspose2d(4 * width, width, 3, 2, 1, output_padding=1)
        self.head = nn.Conv2d(2 * width, 4, 4, padding="same")

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
        return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.SiLU())

    def forward(self, image: Tensor) -> Tensor:
        first = self.first(image)
        second = self.second(nn.functional.max_pool2d(first, 2))
        third = self.third(nn.functional.avg_pool2d(second, 2))
        resized = nn.functional.interpolate(third, second.shape[2:], mode="bilinear")
        grown = self.grow(torch.cat([second, resized], 1))
        return self.head(torch.cat([first, grown], 1))


class Recognizer(nn.Module):
    """A convolution and two bidirectional GRU layers over a spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(20, 16, 5, stride=2)
        self.recurrent = nn.GRU(16, 24, num_layers=2, bidirectional=True)
        self.head = nn.Linear(48, 29)

    def forward(self, spectrogram: Tensor) -> Tensor:
        features = self.convolution(spectrogram).relu().permute(2, 0, 1)
        return self.head(self.recurrent(features)[0]).log_softmax(-1)


class Seq2Seq(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = nn.Transformer(32, 4, 1, 1, 64, batch_first=True)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        return self.model(source, target, tgt_mask=mask, tgt_is_causal=True)


def segmenter() -> nn.Module:
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(
        weights_backbone=None, num_classes=5
    )
    return Field(model, "out", "input")


def video() -> nn.Module:
    parts = torchvision.models.video.resnet
    return randomized(
        parts.VideoResNet(
            parts.BasicBlock, [parts.Conv2Plus1D] * 4, [1] * 4, parts.R2Plus1dStem, 20
        )
    )


STAGES = {"depths": (1, 1, 1, 1)}
PATCHES = {"img_size": 64, "embed_dim": 32, "depth": 2, "num_heads": 4}

ARCHITECTURES = {
    # torchvision
    "squeezenet": vision(
        lambda: torchvision.models.squeezenet1_1().features[:6], 66, "NHW"
    ),
    "shufflenet_v2": vision(
        lambda: torchvision.models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], 20), 64
    ),
    "densenet": vision(
        lambda: torchvision.models.DenseNet(8, (2, 2, 2), 16, num_classes=20), 64, "N"
    ),
    "swin": vision(
        lambda: torchvision.models.SwinTransformer(
            [4, 4], 16, [2, 2], [2, 4], [4, 4], 2.0, num_classes=20
        ),
        56,
    ),
    "lraspp": vision(segmenter, 64),
    "r2plus1d": Model(video, noise(1, 3, 4, 16, 16)),
    # timm
    "efficientnet": from_timm("test_efficientnet", 64, pad_type="same"),
    "convnext_v2": from_timm(
        "convnextv2_atto", 64, "NHW", dims=(8, 16, 24, 32), **STAGES
    ),
    "regnet": from_timm("regnety_002", 64),
    "nfnet": from_timm("test_nfnet", 64),
    "deit": from_timm("deit_tiny_distilled_patch16_224", 64, "N", **PATCHES),
    "eva02": from_timm("eva02_tiny_patch14_224", 56, "", **PATCHES | {"img_size": 56}),
    "poolformer": vision(
        lambda: timm.models.MetaFormer(num_classes=20, dims=(8, 16, 24, 32), **STAGES),
        64,
    ),
    # transformers: vision
    "segformer": perceiver(
        "SegformerForSemanticSegmentation",
        {"hidden_sizes": [8, 16, 40, 32], "decoder_hidden_size": 16} | STAGES,
        *("logits", "pixel_values", 1, 3, 64, 64),
    ),
    "dinov2": perceiver(
        "Dinov2Model",
        TEXT | {"image_size": 56, "patch_size": 14},
        *("last_hidden_state", "pixel_values", 1, 3, 70, 84),
    ),
    # transformers: text
    "roberta": text("RobertaForMaskedLM", TEXT, dynamic=True),
    "deberta_v2": text(
        "DebertaV2Model",
        TEXT
        | {"relative_attention": True, "position_buckets": 8}
        | {"pos_att_type": ["p2c", "c2p"]},
    ),
    "modernbert": text(
        "ModernBertModel", TEXT | {"pad_token_id": 0, "local_attention": 8}
    ),
    "t5": translator(
        "T5ForConditionalGeneration",
        {"vocab_size": VOCABULARY, "d_model": 32, "d_kv": 8, "d_ff": 64}
        | {"num_layers": 2, "num_heads": 4, "use_cache": False},
        *("input_ids", lambda: tokens(2, 23)),
    ),
    "bart": translator(
        "BartForConditionalGeneration", TRANSLATOR, "input_ids", lambda: tokens(2, 11)
    ),
    # transformers: decoders
    "llama": text("LlamaForCausalLM", DECODER, dynamic=True),
    "qwen3": text("Qwen3ForCausalLM", DECODER),
    "gemma2": text("Gemma2ForCausalLM", DECODER | {"sliding_window": 8}, dynamic=True),
    "gpt_neox": text("GPTNeoXForCausalLM", TEXT | {"use_cache": False}),
    "bloom": text("BloomForCausalLM", TEXT | {"use_cache": False}, dynamic=True),
    # transformers: speech
    "whisper": translator(
        "WhisperForConditionalGeneration",
        TRANSLATOR | {"num_mel_bins": 16, "max_source_positions": 30},
        *("input_features", lambda: torch.randn(2, 16, 60)),
    ),
    "wav2vec2": Model(
        lambda: hugging_face("Wav2Vec2ForCTC", SPEECH, "logits", "input_values"),
        noise(3, 1111),
        Dynamic(noise(2, 800), (({0: AUTO, 1: AUTO},),)),
    ),
    "conformer": perceiver(
        "Wav2Vec2ConformerForCTC", SPEECH, "logits", "input_values", 1, 800
    ),
    # torch.nn
    "unet": vision(UNet, 32, "N"),
    "gru_recognizer": Model(lambda: randomized(Recognizer()), noise(2, 20, 21)),
    "nn_transformer": Model(
        lambda: randomized(Seq2Seq()),
        lambda: (torch.randn(2, 9, 32), torch.randn(2, 6, 32)),
    ),
}

WIDE = {"vocab_size": 8000, "use_cache": False}


def full_size_text(kind: str, options: dict[str, Any], length: int) -> Model:
    field = "last_hidden_state" if kind.endswith("Model") else "logits"
    return Model(
        lambda: hugging_face(kind, options, field, "input_ids", "attention_mask"),
        lambda: sentences(1, length),
    )


def full_size_vision(name: str) -> Model:
    build = getattr(torchvision.models, name)
    return Model(lambda: randomized(build(), 2, 3, 224, 224), noise(1, 3, 224, 224))


FULL_SIZE = {
    "efficientnet_b0": full_size_vision("efficientnet_b0"),
    "convnext_tiny": full_size_vision("convnext_tiny"),
    "googlenet": Model(
        lambda: randomized(
            torchvision.models.GoogLeNet(aux_logits=False, init_weights=False),
            *(2, 3, 224, 224),
        ),
        noise(1, 3, 224, 224),
    ),
    "swin_tiny": full_size_vision("swin_t"),
    "unet_256": Model(lambda: randomized(UNet(32)), noise(1, 3, 256, 256)),
    "roberta_6": full_size_text("RobertaModel", WIDE | {"num_hidden_layers": 6}, 128),
    "llama_8": full_size_text(
        "LlamaForCausalLM",
        WIDE
        | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 8}
        | {"num_attention_heads": 9, "num_key_value_heads": 3},
        64,
    ),
    "whisper_tiny": Model(
        lambda: Field(
            randomized(
                transformers.WhisperModel(transformers.WhisperConfig()).get_encoder()
            ),
            *("last_hidden_state", "input_features"),
        ),
        noise(1, 80, 3000),
    ),
}


def write_decomposed(source: Path, folder: Path) -> None:
    program = torch.export.load(source / "model.pt2").run_decompositions()
    shutil.copytree(source, folder, dirs_exist_ok=True)
    torch.export.save(program, folder / "model.pt2")


def main() -> int:
    parser = argparse.ArgumentParser(description="Write cases for architectures.")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--only", default="", metavar="REGEX", help="model names")
    parser.add_argument("--full-size", action="store_true")
    options = parser.parse_args()
    complete = True
    for name, model in (FULL_SIZE if options.full_size else ARCHITECTURES).items():
        if not re.search(options.only, name):
            continue
        formats = ["pt2", "onnx"] if options.full_size else ["pt2"]
        if not write_model(options.out, name, model, formats):
            complete = False
        elif not options.full_size:
            source = options.out / f"{name}-pt2"
            write_decomposed(source, options.out / f"{name}-decomposed")
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
