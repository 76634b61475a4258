"""Compiles a chat model into a folder, with all else that the Rust program needs."""

import argparse
import json
from pathlib import Path

import opsmith
import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name on the hub, or a folder",
    )
    add("--out", type=Path, default=Path(__file__).parent / "model")
    add("--quantize", choices=["int8", "int4", "f16", "bf16"])
    add("--context", type=int)
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    template = tokenizer.get_chat_template()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32
    )
    generator = opsmith.compile_generator(
        model, context=options.context, quantize=options.quantize
    )
    settings = {
        "template": template,
        "special_tokens": tokenizer.special_tokens_map,
        "stop": generator.stop,
    }
    options.out.mkdir(parents=True, exist_ok=True)
    generator.save(options.out / "libmodel.so")
    tokenizer.backend_tokenizer.save(str(options.out / "tokenizer.json"))
    (options.out / "chat.json").write_text(json.dumps(settings), encoding="utf-8")


if __name__ == "__main__":
    main()
