"""Sessions, several entries, and writes in place, beside eager PyTorch."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from subprocess import run

import opsmith
import pytest
import torch
from opsmith._command import compile_file, find
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2
from torch.testing import assert_close


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(64, 64)
        self.register_buffer("cache", torch.zeros(2, 256, 64), persistent=False)
        self.register_buffer("length", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        places = self.length + torch.arange(x.shape[0])
        for layer in range(2):
            self.cache[layer].index_copy_(0, places, self.project(x))
            x = (x @ self.cache[layer].T).softmax(-1) @ self.cache[layer]
        self.length += x.shape[0]
        return x

    def summary(self):
        return self.cache.sum(1) / self.length


@pytest.fixture(scope="module")
def decoder():
    torch.manual_seed(0)
    eager = Decoder().requires_grad_(False)
    rows = {"x": {0: Dim("rows", max=256)}}
    entries = {
        "step": opsmith.Entry(eager, torch.rand(1, 64)),
        "prefill": opsmith.Entry(eager.forward, torch.rand(5, 64), None, rows),
        "summary": opsmith.Entry(eager.summary),
    }
    return eager, opsmith.compile_entries(entries)


def test_eight_sessions_on_eight_threads_follow_eager(decoder):
    module, model = decoder

    def converse(user):
        eager, session = copy.deepcopy(module), model.session()
        prompt, *tokens = torch.rand(9 + user, 64).split([3 + user] + [1] * 6)
        assert_close(session.call("prefill", prompt), eager(prompt))
        for token in tokens:
            with pytest.raises(opsmith.Error, match="index_copy"):
                session.call("prefill", torch.rand(255, 64))
            assert_close(session(token), eager(token))
        assert_close(session.call("summary"), eager.summary())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, range(8)))
    assert module.length == 0


def test_a_session_is_copied_saved_and_reset(decoder):
    eager, model = copy.deepcopy(decoder[0]), pickle.loads(pickle.dumps(decoder[1]))
    assert model.entries == ("step", "prefill", "summary")
    first, second = torch.rand(2, 1, 64)
    expected = [eager(first), eager(second)]
    model(first)
    session, saved = model.default_session.copy(), model.default_session.save()
    del model
    gc.collect()
    session.release_workspace()
    assert_close(session(second), expected[1])
    session.reset()
    assert_close(session(first), expected[0])
    other = decoder[1].session()
    other.restore(saved)
    with pytest.raises(opsmith.Error, match="truncated"):
        other.restore(saved[:-1])
    assert_close(other(second), expected[1])


def shift(cache, x, at):
    cache[1, 1:9] = cache[1, :8].clone()


def delay(cache, x, at):
    old = cache[0, 3].clone()
    total = cache[0, :4].sum(0)
    cache[0, 3] = x[0]
    return old * 2, total + cache[0, 3]


def whole_old_value(cache, x, at):
    old = cache.clone()
    cache[0, 3] = x[0]
    return old[0, 3] - cache[0, 3]


def through_views(cache, x, at):
    cache.view(-1)[100:132] = x[0]
    cache.transpose(0, 2)[5, :4] += 1
    cache[1, 10:40:3][2].mul_(x[1])
    return cache[1, 16]


def repeated_places(cache, x, at):
    cache[0].index_add_(0, at, x)
    cache.index_fill_(1, -at, 0.5)
    cache[1, at[:1]] = x[:1] @ cache[0, :32]
    cache[1, x.argmax(1)[:1]] = x[1:2]


@pytest.mark.parametrize(
    "write", [shift, delay, whole_old_value, through_views, repeated_places]
)
def test_writes_match_eager_and_a_failure_takes_them_back(write, tmp_path):
    class Module(nn.Module):
        def forward(self, cache, x, at, last):
            return write(cache, x, at), cache[1].index_select(0, last)

    cache, x, at = torch.rand(2, 128, 32), torch.rand(3, 32), torch.tensor([7, 2, 7])
    good, bad = torch.tensor([1]), torch.tensor([128])
    program = torch.export.export(Module(), (cache.clone(), x, at, good))
    for form in [program, program.run_decompositions()]:
        model, ours, theirs = opsmith.compile(form), cache.clone(), cache.clone()
        with pytest.raises(opsmith.Error, match="index_select"):
            model(ours, x, at, bad)
        assert torch.equal(ours, cache)
        assert_close(model(ours, x, at, good)[1], Module()(theirs, x, at, good)[1])
        found, expected = model(ours, x, at, good), Module()(theirs, x, at, good)
        assert_close((found, ours), (expected, theirs))
        torch.export.save(form, tmp_path / "model.pt2")
        plan = compile_file({"forward": tmp_path / "model.pt2"}, "--emit=plan")
        is_in_place = "remember" in plan and "[2, 128, 32] as output" not in plan
        assert is_in_place or write is whole_old_value


def test_a_row_is_not_written_before_its_place_is_checked():
    def move(cache, at):
        position = at.item()
        torch._check(position >= 0)
        row = cache[position].clone()
        row[1:3] = 7.0
        few = cache[:4].clone()
        few[position] = row
        cache[0, 0] = 1.0
        return few

    cache = torch.rand(4096, 32)
    model, expected = (
        opsmith.compile(move, (cache.clone(), torch.tensor(2))),
        cache.clone(),
    )
    with pytest.raises(opsmith.Error):
        model(cache, torch.tensor(4000))
    assert_close(
        (model(cache, torch.tensor(3)), cache),
        (move(expected, torch.tensor(3)), expected),
    )


def test_an_archive_of_programs_gives_entries(tmp_path):
    shapes = {"one": (1, 4), "five": (5, 4)}
    linear = nn.Linear(4, 3)
    programs = {
        name: torch.export.export(linear, (torch.rand(shape),))
        for name, shape in shapes.items()
    }
    package_pt2(tmp_path / "both.pt2", exported_programs=programs)
    command = [find(), "compile", "both.pt2", "--emit=obj", "-o", "both.o"]
    refusal = run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "several programs (one, five); name the entry" in refusal.stderr
    run([*command, "--entry=five", "--entry=one"], cwd=tmp_path, check=True)
    inputs = [
        it for it in (tmp_path / "both.h").read_text().splitlines() if "inputs[0]" in it
    ]
    assert [it.split()[-2:] for it in inputs] == [
        ["float32[5,", "4]"],
        ["float32[1,", "4]"],
    ]
