"""What a model on a CUDA device needs besides its library."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from ctypes import c_size_t, c_void_p

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ._command import Error

aten = torch.ops.aten


def device_of(programs: Sequence[ExportedProgram]) -> torch.device | None:
    """The CUDA device that the programs' tensors are on, if any are."""
    values = [node.meta.get("val") for it in programs for node in it.graph.nodes]
    tensors = [it for it in pytree.tree_leaves(values) if isinstance(it, Tensor)]
    devices = {it.device for it in tensors if it.is_cuda}
    if len(devices) > 1:
        names = sorted(map(str, devices))
        raise Error(f"a model must be on one GPU, but has tensors on {names}")
    return next(iter(devices), None)


def flags(device: torch.device) -> list[str]:
    major, minor = torch.cuda.get_device_capability(device)
    return ["--device=cuda", f"--gpu-arch=sm_{major}{minor}"]


@contextlib.contextmanager
def current(device: torch.device | None) -> Iterator[torch.device]:
    """Makes a device, by default PyTorch's own, the one that the driver knows for this thread."""
    with torch.cuda.device(device):
        # PyTorch tells the driver only when it first has work for the device.
        torch.cuda.current_stream().synchronize()
        yield torch.device("cuda", torch.cuda.current_device())


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def take(
    data: int, dtype: torch.dtype, shape: Sequence[int], device: torch.device
) -> Tensor:
    """Moves a result from memory that a library allocated to PyTorch's."""
    with current(device):
        tensor, driver = torch.empty(shape, dtype=dtype, device=device), _driver()
        stream = torch.cuda.current_stream()
        status = math.prod(shape) and driver.cuMemcpyAsync(
            c_void_p(tensor.data_ptr()),
            c_void_p(data),
            c_size_t(tensor.nbytes),
            c_void_p(stream.cuda_stream),
        )
        stream.synchronize()
        if status := driver.cuMemFree_v2(c_void_p(data)) or status:
            raise Error(f"CUDA cannot copy a result: status {status}")
    return tensor


def _attention(node: fx.Node) -> tuple[torch._ops.OpOverload, dict[str, object]]:
    names = [argument.name for argument in node.target._schema.arguments]
    given = dict(zip(names, node.args), **node.kwargs)
    query, key = (given[name].meta["val"] for name in ("query", "key"))
    kept = ("query", "key", "value", "dropout_p", "is_causal", "scale")
    arguments = {name: given[name] for name in kept if name in given}
    return aten.scaled_dot_product_attention.default, arguments | {
        "attn_mask": given.get("attn_bias"),
        "enable_gqa": bool(query.shape[1] != key.shape[1]),
    }


def _batch_norm(node: fx.Node) -> tuple[torch._ops.OpOverload, dict[str, object]]:
    names = [argument.name for argument in aten.batch_norm.default._schema.arguments]
    return aten.batch_norm.default, dict(zip(names, [*node.args, True], strict=True))


_KERNELS = {
    aten._scaled_dot_product_cudnn_attention.default: _attention,
    aten._scaled_dot_product_efficient_attention.default: _attention,
    aten._scaled_dot_product_flash_attention.default: _attention,
    aten.cudnn_batch_norm.default: _batch_norm,
}


def restore_ops(graph: fx.GraphModule) -> None:
    """Puts back the ops for which PyTorch has chosen one of its CUDA kernels.

    Those kernels' other results are for a backward pass.
    """
    for node in list(graph.graph.nodes):
        if node.target not in _KERNELS:
            continue
        results = [user for user in node.users if user.users]
        if any(result.args[1:] != (0,) for result in results):
            continue
        op, arguments = _KERNELS[node.target](node)
        with graph.graph.inserting_before(node):
            restored = graph.graph.call_function(op, kwargs=arguments)
        for result in list(node.users):
            if result in results:
                restored.meta = result.meta | {"stack_trace": node.stack_trace}
            result.replace_all_uses_with(restored)
            graph.graph.erase_node(result)
        graph.graph.erase_node(node)
    graph.recompile()
