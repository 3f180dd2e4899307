"""The reductions on tensors, in the part of Python that TorchScript compiles.

An eager call that needs no gradient goes straight to the back end, and writes `out` in place.
Any other goes through an operator, whose result is then copied to `out`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn import _axes
from strewn._dispatch import are_tensors
from strewn.ops.registration import is_eager, needs_gradient
from strewn.ops.scatter import axis, messages
from strewn.scatter import _arrays as _array_module

_arrays: Any = _array_module
"""Its results are arrays, though these signatures must tell TorchScript that they are tensors."""


def _is_direct(src: Any, index: Any, out: Any) -> bool:
    return is_eager(src, index, out) and not needs_gradient(src, out)


def axis_count(index: Tensor) -> int:
    """The number of axes."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this form)
        if not are_tensors(index):
            return np.ndim(index)
    return index.dim()


def reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int | None,
    form: str,
    reduction: str,
    out: Tensor | None,
) -> Tensor:
    """Any reduction of each group along `dim`."""
    if not torch.jit.is_scripting():
        if not are_tensors(src, index, out):
            return _arrays.reduce(src, index, dim, size, form, reduction, out)
        if _is_direct(src, index, out):
            return axis.reduce_now(src, index, dim, size, form, reduction, out, False)[0]
    if reduction == "min" or reduction == "max":
        return extreme(src, index, dim, size, form, reduction, out)[0]
    # A product's derivative needs what `out` held before it is overwritten.
    initial = out.clone() if out is not None and reduction == "mul" else out
    if torch.jit.is_scripting():
        result = torch.ops.strewn.scatter_reduce(src, index, dim, size, form, reduction, initial)
    else:
        result = axis.reduce(src, index, dim, size, form, reduction, initial)
    return result if out is None else out.copy_(result)


def extreme(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int | None,
    form: str,
    reduction: str,
    out: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Each group's minimum or maximum, and where it was."""
    if torch.jit.is_scripting():
        result, where = torch.ops.strewn.scatter_extreme(
            src, index, dim, size, form, reduction, out
        )
    else:
        if not are_tensors(src, index, out):
            return _arrays.extreme(src, index, dim, size, form, reduction, out)
        if _is_direct(src, index, out):
            return axis.reduce_now(src, index, dim, size, form, reduction, out, True)
        result, where = axis.extreme(src, index, dim, size, form, reduction, out)
    return (result if out is None else out.copy_(result)), where


def gather(src: Tensor, index: Tensor, dim: int, form: str, out: Tensor | None) -> Tensor:
    """Each position's group's value."""
    if torch.jit.is_scripting():
        result = torch.ops.strewn.scatter_gather(src, index, dim, None, form, out)
    else:
        if not are_tensors(src, index, out):
            return _arrays.gather(src, index, dim, form, out)
        if _is_direct(src, index, out):
            return axis.gather_now(src, index, dim, None, form, out)
        result = axis.gather(src, index, dim, None, form, out)
    return result if out is None else out.copy_(result)


def as_matrices(src: Tensor, weight: Tensor | None, edges: int) -> tuple[Tensor, Tensor | None]:
    """The source's rows flattened, and a weight for each edge and equal run of a row."""
    rows = src.unsqueeze(-1).flatten(1)
    if weight is None:
        return rows, None
    full = _axes.weight_shape(list(src.shape), list(weight.shape), edges)
    weights = weight.reshape(weight.shape[: len(full)]).expand(full).unsqueeze(-1).flatten(1)
    dtype = torch.promote_types(src.dtype, weight.dtype)
    if not (src.is_floating_point() or weight.is_floating_point()):
        raise TypeError("weighted messages must be floating-point, but src and weight are not")
    return rows.to(dtype), weights.to(dtype)


def from_matrix(rows: Tensor, like: Tensor) -> Tensor:
    """Rows that `as_matrices` flattened, in the shape of those of `like`."""
    shape = list(like.shape)
    shape[0] = rows.size(0)
    return rows if like.dim() == 2 else rows.reshape(shape)


def gather_scatter(
    src: Tensor,
    sources: Tensor,
    targets: Tensor,
    weight: Tensor | None,
    size: int | None,
    reduction: str,
) -> Tensor:
    """Reduces the weighted source rows of each target's edges."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not are_tensors(src, sources, targets, weight):
            return _arrays.gather_scatter(src, sources, targets, weight, size, reduction)
    _axes.check_edges(list(src.shape), list(sources.shape), list(targets.shape))
    rows, weights = as_matrices(src, weight, sources.size(0))
    is_mean = reduction == "mean"
    if reduction == "min" or reduction == "max":
        result = _edge_extreme(rows, sources, targets, weights, size, reduction)
    elif torch.jit.is_scripting():
        result = torch.ops.strewn.edge_sum(rows, sources, targets, weights, size, is_mean)
    else:
        result = messages.edge_sum(rows, sources, targets, weights, size, is_mean)
    return from_matrix(result, src)


def _edge_extreme(
    rows: Tensor,
    sources: Tensor,
    targets: Tensor,
    weights: Tensor | None,
    size: int | None,
    reduction: str,
) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if is_eager(rows, sources, targets, weights):
            if needs_gradient(rows, weights):
                # The backward pass reads them again, and the caller may change them before it.
                sources, targets = sources.clone(), targets.clone()
            return messages.edges_of(rows, sources, targets, size).reduce(rows, reduction, weights)
    terms = gather(rows, sources, 0, "index", None)
    if weights is not None and terms.size(1) > 0:
        terms = (terms.unflatten(1, [weights.size(1), -1]) * weights.unsqueeze(-1)).flatten(1)
    return reduce(terms, targets, 0, size, "index", reduction, None)
