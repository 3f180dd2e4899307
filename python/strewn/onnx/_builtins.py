"""Forms of Python's and torch's functions that keep open a size which is not known yet."""

import builtins
import contextlib
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from strewn.onnx._places import is_torch
from strewn.operators._define import require
from strewn.operators._points import integers
from strewn.operators._sparse import frozen_batch_norm
from strewn.points import edges

_LEGACY = {"FloatTensor": torch.float32, "IntTensor": torch.int32, "LongTensor": torch.int64}
_PLAIN_LEN = len
_INT_AS_TYPE = re.compile(r"(=|\bis|\b(to|type|astype)\()\s*int\b(?!\()")
"""Finds uses such as `dtype=int`, for which only the real one will do."""


def _len(value: Any, /) -> Any:
    if isinstance(value, Tensor) and not is_torch(sys._getframe(1).f_code.co_filename):
        return value.shape[0] if value.dim() else _PLAIN_LEN(value)
    return _PLAIN_LEN(value)


def _like(original: type, name: str, call: Callable[..., Any], **members: Any) -> type:
    """A class that passes for `original`, but whose instances `call` makes."""

    class Kind(type):
        def __call__(cls, *given: Any, **named: Any) -> Any:
            return call(*given, **named)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

    return Kind(name, (original,) if original is int else (), members)


def _int(value: Any = 0, /, *rest: Any, **named: Any) -> Any:
    if isinstance(value, Tensor):
        value = value.long().item()
    return value if isinstance(value, torch.SymInt) else int(value, *rest, **named)


@contextlib.contextmanager
def _with_int(namespace: dict[str, Any]) -> Iterator[None]:
    namespace["int"] = _like(int, "int", _int)
    try:
        yield
    finally:
        namespace.pop("int", None)


def _legacy(name: str, dtype: torch.dtype) -> type:
    """A type such as `torch.LongTensor`. `Tensor.type` goes by its name."""
    original = getattr(torch, name)

    def make(*given: Any, **named: Any) -> Tensor:
        numbers = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
        if not any(isinstance(each, torch.SymInt) for each in numbers):
            return original(*given, **named)
        is_shape = numbers is given or isinstance(numbers, torch.Size)
        return torch.zeros(numbers, dtype=dtype) if is_shape else integers(numbers).to(dtype)

    return _like(original, f"torch.{name}", make, dtype=dtype)


def patches(namespaces: dict[str, dict[str, Any]]) -> Iterator[Any]:
    """Contexts that put them in place. Only these files get `int`, on which so much depends."""
    yield mock.patch.object(builtins, "len", _len)
    for file, namespace in namespaces.items():
        if "int" not in namespace and not _INT_AS_TYPE.search("".join(linecache.getlines(file))):
            yield _with_int(namespace)
    for name, dtype in _LEGACY.items():
        # The launcher gives `torch.cuda` the same types.
        owners = [
            each for each in (torch, torch.cuda) if getattr(each, name) is getattr(torch, name)
        ]
        kind = _legacy(name, dtype)
        yield from (mock.patch.object(owner, name, kind) for owner in owners)


def _batch_norm(
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        return torch.native_batch_norm(input, weight, bias, None, None, True, momentum, eps)[0]
    return frozen_batch_norm(input, running_mean, running_var, weight, bias, eps)


def _assert(condition: Tensor, assert_msg: str = "an assertion failed") -> None:
    require(condition.bool(), assert_msg)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.batch_norm: _batch_norm,
    torch._assert_async: _assert,
}


def replacement(function: Any) -> Any:
    """What is traced for one of torch's functions or operators: mostly itself."""
    if isinstance(function, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return edges.REGISTERED.get(str(function).removesuffix(".default"), function)
    return _FUNCTIONS.get(function, function)
