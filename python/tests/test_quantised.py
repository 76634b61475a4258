"""Quantised models against ONNX Runtime and PyTorch, and `quantize` against the float model."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import opsmith
import pytest
import torch
from onnx import helper, numpy_helper
from opsmith._command import find
from safetensors.numpy import load_file, save_file
from torch import nn
from torchao import quantization
from torchao.quantization.granularity import PerGroup
from torchao.utils import unwrap_tensor_subclass

RANDOM = np.random.default_rng(0)
SCALE, ZERO = np.float32(0.0371), np.uint8(117)
GRID, WIDE = [SCALE, ZERO], [np.float32(0.173), np.uint8(90)]


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def codes(*shape, dtype=np.uint8, low=0, high=256):
    return RANDOM.integers(low, high, shape).astype(dtype)


def signed(*shape):
    # ONNX Runtime's sums saturate on some CPUs, but not with 7 bits.
    return codes(*shape, dtype=np.int8, low=-64, high=64)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.03, shape).astype(np.float32)


def narrow(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return codes(*shape, dtype=dtype, low=limits.min, high=limits.max + 1)


def node(op, inputs, **attributes):
    """The first input is the model's, and the others are stored."""
    return op, inputs, attributes


def nbits(bits, depth, size, zeros=None, groups=None, **attributes):
    blocks = -(-depth // size)
    stored = [codes(40, blocks, size * bits // 8), scales(40, blocks), zeros, groups]
    sizes = {"K": depth, "N": 40, "bits": bits, "block_size": size}
    return node("MatMulNBits", [noise(2, 5, depth), *stored], **sizes, **attributes)


def bnb(kind):
    stored = [codes(64 * 24 // 2), scales(48)]
    sizes = {"K": 64, "N": 24, "block_size": 32}
    return node("MatMulBnb4", [noise(3, 64), *stored], quant_type=kind, **sizes)


IMAGE, ROWS = codes(2, 6, 5, 5), codes(5, 33)
WEIGHT = [signed(33, 12), scales(12), np.zeros(12, np.int8)]
MICROSOFT = [
    node("QuantizeLinear", [noise(4, 5), *GRID]),
    node("DequantizeLinear", [IMAGE, scales(6), codes(6)], axis=1),
    node("QLinearAdd", [IMAGE, *GRID, codes(6, 1, 1), *WIDE, *WIDE]),
    node("QLinearMul", [IMAGE, *GRID, codes(5), *GRID, *WIDE]),
    node("QLinearLeakyRelu", [IMAGE, *GRID, *GRID], alpha=0.2),
    node("QLinearSigmoid", [IMAGE, *GRID, np.float32(1 / 256), np.uint8(0)]),
    node("QLinearSoftmax", [IMAGE, *GRID, np.float32(1 / 256), np.uint8(0)], opset=13),
    node("QLinearWhere", [IMAGE > 99, IMAGE, *GRID, codes(5), *WIDE, *WIDE]),
    node("QLinearConcat", [*WIDE, IMAGE, *GRID, IMAGE, *WIDE], axis=1),
    node("QLinearGlobalAveragePool", [IMAGE, *GRID, *GRID], channels_last=1),
    node("QLinearAveragePool", [IMAGE, *GRID, *WIDE], kernel_shape=[3, 3], pads=[1] * 4),
    node("QLinearConv", [IMAGE, *GRID, signed(8, 5, 3, 3), SCALE, np.int8(0), *WIDE], channels_last=1),
    node("QGemm", [ROWS, *GRID, *WEIGHT, codes(12, dtype=np.int32)], alpha=0.5),
    node("QGemm", [ROWS, *GRID, *WEIGHT, None, *WIDE]),
    node("MatMulIntegerToFloat", [ROWS, WEIGHT[0], SCALE, WEIGHT[1], ZERO, None, noise(12)]),
    node("DynamicQuantizeMatMul", [noise(5, 33), *WEIGHT, noise(12)]),
    nbits(4, 64, 32),
    nbits(4, 72, 32, codes(40, 2)),
    nbits(4, 64, 16, scales(40, 4) * 400),
    # With packed zero points too, ONNX Runtime's result changes even for groups in order.
    nbits(4, 64, 32, None, codes(64, dtype=np.int32, high=2)),
    nbits(8, 64, 32, codes(40, 2)),
    nbits(2, 64, 32),
    nbits(4, 256, 128, codes(40, 1), accuracy_level=4),
    nbits(4, 72, 32, accuracy_level=4),
    bnb(0),
    bnb(1),
    node("GatherBlockQuantized", [codes(40, 32), codes(7, dtype=np.int64, high=40), scales(40, 2)], block_size=32),
    node(
        "GatherBlockQuantized",
        [narrow(ml_dtypes.uint4, 40, 48), codes(7, dtype=np.int64, high=40), scales(40, 2), narrow(ml_dtypes.uint4, 40, 2)],
        block_size=32,
    ),
]  # fmt: skip


def model_of(nodes, values, given):
    """A model that takes the value named `given`, stores the others, and gives `y`."""
    x = values[given]
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    stored = [numpy_helper.from_array(v, k) for k, v in values.items() if k != given]
    inputs = [helper.make_tensor_value_info(given, kind, x.shape)]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(folder, model, x, *flags):
    onnx.save(model, folder / "model.onnx")
    save_file({"input_0": x}, folder / "in.safetensors")
    files = ["--inputs", "in.safetensors", "--outputs", "out.safetensors"]
    command = [find(), "run", "model.onnx", *files, *flags]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False
    )


def both(folder, model, given, x, *flags):
    """What opsmith gives, and what ONNX Runtime does."""
    outcome = run(folder, model, x, *flags)
    assert outcome.returncode == 0, outcome.stderr
    options = onnxruntime.SessionOptions()
    # Its own rewrites would round values that the model does not.
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    found = load_file(folder / "out.safetensors")["output_0"]
    return found, session.run(None, {given: x})[0]


def single(op, inputs, attributes):
    names = ["" if it is None else f"v{n}" for n, it in enumerate(inputs)]
    values = {name: np.asarray(it) for name, it in zip(names, inputs) if name}
    given = next(k for k, v in values.items() if v.ndim and v.dtype.kind in "fiub")
    nodes = [helper.make_node(op, names, ["y"], domain="com.microsoft", **attributes)]
    return model_of(nodes, values, given), given, values[given]


@pytest.mark.parametrize("case", MICROSOFT, ids=[case[0] for case in MICROSOFT])
def test_an_op_of_onnx_runtime_gives_its_results(case, tmp_path):
    found, expected = both(tmp_path, *single(*case))
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    else:
        # A value near a tie may go either way: no schema gives the order of the float operations.
        distance = np.abs(found.astype(int) - expected)
        assert distance.max() <= 1
        assert distance.mean() < 0.05


def test_a_quantised_lstm_is_as_near_as_the_rounding_of_its_inputs(tmp_path):
    weights = [signed(2, 6, 20), signed(2, 5, 20), noise(2, 40), *[None] * 4]
    grids = [scales(2, 20), np.zeros((2, 20), np.int8), scales(2), np.zeros(2, np.int8)]
    attributes = {"hidden_size": 5, "direction": "bidirectional"}
    case = single("DynamicQuantizeLSTM", [noise(4, 3, 6), *weights, *grids], attributes)
    np.testing.assert_allclose(*both(tmp_path, *case), atol=0.03)


@pytest.mark.parametrize("name", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2"])
def test_values_saturate_at_the_range_of_a_narrow_type(name, tmp_path):
    x = noise(6, 7) * 10 ** np.linspace(-2, 4, 7, dtype=np.float32)
    zero = np.array(0 if "float" in name else 3, getattr(ml_dtypes, name))
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    model = model_of(nodes, {"x": x, "scale": np.float32(0.25), "zero": zero}, "x")
    np.testing.assert_array_equal(*both(tmp_path, model, "x", x))


def test_an_op_that_would_need_the_width_of_four_bits_is_refused(tmp_path):
    values = {"x": noise(3), "like": narrow(ml_dtypes.int4, 3)}
    model = model_of([helper.make_node("CastLike", ["x", "like"], ["y"])], values, "x")
    message = run(tmp_path, model, values["x"]).stderr
    assert "the element type int4 is not supported by this op" in message


@pytest.mark.parametrize("flags", ["", "--pipeline=reference", "--device=vulkan"])
def test_four_bit_weights_with_a_ragged_block(flags, tmp_path):
    values = {"x": noise(3, 70), "q": narrow(ml_dtypes.int4, 70, 31)}
    values |= {"scales": scales(3, 31), "zeros": narrow(ml_dtypes.int4, 3, 31)}
    stored = ["q", "scales", "zeros"]
    nodes = [
        helper.make_node("DequantizeLinear", stored, ["w"], axis=0, block_size=32),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    model = model_of(nodes, values, "x")
    results = both(tmp_path, model, "x", values["x"], *flags.split())
    np.testing.assert_allclose(*results, atol=1e-5)


def error(found, expected):
    return float((found - expected).square().mean().sqrt() / expected.std())


@pytest.mark.parametrize(
    "config",
    [
        quantization.Int8WeightOnlyConfig(),
        quantization.Int8DynamicActivationInt8WeightConfig(),
        quantization.IntxWeightOnlyConfig(torch.int4, PerGroup(32)),
        quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)),
    ],
    ids=lambda config: type(config).__name__,
)
@pytest.mark.parametrize("is_unwrapped", [False, True])
def test_a_torchao_model_compiles_as_it_is(config, is_unwrapped):
    model, x = nn.Sequential(nn.Linear(64, 48)), torch.randn(5, 64)
    quantization.quantize_(model, config)
    expected = model(x)
    if is_unwrapped:
        unwrap_tensor_subclass(model)
    kind = type(model[0].weight)
    torch.testing.assert_close(opsmith.compile(model, (x,))(x), expected)
    assert type(model[0].weight) is kind


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_eight_bit_floats_convert_as_in_pytorch(name):
    dtype = getattr(torch, f"float8_{name}")
    every = torch.arange(256, dtype=torch.uint8).view(dtype)
    values = every.float()
    x = torch.cat([values, values * 1.0625, values * 1.125, values * 0.3, values * 9])

    def convert(x, every):
        return x.to(dtype).float(), every.float()

    found = opsmith.compile(convert, (x, every))(x, every)
    torch.testing.assert_close(found, convert(x, every), rtol=0, atol=0, equal_nan=True)


def test_a_scaled_product_of_eight_bit_floats():
    a, b = (torch.randn(rows, 32).to(torch.float8_e4m3fn) for rows in (16, 48))
    operands = a, b.t(), torch.rand(16, 1), torch.rand(1, 48)

    def product(*operands):
        return torch._scaled_mm(*operands, out_dtype=torch.float32)

    opsmith.verify(product, operands)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(200, 64)
        self.layers = nn.Sequential(nn.Linear(64, 100), nn.GELU(), nn.Linear(100, 64))

    def forward(self, tokens):
        return self.layers(self.table(tokens)) @ self.table.weight.T


# A grid of step d errs by d/√12. These allow that for each of the roundings on the way.
@pytest.mark.parametrize(
    ("name", "most"), [("f16", 6e-4), ("bf16", 5e-3), ("int8", 0.02), ("int4", 0.13)]
)
def test_quantize_stays_near_the_float_model(name, most):
    model, tokens = Tied(), torch.randint(200, (3, 9))
    found = opsmith.compile(model, (tokens,), quantize=name)(tokens)
    assert most / 10 < error(found, model(tokens)) < most


def test_quantize_says_what_it_changed_and_leaves_what_the_format_cannot_hold(tmp_path):
    values = {"x": noise(2, 64), "a": noise(64, 64), "b": noise(64, 32) * 1e5}
    nodes = [
        helper.make_node("MatMul", ["x", "a"], ["h"]),
        helper.make_node("MatMul", ["h", "b"], ["y"]),
    ]
    model = model_of(nodes, values, "x")
    assert run(tmp_path, model, values["x"], "--quantize=int4").stderr.splitlines() == [
        "quantized 1 weight to int8: 8.00 KiB became 2.12 KiB",
        "quantized 1 weight to int4: 16.00 KiB became 2.25 KiB",
    ]
    halved = run(tmp_path, model, values["x"], "--quantize=f16").stderr
    assert halved == "quantized 1 weight to f16: 16.00 KiB became 8.00 KiB\n"
    assert np.isfinite(load_file(tmp_path / "out.safetensors")["output_0"]).all()
