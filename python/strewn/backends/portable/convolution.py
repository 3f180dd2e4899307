"""Gather-GEMM as one product: each target's sources side by side, times all offsets' weights.

Absent sources are zeros. That spends arithmetic, which a GPU has, to save launches and waits. Half
types stay narrow, with weights rounded to them, as autocast does for dense layers.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from strewn.backends.checks import check_devices, check_floats, check_matrix
from strewn.backends.portable.kernel_map import KernelMap
from strewn.backends.portable.normalization import finish
from strewn.backends.portable.tensors import wide, without_autocast
from strewn.backends.tensors import HALF_TYPES, wide_type

GATHERED_VALUES = 1 << 27
"""About the most values that are gathered for one product."""

_HAS_WIDE_RESULTS = hasattr(torch.ops.aten.mm, "dtype") and torch.version.hip is None
"""Whether a product of half types on CUDA can give its float32 sums."""


@torch.no_grad()
def convolve(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> Tensor:
    depth, width = product_shape(features, kernel, bias, pairs, groups, transpose)
    if groups == 1:
        matrices = (kernel.mT if transpose else kernel).reshape(pairs.volume * depth, width)
    else:
        matrices = group_matrices(kernel, groups, transpose).transpose(0, 1).flatten(1, 2)
    matrices, shift = matrices.to(features.dtype), None if bias is None else bias.to(features.dtype)
    out = None
    with without_autocast(features.device):
        for targets, gathered in _gathered(features, pairs, groups):
            products = _product(gathered, matrices, shift)
            if targets is None:
                return products
            out = features.new_empty(pairs.targets, groups * width) if out is None else out
            out[targets] = products
    assert out is not None
    return out


def prepare(
    kernel: Tensor,
    bias: Tensor | None,
    groups: int,
    dtype: torch.dtype,
    pairs: KernelMap | None = None,
) -> Any:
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


@torch.no_grad()
def weight_gradient(features: Tensor, gradient: Tensor, pairs: KernelMap, groups: int) -> Tensor:
    depth, width = gradient_shape(features, gradient, pairs, groups)
    if gradient.dtype is not features.dtype:
        features, gradient = wide(features), wide(gradient)
    out = None
    with without_autocast(features.device):
        for targets, gathered in _gathered(features, pairs, groups):
            right = gradient if targets is None else gradient[targets]
            right = right if groups == 1 else right.unflatten(1, (groups, width)).transpose(0, 1)
            sums = _wide_product(gathered.mT, right)
            out = sums if out is None else out.add_(sums)
    assert out is not None
    if groups == 1:
        return out.view(pairs.volume, depth, width)
    return out.unflatten(1, (pairs.volume, depth)).permute(1, 2, 0, 3).flatten(2).contiguous()


def product_shape(
    features: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    pairs: KernelMap,
    groups: int,
    transpose: bool,
) -> tuple[int, int]:
    """Check the operands of `convolve`, and give a group's input and output channels."""
    if kernel.dim() != 3:
        raise ValueError("the kernel must have three axes")
    check_floats(features, kernel, bias)
    check_devices(pairs.device, features, kernel, bias)
    volume, inputs, outputs = kernel.shape
    _check_groups(inputs * groups, outputs, groups)
    depth, width = (outputs // groups, inputs) if transpose else (inputs, outputs // groups)
    check_matrix("the input", features, pairs.sources, groups * depth)
    if volume != pairs.volume:
        raise ValueError(f"the kernel has {volume} offsets, but the kernel map has {pairs.volume}")
    if bias is not None and bias.numel() != groups * width:
        raise ValueError(f"the bias has {bias.numel()} channels, but needs {groups * width}")
    return depth, width


def group_matrices(kernel: Tensor, groups: int, transpose: bool) -> Tensor:
    """The kernel as (offset, group, input, output)."""
    matrices = kernel.unflatten(2, (groups, kernel.shape[2] // groups)).transpose(1, 2)
    return matrices.mT if transpose else matrices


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


def _gathered(
    features: Tensor, pairs: KernelMap, groups: int
) -> Iterator[tuple[slice | None, Tensor]]:
    """Runs of targets, where None is all, each with a row of its sources for each target.

    Several groups are a stack of such matrices.
    """
    volume, width = pairs.volume, features.shape[1]

    def by_group(rows: Tensor, count: int) -> Tensor:
        if groups == 1:
            return rows if volume == 1 else rows.view(count, volume * width)
        return rows.reshape(count, volume, groups, width // groups).permute(2, 0, 1, 3).flatten(2)

    if pairs.is_identity:
        yield None, by_group(features, pairs.targets)
        return
    padded = torch.cat([features.new_zeros(1, width), features])
    step = max(GATHERED_VALUES // max(volume * width, 1), 1)
    if pairs.targets <= step:
        yield None, by_group(padded.index_select(0, pairs.by_target), pairs.targets)
        return
    for first in range(0, pairs.targets, step):
        places = pairs.by_target[first * volume : (first + step) * volume]
        rows = padded.index_select(0, places)
        yield slice(first, first + step), by_group(rows, len(places) // volume)


def _product(rows: Tensor, matrices: Tensor, bias: Tensor | None) -> Tensor:
    if rows.dim() == 2:
        return rows.mm(matrices) if bias is None else bias.addmm(rows, matrices)
    # Autograd would refuse an in-place layer after an output that it knows to be a view.
    out = rows.bmm(matrices).transpose(0, 1).flatten(1).contiguous().detach()
    return out if bias is None else out.add_(bias)


def _wide_product(left: Tensor, right: Tensor) -> Tensor:
    """A product in the type that it is summed in."""
    multiply: Any = torch.mm if left.dim() == 2 else torch.bmm
    if left.dtype in HALF_TYPES and left.is_cuda and _HAS_WIDE_RESULTS:
        # Cards before Ampere refuse that for bfloat16, for which they have no tensor cores anyway.
        if left.dtype is torch.bfloat16 and torch.cuda.get_device_capability(left.device) < (8, 0):
            return multiply(left.float(), right.float())
        return multiply(left, right, out_dtype=torch.float32)
    return multiply(left, right).to(wide_type(left.dtype))
