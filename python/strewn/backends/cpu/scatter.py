"""Reductions along an axis of any tensor, and their transposes."""

import math

import numpy as np
import torch
from torch import Tensor

from strewn import _axes, _native
from strewn.backends.tensors import empty, is_packed, packed, view, wide, wide_type


def _index(index: Tensor, shape: tuple[int, ...], axis: int) -> np.ndarray:
    if not index.is_cpu:
        raise RuntimeError(f"src is on the CPU, but the index is on {index.device}")
    return _axes.packed_index(view(index), shape, axis)


def _writable(out: Tensor, src: Tensor, axis: int, *inputs: np.ndarray) -> Tensor:
    """`out`, which must fit `src`, or a copy if a kernel cannot write it as it reads the inputs."""
    _axes.length_of_out(out, src, axis)
    if is_packed(out) and not any(np.may_share_memory(view(out), each) for each in inputs):
        return out
    return out.detach().clone(memory_format=torch.contiguous_format)


def _finish(out: Tensor | None, written: Tensor) -> Tensor:
    if out is written:
        torch.autograd.graph.increment_version(out)
    elif out is not None:
        return out.copy_(written)
    return written


def groups_needed(index: Tensor) -> int:
    return _axes.groups_needed(_index(index, (), 0))


def reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int | None,
    form: str,
    reduction: str,
    out: Tensor | None,
    with_arguments: bool,
) -> tuple[Tensor, Tensor | None]:
    values = packed(src)
    axis = _axes.axis_of(dim, values.ndim)
    keys = _index(index, values.shape, axis)
    if out is None:
        shape = _axes.with_length(values.shape, axis, _axes.reduced_length(keys, size, form))
        result = empty(shape, src.dtype)
    else:
        result = _writable(out, src, axis, values, keys)
    arguments = empty(result.shape, torch.int64) if with_arguments else None
    taken = None if arguments is None else arguments.numpy()
    _native.reduce_axis(values, (keys, axis, form), reduction, out is not None, view(result), taken)
    return _finish(out, result), arguments


def gather(
    src: Tensor, index: Tensor, dim: int, size: int | None, form: str, out: Tensor | None
) -> Tensor:
    values = packed(src)
    axis = _axes.axis_of(dim, values.ndim)
    keys = _index(index, values.shape, axis)
    if out is None:
        shape = _axes.with_length(values.shape, axis, _axes.gathered_length(keys, size, form))
        result = empty(shape, src.dtype)
    else:
        result = _writable(out, src, axis, values, keys)
    _native.gather_axis(values, (keys, axis, form), out is not None, view(result))
    return _finish(out, result)


def statistic(
    src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
) -> Tensor:
    values = wide(src)
    axis = _axes.axis_of(dim, values.ndim)
    keys = _index(index, values.shape, axis)
    reduced = _axes.with_length(values.shape, axis, _axes.reduced_length(keys, size, "index"))
    # Even a softmax needs a table of the groups, so an absurd size fails here.
    out = empty(reduced, wide_type(src.dtype))
    if name.endswith("softmax"):
        out = empty(values.shape, out.dtype)
    _native.statistic_of_axis(values, (keys, axis, "index"), reduced[axis], name, eps, view(out))
    return out.to(src.dtype)


def place(values: Tensor, arguments: Tensor, dim: int, size: int) -> Tensor:
    axis = _axes.axis_of(dim, values.dim())
    out = empty(_axes.with_length(values.shape, axis, size), values.dtype)
    batches, width = math.prod(values.shape[:axis]), math.prod(values.shape[axis + 1 :])
    shape = (batches * values.shape[axis], width)
    matrices = packed(values).reshape(shape), packed(arguments).reshape(shape)
    _native.place_at_arguments(*matrices, batches, view(out).reshape(batches * size, width))
    return out
