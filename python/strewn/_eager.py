"""Keeps `torch.compile` and `torch.jit.trace` out of host code, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
