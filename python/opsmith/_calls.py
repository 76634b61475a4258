"""Takes Python's arguments to a library's tensors, and its results back."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.utils import _pytree as pytree

from ._command import Error
from ._dlpack import describe
from ._library import InvalidArgument, State
from ._memory import Array, interleaved, is_plain, overlaps_itself
from ._tensors import Runner, describe_tensor
from ._trees import restore

if TYPE_CHECKING:
    from ._compiled import Convention, Leaf

NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Caller:
    """One entry of a library, as Python calls it."""

    def __init__(
        self,
        number: int,
        signature: dict[str, Any],
        device: torch.device,
        convention: "Convention",
    ) -> None:
        self._convention = convention
        self._input_tree = restore(convention.input_tree)
        self._output_tree = restore(convention.output_tree)
        self._keywords: list[str] = self._input_tree.children()[1].context
        results = [
            leaf
            for leaf in convention.outputs
            if leaf.kind != "constant" or type(leaf.value) in NUMBERS
        ]
        on_gpu = {at for at, leaf in enumerate(results) if leaf.is_on_gpu}
        self._runner = Runner(number, signature, device, on_gpu)

    def __call__(self, state: State, args: Any, kwargs: dict[str, Any]) -> Any:
        if kwargs.keys() == set(self._keywords):
            kwargs = {name: kwargs[name] for name in self._keywords}
        values, tree = pytree.tree_flatten((args, kwargs))
        if tree != self._input_tree:
            names = [leaf.name for leaf in self._convention.inputs]
            expected = pytree.tree_unflatten(names, self._input_tree)
            raise InvalidArgument(
                f"the arguments must be arranged as when compiled: {expected}"
            )
        values = [torch.from_dlpack(it) if _is_foreign(it) else it for it in values]
        # The library has a tensor for each constant number too, but none for None or a string.
        tensors, outputs = iter(self._run(state, values)), []
        for leaf in self._convention.outputs:
            if leaf.kind != "constant":
                tensor = next(tensors)
                outputs.append(tensor.item() if leaf.kind == "number" else tensor)
                continue
            if type(leaf.value) in NUMBERS:
                next(tensors)
            outputs.append(leaf.value)
        if next(tensors, None) is not None:
            raise Error("the compiled model has more outputs than the exported one")
        if views := self._convention.views:
            outputs = views.take(lambda at: _as_tensor(values[at]), outputs)
        arrays = [it for it in values if isinstance(it, (Tensor, np.ndarray))]
        if arrays and all(isinstance(it, np.ndarray) for it in arrays):
            outputs = [_as_array(it) for it in outputs]
        return pytree.tree_unflatten(outputs, self._output_tree)

    def _run(self, state: State, values: list[Any]) -> list[Tensor]:
        written = self._runner.signature["written"]
        given: list[Array] = []
        for leaf, value in zip(self._convention.inputs, values, strict=True):
            if leaf.kind != "constant":
                is_written = len(given) in written
                given.append(_accept(leaf, value, is_written, self._runner.device))
                _check_minimums(leaf, given[-1])
            elif type(value) is not type(leaf.value) or repr(value) != repr(leaf.value):
                raise InvalidArgument(
                    f"input `{leaf.name}`: was compiled in as {leaf.value!r}, but is {value!r}"
                )
        apart: dict[int, Any] = {
            at: it.detach().clone() if isinstance(it, Tensor) else it.copy()
            for at in interleaved(given, written)
            for it in [given[at]]
        }
        # On a GPU the library takes no strides.
        apart |= {
            at: it.detach().contiguous()
            for at, it in enumerate(given)
            if isinstance(it, Tensor) and it.is_cuda and not it.is_contiguous()
        }
        described = [_describe(apart.get(at, it)) for at, it in enumerate(given)]
        results = self._runner.run(state, described)
        for position in written:
            target = given[position]
            if position in apart:
                _copy_back(target, apart[position])
            if isinstance(target, Tensor):
                torch.autograd.graph.increment_version(target)
        return results


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, (Tensor, np.ndarray)) and hasattr(value, "__dlpack__")


def _copy_back(target: Array, values: Any) -> None:
    # `data` is free of autograd's rules, as the library's own writes are.
    if isinstance(target, Tensor):
        target.data.copy_(values)
    else:
        target[...] = values


def _as_tensor(value: Any) -> Tensor:
    """An input that results are views of. An array is copied if no tensor can stand for it."""
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad else value
    array = np.asarray(value)
    fits = all(it >= 0 and it % array.itemsize == 0 for it in array.strides)
    if not (fits and array.dtype.isnative and array.flags.writeable):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def _as_array(value: Any) -> Any:
    # NumPy has neither bfloat16 nor the 8-bit floats.
    has_array = isinstance(value, Tensor) and not (
        value.dtype == torch.bfloat16
        or (value.is_floating_point() and value.itemsize == 1)
    )
    return value.numpy(force=True) if has_array else value


def _check_minimums(leaf: "Leaf", value: Array) -> None:
    for axis, least, name in leaf.minimums:
        # The library reports a wrong rank.
        if value.ndim == 0 if axis is None else -value.ndim <= axis < value.ndim:
            found = value.item() if axis is None else value.shape[axis]
            if found < least:
                what = "its value" if axis is None else f"dimension {axis}"
                what += f" (`{name}`)" if name else ""
                raise InvalidArgument(
                    f"input `{leaf.name}`: {what} must be at least {least}, but is {found}"
                )


def _accept(leaf: "Leaf", value: Any, is_written: bool, device: torch.device) -> Array:
    """`value` as plain memory. It is copied only where no strides could describe it."""
    if leaf.kind == "number" and type(value) in NUMBERS:
        return torch.tensor(value, dtype=NUMBERS[type(value)], device="cpu")
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(value, Tensor):
        is_near = value.is_cpu or value.device == device
        if not is_plain(value) or not is_near or isinstance(value, FakeTensor):
            place = "fake" if isinstance(value, FakeTensor) else "sparse or nested"
            place = place if is_near else f"on the {value.device} device"
            wanted = "in CPU memory" + f" or on {device}" * (device.type != "cpu")
            raise InvalidArgument(
                f"input `{leaf.name}`: must be a dense tensor {wanted}, but is {place}"
            )
        plain: Array = value.resolve_conj().resolve_neg()
    elif (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "biufc"
        and value.real.itemsize <= 8
    ):
        is_odd = not value.dtype.isnative or any(
            it % value.itemsize for it in value.strides
        )
        plain = value.astype(value.dtype.newbyteorder("=")) if is_odd else value
    else:
        raise InvalidArgument(
            f"input `{leaf.name}`: must be a {leaf.kind} of numbers, not {type(value).__name__}"
        )
    is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
    if is_written and (plain is not value or is_read_only):
        raise InvalidArgument(
            f"input `{leaf.name}`: the model cannot write to this memory"
        )
    if is_written and overlaps_itself(plain):
        raise InvalidArgument(
            f"input `{leaf.name}`: is written, so must not overlap itself"
        )
    return plain


def _describe(value: Array) -> Any:
    if isinstance(value, Tensor):
        return describe_tensor(value, None if value.is_cuda else value.stride())
    strides = [stride // value.itemsize for stride in value.strides]
    return describe(value.ctypes.data, value.dtype.name, value.shape, strides)
