"""Outputs and inputs that share memory, against eager PyTorch."""

import itertools
import pickle

import numpy as np
import opsmith
import pytest
import torch
from opsmith._memory import overlaps_itself
from torch import nn
from torch.export import Dim
from torch.testing import assert_close


def slices(x):
    whole = x + 1
    return whole, whole[1], whole.T, whole[:, 1::2], whole[x.shape[0] - 1 :], whole


def parts(x):
    y = (x.T * 2).relu_()
    return (
        *y.unbind(0)[:2],
        *y.chunk(2, dim=0),
        y.reshape(-1),
        y.contiguous(),
        y.float(),
    )


def inputs(x):
    x[1].mul_(3)
    return x, x[1:], x.T.detach(), x.view(-1)[2:], x[0].expand(2, -1), x + 1


def alone(x):
    return (x + 1)[:, ::2], (x + 2).T, x.T + 3, (x + 4)[0].expand(3, -1), None, 7


def late_writes(x):
    whole = x * 2
    row, copy = whole[0], whole.to(torch.float64)
    with torch.enable_grad():
        column = whole[:, 0]
    whole.add_(1)
    return row, copy, column, nn.functional.dropout(whole, training=False)


def restrided(x):
    whole = x + 1
    row = whole[0]
    whole.transpose_(0, 1).unsqueeze_(0)
    return row, whole


def only_writes(x):
    return x.add_(1)


FUNCTIONS = [slices, parts, inputs, alone, late_writes, restrided, only_writes]


def assert_shares_as_eager(compiled, function, rows):
    """A write through each result must reach what it does in eager PyTorch."""
    ours = torch.randn(rows, 4)
    theirs = ours.clone()
    found, expected = compiled(ours), function(theirs)
    assert_close(found, expected, check_stride=True)
    for mark, pair in enumerate(zip(found, expected, strict=True)):
        for result in pair:
            if isinstance(result, torch.Tensor):
                result[(0,) * result.ndim] = 100 + mark
        assert_close((found, ours), (expected, theirs))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_share_memory_as_in_eager(function):
    shapes = ({0: Dim.AUTO},)
    compiled = opsmith.compile(function, torch.ones(3, 4), dynamic_shapes=shapes)
    assert_shares_as_eager(compiled, function, 3)
    assert_shares_as_eager(pickle.loads(pickle.dumps(compiled)), function, 5)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_of_torch_compile_share_memory_as_in_eager(function):
    compiled = torch.compile(function, backend="opsmith")
    for rows in [3, 5, 6]:
        assert_shares_as_eager(compiled, function, rows)


@pytest.mark.parametrize("function", [parts, inputs])
@pytest.mark.parametrize("is_functional", [False, True])
def test_results_of_a_loaded_program_share_memory(function, is_functional, tmp_path):
    module = nn.Module()
    module.forward = function
    program = torch.export.export(module, (torch.ones(3, 4),))
    program = program.run_decompositions({}) if is_functional else program
    torch.export.save(program, tmp_path / "model.pt2")
    compiled = opsmith.compile(torch.export.load(tmp_path / "model.pt2"))
    assert_shares_as_eager(compiled, function, 3)


def test_arrays_share_memory_too():
    x = np.zeros((3, 4), np.float32)
    compiled = opsmith.compile(lambda x: (x[1], *slices(x)), x)
    row, whole, second, *_ = compiled(x)
    row[0], second[0] = 5, 6
    assert (x[1, 0], whole[1, 0]) == (5, 6)
    assert compiled(x[::-1, ::-1])[0].tolist() == [0, 0, 0, 5]


@pytest.mark.parametrize("as_given", [lambda it: it, torch.Tensor.numpy])
def test_inputs_may_interleave_but_not_overlap(as_given):
    def function(left, right):
        return left.add_(right) * 2

    compiled = opsmith.compile(function, (torch.ones(2, 3), torch.ones(2, 3)))
    for split in [
        lambda it: (it[:, :3], it[:, 3:]),
        lambda it: (it[:, 1::2], it[:, ::2]),
    ]:
        ours, theirs = torch.arange(12.0).view(2, 6), torch.arange(12.0).view(2, 6)
        found = compiled(*split(as_given(ours)))
        assert_close((torch.as_tensor(found), ours), (function(*split(theirs)), theirs))
    with pytest.raises(opsmith.Error, match="overlap"):
        compiled(as_given(ours)[:, :3], as_given(ours)[:, 2:5])
    assert_close(ours, theirs)


def test_a_written_input_may_not_overlap_itself():
    memory = torch.zeros(20)
    for compiled in [
        opsmith.compile(only_writes, torch.ones(2, 2)),
        torch.compile(only_writes, backend="opsmith"),
    ]:
        with pytest.raises(opsmith.Error, match="overlap itself"):
            compiled(memory.as_strided((2, 2), (5, 5)))
        assert not memory.any()


def test_the_overlap_test_is_exact():
    for strides in itertools.product(range(8), repeat=3):
        places = torch.arange(64).as_strided((3, 2, 3), strides)
        assert overlaps_itself(places) == (len(places.unique()) < places.numel())


@pytest.mark.parametrize("freeze", [False, True])
def test_buffers_that_share_memory_see_each_others_writes(freeze):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(6))
            self.register_buffer("row", self.total.view(2, 3)[1])
            self.register_buffer("gain", torch.full((3,), 2.0))

        def forward(self, x):
            self.total.add_(x)
            return self.row * self.gain

    eager, x = Model(), torch.arange(6.0)
    compiled = torch.compile(Model(), backend="opsmith", options={"freeze": freeze})
    for _ in range(3):
        assert_close(compiled(x), eager(x))


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("is_buffer", [False, True])
def test_sharing_is_kept_with_a_tensor_that_is_not_persistent(is_shared, is_buffer):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(6))
            rows = (self.total if is_shared else torch.zeros(6)).view(2, 3)
            self.rows = nn.Buffer(rows, persistent=False) if is_buffer else rows

        def forward(self, x):
            self.total.add_(x)
            return self.rows * torch.tensor([1.0, 2.0, 3.0])

    eager, x = Model(), torch.arange(6.0)
    compiled = opsmith.compile(Model(), (x,))
    for _ in range(3):
        assert_close(compiled(x), eager(x))
