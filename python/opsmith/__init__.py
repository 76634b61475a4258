"""Compiles PyTorch models to native code, through the `opsmith` command.

Installing this package also makes `torch.compile(model, backend="opsmith")` work.
"""

from ._command import Error
from ._compiled import CompiledModel, compile
from ._export import OutputType, export_and_import
from ._verify import Mismatch, verify

__all__ = [
    "CompiledModel",
    "Error",
    "Mismatch",
    "OutputType",
    "compile",
    "export_and_import",
    "verify",
]
