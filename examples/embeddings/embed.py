"""Embeds a column of text in a Parquet dataset on Ray Data, with one model in each actor.

The model is compiled once, here. The actors get its machine code, so they need no compiler.
"""

import argparse
import contextlib
import os
import platform
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
import numpy as np
import opsmith
import pyarrow as pa
import tokenizers

# A cluster's machines may be of any age.
PORTABLE = {"x86_64": "x86-64-v2,x86-64-v3,x86-64-v4", "aarch64": "generic"}


class Embedder:
    """What each actor holds. Ray makes it anew if the actor dies, and repeats the lost batches."""

    def __init__(self, shipped: Any, column: str) -> None:
        import ray

        (self.model, self.tokenizer), self.column = ray.get(shipped), column

    def __call__(self, batch: pa.Table) -> pa.Table:
        texts = batch[self.column].to_pylist()
        encoded = self.tokenizer.encode_batch([text or "" for text in texts])
        tokens = {
            "input_ids": [it.ids for it in encoded],
            "attention_mask": [it.attention_mask for it in encoded],
            "token_type_ids": [it.type_ids for it in encoded],
        }
        results = self.model(*[tokens[it.name] for it in self.model.signature.inputs])
        states = results[0] if isinstance(results, tuple) else results
        # The mean over each text's own tokens, scaled to a length of 1.
        mask = np.array(tokens["attention_mask"], np.float32)
        sums = np.einsum("btw,bt->bw", states, mask)
        vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
        rows = [None if text is None else it for text, it in zip(texts, vectors)]
        return batch.append_column("embedding", pa.array(rows, pa.list_(pa.float32())))


@contextlib.contextmanager
def local_ray(cpus: int) -> Iterator[str]:
    """A Ray that keeps to this machine. Gives its address."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name, this is what makes Ray use loopback. It is read when Ray is imported.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the metadata services of three clouds which one it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
            context = ray.init("local", num_cpus=cpus, include_dashboard=False)
        with context:
            yield context.address_info["gcs_address"]


def fetch(model: str, name: str) -> str:
    is_folder = Path(model).is_dir()
    return (
        f"{model}/{name}" if is_folder else huggingface_hub.hf_hub_download(model, name)
    )


def embed(options: argparse.Namespace, shipped: tuple[Any, Any]) -> None:
    import ray

    # Ray would start 32 processes to read the files' footers, whatever the size of the job.
    os.environ.setdefault(
        "RAY_DATA_PARQUET_FOOTER_NUM_ACTORS", str(1 + options.actors // 8)
    )
    rows = ray.data.read_parquet(str(options.dataset.absolute()))
    rows.map_batches(
        Embedder,
        fn_constructor_args=(ray.put(shipped), options.column),
        compute=ray.data.ActorPoolStrategy(size=options.actors),
        num_cpus=options.threads,
        batch_size=options.batch_size,
        batch_format="pyarrow",
    ).write_parquet(str(options.out.absolute()), mode=ray.data.SaveMode.ERROR)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("dataset", type=Path, help="a Parquet file, or a folder of them")
    add(
        "out",
        type=Path,
        help="a new folder for the same rows, each with an `embedding`",
    )
    add("--column", default="text", help="the column to embed")
    add(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a repository on Hugging Face, or a folder, with onnx/model.onnx and tokenizer.json",
    )
    add("--max-tokens", type=int, default=256, help="where a longer text is cut")
    add("--batch-size", type=int, default=32, help="texts in one call")
    add("--actors", type=int, default=2, help="copies of the model")
    add("--threads", type=int, default=1, help="cores for each actor")
    add("--address", help="a cluster's head, as HOST:PORT; without it, a local Ray")
    add("--target-cpu", help="without it, this machine's, or several for a cluster")
    options = parser.parse_args()

    tokenizer = tokenizers.Tokenizer.from_file(fetch(options.model, "tokenizer.json"))
    tokenizer.enable_truncation(options.max_tokens)
    tokenizer.enable_padding(pad_id=(tokenizer.padding or {}).get("pad_id", 0))
    cpus = PORTABLE[platform.machine()] if options.address else "native"
    model = opsmith.load(
        fetch(options.model, "onnx/model.onnx"),
        threads=options.threads,
        target_cpu=options.target_cpu or cpus,
    )
    cluster: contextlib.AbstractContextManager[Any]
    if options.address:
        import ray

        cluster = ray.init(options.address)
    else:
        # One more for the tasks that read and write.
        cluster = local_ray(options.actors * options.threads + 1)
    with cluster:
        embed(options, (model, tokenizer))


if __name__ == "__main__":
    main()
