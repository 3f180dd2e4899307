"""Keeps `torch.compile` out of a function, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def uncompiled(function: _Function) -> _Function:
    """For code that reads on the host, whose NumPy views the compiler would trace and rewrite."""
    hidden: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # Importing the compiler takes seconds, and until then it cannot be running.
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*arguments, **keywords)

    return cast(_Function, call)
