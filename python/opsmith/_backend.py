"""The backend of `torch.compile(model, backend="opsmith")`.

AOTAutograd takes care of writes, aliases and gradients. It hands over a forward graph of aten ops
whose inputs include the parameters, and for training a backward one.
"""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import TracingContext
from torch.export import Dim

from . import _parts
from ._command import Error
from ._compiled import CompiledModel, compile
from ._cuda import restore_ops
from ._frozen import Frozen, Instances
from ._library import InvalidArgument
from ._memory import is_plain, overlaps_itself
from ._saved import partition
from ._views import axis_order, is_row_major

_log = logging.getLogger("opsmith")


def _dynamic_shape(example: Any) -> Any:
    if not isinstance(example, Tensor):
        return Dim.AUTO if isinstance(example, torch.SymInt) else None
    sizes = enumerate(example.shape)
    return {axis: Dim.AUTO for axis, size in sizes if isinstance(size, torch.SymInt)}


def _fill_in_lines(graph: fx.Graph) -> None:
    """Ops that AOTAutograd adds have no line of the user's, so each takes that of a neighbour."""
    for nodes in (reversed(graph.nodes), graph.nodes):
        trace = None
        for node in nodes:
            if node.op == "call_function":
                trace = node.stack_trace = node.stack_trace or trace


class _Bound(torch.nn.Module):
    """A graph with some of its inputs fixed, and some given with their axes in another order."""

    def __init__(
        self,
        graph: fx.GraphModule,
        fixed: Mapping[int, Tensor],
        orders: Mapping[int, list[int]],
    ) -> None:
        super().__init__()
        self.graph_module, self.positions, self.orders = graph, sorted(fixed), orders
        for position, tensor in fixed.items():
            self.register_buffer(f"fixed_{position}", tensor)

    def forward(self, inputs: list[Any]) -> Any:
        inputs = list(inputs)
        for position in self.positions:
            inputs.insert(position, getattr(self, f"fixed_{position}"))
        for position, order in self.orders.items():
            if position not in self.positions:
                inverse = [order.index(axis) for axis in range(len(order))]
                inputs[position] = inputs[position].permute(inverse)
        # So that each op keeps the user's line, and a refusal names that.
        with fx.traceback.preserve_node_meta():
            return fx.Interpreter(self.graph_module).run(*inputs)


@dataclass
class _Settings:
    """What the graphs of one traced function share."""

    options: dict[str, Any]
    may_split: bool
    # The ops that a warning has named.
    reported: set[str] = field(default_factory=set)


class _Runner:
    """Compiles a graph when it is first called, and again for inputs that no version accepts."""

    def __init__(
        self,
        graph: fx.GraphModule,
        frozen: Sequence[int],
        written: Sequence[int],
        settings: _Settings,
    ) -> None:
        self.graph, self.settings = graph, settings
        self.frozen, self.written = frozen, written
        inputs = [it.meta.get("val") for it in graph.graph.find_nodes(op="placeholder")]
        # A library would copy an input whose axes are not in the order of its memory.
        self.orders = {
            at: axis_order(it)
            for at, it in enumerate(inputs)
            if is_plain(it) and not is_row_major(it)
        }
        self.shapes = [_dynamic_shape(it) for it in self._reordered(inputs)]
        restore_ops(graph)
        _fill_in_lines(graph.graph)
        self.instances = Instances(frozen)
        # What runs instead, once the graph has been refused.
        self.substitute: fx.GraphModule | None = None

    def _reordered(self, inputs: Sequence[Any]) -> list[Any]:
        reordered = list(inputs)
        for position, order in self.orders.items():
            reordered[position] = inputs[position].permute(order)
        return reordered

    def __call__(self, *args: Any) -> Any:
        # The graph only computes their new values, which PyTorch then copies over them.
        for tensor in (args[position] for position in self.written):
            if is_plain(tensor) and overlaps_itself(tensor):
                raise InvalidArgument(
                    f"an input of shape {list(tensor.shape)} and strides "
                    f"{list(tensor.stride())} is written, so must not overlap itself"
                )
        if self.substitute is not None:
            return self.substitute(*args)
        frozen = self.instances.find(args)
        given = enumerate(self._reordered(args))
        inputs = [it for at, it in given if at not in frozen.values]
        for version in frozen.versions:
            try:
                return version(inputs)
            except InvalidArgument:
                continue
        try:
            if compiled := self._compile(frozen, inputs):
                results = compiled(inputs)
                frozen.versions.append(compiled)
                return results
        except Exception as error:
            # Dynamo applies this setting only to what fails before the first call.
            if not torch._dynamo.config.suppress_errors:
                raise
            results = self.graph(*args)
            _log.warning("opsmith leaves a graph to eager PyTorch: %s", error)
            self.substitute = self.graph
            return results
        return self(*args)

    def _compile(self, frozen: Frozen, inputs: list[Any]) -> CompiledModel | None:
        """None if the graph has been split instead."""
        if any(isinstance(it, Tensor) and it.is_meta for it in inputs):
            raise Error("a weight or an input is on the meta device, so it has no data")
        shapes = [it for at, it in enumerate(self.shapes) if at not in frozen.values]
        examples = [it.detach() if isinstance(it, Tensor) else it for it in inputs]
        options = {"threads": torch.get_num_threads(), **self.settings.options}
        model = _Bound(self.graph, frozen.values, self.orders)
        try:
            return compile(model, (examples,), dynamic_shapes=(shapes,), **options)
        except Error as error:
            eager = _parts.refused(self.graph, str(error))
            if not eager or not self.settings.may_split:
                raise
            cause = str(error).partition("\n")[0]
        if names := sorted(set(eager.values()) - self.settings.reported):
            self.settings.reported.update(names)
            warnings.warn(
                f"opsmith leaves {', '.join(names)} to eager PyTorch: {cause}",
                stacklevel=1,
            )
        self.substitute = _parts.split(self.graph, eager, self._part)
        self.instances = Instances(())
        return None

    def _part(self, graph: fx.GraphModule, origins: Sequence[int | None]) -> "_Runner":
        frozen = [at for at, it in enumerate(origins) if it in self.frozen]
        return _Runner(graph, frozen, (), self.settings)


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `opsmith.compile`, and `freeze`.

    With `freeze`, parameters and buffers are compiled in as constants, which are folded and
    packed. Each call checks them, and changing one compiles the graph again.
    """
    given = dict(options or {})
    freezes = given.pop("freeze", False)
    is_whole = (
        torch.compiler.is_compiling() and InstructionTranslator.current_tx().one_graph
    )
    settings = _Settings(given, may_split=not is_whole)

    def forward(aten: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        frozen, written = [], []
        if metadata := TracingContext.get().fw_metadata:
            written = [
                at for at, it in enumerate(metadata.input_info) if it.mutates_data
            ]
            static = metadata.static_input_indices if freezes else []
            frozen = [at for at in static if at not in written and is_plain(inputs[at])]
        runner = _Runner(aten, frozen, written, settings)
        return make_boxed_func(runner.__call__)

    def backward(aten: fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(_Runner(aten, (), (), settings).__call__)

    compiler = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        partition_fn=partition,
    )
    # PyTorch cannot trace the backward pass of oneDNN's LSTM.
    onednn: Any = torch.backends.mkldnn
    was_enabled, onednn.enabled = onednn.enabled, False
    try:
        return compiler(graph, examples)
    finally:
        onednn.enabled = was_enabled
