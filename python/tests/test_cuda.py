"""Models on a CUDA device. These need one, so the GPU check's archive runs them too."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import opsmith
import pytest
import torch
from opsmith._backend import backend
from torch import nn
from torch.export import Dim
from torch.nn import functional

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)


@pytest.fixture(autouse=True)
def plain_float32():
    torch.backends.cudnn.allow_tf32 = False
    torch.compiler.reset()
    with torch.no_grad():
        yield


def noise(*shape):
    return torch.randn(shape, device="cuda")


def layers():
    return nn.Sequential(
        nn.Linear(32, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 8)
    ).cuda()


def test_a_model_follows_its_tensors():
    model, x = layers(), noise(16, 32)
    compiled = opsmith.compile(model, x)
    misaligned = noise(16 * 32 + 1)[1:].view(16, 32)
    for given in [x, noise(32, 16).T, misaligned, x.cpu(), x, x, x]:
        assert_close(compiled(given), model(given.cuda()))
    assert_close(pickle.loads(pickle.dumps(compiled))(x), model(x))


def test_a_model_on_the_cpu_refuses_a_tensor_on_the_gpu():
    compiled = opsmith.compile(torch.relu, torch.randn(3))
    with pytest.raises(opsmith.InvalidArgument, match="on the cuda:0 device"):
        compiled(noise(3))


def test_each_result_is_where_eager_has_it():
    def function(x):
        return x + 1, (x * 2).cpu(), x[x > 0], x.shape[0]

    compiled = opsmith.compile(function, noise(50))
    for shift in [0, -9, 9, 0]:
        x = noise(50) + shift
        assert_close(compiled(x), function(x))


def test_dynamic_sizes_grow_and_shrink():
    model = layers()
    compiled = opsmith.compile(model, noise(4, 32), dynamic_shapes=({0: Dim("rows")},))
    inputs = [noise(rows, 32) for rows in [4, 5, 6, 7, 1000, 2, 3000, 3000]]
    # Earlier results must outlast later calls.
    assert_close([compiled(x) for x in inputs], [model(x) for x in inputs])


def test_work_is_ordered_on_the_callers_stream():
    model = layers()
    compiled = opsmith.compile(model, noise(64, 32))

    def work(_):
        with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(10):
                x = torch.zeros(64, 32, device="cuda")
                torch.cuda._sleep(2_000_000)
                x.normal_()
                assert_close(compiled(x), model(x))

    torch.cuda.synchronize()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(8, 4))

    def forward(self, at, row, total):
        total.add_(row[0])
        return self.rows.index_add_(0, at, row).sum(0)


def test_sessions_keep_their_state_and_a_failed_call_changes_nothing():
    def arguments(at, total):
        return torch.tensor([at], device="cuda"), torch.ones(1, 4, device="cuda"), total

    total = torch.zeros(4, 2, device="cuda")[:, 0]
    compiled = opsmith.compile(History().cuda(), arguments(0, total.clone()))
    first, second = compiled.session(), compiled.session()
    assert [first(*arguments(at, total))[0].item() for at in range(4)] == [1, 2, 3, 4]
    with pytest.raises(opsmith.Error, match="out of range"):
        first(*arguments(8, total))
    assert total.tolist() == [4] * 4
    assert second(*arguments(0, total))[0].item() == 1
    second.restore(first.save())
    for session in [first.copy(), second, first]:
        assert session(*arguments(7, total))[0].item() == 5
    first.reset()
    assert first(*arguments(7, total))[0].item() == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_torch_compile_runs_convolutions(freeze):
    stack = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3)]
    model, x = nn.Sequential(*stack).cuda().eval(), noise(2, 3, 20, 20)
    compiled = torch.compile(model, backend=backend, options={"freeze": freeze})
    for _ in range(2):
        assert_close(compiled(x), model(x))
        model[0].weight.mul_(2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("is_causal", [False, True])
def test_torch_compile_runs_attention(dtype, is_causal):
    def function(x, mask):
        heads = x.unflatten(2, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(
            *heads, mask, is_causal=is_causal
        )
        return mixed.transpose(1, 2).flatten(2)

    x, mask = noise(2, 50, 384).to(dtype), None if is_causal else noise(50, 50) > -1
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    tolerance = 1e-4 if dtype == torch.float32 else 4e-3
    assert_close(compiled(x, mask), function(x, mask), rtol=tolerance, atol=tolerance)
