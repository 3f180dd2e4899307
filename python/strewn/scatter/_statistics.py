"""Softmax, log-sum-exp and standard deviation over groups."""

import torch
from torch import Tensor

from strewn.ops.scatter import statistics
from strewn.ops.scatter.axis import ones_to_count
from strewn.scatter import _tensors


def _statistic(
    src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
) -> Tensor:
    if not torch.is_floating_point(src):
        raise ValueError(f"scatter_{name} needs floating-point values, but src is {src.dtype}")
    if torch.jit.is_scripting():
        return torch.ops.strewn.scatter_statistic(src, index, dim, size, name, eps)
    else:
        return statistics.statistic(src, index, dim, size, name, float(eps))


def _unshared(result: Tensor) -> Tensor:
    """The derivative reads the result, so the caller gets a copy that is free to change."""
    return result.clone() if result.requires_grad else result


def _counts(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    ones, index = ones_to_count(index, src.dim(), dim, src.size(dim))
    return _tensors.reduce(ones, index, dim, size, "index", "sum", None)


def _check_out(out: Tensor, result: Tensor, src: Tensor) -> None:
    if out.dtype != src.dtype:
        raise TypeError(f"out is {out.dtype}, but must be {src.dtype}")
    if out.shape != result.shape:
        raise ValueError(f"out has shape {list(out.shape)}, but needs {list(result.shape)}")


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax of each group along `dim`, in the shape of `src`."""
    return _unshared(_statistic(src, index, dim, dim_size, "softmax", 0.0))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`. `eps` is added to each sum of `exp(x - maximum)`."""
    return _unshared(_statistic(src, index, dim, dim_size, "log_softmax", eps))


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`log(sum(exp(x)))` of each group along `dim`, or zero for an empty one.

    The values in `out` join their groups. `eps` is added to each sum of `exp(x - maximum)`.
    """
    if out is None:
        return _statistic(src, index, dim, dim_size, "logsumexp", eps)
    result = _statistic(src, index, dim, out.size(dim), "logsumexp", eps)
    _check_out(out, result, src)
    held = out.clone()
    adds_nothing = (_counts(src, index, dim, out.size(dim)) == 0) | torch.isneginf(result)
    joined = torch.logaddexp(held, result.masked_fill(adds_nothing, 0))
    return out.copy_(torch.where(adds_nothing, held, joined))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group along `dim`, or zero for an empty one.

    Squared deviations are divided by `max(n - 1, 1) + 1e-6`, or by `n + 1e-6` if not `unbiased`.
    They are first added to `out`, which keeps that sum; the result is a new tensor.
    """
    src = src if torch.is_floating_point(src) else src / 1
    wide = src.to(torch.promote_types(src.dtype, torch.float32))
    squares = _statistic(
        wide, index, dim, dim_size if out is None else out.size(dim), "deviations", 0.0
    )
    if out is not None:
        _check_out(out, squares, src)
        squares = squares + out
        out.copy_(squares)
    counts = _counts(src, index, dim, squares.size(dim)).to(squares.dtype)
    variance = squares / ((counts - 1 if unbiased else counts).clamp(min=1) + 1e-6)
    # The root has no derivative at zero, where a constant group should pass none back.
    is_zero = variance == 0
    return variance.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0).to(src.dtype)
