"""`opsmith.load` and `InferenceSession`, against ONNX Runtime and PyTorch."""

import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import opsmith
import pytest
import torch
from opsmith import onnxruntime as ort
from opsmith._command import find
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
PAIR = """(float[batch, 3] x, float[batch, 3] y) => (float[batch, 3] sum, float[batch] most) {
    sum = Add(x, y)
    most = ReduceMax <axes = [1], keepdims = 0> (sum)
}"""
WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = None
import numpy, opsmith
print(opsmith.load(sys.argv[1])(*numpy.ones((2, 1, 3), "float32"))[1])
try:
    opsmith.compile
except ImportError as error:
    print(error)
"""


def onnx_bytes(graph):
    text = f'<ir_version: 8, opset_import: ["": 17]> graph {graph}'
    return onnx.parser.parse_model(text).SerializeToString()


def noise(*shape):
    return torch.randn(*shape).numpy()


def assert_close(found, expected):
    torch.testing.assert_close(list(found), list(expected))


@pytest.fixture(scope="module")
def pair_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("pair") / "pair.onnx"
    path.write_bytes(onnx_bytes(PAIR))
    return path


@pytest.fixture(scope="module")
def pair(pair_file):
    return opsmith.load(pair_file)


def expected(x, y):
    return x + y, (x + y).max(1, initial=-np.inf)


class Foreign:
    """An array of some other library, from before DLPack had versions."""

    def __init__(self, array):
        self.__dlpack__ = lambda: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


def test_the_signature_has_the_models_own_names(pair):
    assert repr(pair.signature) == (
        "(x: float32[batch, 3], y: float32[batch, 3])"
        " -> (sum: float32[batch, 3], most: float32[batch])"
    )
    rows = torch.export.Dim("rows")
    compiled = opsmith.compile(
        lambda x: x.flatten(), torch.ones(2, 3), dynamic_shapes=({0: rows},)
    )
    assert compiled.signature.inputs[0].shape == ("rows", 3)
    assert compiled.signature.outputs[0].shape == ("3*rows",)


def test_inputs_come_by_position_or_name_in_any_form(pair):
    forms = [
        lambda it: it,
        np.asfortranarray,
        lambda it: it[::-1].copy()[::-1],
        lambda it: it.astype(">f4"),
        lambda it: np.frombuffer(it.tobytes(), "f4").reshape(it.shape),
        lambda it: torch.tensor(it, requires_grad=True),
        lambda it: torch.tensor(it.T.copy()).T,
        lambda it: torch._neg_view(torch.tensor(-it)),
        Foreign,
    ]
    kept = []
    for rows in (2, 2, 5, 0, 1, 1):
        x, y = noise(rows, 3), noise(rows, 3)
        for form in forms:
            kept.append((pair(form(x), y), expected(x, y)))
            kept.append((pair(y=form(y), x=x), expected(x, y)))
    kept.append((pair(x.tolist(), y=y), expected(x, y)))
    for found, wanted in kept:
        assert_close(found, wanted)


def test_a_bad_call_names_its_cause_and_the_next_one_works(pair):
    x = noise(2, 3)
    for args, kwargs, cause in [
        ((x,), {}, "input `y` is missing"),
        ((x, x, x), {}, "3 inputs are too many"),
        ((x,), {"x": x}, "`x` is given twice"),
        ((x,), {"z": x}, "`z` is not an input"),
        ((x, x.astype("f8")), {}, "input `y`: must be float32, but is float64"),
        ((x, torch.ones(2, 3, dtype=torch.int8)), {}, "must be float32, but is int8"),
        ((x, "text"), {}, "must be an array, not str"),
        ((x, x[0]), {}, "must have rank 2"),
        ((x, noise(4, 3)), {}, r"dimension 0 \(`batch`\) must equal"),
    ]:
        with pytest.raises(opsmith.Error, match=cause):
            pair(*args, **kwargs)
        assert_close(pair(x, x), expected(x, x))


def test_threads_share_a_model(pair):
    def work(rows):
        x = np.full((rows, 3), rows, "f4")
        return all(np.array_equal(pair(x, x)[0], x + x) for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


def test_sizes_that_depend_on_data():
    graph = "(float[4] x) => (int64[1, n] at) { at = NonZero(x) }"
    for counts in ([1, 1, 3, 0, 4], [3, 3, 1, 2]):
        model = opsmith.InferenceSession(onnx_bytes(graph)).model
        for count in counts:
            found = model((np.arange(4) < count).astype("f4"))
            assert found.tolist() == [list(range(count))]


def test_a_saved_model_runs_without_pytorch_or_the_command(pair, tmp_path):
    pair.save(tmp_path / "pair.so")
    assert [it.name for it in tmp_path.iterdir()] == ["pair.so"]
    command = [sys.executable, "-c", WITHOUT_PYTORCH, tmp_path / "pair.so"]
    environment = {"PYTHONPATH": str(ROOT / "python"), "OPSMITH_BIN": "absent"}
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed == "[2.]\nopsmith.compile needs PyTorch: pip install torch\n"
    x = noise(2, 3)
    assert_close(pickle.loads(pickle.dumps(pair))(x, x), expected(x, x))


def test_a_library_that_replaces_a_loaded_one_is_the_one_that_loads(pair, tmp_path):
    path, cnn = tmp_path / "model.so", ROOT / "examples/small_cnn"
    pair.save(path)
    old = opsmith.load(path)
    flags = ["--func-name=classify", "--weights=file", "--emit=shared", "-o", path]
    subprocess.run([find(), "compile", cnn / "model.pt2", *flags], check=True)
    opsmith.load(path).save(tmp_path / "again.so")
    [images] = load_file(cnn / "inputs.safetensors").values()
    for model in (opsmith.load(path), opsmith.load(tmp_path / "again.so")):
        assert_close([model(images)], load_file(cnn / "expected.safetensors").values())
    assert old.signature == pair.signature


def test_what_cannot_be_loaded_or_saved_is_refused(pair, pair_file, tmp_path):
    pair.save(tmp_path / "pair.so")
    whole = (tmp_path / "pair.so").read_bytes()
    (tmp_path / "short.so").write_bytes(whole[:-10])
    (tmp_path / "text.onnx").write_text("<html></html>")
    shutil.copy(shutil.which("true"), tmp_path / "true")
    for name, options, cause in [
        ("absent", {}, "absent: cannot read the file"),
        ("short.so", {}, "short.so: the library is cut short"),
        ("true", {}, "not one model that `opsmith compile"),
        ("text.onnx", {}, "text.onnx: .*HTML"),
        ("pair.so", {"quantize": "int8"}, "is compiled already"),
    ]:
        with pytest.raises(opsmith.Error, match=cause):
            opsmith.load(tmp_path / name, **options)
    with pytest.raises(opsmith.Error, match="no library may replace it"):
        pair.save(pair_file)


class Tally(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        self.total += x.mul_(2)
        return self.total.to(torch.bfloat16), torch.rand(4)


def test_sessions_writes_seeds_and_narrow_floats(tmp_path):
    program = torch.export.export(Tally(), (torch.ones(2),))
    torch.export.save(program, tmp_path / "tally.pt2")
    model = opsmith.load(tmp_path / "tally.pt2")
    first, x = model.session(), np.ones(2, "f4")
    assert first(x)[0].tolist() == [2, 2] and x.tolist() == [2, 2]
    second, tensor = first.copy(), torch.ones(2)
    assert second(tensor)[0].tolist() == [4, 4] and tensor.tolist() == [2, 2]
    model.default_session.restore(first.save())
    first.seed(5), model.seed(5)
    (total, draws), (same_total, same_draws) = first(x.copy()), model(x.copy())
    assert total.dtype.name == "bfloat16" and total.tolist() == [6, 6]
    assert np.array_equal(total, same_total) and np.array_equal(draws, same_draws)
    x.flags.writeable = False
    for frozen in (x, [1.0, 1.0]):
        with pytest.raises(opsmith.Error, match="cannot write to this memory"):
            model(frozen)


def test_the_entries_of_mlir_text():
    model = opsmith.load(ROOT / "tests/c/history.mlir", entries=["append", "total"])
    assert model.entries == ("append", "total") == tuple(model.signatures)


def test_compile_takes_dlpack_and_saves_what_load_opens(tmp_path):
    module, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    compiled = opsmith.compile(module, x)
    compiled.save(tmp_path / "linear.so")
    found = opsmith.load(tmp_path / "linear.so")(x)
    assert_close([compiled(Foreign(x.numpy())), torch.tensor(found)], [module(x)] * 2)
    with pytest.raises(opsmith.Error, match="are views"):
        opsmith.compile(lambda x: module(x).T, x).save(tmp_path / "linear.so")


def test_an_inference_session_answers_as_onnx_runtimes_does(pair_file):
    def describe(session):
        nodes = session.get_inputs() + session.get_outputs()
        return [(it.name, it.type, it.shape) for it in nodes]

    sessions = []
    for module in (onnxruntime, ort):
        options = module.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
        sessions.append(
            module.InferenceSession(
                pair_file, options, providers=["CPUExecutionProvider"]
            )
        )
    theirs, ours = sessions
    assert describe(ours) == describe(theirs)
    # In the last two, sizes of one name differ and broadcast.
    for names, rows in [(None, 4), (["most", "sum"], 4), ([], 1), (["sum"], 1)]:
        feed = {"y": noise(rows, 3), "x": noise(4, 3)}
        assert_close(ours.run(names, feed), theirs.run(names, feed))
    with pytest.raises(opsmith.Error, match="no output 'least'"):
        ours.run(["least"], feed)


def test_an_inference_session_follows_ranks_and_axes_that_the_inputs_decide():
    x = noise(2, 3)
    axes = [{"x": x, "axes": np.array([axis])} for axis in (1, 0, 1, 0)]
    for name, feeds, options in [
        ("output_rank", [{"x": x[:1]}, {"x": x}, {"x": x[:1]}], {}),
        ("axes", axes, {"inputs": axes[0]}),
    ]:
        path = ROOT / f"tests/onnx/{name}.onnx"
        ours, theirs = (
            ort.InferenceSession(path, **options),
            onnxruntime.InferenceSession(path),
        )
        for feed in feeds:
            assert_close(ours.run(None, feed), theirs.run(None, feed))


def test_the_wheel_and_the_package_alone_say_the_same():
    tomllib = pytest.importorskip("tomllib")
    files = ["pyproject.toml", "python/pyproject.toml", "Cargo.toml"]
    wheel, alone, crate = (tomllib.loads((ROOT / it).read_text()) for it in files)
    assert wheel["project"] == alone["project"]
    assert wheel["project"]["version"] == crate["workspace"]["package"]["version"]
