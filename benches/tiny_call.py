"""Times one call from Python on a model that does next to nothing, beside ONNX Runtime."""

import functools
import timeit
from typing import Any

import numpy as np
import onnx
import onnxruntime
import opsmith

RELU = """<ir_version: 9, opset_import: ["": 18]>
relu (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"""
CALLS, ROUNDS = 200, 50


def main() -> None:
    model, x = onnx.parser.parse_model(RELU).SerializeToString(), np.ones((1, 4), "f4")
    theirs, ours = onnxruntime.InferenceSession(model), opsmith.InferenceSession(model)
    calls: dict[str, Any] = {
        "ONNX Runtime": functools.partial(theirs.run, None, {"x": x}),
        "InferenceSession": functools.partial(ours.run, None, {"x": x}),
        "load": functools.partial(ours.model, x),
    }
    # The peers take turns, so that a slow spell of the machine falls on them all.
    rounds = [
        [timeit.timeit(it, number=CALLS) for it in calls.values()]
        for _ in range(ROUNDS)
    ]
    for name, seconds in zip(calls, np.median(rounds, axis=0), strict=True):
        print(f"{name}: {seconds / CALLS * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
