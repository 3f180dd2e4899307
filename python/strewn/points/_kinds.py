"""Chooses between arrays and tensors, without importing PyTorch for a program that has not."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from strewn.points import _arrays

Values: TypeAlias = Any
"""A NumPy array or a tensor."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kind_of(*operands: Values) -> Any:
    """The module `_arrays` or `_tensors`, which have the same functions."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    kinds = {isinstance(each, tensor) for each in operands if each is not None}
    if len(kinds) > 1:
        raise TypeError("the operands must be all tensors or all NumPy arrays")
    return importlib.import_module("strewn.points._tensors") if True in kinds else _arrays


def uncompiled(function: _Function) -> _Function:
    """Keeps `torch.compile` out of a function that reads its bounds on the host."""
    hidden: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*arguments, **keywords)

    return cast(_Function, call)
