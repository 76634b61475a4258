"""Gives outputs the memory sharing and the strides that they have in eager PyTorch.

A library returns each output as dense memory of its own. So where that would show, it returns
the tensor that was allocated instead, and PyTorch takes the views of it again after each call.
"""

import contextlib
import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export import graph_signature as specs
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

_ARGUMENTS = {
    torch.SymInt: specs.SymIntArgument,
    torch.SymFloat: specs.SymFloatArgument,
    torch.SymBool: specs.SymBoolArgument,
    int: specs.SymIntArgument,
    float: specs.SymFloatArgument,
    bool: specs.SymBoolArgument,
}


@dataclass(frozen=True)
class Reference:
    """One of the call's flattened inputs, of the library's outputs, or of the steps' results."""

    source: Literal["input", "output", "step"]
    position: int


@dataclass(frozen=True)
class Step:
    # An aten op such as `slice.Tensor`, or `getitem`.
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Views:
    """How the model's results are made from the inputs and the library's outputs."""

    steps: list[Step]
    # References, and constants as they are.
    results: list[Any]

    def are_outputs(self) -> bool:
        """Whether the results are just the library's outputs, and constants."""
        found = [it for it in self.results if isinstance(it, Reference)]
        return found == [Reference("output", at) for at in range(len(found))]

    def take(self, given: Callable[[int], Any], outputs: Sequence[Any]) -> list[Any]:
        taken: list[Any] = []

        def find(reference: Reference) -> Any:
            if reference.source == "input":
                return given(reference.position)
            return (taken if reference.source == "step" else outputs)[
                reference.position
            ]

        for step in self.steps:
            kwargs = {name: _resolve(it, find) for name, it in step.kwargs.items()}
            taken.append(_function(step.op)(*_resolve(step.args, find), **kwargs))
        return _resolve(self.results, find)


# As a closure it would be a cycle that keeps the outputs, and autograd would copy each gradient.
def _resolve(argument: Any, find: Callable[[Reference], Any]) -> Any:
    if isinstance(argument, (list, tuple)):
        return [_resolve(it, find) for it in argument]
    return find(argument) if isinstance(argument, Reference) else argument


@functools.cache
def _function(op: str) -> Callable[..., Any]:
    return operator.getitem if op == "getitem" else operator.attrgetter(op)(aten)


def _value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, fx.Node) else node


def _shares(one: Any, other: Any) -> bool:
    is_dense = (
        isinstance(it, Tensor) and it.layout == torch.strided for it in (one, other)
    )
    return all(is_dense) and one.untyped_storage() is other.untyped_storage()


def _changes_strides(node: fx.Node) -> bool:
    return torch.Tag.inplace_view in getattr(node.target, "tags", ())


def _written(node: fx.Node) -> fx.Node | None:
    """The operand that an in-place or `out=` op gives back as `node`."""
    call, index = node.args if node.target is operator.getitem else (node, 0)
    schema = getattr(getattr(call, "target", None), "_schema", None)
    if schema is None or not isinstance(index, int) or index >= len(schema.returns):
        return None
    result = schema.returns[index].alias_info
    if result is None or not result.is_write or not isinstance(call, fx.Node):
        return None
    operands = dict(zip((it.name for it in schema.arguments), call.args)) | call.kwargs
    for it in schema.arguments:
        if it.alias_info and it.alias_info.before_set == result.before_set:
            operand = operands.get(it.name)
            return operand if isinstance(operand, fx.Node) else None
    return None


def _source(node: fx.Node) -> fx.Node | None:
    """The operand whose memory `node` shares, if any."""
    call: Any = node.args[0] if node.target is operator.getitem else node
    op, value = call.target, _value(node)
    if getattr(op, "namespace", None) != "aten" or not isinstance(value, Tensor):
        return None
    if operand := _written(node):
        # These give a tensor other memory, and are no views.
        is_moved = op.overloadpacket in (aten.set_, aten.resize_, aten.resize_as_)
        return None if is_moved else operand

    def sharer(result: Any) -> fx.Node | None:
        operands = call.all_input_nodes
        return next((it for it in operands if _shares(result, _value(it))), None)

    if operand := sharer(value):
        return operand
    may_share = any(it.alias_info for it in op._schema.returns)
    if not may_share and torch.Tag.maybe_aliasing_or_mutating not in op.tags:
        return None
    # A program that was loaded from a file has forgotten which of its fake tensors share memory.
    args, kwargs = fx.map_arg((call.args, call.kwargs), _value)
    sizes = getattr(getattr(value, "fake_mode", None), "shape_env", None)
    with sizes.suppress_guards() if sizes else contextlib.nullcontext():
        try:
            result = op(*args, **kwargs)
        except RuntimeError:
            # It asked about a size that depends on data. Only a view op is sure to share.
            is_composite = op.has_kernel_for_dispatch_key(
                torch._C.DispatchKey.CompositeImplicitAutograd
            )
            return None if is_composite else call.args[0]
    return sharer(result if call is node else result[node.args[1]])


