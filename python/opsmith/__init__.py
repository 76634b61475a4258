"""Compiles PyTorch and ONNX models to native code, through the `opsmith` command.

`load` and `InferenceSession` need only NumPy. The rest needs PyTorch, and imports it on first use.
Installing this package also makes `torch.compile(model, backend="opsmith")` work.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from ._command import Error
from ._loading import LoadedModel, load
from ._sessions import Session
from ._signature import Signature, TensorSpec
from .onnxruntime import InferenceSession, SessionOptions

if TYPE_CHECKING:
    from ._compiled import CompiledModel, Entry, compile, compile_entries
    from ._export import OutputType, export_and_import
    from ._generation import ContextFull, Conversation, Generator, compile_generator
    from ._verify import Mismatch, verify

_WITH_PYTORCH = {
    "_compiled": ["CompiledModel", "Entry", "compile", "compile_entries"],
    "_export": ["OutputType", "export_and_import"],
    "_generation": ["ContextFull", "Conversation", "Generator", "compile_generator"],
    "_verify": ["Mismatch", "verify"],
}

__all__ = [
    "CompiledModel",
    "ContextFull",
    "Conversation",
    "Entry",
    "Error",
    "Generator",
    "InferenceSession",
    "LoadedModel",
    "Mismatch",
    "OutputType",
    "Session",
    "SessionOptions",
    "Signature",
    "TensorSpec",
    "compile",
    "compile_entries",
    "compile_generator",
    "export_and_import",
    "load",
    "verify",
]


def __getattr__(name: str) -> Any:
    for module, names in _WITH_PYTORCH.items():
        if name not in names:
            continue
        if importlib.util.find_spec("torch") is None:
            raise ImportError(f"opsmith.{name} needs PyTorch: pip install torch")
        globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
        return globals()[name]
    raise AttributeError(f"module 'opsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    has_pytorch = importlib.util.find_spec("torch") is not None
    return sorted({*globals(), *(__all__ if has_pytorch else [])})
