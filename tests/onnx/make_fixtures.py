"""Write each model in models.txt as NAME.onnx, and ONNX Runtime's answers as NAME.safetensors.

A model starts at `# NAME`, which `# call:` lines follow. Each gives one value for every input: a
literal, or a tuple as the shape of random floats. ONNX Runtime must reject a `# reject:` line.
"""

from __future__ import annotations

import ast
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent


def write(name: str, text: str) -> None:
    model = onnx.parser.parse_model(text)
    data = model.SerializeToString()
    (FOLDER / f"{name}.onnx").write_bytes(data)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(data, options)
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    random = np.random.default_rng(0)
    record = {}
    calls = re.findall(r"^# (call|reject): (.*)", text, re.MULTILINE)
    for call, (kind, values) in enumerate(calls):
        feed = {}
        for value, given in zip(inputs, ast.literal_eval(f"[{values}]"), strict=True):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(
                value.type.tensor_type.elem_type
            )
            is_shape = isinstance(given, tuple)
            feed[value.name] = np.array(
                random.normal(size=given) if is_shape else given, dtype
            )
        record |= {f"{call}.input_{i}": x for i, x in enumerate(feed.values())}
        try:
            outputs = session.run(None, feed)
        except Exception:
            if kind != "reject":
                raise
            record[f"{call}.rejected"] = np.array(True)
        else:
            assert kind == "call", f"{name}: call {call} was not rejected"
            record |= {f"{call}.output_{i}": x for i, x in enumerate(outputs)}
    save_file(record, FOLDER / f"{name}.safetensors")


def main() -> None:
    parts = re.split(
        r"^# (\w+)\n", (FOLDER / "models.txt").read_text(), flags=re.MULTILINE
    )
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        if name in sys.argv[1:] or len(sys.argv) == 1:
            write(name, text)


if __name__ == "__main__":
    main()
