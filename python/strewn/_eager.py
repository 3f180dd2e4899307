"""Keeps the tracers of PyTorch out of host code, without importing it."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""What `torch.export` follows in place of each `exportable` function."""


def is_exporting() -> bool:
    """Whether `torch.export` is running. It has then imported its internals."""
    if "torch._export" not in sys.modules:
        return False
    return getattr(sys.modules["torch"].compiler, "is_exporting", bool)()


def exportable(function: _Function) -> _Function:
    """Marks a function that reads data on the host, and has a stand-in in `strewn.operators`."""
    loaded = sys.modules

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "torch._export" in loaded and is_exporting():
            importlib.import_module("strewn.operators")
            return STAND_INS[function](*arguments, **keywords)
        return function(*arguments, **keywords)

    return cast(_Function, call)


def refuse_tracing() -> None:
    """Raise under `torch.jit.trace`, which cannot see a kernel and would record its empty output.

    The tracer pauses within a registered operator, so those pass.
    """
    torch = sys.modules.get("torch")
    if torch and torch._C._get_tracing_state():
        raise RuntimeError(
            "torch.jit.trace cannot record strewn's sparse layers, searches or attention, whose "
            "work depends on the data: use torch.compile, or strewn.export for a sparse network"
        )


def uncompiled(function: _Function) -> _Function:
    """For code that reads on the host, whose NumPy views the compiler would trace and rewrite."""
    hidden: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        refuse_tracing()
        # Importing the compiler takes seconds, and until then it cannot be running.
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*arguments, **keywords)

    return cast(_Function, call)
