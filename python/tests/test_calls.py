"""Containers, size ranges, random numbers and missing weights."""

import collections
import dataclasses
import pickle

import opsmith
import pytest
import torch
from opsmith._compiled import Convention, Leaf
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.export import Dim
from torch.testing import assert_close
from torch.utils import _pytree as pytree

Pair = collections.namedtuple("Pair", ["left", "right"])


@dataclasses.dataclass(frozen=True)
class Plain:
    pair: Pair
    label: str


@dataclasses.dataclass
class Registered:
    value: torch.Tensor
    absent: None = None


torch.export.register_dataclass(Registered)


def containers(pair):
    x = pair.left + pair.right[::2]
    return collections.OrderedDict(
        plain=Plain(Pair(x + 1, [x * 2]), "name"),
        registered=Registered(x - 1),
        largest=x.max(0),
        keyed={(1, 2): x},
    )


def test_results_keep_their_classes_also_through_a_pickle():
    shapes = (Pair({0: Dim.AUTO}, {0: Dim.AUTO}),)
    example, pair = (
        Pair(torch.ones(3), torch.ones(6)),
        Pair(torch.rand(4), torch.rand(7)),
    )
    compiled = opsmith.compile(containers, (example,), dynamic_shapes=shapes)
    expected = containers(pair)
    for model in [compiled, pickle.loads(pickle.dumps(compiled))]:
        assert repr(model(pair)) == repr(expected)
    opsmith.verify(containers, (pair,))
    assert "func.func" in opsmith.export_and_import(containers, pair)


def test_a_pickle_of_version_1_still_runs():
    x = torch.rand(3)
    restore, (_, contents, _, threads) = opsmith.compile(lambda x: -x, x).__reduce__()

    # Pickle fills in an object's attributes without calling its class.
    def pickled(kind, /, **attributes):
        made = object.__new__(kind)
        vars(made).update(attributes)
        return made

    leaf = pickled(Leaf, name="x", kind="tensor", value=None)
    trees = [pytree.treespec_dumps(pytree.tree_structure(it)) for it in [((x,), {}), x]]
    convention = pickled(
        Convention,
        inputs=[leaf],
        outputs=[leaf],
        input_tree=trees[0],
        output_tree=trees[1],
    )
    model = pickle.loads(pickle.dumps(restore(1, contents, convention, threads)))
    assert_close(model(x), -x)
    with pytest.raises(opsmith.Error, match="format 3"):
        restore(3, contents, convention, threads)


def test_a_dims_own_minimum_is_enforced():
    def function(x, *, longer):
        return x.sum(0) + (2 if x.shape[0] > 1 else 3), longer * 2

    rows = Dim("rows", min=2)
    shapes = {"x": [Dim.AUTO(min=2)], "longer": {0: 2 * rows + 1}}
    example = {"longer": torch.ones(9)}
    compiled = opsmith.compile(function, torch.ones(4), example, dynamic_shapes=shapes)
    x, longer = torch.ones(2), torch.ones(5)
    for model in [compiled, pickle.loads(pickle.dumps(compiled))]:
        assert_close(model(x, longer=longer), function(x, longer=longer))
        with pytest.raises(opsmith.Error, match="`x`: .* at least 2, but is 1"):
            model(x[:1], longer=longer)
        with pytest.raises(opsmith.Error, match="rows.* at least 5, but is 3"):
            model(x, longer=longer[:3])


def test_weights_without_data_are_named():
    with FakeTensorMode():
        fake, fake_input = nn.Linear(2, 2), torch.ones(2)
    meta = nn.Linear(2, 2, device="meta")
    for model, x, cause in [
        (meta, torch.ones(2), "`weight` is on the meta device"),
        (meta, torch.ones(2, device="meta"), "`weight` is on the meta device"),
        (fake, fake_input, "`weight` is a fake tensor"),
    ]:
        for function in [opsmith.compile, opsmith.export_and_import, opsmith.verify]:
            with pytest.raises(opsmith.Error, match=cause):
                function(model, x)


def noisy(x):
    return x + torch.rand_like(x)


def test_draws_follow_pytorchs_generator():
    def twice(x):
        first = noisy(x)
        torch._dynamo.graph_break()
        return first, noisy(x)

    x = torch.zeros(8)
    pickled = pickle.dumps(opsmith.compile(noisy, x))
    replicas = [pickle.loads(pickled), pickle.loads(pickled)]
    graphs = torch.compile(twice, backend="opsmith")

    def draws(seed):
        torch.manual_seed(seed)
        results = [*graphs(x), *graphs(x), *(it(x) for it in replicas * 2)]
        return [tuple(it.tolist()) for it in results]

    first = draws(1)
    assert len({*first, *draws(2)}) == 16 and draws(1) == first


def test_a_model_that_draws_nothing_leaves_the_generator_alone():
    model, x = nn.Sequential(nn.Dropout(), nn.ReLU()).eval(), torch.ones(3)
    before = torch.get_rng_state()
    opsmith.compile(model, x)(x)
    torch.compile(model, backend="opsmith")(x)
    assert torch.equal(torch.get_rng_state(), before)
