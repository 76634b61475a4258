"""The usual part of ONNX Runtime's interface: `from opsmith import onnxruntime as ort`."""

import enum
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._command import Error
from ._library import InvalidArgument, OtherInputs
from ._loading import LoadedModel, load
from ._signature import TensorSpec

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "SessionOptions",
    "get_available_providers",
]

_PROVIDER = "CPUExecutionProvider"
_TYPES = {"float32": "float", "float64": "double"}
# How many further compilations a session keeps.
_MOST_VARIANTS = 8

ExecutionMode = enum.Enum("ExecutionMode", "ORT_SEQUENTIAL ORT_PARALLEL")
GraphOptimizationLevel = enum.Enum(
    "GraphOptimizationLevel",
    "ORT_DISABLE_ALL ORT_ENABLE_BASIC ORT_ENABLE_EXTENDED ORT_ENABLE_LAYOUT ORT_ENABLE_ALL",
)


class SessionOptions:
    """Any attribute may be set, and only the number of threads has an effect."""

    intra_op_num_threads = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def _node(spec: TensorSpec) -> NodeArg:
    def size(it: int | str) -> int | str | None:
        if isinstance(it, int):
            return it
        # The signature tells apart the sizes that share a name, and makes up what has none.
        is_unnamed = re.search(r"\.shape\[|\.size\(|#(?!\d+\.\d)", it)
        return None if is_unnamed else re.sub(r"#\d+\.\d+", "", it)

    dtype = _TYPES.get(spec.dtype, spec.dtype.replace("_", ""))
    return NodeArg(spec.name, f"tensor({dtype})", [size(it) for it in spec.shape])


class InferenceSession:
    """Compiles an ONNX model for this CPU. Further keywords are the options of `opsmith.load`."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Any = None,
        **options: Any,
    ) -> None:
        names = [
            it if isinstance(it, str) else it[0] for it in providers or [_PROVIDER]
        ]
        if _PROVIDER not in names:
            raise Error(f"the only provider is {_PROVIDER}, and not {names}")
        if isinstance(path_or_bytes, bytes):
            self._folder = tempfile.TemporaryDirectory()
            contents, path_or_bytes = (
                path_or_bytes,
                Path(self._folder.name, "model.onnx"),
            )
            path_or_bytes.write_bytes(contents)
        threads = getattr(sess_options, "intra_op_num_threads", 0)
        self._path = Path(path_or_bytes).absolute()
        self._options = {"threads": threads, **options}
        self.model = load(self._path, **self._options)
        self._caller, self._state = self.model._arrays[0], self.model._state
        self._variants: list[LoadedModel] = []
        outputs = self.model.signature.outputs
        self._positions = {it.name: at for at, it in enumerate(outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return [_node(it) for it in self.model.signature.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node(it) for it in self.model.signature.outputs]

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[np.ndarray]:
        """The outputs of those names, or all. Every one is computed."""
        values = self._caller.arrange((), input_feed)
        try:
            results = self._caller.run(self._state, values)
        except OtherInputs:
            results = self._run_variant(values, input_feed)
        if not output_names:
            return results
        try:
            return [results[self._positions[name]] for name in output_names]
        except KeyError as name:
            raise InvalidArgument(
                f"the model has no output {name}, only {list(self._positions)}"
            ) from None

    def _run_variant(
        self, values: list[Any], input_feed: Mapping[str, Any]
    ) -> list[np.ndarray]:
        """For inputs that the first code does not serve, such as those that give another rank."""
        for model in self._variants:
            try:
                return model._arrays[0].run(model._state, values)
            except OtherInputs:
                continue
        options: dict[str, Any] = {**self._options, "inputs": input_feed}
        model = load(self._path, **options)
        self._variants = [model, *self._variants][:_MOST_VARIANTS]
        return model._arrays[0].run(model._state, values)
