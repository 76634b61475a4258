"""Compares a compiled model with eager PyTorch, and finds the op where they part."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ._compiled import compile
from ._export import Model, as_arguments, as_tensors, export
from ._trees import open_dataclasses


class Mismatch(AssertionError):
    """The compiled model and eager PyTorch differ.

    `op` is the first op that does, such as `aten.add.Tensor`, and `node` is its name in the
    exported graph. Both are None if no op differs when every op's result is kept.
    """

    def __init__(
        self, message: str, op: str | None = None, node: str | None = None
    ) -> None:
        super().__init__(message)
        self.op, self.node = op, node


def _fresh(tree: Any) -> Any:
    return pytree.tree_map_only(Tensor, lambda it: it.detach().clone(), tree)


def _difference(found: Any, expected: Any, rtol: float, atol: float) -> str | None:
    if not isinstance(expected, (Tensor, float, complex)):
        return None if found == expected else f"{found!r}, but PyTorch has {expected!r}"
    found, expected = torch.as_tensor(found), torch.as_tensor(expected)
    # PyTorch compares 8-bit floats only by their bits.
    if not expected.real.is_floating_point() or expected.itemsize == 1:
        rtol = atol = 0
    try:
        torch.testing.assert_close(
            found, expected, rtol=rtol, atol=atol, equal_nan=True
        )
    except AssertionError as error:
        return str(error).split("\n\n", 1)[-1]
    return None


def _expose(
    program: torch.export.ExportedProgram,
) -> tuple[fx.GraphModule, list[fx.Node]]:
    """A copy of the program that returns what each op gives, and the op behind each result."""
    module = copy.deepcopy(program.module())
    graph, sources, copies = module.graph, [], []
    for node in list(graph.nodes):
        if node.op == "call_function" and isinstance(node.meta.get("val"), Tensor):
            # Copied at once, since a later op may write to it.
            with graph.inserting_after(node):
                copies.append(
                    graph.call_function(torch.ops.aten.clone.default, (node,))
                )
            sources.append(node)
    graph.output_node().args = (tuple(copies),)
    graph.set_codegen(fx.graph.CodeGen())
    module.recompile()
    return fx.GraphModule(module, graph), sources


def _producer(node: fx.Node) -> fx.Node:
    """The op itself, where `node` only picks one of its results."""
    while getattr(node.target, "__name__", "") == "getitem" and isinstance(
        node.args[0], fx.Node
    ):
        node = node.args[0]
    return node


def verify(
    model: Model,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    rtol: float = 1e-4,
    atol: float = 1e-4,
    dynamic_shapes: Any = None,
    **options: Any,
) -> None:
    """Raises `Mismatch` unless the compiled model gives what eager PyTorch does on these inputs.

    Floats match within `atol + rtol * abs(expected)`. Writes to inputs are compared too. Neither
    the model nor the inputs change. `options` go to `compile`.
    """
    inputs = as_tensors((as_arguments(args), dict(kwargs or {})))
    program = export(model, inputs[0], inputs[1], dynamic_shapes)
    eager = (
        program.module() if isinstance(model, torch.export.ExportedProgram) else model
    )

    def outcome(function: Any) -> list[tuple[Any, Any]]:
        own_args, own_kwargs = _fresh(inputs)
        with torch.no_grad():
            results = function(*own_args, **own_kwargs)
        tree = {
            "output": open_dataclasses(results),
            "args": own_args,
            "kwargs": own_kwargs,
        }
        return list(pytree.tree_flatten_with_path(tree)[0])

    found, expected = (
        outcome(compile(program, **options)),
        outcome(copy.deepcopy(eager)),
    )
    for (_, ours), (path, theirs) in zip(found, expected, strict=True):
        if fault := _difference(ours, theirs, rtol, atol):
            summary = f"{path[0].key}{pytree.keystr(path[1:])} differs from PyTorch's:\n{fault}"
            break
    else:
        return

    module, sources = _expose(program)
    flat = pytree.tree_leaves(inputs)
    every = compile(module, flat, **options)(*_fresh(flat))
    with torch.no_grad():
        wanted = module(*_fresh(flat))
    for source, ours, theirs in zip(sources, every, wanted, strict=True):
        if fault := _difference(ours, theirs, rtol, atol):
            node = _producer(source)
            place = "\n".join(
                (node.meta.get("stack_trace") or "").strip().splitlines()[-2:]
            )
            lines = [
                f"the first op that differs is {node.target} (`{node.name}`):",
                fault,
                place,
            ]
            raise Mismatch(
                "\n".join([*filter(None, lines), summary]), str(node.target), node.name
            )
    raise Mismatch(
        f"{summary}\nNo op differs when all are kept: the cause is fusion or export."
    )
