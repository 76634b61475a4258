"""Divides a training step into its two passes, and lays out what one saves for the other."""

from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch import Tensor, fx

from ._views import is_row_major

aten = torch.ops.aten


def _image(node: Any) -> str | None:
    """The shape of a row-major batch of images, as text, since sizes may be symbols."""
    value = node.meta.get("val") if isinstance(node, fx.Node) else None
    if isinstance(value, Tensor) and value.ndim == 4 and is_row_major(value):
        return str(value.shape)
    return None


def _copy(graph: fx.Graph, node: fx.Node, layout: torch.memory_format) -> fx.Node:
    copy = graph.call_function(aten.clone.default, (node,), {"memory_format": layout})
    copy.meta["val"] = node.meta["val"].clone(memory_format=layout)
    return copy


def partition(
    joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The activations of convolutions are saved channels-last, as both passes compute them."""
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
    )
    convolutions = forward.graph.find_nodes(
        op="call_function", target=aten.convolution.default
    )
    shapes = {_image(it) for node in convolutions for it in (node, node.args[0])} - {
        None
    }
    taken = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    output = forward.graph.output_node()
    returned: Any = output.args[0]
    results = list(returned)
    for position, node in list(enumerate(results))[num_fwd_outputs:]:
        if (
            _image(node) not in shapes
            or node.op == "placeholder"
            or node.name not in taken
        ):
            continue
        with forward.graph.inserting_before(output):
            results[position] = _copy(forward.graph, node, torch.channels_last)
        saved, users = taken[node.name], list(taken[node.name].users)
        saved.meta["val"] = results[position].meta["val"]
        # The graph's views assume the strides that it was traced with. The copy is never made.
        with backward.graph.inserting_after([*taken.values()][-1]):
            restored = _copy(backward.graph, saved, torch.contiguous_format)
        for user in users:
            user.replace_input_with(saved, restored)
    output.args = (tuple(results),)
    forward.recompile()
    backward.recompile()
    return forward, backward
