"""Joins tensors that have the same coordinates."""

import functools
from typing import Any

import torch
from torch import nn

from strewn._sparse.pending import Features
from strewn.minkowski.tensor import Tensor
from strewn.ops.elementwise import add, concatenate

__all__ = [
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "cat",
    "mean",
    "sum",
    "var",
]


def _operands(given: tuple[Any, ...]) -> tuple[Any, list[torch.Tensor]]:
    """The first tensor and everyone's features, from several tensors or one list of them."""
    tensors = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    if not tensors or not isinstance(tensors[0], Tensor):
        raise TypeError("expected one or more SparseTensors or TensorFields")
    for other in tensors[1:]:
        tensors[0]._is_same_key(other)
    return tensors[0], [tensor.F for tensor in tensors]


def _total(features: list[torch.Tensor]) -> torch.Tensor:
    return functools.reduce(add, features)


def cat(*sparse_tensors: Any) -> Any:
    """Concatenate the channels."""
    first, features = _operands(sparse_tensors)
    joined = concatenate(features)
    return first._with_features(joined if torch.compiler.is_compiling() else Features(joined, True))


def sum(*sparse_tensors: Any) -> Any:
    """The elementwise sum."""
    first, features = _operands(sparse_tensors)
    return first._with_features(_total(features))


def mean(*sparse_tensors: Any) -> Any:
    """The elementwise mean."""
    first, features = _operands(sparse_tensors)
    return first._with_features(_total(features) / len(features))


def var(*sparse_tensors: Any) -> Any:
    """The elementwise biased variance."""
    first, features = _operands(sparse_tensors)
    centre = _total(features) / len(features)
    return first._with_features(_total([(f - centre).square() for f in features]) / len(features))


class _Stack(nn.Sequential):
    _JOIN: Any

    def forward(self, x: Tensor) -> Tensor:
        """Give `x` to each branch, and join their outputs."""
        return self._JOIN([branch(x) for branch in self])


class MinkowskiStackCat(_Stack):
    """Parallel branches whose outputs are concatenated."""

    _JOIN = staticmethod(cat)


class MinkowskiStackSum(_Stack):
    """Parallel branches whose outputs are summed."""

    _JOIN = staticmethod(sum)


class MinkowskiStackMean(_Stack):
    """Parallel branches whose outputs are averaged."""

    _JOIN = staticmethod(mean)


class MinkowskiStackVar(_Stack):
    """Parallel branches, giving the variance of their outputs."""

    _JOIN = staticmethod(var)
