"""Reductions of a dense matrix's rows along the entries of a sparse one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.minkowski.functions import Composite
from strewn.ops.edges import Column, Edges
from strewn.ops.precision import match_weights

__all__ = [
    "MinkowskiDirectMaxPoolingFunction",
    "MinkowskiSPMMAverageFunction",
    "MinkowskiSPMMFunction",
    "spmm",
    "spmm_average",
]


def matrix_edges(rows: Tensor, cols: Tensor, size: Sequence[int], device: torch.device) -> Edges:
    """An edge from each entry's column to its row. Indices of any number type are truncated."""
    rows, cols = (
        each.detach().to(
            device, each.dtype if each.dtype is torch.int32 else torch.int64, copy=True
        )
        for each in (rows, cols)
    )
    return Edges(Column(cols, int(size[1])), Column(rows, int(size[0])))


@torch.compiler.disable
def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: Sequence[int],
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """The matrix of shape `size` with `vals` at (`rows`, `cols`), times `mat`."""
    edges = matrix_edges(rows, cols, size, mat.device)
    return edges.reduce(match_weights(mat, vals), "sum", vals[:, None])


@torch.compiler.disable
def spmm_average(
    rows: Tensor, cols: Tensor, size: Sequence[int], mat: Tensor, cuda_spmm_alg: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of the rows of `mat` that each row names, and that matrix's entries and values."""
    edges = matrix_edges(rows, cols, size, mat.device)
    rows, cols = edges.targets.values, edges.sources.values
    product, counts = edges.reduce(mat, "mean"), edges.segments.offsets.diff()
    return product, torch.stack([rows, cols]).long(), (1 / counts[rows].double()).to(mat.dtype)


class MinkowskiSPMMFunction(Composite):
    """`spmm`."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        cols: Tensor,
        vals: Tensor,
        size: Sequence[int],
        mat: Tensor,
        cuda_spmm_alg: int = 1,
    ) -> Tensor:
        return spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction(Composite):
    """The mean of the rows of `mat` that each output row names."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        cols: Tensor,
        size: Sequence[int],
        mat: Tensor,
        cuda_spmm_alg: int = 1,
    ) -> Tensor:
        return matrix_edges(rows, cols, size, mat.device).reduce(mat, "mean")


class MinkowskiDirectMaxPoolingFunction(Composite):
    """`out[out_map[i]] = max(in_feat[in_map[i]])`, and zero for a row that gets nothing."""

    @staticmethod
    def forward(
        ctx: Any,
        in_map: Tensor,
        out_map: Tensor,
        in_feat: Tensor,
        out_nrows: int,
        is_sorted: bool = False,
    ) -> Tensor:
        edges = matrix_edges(out_map, in_map, (out_nrows, len(in_feat)), in_feat.device)
        return edges.by_source().reduce(in_feat, "max")
