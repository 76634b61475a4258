"""Frozen weights and refusals under `torch.compile`."""

import warnings

import opsmith
import pytest
import torch
from opsmith import _backend
from torch import nn
from torch.testing import assert_close


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("step", torch.zeros(()))

    def forward(self, x):
        return self.linear(x) + self.step


def frozen(model):
    return torch.compile(model, backend="opsmith", options={"freeze": True})


@pytest.fixture
def compilations(monkeypatch):
    log = []

    def counted(*args, **kwargs):
        log.append(args)
        return opsmith.compile(*args, **kwargs)

    monkeypatch.setattr(_backend, "compile", counted)
    return log


CHANGES = {
    "load": lambda it: it.load_state_dict(Block().state_dict()),
    "assign": lambda it: it.load_state_dict(Block().state_dict(), assign=True),
    "data": lambda it: it.linear.weight.data[2, 3].add_(1),
    "new_data": lambda it: setattr(it.linear.bias, "data", torch.ones(4)),
    "numpy": lambda it: it.step.numpy().fill(3),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_freeze_keeps_no_stale_weight(mode, change):
    with mode():
        model, x = Block(), torch.ones(4)
        compiled = frozen(model)
        assert_close(compiled(x), model(x))
        CHANGES[change](model)
        assert_close(compiled(x), model(x))


def test_freeze_compiles_once_for_each_instance(compilations):
    models, x = [Block(), Block(), Block()], torch.ones(4)
    compiled = [frozen(model) for model in models]
    for _ in range(3):
        assert_close([it(x) for it in compiled], [it(x) for it in models])
    assert len(compilations) == 3


@pytest.mark.parametrize("in_place", [False, True])
def test_freeze_lets_go_of_a_buffer_that_keeps_changing(in_place, compilations):
    model, x = Block(), torch.ones(4)
    compiled = frozen(model)
    for _ in range(12):
        assert_close(compiled(x), model(x))
        model.step = model.step.add_(1) if in_place else model.step + 1
    assert len(compilations) <= 4


@torch.library.custom_op("opsmith_tests::unknown", mutates_args=())
def unknown(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


unknown.register_fake(torch.empty_like)


def calls_unknown(x):
    return unknown(x.add_(1)) * 2


def test_a_refusal_names_the_users_line():
    line = calls_unknown.__code__.co_firstlineno + 1
    with pytest.raises(opsmith.Error, match=f"test_backend.py:{line}"):
        torch.compile(calls_unknown, backend="opsmith", fullgraph=True)(torch.ones(3))
    with pytest.raises(opsmith.Error, match=f"test_backend.py:{line}"):
        opsmith.compile(calls_unknown, torch.ones(3))


@torch.library.custom_op("opsmith_tests::doubles", mutates_args=["x"])
def doubles(x: torch.Tensor) -> None:
    x.mul_(2)


def writes_unknown(x):
    y = x.sin()
    doubles(y)
    return y + x


def branches_to_unknown(x):
    return torch.cond(x.sum() > 0, unknown, torch.cos, [x.sin()]).exp()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: unknown(unknown(x.add_(1)).sin() + x) * len(x), "tests.unknown"),
        (lambda x: torch.linalg.eig(x.exp().diag())[0].abs() + x, "linalg_eig"),
        (writes_unknown, "tests.doubles"),
        (branches_to_unknown, "tests.unknown"),
    ],
)
def test_a_lacking_op_runs_between_compiled_parts(function, op, dynamic, compilations):
    compiled = torch.compile(function, backend="opsmith", dynamic=dynamic)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in (3, 5 if dynamic else 3):
            ours, theirs = torch.arange(float(size)), torch.arange(float(size))
            assert_close((compiled(ours), ours), (function(theirs), theirs))
    (message,) = [str(it.message) for it in caught if "opsmith lea" in str(it.message)]
    assert op in message
    assert 3 <= len(compilations) <= 4


def test_suppress_errors_leaves_a_refused_graph_to_eager(compilations):
    ours, theirs = torch.arange(3.0), torch.arange(3.0)
    options = {"target_cpu": "none"}
    compiled = torch.compile(calls_unknown, backend="opsmith", options=options)
    with torch._dynamo.config.patch(suppress_errors=True):
        for _ in range(2):
            assert_close((compiled(ours), ours), (calls_unknown(theirs), theirs))
    assert len(compilations) == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_weights_on_the_meta_device_are_named(freeze):
    model, x = Block().to("meta"), torch.ones(4, device="meta")
    with pytest.raises(opsmith.Error, match="meta device"):
        torch.compile(model, backend="opsmith", options={"freeze": freeze})(x)
