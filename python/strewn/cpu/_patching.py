"""Replaces parts of torch so that pickle, TorchScript and the compiler still know them."""

import functools
from collections.abc import Callable
from typing import Any

from torch.jit import _builtins

Function = Callable[..., Any]


def wrap(owner: Any, names: str, wrapper_of: Callable[[Function], Function]) -> None:
    """Replace each of these functions of a module or class, where this torch has it.

    `wrapper_of` must make a new function each time, since the compiler tells them apart by `id`.
    """
    for name in names.split():
        if (original := getattr(owner, name, None)) is None:
            continue
        wrapper: Any = functools.wraps(original)(wrapper_of(original))
        is_method = isinstance(owner, type)
        wrapper.__module__ = owner.__module__ if is_method else owner.__name__
        wrapper.__qualname__ = f"{owner.__name__}.{name}" if is_method else name
        if operator := _builtins._find_builtin(original):
            _builtins._register_builtin(wrapper, operator)
        setattr(owner, name, wrapper)


def replace(owner: Any, names: str, function: Function) -> None:
    """As `wrap`, for a function that does not call the original."""
    wrap(owner, names, lambda _: lambda *arguments, **keywords: function(*arguments, **keywords))


def answer(owner: Any, names: str, value: Any = None) -> None:
    """As `wrap`, for functions that only return `value`."""
    wrap(owner, names, lambda _: lambda *arguments, **keywords: value)
