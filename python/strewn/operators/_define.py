"""Defines operators, and the stand-ins that call them."""

import contextvars
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from strewn import _eager
from strewn._torch import torch

Tensor = torch.Tensor
_Function = TypeVar("_Function", bound=Callable[..., Any])


def operator(fake: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers a function as `torch.ops.strewn`'s, for inference. `fake` gives its shapes."""

    def register(kernel: Any) -> Any:
        defined = torch.library.custom_op(f"strewn::{kernel.__name__}", kernel, mutates_args=())
        defined.register_fake(fake)
        return getattr(torch.ops.strewn, kernel.__name__).default

    return register


def stands_in(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Makes a function take the place of these `exportable` ones during an export."""

    def register(stand_in: _Function) -> _Function:
        for function in functions:
            _eager.STAND_INS[inspect.unwrap(function)] = stand_in
        return stand_in

    return register


def unknown_size(least: int = 0) -> Any:
    """In a fake, a size that the data decides."""
    return torch.library.get_ctx().new_dynamic_size(min=least)


def numbers(like: Tensor, *shape: Any) -> Tensor:
    """In a fake, an int64 tensor."""
    return like.new_empty(shape, dtype=torch.int64)


@operator(lambda condition, _: condition.new_empty(()))
def check(condition: Tensor, message: str) -> Tensor:
    """Fails with the message unless every value is true."""
    if not condition.all():
        raise ValueError(message)
    return condition.new_ones(())


CHECKS: contextvars.ContextVar[list[Tensor] | None] = contextvars.ContextVar("checks", default=None)
"""An ONNX export collects the results of `check` here, since torch drops its own assertions."""


def require(condition: Any, message: str) -> None:
    """Makes the exported program fail unless a tensor, or a comparison of sizes, is true."""
    if condition is True:
        return
    if not isinstance(condition, Tensor):
        condition = torch.scalar_tensor(condition, dtype=torch.bool)
    if (checks := CHECKS.get()) is None:
        torch._assert_async(condition.all(), message)
    else:
        checks.append(check(condition, message))
