"""Training under `torch.compile`, beside eager PyTorch."""

import copy
import gc
import weakref

import opsmith
import pytest
import torch
from torch import nn
from torch.export.experimental import _export_forward_backward
from torch.testing import assert_close


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()
        )
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.block(x)).mean((2, 3)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 5, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(11, 8), layer, nn.Flatten(), nn.Linear(24, 5))


def losses(model, run, x):
    optimizer, found = torch.optim.SGD(model.parameters(), 0.05, 0.9), []
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(run(x), torch.arange(len(x)))
        loss.backward()
        optimizer.step()
        found.append(loss.detach())
    return found


@pytest.mark.parametrize(
    ("make", "example"),
    [
        (Residual, lambda: torch.randn(4, 3, 14, 14)),
        (encoder, lambda: torch.randint(11, (4, 3))),
        (Recurrent, lambda: torch.randn(4, 3, 6)),
    ],
)
def test_ten_steps_give_eagers_losses_and_weights(make, example):
    torch.manual_seed(0)
    ours, x = make(), example()
    theirs = copy.deepcopy(ours)
    compiled = torch.compile(ours, backend="opsmith", fullgraph=True)
    with torch.enable_grad(), torch._dynamo.config.patch(allow_rnn=True):
        found, expected = losses(ours, compiled, x), losses(theirs, theirs, x)
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-4)


def test_gradients_follow_dynamic_sizes():
    model = Residual()
    compiled = torch.compile(model, backend="opsmith", dynamic=True)
    for x in (torch.randn(4, 3, 14, 14), torch.randn(2, 3, 19, 19)):
        with torch.enable_grad():
            found, expected = (
                torch.autograd.grad(run(x).square().sum(), list(model.parameters()))
                for run in (compiled, model)
            )
        assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_wide_layer_gets_its_gradients():
    model, x = nn.Linear(256, 272), torch.randn(2, 48, 256)
    compiled = torch.compile(model, backend="opsmith")
    with torch.enable_grad():
        found, expected = (
            torch.autograd.grad(run(x).sin().sum(), list(model.parameters()))
            for run in (compiled, model)
        )
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_dropout_has_one_mask_in_both_passes():
    with torch.enable_grad():
        x = torch.ones(200, requires_grad=True)
        y = torch.compile(nn.Dropout(0.5), backend="opsmith")(x)
        y.sum().backward()
    assert 50 < y.count_nonzero() < 150
    assert_close(x.grad, y)


def test_a_joint_graph_gives_the_loss_and_the_gradients():
    class Fit(nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh().square().mean()

    model, x = Fit(3, 2), torch.randn(4, 3)
    with torch.enable_grad():
        joint = _export_forward_backward(torch.export.export(model, (x,)))
        loss = model(x)
        expected = (loss, *torch.autograd.grad(loss, list(model.parameters())))
    assert_close(opsmith.compile(joint)(x), expected)


def test_no_result_waits_for_the_garbage_collector():
    compiled = opsmith.compile(lambda x: x + 1, torch.ones(3))
    gc.disable()
    try:
        result = weakref.ref(compiled(torch.ones(3)))
        assert result() is None
    finally:
        gc.enable()
