"""The names inside MinkowskiEngine's modules that layers modelled on its own import."""

from typing import Any, NoReturn

import torch

import strewn.minkowski as me
from strewn.minkowski.arguments import PerAxis
from strewn.minkowski.tensor import Tensor

StrideType = PerAxis
COORDINATE_MANAGER_DIFFERENT_ERROR = "the tensors have different coordinate managers"
COORDINATE_KEY_DIFFERENT_ERROR = "the tensors have different coordinates"

_sum = me.sum


def _get_coordinate_map_key(
    input: Tensor,
    coordinates: me.CoordinateMapKey | me.SparseTensor | torch.Tensor | None = None,
    tensor_stride: PerAxis = 1,
    expand_coordinates: bool = False,
) -> me.CoordinateMapKey:
    """The output key to give a `Function`: that of `coordinates`, or else an unset one."""
    if coordinates is None or expand_coordinates:
        return me.CoordinateMapKey(input.D + 1)
    if isinstance(coordinates, torch.Tensor):
        # The original's convolution passes its flag in the stride's place, and so do its copies.
        stride = input.tensor_stride if isinstance(tensor_stride, bool) else tensor_stride
        return input.coordinate_manager.insert_and_map(coordinates.to(input.device), stride)[0]
    if isinstance(coordinates, me.SparseTensor):
        return me.CoordinateMapKey(*coordinates._name_beside(input))
    return coordinates


def save_ctx(
    ctx: Any,
    kernel_generator: me.KernelGenerator,
    in_coords_key: me.CoordinateMapKey,
    out_coords_key: me.CoordinateMapKey,
    coordinate_manager: me.CoordinateManager,
) -> Any:
    """Note a `Function`'s arguments on its context, for the backward pass."""
    ctx.in_coordinate_map_key, ctx.out_coordinate_map_key = in_coords_key, out_coords_key
    ctx.kernel_generator, ctx.coordinate_manager = kernel_generator, coordinate_manager
    return ctx


def get_minkowski_function(name: str, variable: torch.Tensor) -> NoReturn:
    """Can be imported, but not called: the compiled entry points have no counterpart."""
    raise NotImplementedError(
        f"strewn has no compiled function {name}. Call `apply` of the matching "
        "Minkowski...Function, which autograd differentiates"
    )
