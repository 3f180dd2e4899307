"""Gather-GEMM, as one matrix product for each offset. Half types are widened first, as on the CPU.

No target occurs twice in an offset, so the additions of `index_add_` never race.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from strewn.backends.checks import check_devices, check_floats, check_matrix
from strewn.backends.portable.kernel_map import KernelMap
from strewn.backends.portable.normalization import finish
from strewn.backends.portable.tensors import wide, without_autocast


def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    matrices = group_matrices(features, kernel, bias, pairs, groups, transpose)
    rows, matrices = wide(features), wide(matrices)
    with without_autocast(rows.device):
        if pairs.centre is None:
            out = rows.new_zeros(pairs.targets, groups * matrices.shape[3])
        else:
            out = _product(rows, matrices[pairs.centre])
        for offset, sources, targets in _off_centre(pairs):
            out.index_add_(0, targets, _product(rows.index_select(0, sources), matrices[offset]))
    return (out if bias is None else out.add_(wide(bias))).to(features.dtype)


def prepare(kernel: Tensor, bias: Tensor | None, groups: int, dtype: torch.dtype) -> Any:
    return (
        kernel.detach().to(dtype, copy=True),
        None if bias is None else wide(bias).clone(),
        groups,
    )


def convolve_fused(
    features: Tensor,
    prepared: Any,
    pairs: KernelMap,
    map: Tensor | None,
    residual: Tensor | None,
    relu: bool,
) -> Tensor:
    kernel, bias, groups = prepared
    return finish(convolve(features, kernel, bias, pairs, groups, False), map, residual, relu)


def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    depth, width = gradient_shape(features, gradient, pairs, groups)
    left, right = wide(features), wide(gradient)
    out = left.new_zeros(pairs.volume, groups, depth, width)

    def fill(offset: int, sources: Tensor, targets: Tensor) -> None:
        by_group = sources.unflatten(1, (groups, depth)).permute(1, 2, 0)
        torch.bmm(by_group, targets.unflatten(1, (groups, width)).transpose(0, 1), out=out[offset])

    if pairs.centre is not None:
        fill(pairs.centre, left, right)
    for offset, sources, targets in _off_centre(pairs):
        fill(offset, left.index_select(0, sources), right.index_select(0, targets))
    return out.transpose(1, 2).flatten(2)


def group_matrices(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    """Check the operands of `convolve`, and view its kernel as (offset, group, input, output)."""
    if kernel.dim() != 3:
        raise ValueError("the kernel must have three axes")
    check_floats(features, kernel, bias)
    check_devices(pairs.device, features, kernel, bias)
    volume, depth, outputs = kernel.shape
    _check_groups(depth * groups, outputs, groups)
    matrices = kernel.detach().unflatten(2, (groups, outputs // groups)).transpose(1, 2)
    matrices = matrices.mT if transpose else matrices
    check_matrix("the input", features, pairs.sources, groups * matrices.shape[2])
    if volume != pairs.volume:
        raise ValueError(f"the kernel has {volume} offsets, but the kernel map has {pairs.volume}")
    if bias is not None:
        check_matrix("the bias", bias.reshape(1, bias.numel()), 1, groups * matrices.shape[3])
    return matrices


def gradient_shape(
    features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int
) -> tuple[int, int]:
    """Check the operands of `weight_gradient`, and give a group's input and output channels."""
    check_floats(features, gradient)
    check_devices(pairs.device, features, gradient)
    check_matrix("the input", features, pairs.sources)
    check_matrix("the output gradient", gradient, pairs.targets)
    _check_groups(features.shape[1], gradient.shape[1], groups)
    return features.shape[1] // groups, gradient.shape[1] // groups


def _check_groups(inputs: int, outputs: int, groups: int) -> None:
    if groups < 1 or inputs % groups or outputs % groups:
        raise ValueError(
            f"{groups} groups do not divide {inputs} input and {outputs} output channels"
        )


def _off_centre(pairs: KernelMap) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each offset that needs a gather, with its source and target rows."""
    if pairs.is_identity:
        return
    counts, sources, targets = pairs.pairs
    for offset, ends in enumerate(zip(sources.split(counts), targets.split(counts), strict=True)):
        if counts[offset] and offset != pairs.centre:
            yield offset, *ends


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each group of the rows' columns times its own matrix."""
    if len(matrices) == 1:
        return rows.mm(matrices[0])
    by_group = rows.unflatten(1, matrices.shape[:2]).transpose(0, 1)
    # Autograd would refuse an in-place layer after an output that it knows to be a view.
    return by_group.bmm(matrices).transpose(0, 1).flatten(1).contiguous().detach()
