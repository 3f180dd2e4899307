"""Layers that take or give a list of tensors."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from torch import nn

from strewn._sparse.arguments import differ
from strewn.ops.elementwise import concatenate
from strewn.spconv.core import SparseConvTensor, SparseModule
from strewn.spconv.functional import check_alike, sparse_add

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


class _Table(SparseModule):
    def _check(self, input: Sequence[SparseConvTensor]) -> None:
        check_alike(type(self).__name__, input)
        counts = [each._rows.count for each in input]
        if any(differ(count, counts[0]) for count in counts):
            raise ValueError(
                f"{type(self).__name__} works row by row, but got {sorted(set(counts))} rows"
            )

    def input_spatial_size(self, out_size: Any) -> Any:
        """The extent that gives this one."""
        return out_size


class JoinTable(_Table):
    """Joins the channels of tensors on the same rows."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """The first tensor, with the features of all."""
        self._check(input)
        return input[0].replace_feature(concatenate([each.features for each in input]))


class AddTable(_Table):
    """Adds tensors on the same rows."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """The first tensor, with the sum of all features."""
        self._check(input)
        return functools.reduce(operator.add, input)


class AddTableMisaligned(_Table):
    """Adds tensors on any rows, as `sparse_add` does."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        """The sum over the union of their sites."""
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives its input to each of its layers."""

    def add(self, module: nn.Module) -> "ConcatTable":
        """Append a layer."""
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        """Their outputs, in order."""
        return [module(input) for module in self._modules.values() if module is not None]