def is_row_major(value: Tensor) -> bool:
    expected: Any = 1
    for size, stride in zip(value.shape[::-1], value.stride()[::-1], strict=True):
        if not statically_known_true(size == 1):
            if not statically_known_true(stride == expected):
                return False
            expected = expected * size
    return True


def axis_order(value: Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost."""

    def typical(number: Any) -> int:
        if isinstance(number, int):
            return number
        if number.node.hint is not None:
            return int(number.node.hint)
        formula = number.node.expr
        return int(formula.subs(dict.fromkeys(formula.free_symbols, 64)))

    # An axis of size 1 has the stride of the next one out.
    keys = [(typical(a), typical(b)) for a, b in zip(value.stride(), value.shape)]
    return sorted(range(value.ndim), key=keys.__getitem__, reverse=True)


def _flat_copy(module: fx.GraphModule) -> fx.Graph:
    """The graph with its `no_grad` blocks inlined, since views may be taken inside them."""
    graph = fx.Graph()

    def add(module: Any, copies: dict[fx.Node, Any]) -> Any:
        for node in module.graph.nodes:
            if node in copies:
                continue
            args: Any = fx.map_arg(node.args, copies.__getitem__)
            if node.op == "output":
                return args[0]
            if getattr(node.target, "__name__", "") == "wrap_with_set_grad_enabled":
                block = module.get_submodule(node.args[1].target)
                operands = block.graph.find_nodes(op="placeholder")
                copies[node] = add(block, dict(zip(operands, args[2:], strict=True)))
                graph.erase_node(args[1])
            elif node.target is operator.getitem and not isinstance(args[0], fx.Node):
                copies[node] = args[0][args[1]]
            else:
                copies[node] = made = graph.node_copy(node, copies.__getitem__)
                if node.op == "placeholder":
                    # A graph avoids names such as `input`, but the signature has them.
                    made.name = node.name
                elif node.op == "get_attr":
                    made.target = paths[module] + node.target
        raise AssertionError("a graph has an output")

    paths = {it: f"{name}." if name else "" for name, it in module.named_modules()}
    graph.output(tuple(add(module, {})))
    return graph


class _Planner:
    def __init__(self, graph: fx.Graph, inputs: dict[fx.Node, int]) -> None:
        self.graph, self.inputs = graph, inputs
        self.source = functools.cache(_source)
        self.is_restrided = any(map(_changes_strides, graph.nodes))
        self.steps: list[Step] = []
        self.outputs: list[Any] = []
        self.references: dict[Any, Reference] = {}
        self.roots: dict[fx.Node, fx.Node] = {}

    def root(self, node: fx.Node) -> fx.Node:
        """The input, or the op that allocated the memory."""
        path = []
        while node not in self.roots:
            path.append(node)
            source = None if node in self.inputs else self.source(node)
            if source is None:
                self.roots[node] = node
            else:
                node = source
        self.roots.update(dict.fromkeys(path, self.roots[node]))
        return self.roots[node]

    def output(self, node: Any) -> Reference:
        self.outputs.append(node)
        return Reference("output", len(self.outputs) - 1)

    def step(self, op: str, args: Any, kwargs: Any) -> Reference:
        self.steps.append(Step(op, tuple(args), dict(kwargs)))
        return Reference("step", len(self.steps) - 1)

    def allocation(self, node: fx.Node) -> Reference:
        """Has the library return the elements of `node` in the order of eager's memory."""
        value = _value(node)
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            return self.output(node)
        order = axis_order(value)
        is_plain = order == sorted(order)
        if is_plain and not self.is_restrided:
            return self.output(node)
        # Taken at once if an op such as `transpose_` may later change what `node` stands for.
        place = node.next if self.is_restrided else self.graph.output_node()
        while place.op == "placeholder":
            place = place.next
        with self.graph.inserting_before(place):
            stored = self.graph.call_function(aten.permute.default, (node, order))
        stored.meta["val"] = value.permute(order)
        output = self.output(stored)
        inverse = [order.index(axis) for axis in range(len(order))]
        return output if is_plain else self.step("permute", (output, inverse), {})

    def replay(self, wanted: Sequence[fx.Node]) -> None:
        """Gives each of `wanted` a reference, by way of every view between it and its root."""
        needed, views = set(wanted), set()
        for node in reversed(self.graph.nodes):
            if node not in needed or node in self.inputs:
                continue
            if node in views or self.source(node):
                views.add(node)
                operand = None if _changes_strides(node) else _written(node)
                needed.update([operand] if operand else node.all_input_nodes)
                if node.target is operator.getitem and not operand:
                    views.update(node.all_input_nodes)
        for node in [it for it in self.graph.nodes if it in needed]:
            if node in self.inputs:
                self.references[node] = Reference("input", self.inputs[node])
            else:
                take = self.view if node in views else self.allocation
                self.references[node] = take(node)

    def view(self, node: fx.Node) -> Reference:
        op = str(node.target).removeprefix("aten.")
        if node.target is operator.getitem:
            op = "getitem"
        if _changes_strides(node):
            op = op.partition("_.")[0]
        elif operand := _written(node):
            return self.references[operand]
        # The same where a view exists, and an input may have other strides than its example had.
        op = {"view.default": "reshape", "view_as.default": "reshape_as"}.get(op, op)

        def plain(argument: Any) -> Any:
            if isinstance(argument, (list, tuple)):
                return [plain(it) for it in argument]
            is_node = isinstance(argument, fx.Node)
            return self.references[argument] if is_node else argument

        kwargs = {name: plain(it) for name, it in node.kwargs.items()}
        return self.step(op, plain(node.args), kwargs)

    def plan(self, results: Sequence[Any]) -> Views:
        groups: dict[fx.Node, list[fx.Node]] = {}
        for node in results:
            if isinstance(_value(node), Tensor):
                groups.setdefault(self.root(node), []).append(node)
        self.replay(
            [
                node
                for root, group in groups.items()
                for node in group
                if len(group) > 1
                or root in self.inputs
                or _value(node).layout != torch.strided
                or not is_row_major(_value(node))
            ]
        )
        references = [
            (self.references.get(it) or self.output(it))
            if isinstance(it, fx.Node)
            else it
            for it in results
        ]
        return Views(self.steps, references)


def _describe(result: Any) -> Any:
    if not isinstance(result, fx.Node):
        return specs.ConstantArgument("", result)
    return _ARGUMENTS.get(type(_value(result)), specs.TensorArgument)(result.name)


def split_views(program: ExportedProgram) -> tuple[ExportedProgram, Views]:
    """The program for the library, and how the results of `program` follow from its outputs."""
    graph, signature = _flat_copy(program.graph_module), program.graph_signature
    placeholders = zip(graph.find_nodes(op="placeholder"), signature.input_specs)
    given = [node for node, spec in placeholders if spec.kind == InputKind.USER_INPUT]
    positions = {node.name: position for position, node in enumerate(given)}
    inputs = {it: positions[it.name] for it in given if isinstance(_value(it), Tensor)}
    returned: Any = graph.output_node().args[0]
    results, others = [], []
    for node, spec in zip(returned, signature.output_specs, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(node)
        else:
            others.append((node, dataclasses.replace(spec, arg=_describe(node))))
    # In a functional program, the new value of an input stands for that input.
    for node, spec in others:
        if spec.kind == OutputKind.USER_INPUT_MUTATION and spec.target is not None:
            inputs.setdefault(node, positions[spec.target])

    planner = _Planner(graph, inputs)
    views = planner.plan(results)
    outputs = others + [
        (it, OutputSpec(OutputKind.USER_OUTPUT, _describe(it), None))
        for it in planner.outputs
    ]
    graph.output_node().args = (tuple(node for node, _ in outputs),)
    split = copy.copy(program)
    split._graph_module = fx.GraphModule(program.graph_module, graph)
    split._graph_module.meta.update(program.graph_module.meta)
    split._graph_signature = dataclasses.replace(
        signature, output_specs=[spec for _, spec in outputs]
    )
    return split, views
