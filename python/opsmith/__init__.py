"""Compiles PyTorch models to native code, through the `opsmith` command.

Installing this package also makes `torch.compile(model, backend="opsmith")` work.
"""

from ._command import Error
from ._compiled import CompiledModel, Entry, Session, compile, compile_entries
from ._export import OutputType, export_and_import
from ._generation import ContextFull, Conversation, Generator, compile_generator
from ._verify import Mismatch, verify

__all__ = [
    "CompiledModel",
    "ContextFull",
    "Conversation",
    "Entry",
    "Error",
    "Generator",
    "Mismatch",
    "OutputType",
    "Session",
    "compile",
    "compile_entries",
    "compile_generator",
    "export_and_import",
    "verify",
]
