"""The backend of `torch.compile(model, backend="opsmith")`, for inference.

AOTAutograd takes care of writes and aliases, and hands over a graph of aten ops whose inputs
include the parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.export import Dim

from ._command import Error
from ._compiled import CompiledModel, compile
from ._library import InvalidArgument


def _dynamic_shape(example: Any) -> Any:
    if not isinstance(example, Tensor):
        return Dim.AUTO if isinstance(example, torch.SymInt) else None
    sizes = enumerate(example.shape)
    return {axis: Dim.AUTO for axis, size in sizes if isinstance(size, torch.SymInt)}


def _axis_order(example: Any) -> tuple[int, ...] | None:
    """The order in memory that the graph's caller expects of an output, unless it is row-major."""
    if not isinstance(example, Tensor):
        return None
    order = tuple(example.dim_order())
    return None if order == tuple(sorted(order)) else order


class _Bound(torch.nn.Module):
    """A graph with some of its inputs fixed."""

    def __init__(self, graph: fx.GraphModule, fixed: Mapping[int, Tensor]) -> None:
        super().__init__()
        self.graph_module, self.positions = graph, sorted(fixed)
        for position, tensor in fixed.items():
            self.register_buffer(f"fixed_{position}", tensor.detach())

    def forward(self, inputs: list[Any]) -> Any:
        inputs = list(inputs)
        for position in self.positions:
            inputs.insert(position, getattr(self, f"fixed_{position}"))
        return self.graph_module(*inputs)


class _Runner:
    """Compiles a graph when it is first called, and again for inputs that no version accepts."""

    def __init__(
        self, graph: fx.GraphModule, frozen: Sequence[int], options: dict[str, Any]
    ) -> None:
        self.graph, self.frozen, self.options = graph, set(frozen), options
        inputs = graph.graph.find_nodes(op="placeholder")
        self.shapes = [_dynamic_shape(node.meta.get("val")) for node in inputs]
        results: Any = graph.graph.output_node().args[0]
        self.orders = [
            _axis_order(getattr(it, "meta", {}).get("val")) for it in results
        ]
        # Held so that the addresses in `stamps` cannot be reused.
        self.fixed: dict[int, Tensor] = {}
        self.stamps: list[tuple[int, int]] = []
        self.versions: list[CompiledModel] = []

    def __call__(self, *args: Any) -> list[Any]:
        fixed = {position: args[position] for position in self.frozen}
        stamps = [
            (it.data_ptr(), 0 if it.is_inference() else it._version)
            for it in fixed.values()
        ]
        if stamps != self.stamps:
            self.fixed, self.stamps, self.versions = fixed, stamps, []
        inputs = [it for position, it in enumerate(args) if position not in self.frozen]
        return [
            it
            if order is None
            else torch.empty_permuted(it.shape, order, dtype=it.dtype).copy_(it)
            for it, order in zip(self._run(inputs), self.orders, strict=True)
        ]

    def _run(self, inputs: list[Any]) -> Any:
        for version in self.versions:
            try:
                return version(inputs)
            except InvalidArgument:
                continue
        shapes = [
            it for position, it in enumerate(self.shapes) if position not in self.frozen
        ]
        examples = [it.detach() if isinstance(it, Tensor) else it for it in inputs]
        options = {"threads": torch.get_num_threads(), **self.options}
        version = compile(
            _Bound(self.graph, self.fixed),
            (examples,),
            dynamic_shapes=(shapes,),
            **options,
        )
        results = version(inputs)
        self.versions.append(version)
        return results


def _refuse_backward(
    graph: fx.GraphModule, examples: Sequence[Any]
) -> Callable[..., Any]:
    def backward(*args: Any) -> Any:
        raise Error("the opsmith backend is for inference, and has no backward pass")

    return make_boxed_func(backward)


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `opsmith.compile`, and `freeze`.

    With `freeze`, parameters and buffers are compiled in as constants, which is faster. Changing
    one compiles the graph again, except through `.data`, which PyTorch does not record.
    """
    settings = dict(options or {})
    freezes = settings.pop("freeze", False)

    def forward(aten: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        frozen = []
        if freezes and (metadata := TracingContext.get().fw_metadata):
            infos = metadata.input_info
            frozen = [
                it for it in metadata.static_input_indices if not infos[it].mutates_data
            ]
        runner = _Runner(aten, frozen, settings)
        return make_boxed_func(runner.__call__)

    compiler = aot_autograd(fw_compiler=forward, bw_compiler=_refuse_backward)
    return compiler(graph, examples)
