"""examples/embeddings, on a Ray that each test starts on loopback."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

EXAMPLE = Path(__file__).parents[2] / "examples/embeddings"
WORDS = ["?", *"abcdefgh"]
ENCODER = """<ir_version: 9, opset_import: ["": 18]>
encoder (int64[batch, tokens] input_ids) => (float[batch, tokens, 8] states) {
    rows = Gather(table, input_ids)
    states = Tanh(rows)
}"""

# The example, but the first actor to reach its third batch is killed in it.
WITH_A_DEATH = """
import os, signal, embed

class Mortal(embed.Embedder):
    batches = 0

    def __call__(self, batch):
        result = super().__call__(batch)
        self.batches += 1
        if self.batches == 3:
            try:
                os.mkdir(os.environ["GRAVE"])
            except FileExistsError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)
        return result

embed.Embedder = Mortal
embed.main()
"""
# It ends when its input does.
HEAD = """
import sys, embed

with embed.local_ray(3) as address:
    print("address", address, flush=True)
    sys.stdin.read()
"""


class Job:
    def __init__(self, folder):
        self.folder, random = folder, np.random.default_rng(0)
        model = onnx.parser.parse_model(ENCODER)
        table = random.standard_normal((len(WORDS), 8), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
        (folder / "onnx").mkdir()
        onnx.save(model, folder / "onnx/model.onnx")
        vocabulary = {word: number for number, word in enumerate(WORDS)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        tokenizer.save(str(folder / "tokenizer.json"))
        self.texts = [" ".join(random.choice(WORDS, 1 + it % 7)) for it in range(240)]
        self.texts[17] = None
        rows = pa.table({"id": range(240), "text": self.texts, "part": [*"wxyz"] * 60})
        pq.write_to_dataset(rows, folder / "rows", ["part"])
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(EXAMPLE), *sys.path]),
            "GRAVE": str(folder / "grave"),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }

    def run(self, *program):
        places = [self.folder / "rows", self.folder / "out", "--model", self.folder]
        command = [sys.executable, *program, *places, "--batch-size", "8"]
        subprocess.run(command, env=self.environment, check=True, timeout=600)
        rows = pq.read_table(self.folder / "out").sort_by("id").to_pydict()
        assert (rows["id"], rows["text"]) == (list(range(240)), self.texts)
        peer = onnxruntime.InferenceSession(self.folder / "onnx/model.onnx")
        for text, found in zip(self.texts, rows["embedding"]):
            if text is None:
                assert found is None
                continue
            ids = [[WORDS.index(word) for word in text.split()]]
            mean = peer.run(None, {"input_ids": ids})[0][0].mean(0)
            np.testing.assert_allclose(found, mean / np.linalg.norm(mean), atol=1e-5)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_no_row_is_lost_when_an_actor_is_killed(job):
    job.run("-c", WITH_A_DEATH)
    assert (job.folder / "grave").exists()


def test_a_cluster_is_reached_by_its_address(job):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", HEAD], env=job.environment, **pipes
    ) as head:
        address = next(it for it in head.stdout if it.startswith("address")).split()[1]
        assert address.startswith("127.0.0.1:")
        job.run(EXAMPLE / "embed.py", "--address", address)
        head.communicate()
