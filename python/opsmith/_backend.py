"""The backend of `torch.compile(model, backend="opsmith")`, for inference.

AOTAutograd takes care of writes and aliases, and hands over a graph of aten ops whose inputs
include the parameters.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.export import Dim

from ._command import Error
from ._compiled import compile
from ._cuda import restore_ops
from ._frozen import Frozen, Instances
from ._library import InvalidArgument
from ._memory import is_plain, overlaps_itself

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
    """A graph with some of its inputs fixed."""

    def __init__(self, graph: fx.GraphModule, fixed: Mapping[int, Tensor]) -> None:
        super().__init__()
        self.graph_module, self.positions = graph, sorted(fixed)
        for position, tensor in fixed.items():
            self.register_buffer(f"fixed_{position}", tensor)

    def forward(self, inputs: list[Any]) -> Any:
        inputs = list(inputs)
        for position in self.positions:
            inputs.insert(position, getattr(self, f"fixed_{position}"))
        # So that each op keeps the user's line, and a refusal names that.
        with fx.traceback.preserve_node_meta():
            return fx.Interpreter(self.graph_module).run(*inputs)


class _Runner:
    """Compiles a graph when it is first called, and again for inputs that no version accepts."""

    def __init__(
        self,
        graph: fx.GraphModule,
        frozen: Sequence[int],
        written: Sequence[int],
        options: dict[str, Any],
    ) -> None:
        self.graph, self.written, self.options = graph, written, options
        inputs = graph.graph.find_nodes(op="placeholder")
        self.shapes = [_dynamic_shape(node.meta.get("val")) for node in inputs]
        restore_ops(graph)
        _fill_in_lines(graph.graph)
        self.instances = Instances(frozen)
        self.is_refused = False

    def __call__(self, *args: Any) -> Any:
        # The graph only computes their new values, which PyTorch then copies over them.
        for tensor in (args[position] for position in self.written):
            if is_plain(tensor) and overlaps_itself(tensor):
                raise InvalidArgument(
                    f"an input of shape {list(tensor.shape)} and strides "
                    f"{list(tensor.stride())} is written, so must not overlap itself"
                )
        if self.is_refused:
            return self.graph(*args)
        frozen = self.instances.find(args)
        inputs = [it for at, it in enumerate(args) if at not in frozen.values]
        for version in frozen.versions:
            try:
                return version(inputs)
            except InvalidArgument:
                continue
        try:
            return self._compile_and_run(frozen, inputs)
        except Exception as error:
            # Dynamo applies this setting only to what fails before the first call.
            if not torch._dynamo.config.suppress_errors:
                raise
            cause = str(error)
        results = self.graph(*args)
        _log.warning("opsmith leaves a graph to eager PyTorch: %s", cause)
        self.is_refused = True
        return results

    def _compile_and_run(self, frozen: Frozen, inputs: list[Any]) -> Any:
        if any(isinstance(it, Tensor) and it.is_meta for it in inputs):
            raise Error("a weight or an input is on the meta device, so it has no data")
        shapes = [it for at, it in enumerate(self.shapes) if at not in frozen.values]
        examples = [it.detach() if isinstance(it, Tensor) else it for it in inputs]
        options = {"threads": torch.get_num_threads(), **self.options}
        version = compile(
            _Bound(self.graph, frozen.values),
            (examples,),
            dynamic_shapes=(shapes,),
            **options,
        )
        results = version(inputs)
        frozen.versions.append(version)
        return results


def _refuse_backward(
    graph: fx.GraphModule, examples: Sequence[Any]
) -> Callable[..., Any]:
    def backward(*args: Any) -> Any:
        if torch._dynamo.config.suppress_errors:
            return graph(*args)
        raise Error("the opsmith backend is for inference, and has no backward pass")

    return make_boxed_func(backward)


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
    settings = dict(options or {})
    freezes = settings.pop("freeze", False)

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

    compiler = aot_autograd(fw_compiler=forward, bw_compiler=_refuse_backward)
    return compiler(graph, examples)
