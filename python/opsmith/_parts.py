"""Cuts a graph around the ops that opsmith refuses, which eager PyTorch then runs."""

import itertools
import operator
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch import fx

# Takes a part, and the position that each of its inputs has among the whole graph's, if any.
Compiler = Callable[[fx.GraphModule, Sequence[int | None]], Callable[..., Any]]


def _name(op: Any) -> str:
    return str(op).removesuffix(".default")


def _ops(module: fx.GraphModule, node: fx.Node) -> Iterator[str]:
    """The op that `node` calls, and those of its branches or its body."""
    if isinstance(node.target, torch._ops.OperatorBase):
        yield _name(node.target)
    for operand in node.all_input_nodes:
        if operand.op == "get_attr":
            body = operator.attrgetter(str(operand.target))(module)
            if isinstance(body, fx.GraphModule):
                for inner in body.graph.nodes:
                    yield from _ops(body, inner)


def refused(module: fx.GraphModule, message: str) -> dict[fx.Node, str]:
    """The nodes with an op that a refusal names, and what the user calls each."""
    words = re.findall(r"[\w.]+", message.partition("\n")[0])
    named = {_name(it).rpartition("higher_order.")[2] for it in words}
    found = {}
    for node in module.graph.nodes:
        if op := next((it for it in _ops(module, node) if it in named), None):
            # An op that writes to its operands is the first argument of PyTorch's wrapper.
            wraps = node.args and isinstance(node.args[0], torch._ops.OpOverload)
            found[node] = _name(node.args[0]) if wraps else op
    return found


def _extract(
    module: fx.GraphModule, nodes: Sequence[fx.Node]
) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """A graph of `nodes` alone, what it takes from the rest, and what it gives them."""
    graph, own = fx.Graph(), set(nodes)
    read = dict.fromkeys(it for node in nodes for it in node.all_input_nodes)
    inputs = [it for it in read if it not in own and it.op != "get_attr"]
    copies = {it: graph.placeholder(it.name) for it in inputs}
    for node, copy in copies.items():
        copy.meta["val"] = node.meta.get("val")
    for node in [*(it for it in read if it.op == "get_attr"), *nodes]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    outputs = [it for it in nodes if not own.issuperset(it.users)]
    graph.output([copies[it] for it in outputs])
    return fx.GraphModule(module, graph), inputs, outputs


def _function(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """A graph calls only what has a name."""

    def part(*args: Any) -> Any:
        return compiled(*args)

    return part


def split(
    module: fx.GraphModule, eager: Collection[fx.Node], compiler: Compiler
) -> fx.GraphModule:
    """The graph with a compiled call for each run of nodes between those of `eager`."""
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    positions = {
        it: at for at, it in enumerate(module.graph.find_nodes(op="placeholder"))
    }

    def stays(node: fx.Node) -> bool:
        if node.target is operator.getitem:
            return stays(node.all_input_nodes[0])
        return node.op != "call_function" or node in eager

    # Constants go first, so that they divide no run.
    nodes = sorted(
        module.graph.nodes, key=lambda it: it.op not in ("placeholder", "get_attr")
    )
    for is_kept, run in itertools.groupby(nodes, stays):
        if is_kept:
            for node in run:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue
        part, inputs, outputs = _extract(module, list(run))
        compiled = compiler(part, [positions.get(it) for it in inputs])
        call = graph.call_function(
            _function(compiled), tuple(copies[it] for it in inputs)
        )
        for position, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (call, position))
    return fx.GraphModule(module, graph)
