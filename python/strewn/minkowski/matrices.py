"""Products of a sparse matrix, given by its entries, and a dense one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from strewn.ops.edges import Column, Edges
from strewn.ops.precision import match_weights


def matrix_edges(rows: Tensor, cols: Tensor, size: Sequence[int], device: torch.device) -> Edges:
    """An edge from each entry's column to its row, on the dense operand's device."""
    rows, cols = rows.to(device, copy=True), cols.to(device, copy=True)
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
