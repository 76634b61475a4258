"""Write cases that reach each kind of GPU kernel, in each dtype, with ragged and dynamic sizes.

Products take small whole numbers, so that every order of summing gives PyTorch's result exactly.
"""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import tensors
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

FLOATS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# Of a result near one. Attention rounds its weights and its result to the dtype.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass
class Case:
    function: Callable[..., Tensor]
    inputs: list[Tensor]
    weights: list[Tensor] = field(default_factory=list)
    tolerance: float = 0
    # The axes of each input whose sizes are left open.
    dynamic: list[list[int]] | None = None
    # What the result is, if not that of `function` in float64.
    expected: Tensor | None = None


Cases = Iterator[tuple[str, Case]]


class Bound(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.function = case.function
        for number, weight in enumerate(case.weights):
            self.register_buffer(f"weight_{number}", weight)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.function(*inputs, *self.buffers())


def whole(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randint(-3, 4, shape).to(dtype)


def products(dtype: torch.dtype) -> Cases:
    make = partial(whole, dtype)
    sizes = [(128, 384, 384), (49, 2304, 512), (700, 72, 1100), (37, 147, 53)]
    for rows, depth, columns in [*sizes, (4, 8, 4), (1, 768, 300), (3, 1000, 70)]:
        x, name = make(rows, depth), f"{rows}x{depth}x{columns}"
        weights = [make(columns, depth), make(columns)]
        yield f"linear_{name}", Case(functional.linear, [x], weights)
        yield f"matmul_{name}", Case(torch.matmul, [x, make(depth, columns)])
    pair = [make(3, 65, 40), make(3, 40, 33)]
    yield "bmm_dynamic", Case(torch.bmm, pair, dynamic=[[0, 1, 2]] * 2)
    yield "transposed", Case(lambda a, b: (a.mT @ b).mT, [make(96, 72), make(96, 80)])
    x, weight = make(2, 45, 256), make(136, 256)
    yield "linear_dynamic", Case(functional.linear, [x], [weight], dynamic=[[0, 1]])
    codes = torch.randint(-128, 128, (200, 256)).to(torch.int8)
    for rows in (1, 48):

        def decoded(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
            return functional.linear(x, codes.to(x.dtype) * scales)

        scales = (2.0 ** torch.randint(-6, -2, (200, 1))).to(dtype)
        yield f"decoded_{rows}", Case(decoded, [make(rows, 256)], [codes, scales])


def convolutions(dtype: torch.dtype) -> Cases:
    def layers(x: Tensor, first: Tensor, second: Tensor, **options: Any) -> Tensor:
        # The first layer leaves its result channels-last, as in the middle of a network.
        hidden = functional.conv2d(x, first, padding=1).clamp(-2, 2)
        return functional.conv2d(hidden, second, **options)

    shapes: dict[str, tuple[list[int], dict[str, Any]]] = {
        "3x3": ([72, 64, 3, 3], {"padding": 1}),
        "strided": ([128, 64, 3, 3], {"padding": 1, "stride": 2}),
        "1x1": ([256, 64, 1, 1], {"stride": 2}),
        "dilated": ([20, 24, 3, 2], {"padding": (2, 1), "dilation": 2}),
        "grouped": ([64, 16, 3, 3], {"padding": 1, "groups": 4}),
        "depthwise": ([96, 1, 3, 3], {"padding": 1, "groups": 96}),
    }
    for name, (shape, options) in shapes.items():
        channels = shape[1] * options.get("groups", 1)
        weights = [whole(dtype, channels, 3, 3, 3), whole(dtype, *shape)]
        function, x = partial(layers, **options), whole(dtype, 2, 3, 29, 31)
        yield f"conv_{name}", Case(function, [x], weights)
        if name == "strided":
            yield "conv_dynamic", Case(function, [x], weights, dynamic=[[0, 2, 3]])
            yield "conv_given_weights", Case(function, [x, *weights])


def attentions(dtype: torch.dtype) -> Cases:
    attend, tolerance = functional.scaled_dot_product_attention, TOLERANCES[dtype]

    def operands(heads: int, queries: int, keys: int, width: int) -> list[Tensor]:
        lengths = (queries, keys, keys)
        return [torch.randn(2, heads, it, width).to(dtype) for it in lengths]

    causal = partial(attend, is_causal=True)
    for sizes in [
        (2, 128, 128, 32),
        (3, 37, 203, 20),
        (17, 260, 260, 64),
        (1, 9, 5, 128),
    ]:
        name = "x".join(map(str, sizes))
        yield f"attention_{name}", Case(attend, operands(*sizes), [], tolerance)
        yield f"causal_{name}", Case(causal, operands(*sizes), [], tolerance)
    inputs, open_axes = operands(4, 70, 90, 48), [[0, 2]] * 3
    yield "attention_dynamic", Case(attend, inputs, [], tolerance, open_axes)
    yield "attention_one_query", Case(attend, operands(4, 1, 90, 64), [], tolerance)
    bias = torch.randn(70, 90).to(dtype)
    yield "attention_biased", Case(attend, [*inputs, bias], [], tolerance)
    shared = [inputs[0], inputs[1][:, :2].clone(), inputs[2][:, :2].clone()]
    grouped = partial(attend, enable_gqa=True)
    yield "attention_grouped", Case(grouped, shared, [], tolerance)
    # What a mask hides adds nothing, whatever it holds.
    mask = (torch.arange(90) % 3 > 0).expand(70, 90).clone()
    expected = attend(*(it.double() for it in inputs), mask)
    stale = [inputs[0], *(it.where(mask[0, :, None], torch.nan) for it in inputs[1:])]
    yield "attention_stale", Case(attend, [*stale, mask], [], tolerance, None, expected)


def rows(dtype: torch.dtype) -> Cases:
    tolerance = TOLERANCES[dtype]
    for shape in [(128, 384), (3, 5000), (1000, 33), (1, 50257)]:
        x, name = torch.randn(shape).to(dtype), f"{shape[0]}x{shape[1]}"
        norm = partial(functional.layer_norm, normalized_shape=shape[1:])
        yield f"layer_norm_{name}", Case(norm, [x], [], tolerance)
        yield (
            f"log_softmax_{name}",
            Case(lambda x: x.log_softmax(1), [x], [], tolerance),
        )
        yield f"mean_down_{name}", Case(lambda x: x.mean(0), [x], [], tolerance)
        yield f"greatest_{name}", Case(lambda x: x.amax(1), [x])
    x = torch.randn(2, 9, 300).to(dtype)
    yield (
        "softmax_dynamic",
        Case(lambda x: x.softmax(2), [x], [], tolerance, [[0, 1, 2]]),
    )
    x = torch.randn(600, 1024).to(dtype)
    yield "gelu", Case(functional.gelu, [x], [], tolerance)


def integers() -> Cases:
    def multiply(left: Tensor, right: Tensor) -> Tensor:
        return left.to(torch.int32) @ right.to(torch.int32)

    def make(dtype: torch.dtype, *shape: int) -> Tensor:
        return torch.randint(0, 256, shape).to(dtype)

    kinds = {"i8": torch.int8, "u8": torch.uint8}
    for (first, left), (second, right) in product(kinds.items(), repeat=2):
        for count, depth, columns in [(128, 768, 200), (33, 100, 17)]:
            pair = [make(left, count, depth), make(right, depth, columns)]
            name = f"{first}_{second}_{count}x{depth}x{columns}"
            yield f"weighted_{name}", Case(multiply, pair[:1], pair[1:])
            yield f"given_{name}", Case(multiply, pair)
    pair = [whole(torch.float64, 70, 90), whole(torch.float64, 90, 50)]
    yield "matmul_f64", Case(torch.matmul, pair)
    yield "sum_i64", Case(lambda x: x.sum(1), [torch.randint(1 << 40, (50, 700))])


def write(folder: Path, case: Case) -> None:
    shapes = case.dynamic and ([dict.fromkeys(it, Dim.AUTO) for it in case.dynamic],)
    program = torch.export.export(Bound(case), (case.inputs,), dynamic_shapes=shapes)
    program.example_inputs = None
    folder.mkdir(parents=True)
    torch.export.save(program, folder / "model.pt2")
    operands = [*case.inputs, *case.weights]
    exact = [it.double() if it.is_floating_point() else it for it in operands]
    expected = case.function(*exact) if case.expected is None else case.expected
    if expected.is_floating_point():
        expected = expected.to(operands[0].dtype)
    tensors.save(folder / "inputs.safetensors", "input", case.inputs)
    tensors.save(folder / "expected.safetensors", "output", [expected])
    limits = {"group": folder.name, "rtol": case.tolerance, "atol": case.tolerance}
    (folder / "case.json").write_text(json.dumps(limits))


def write_kind(out: Path, kind: Callable[..., Cases], suffix: str | None) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for name, case in kind(FLOATS[suffix]) if suffix else kind():
        write(out / (f"{name}_{suffix}" if suffix else name), case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    kinds = product([attentions, products, convolutions, rows], FLOATS)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(write_kind, out, *it) for it in [*kinds, (integers, None)]]
    for job in jobs:
        job.result()


if __name__ == "__main__":
    main()
