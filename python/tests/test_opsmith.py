"""The installed package against eager PyTorch. `OPSMITH_BIN` names the command."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opsmith
import pytest
import torch
import torchvision
from torch import nn
from torch.export import Dim
from torch.testing import assert_close


class Sample(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = nn.Parameter(torch.rand(4))
        self.linear = nn.Linear(4, 5)

    def forward(self, x):
        return self.linear(x + self.shift).clamp(min=0.0, max=1.0)


BATCH = ({0: Dim("batch")},)


def test_export_and_import_writes_each_dialect():
    x = torch.randn(3, 4)
    text = opsmith.export_and_import(
        Sample(), x, output_type=opsmith.OutputType.TORCH, func_name="sample_model"
    )
    assert "func.func @sample_model(" in text and "!torch.vtensor<[3,5],f32>" in text
    text = opsmith.export_and_import(
        Sample(), x, output_type="linalg-on-tensors", dynamic_shapes=BATCH
    )
    assert "@main(" in text and "tensor<?x5xf32>" in text and "torch." not in text
    for dialect, op in [("tosa", "matmul"), ("stablehlo", "dot_general")]:
        text = opsmith.export_and_import(Sample(), x, output_type=dialect)
        assert f'"{dialect}.{op}"' in text and "torch." not in text
    legal = ["aten.linear"]
    assert "aten.linear" not in opsmith.export_and_import(Sample(), x)
    assert legal[0] in opsmith.export_and_import(Sample(), x, backend_legal_ops=legal)
    with pytest.raises(ValueError, match="output_type"):
        opsmith.export_and_import(Sample(), x, output_type="onnx")


def test_a_compiled_model_takes_torch_and_numpy_in_any_layout():
    model, x = Sample(), torch.randn(6, 4)
    compiled = opsmith.compile(model, (x,), dynamic_shapes=BATCH)
    for given in [x, x[::2], torch.randn(4, 9).T, x[:1].expand(3, 4), x[:1]]:
        assert_close(compiled(given), model(given))
    frozen = x.numpy().copy()
    frozen.flags.writeable = False
    for given in [frozen, x.numpy()[::-1], x.numpy().astype(">f4")]:
        found = compiled(given)
        assert isinstance(found, np.ndarray)
        assert_close(found, model(torch.tensor(given.tolist())).numpy())
    with ThreadPoolExecutor(8) as pool:
        batches = [torch.randn(2 + n % 7, 4) for n in range(200)]
        assert_close(list(pool.map(compiled, batches)), [model(it) for it in batches])
    kept = compiled(x)[1]
    del compiled
    gc.collect()
    assert_close(kept, model(x)[1])


def test_wrong_inputs_are_refused():
    def lookup(table, index, scale):
        return table.index_select(0, index) * scale

    table, index = torch.randn(3, 2), torch.tensor([2, 0])
    compiled = opsmith.compile(lookup, (table, index, 2))
    for args, cause in [
        ((table.double(), index, 2), "`table`: must be float32"),
        ((table.to(torch.complex64), index, 2), "`table`: must be float32"),
        ((table[:2], index, 2), r"dimension 0 must be 3, but it is float32\[2, 2\]"),
        ((table.to("meta"), index, 2), "CPU memory"),
        ((table, index + 1, 2), "index_select"),
        ((table, index, 3), "`scale`: was compiled in as 2"),
        ((table, "two", 2), "`index`: must be a tensor"),
        ((table, index), "arranged as when compiled"),
    ]:
        with pytest.raises(opsmith.Error, match=cause):
            compiled(*args)
    with pytest.raises(opsmith.Error, match="linalg_eigvals"):
        opsmith.compile(lambda x: torch.linalg.eigvals(x[:2]), table)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_tensors_and_arrays_come_and_go(dtype):
    def function(z, out):
        out.mul_(2j)
        return torch.fft.fft(z) * out, z.conj(), z.imag, torch.view_as_real(out)

    z, out = torch.randn(2, 3, 5, dtype=dtype)
    compiled = opsmith.compile(function, (z, out))
    for given in (z, z.conj(), z.T.contiguous().T):
        ours, theirs = out.clone(), out.clone()
        assert_close((compiled(given, ours), ours), (function(given, theirs), theirs))
    arrays = compiled(z.numpy(), out.clone().numpy())
    assert_close(tuple(map(torch.from_numpy, arrays)), function(z, out))


def test_nms_may_keep_one_box_or_none():
    def kept(boxes, scores):
        likely = scores > 0.5
        return torchvision.ops.nms(boxes[likely], scores[likely], 0.5)

    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 9, 9]])
    compiled = opsmith.compile(kept, (boxes, torch.ones(3)))
    for scores in torch.tensor([[0.6, 0.7, 0.8], [0.9, 0.8, 0], [0, 0, 0]]):
        assert_close(compiled(boxes, scores), kept(boxes, scores))


def test_containers_keywords_and_numbers_keep_their_places():
    def function(pair, *, gain, offset):
        a, b = pair
        return {
            "sum": a + b * gain,
            "rest": [None, 3, (a > offset).nonzero(), a.shape[0]],
        }

    a, b = torch.randn(5), torch.randn(5)
    shapes = {"pair": ({0: Dim("n")},) * 2, "gain": None, "offset": None}
    examples = {"gain": torch.tensor(2.0), "offset": torch.tensor(0.0)}
    compiled = opsmith.compile(function, ((a, a),), examples, dynamic_shapes=shapes)
    for offset in [0.0, 9.0]:
        kwargs = {"offset": torch.tensor(offset), "gain": torch.tensor(3.0)}
        assert_close(
            compiled((a[1:], b[1:]), **kwargs), function((a[1:], b[1:]), **kwargs)
        )


def test_writes_reach_the_callers_memory_and_buffers_last():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x.mul_(2)) + 0

    compiled = opsmith.compile(Counter(), torch.ones(2))
    array = np.array([1, 9, 2], np.float32)
    compiled(array[::2])
    assert compiled(array[::2]).tolist() == [6, 12] and array.tolist() == [4, 9, 8]
    array.flags.writeable = False
    with pytest.raises(opsmith.Error, match="cannot write"):
        compiled(array[::2])


def test_a_pickle_runs_in_a_process_without_the_command(tmp_path, monkeypatch):
    model, x = Sample(), torch.randn(3, 4)
    compiled = pickle.loads(pickle.dumps(opsmith.compile(model, x)))
    monkeypatch.setenv("OPSMITH_BIN", str(tmp_path / "absent"))
    script = (
        "import pickle, sys, torch; model, x, y = pickle.load(sys.stdin.buffer);"
        "torch.testing.assert_close(model(x), y)"
    )
    payload = pickle.dumps((compiled, x, model(x)))
    subprocess.run([sys.executable, "-c", script], input=payload, check=True)
    with pytest.raises(opsmith.Error, match="cannot find the command"):
        opsmith.compile(model, x)


def test_compiling_again_finds_the_cache(tmp_path):
    model = Sample()
    for _ in range(2):
        opsmith.compile(model, torch.randn(3, 4))
    kinds = sorted(path.suffix for path in (tmp_path / "cache").iterdir())
    assert kinds == [".opsmith-code", ".opsmith-entry"]
    model.shift.add_(1)
    x = torch.randn(3, 4)
    assert_close(opsmith.compile(model, x)(x), model(x))


def test_verify_names_the_first_op_that_differs():
    opsmith.verify(Sample(), (torch.randn(3, 4),))

    class Noisy(Sample):
        def forward(self, x):
            return (super().forward(x.relu_()) + torch.rand(5)).sin()

    x = -torch.ones(3, 4)
    with pytest.raises(opsmith.Mismatch, match="test_opsmith.py") as caught:
        opsmith.verify(Noisy(), x)
    assert caught.value.op == "aten.rand.default" and x.sum() == -12


@pytest.mark.parametrize("freeze", [False, True])
def test_torch_compile_follows_shapes_and_weights(freeze):
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3)).eval()
    compiled = torch.compile(model, backend="opsmith", options={"freeze": freeze})
    for batch in [2, 3, 5]:
        x = torch.randn(batch, 2, 8, 8)
        assert_close(compiled(x), model(x))
    model[0].weight.mul_(2)
    model[1].running_mean.add_(0.1)
    assert_close(compiled(x), model(x))


def test_torch_compile_keeps_aliases_and_strides_across_graph_breaks():
    def function(x, y):
        view, doubled = x[0], (y * 2).T
        torch._dynamo.graph_break()
        view.add_(doubled.sum())
        return doubled, doubled[1], y.T + 1

    x, y = torch.randn(2, 3), torch.randn(2, 3)
    ours, theirs = x.clone(), x.clone()
    found = torch.compile(function, backend="opsmith")(ours, y)
    assert_close((found, ours), (function(theirs, y), theirs), check_stride=True)
