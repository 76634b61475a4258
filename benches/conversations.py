"""Measure what a language model's library holds, and how a token's time follows the context.

    python conversations.py [--model NAME]

It needs the Python package with transformers, a C compiler, and a quiet machine.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import opsmith
import torch
import transformers

DEPTH = 512
HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    name = parser.parse_args().model
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    generators = {
        context: opsmith.compile_generator(
            model, context=context, quantize="int4", threads=1
        )
        for context in (1024, 8192)
    }

    tokens = list(range(DEPTH + 1))
    conversations = {context: it.conversation() for context, it in generators.items()}
    times: dict[int, list[float]] = {context: [] for context in generators}
    for _ in range(300):
        for context, conversation in conversations.items():
            start = time.perf_counter()
            conversation.logits(tokens)
            times[context].append(1e3 * (time.perf_counter() - start))
    for context, each in times.items():
        print(
            f"a token at depth {DEPTH} of {context}: {statistics.median(each):.2f} ms"
        )

    with tempfile.TemporaryDirectory() as folder:
        library, program = Path(folder, "libmodel.so"), Path(folder, "conversations")
        generators[8192].save(library)
        subprocess.run(
            ["cc", HERE / "conversations.c", library, "-o", program], check=True
        )
        subprocess.run([program, library.with_suffix(".weights")], check=True)


if __name__ == "__main__":
    main()
