"""Convolution: on the input's sites, strided, transposed or generative."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from strewn._sparse import functions as core
from strewn._sparse.arguments import PerAxis, per_axis
from strewn._sparse.kernels import undone
from strewn._sparse.plans import Window
from strewn._sparse.rows import Rows
from strewn._sparse.sites import Sites
from strewn.torchsparse.nn.functional import conv_config
from strewn.torchsparse.nn.functional._geometry import Geometry
from strewn.torchsparse.tensor import SparseTensor, get_allow_negative_coordinates
from strewn.torchsparse.utils.tensor_cache import Pairs

__all__ = ["conv3d"]

_MODES = {
    "kmap_mode": ("hashmap_on_the_fly", "hashmap"),
    "downsample_mode": ("spconv", "minkowski"),
}
_RECENT = 8
"""The pairs that are kept for one size and stride, when a cache is used on ever new sites."""


def warn_of_dilation(dilation: PerAxis) -> None:
    """Say that a dilation is ignored, which weights trained with torchsparse 2.1 depend on."""
    if dilation != 1 and max(per_axis(dilation, 3, "the dilation")) > 1:
        warnings.warn("the dilation is ignored, as it is in torchsparse 2.1", stacklevel=3)


def _geometry(size: PerAxis, stride: PerAxis, padding: PerAxis, config: Any) -> Geometry:
    config = config or conv_config.get_global_conv_config() or conv_config.get_default_conv_config()
    chosen = [config.get(name, known[0]) for name, known in _MODES.items()]
    for value, (name, known) in zip(chosen, _MODES.items(), strict=True):
        if value not in known:
            raise ValueError(f"{name} is {value!r}, but must be one of: {', '.join(known)}")
    return Geometry(
        per_axis(size, 3, "the kernel size"),
        per_axis(stride, 3, "the stride"),
        per_axis(padding, 3, "the padding", 0),
        is_hashmap="hashmap" in chosen,
        is_minkowski="minkowski" in chosen,
        allows_negative=get_allow_negative_coordinates(),
    )


@torch.compiler.disable
def conv3d(
    input: SparseTensor,
    weight: Tensor,
    kernel_size: PerAxis,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    config: Any = None,
    transposed: bool = False,
    generative: bool = False,
    training: bool = False,
) -> SparseTensor:
    """Convolve with `weight`, (offsets, inputs, outputs) or for one offset (inputs, outputs).

    A transposed layer follows back the pairs of the earlier layer of its size and stride.
    """
    warn_of_dilation(dilation)
    geometry = _geometry(kernel_size, stride, padding, config)
    matrices = weight[None] if weight.dim() == 2 else weight
    x = input._lazy()
    if matrices.shape[:-1] != (needed := (math.prod(geometry.size), x.shape[-1])):
        raise ValueError(
            f"conv3d: the weight has shape {tuple(weight.shape)}, but the kernel size and the "
            f"input need {needed[0]} offsets and {needed[1]} input channels"
        )
    if max(geometry.size + geometry.stride) == 1:
        return input._with(core.convolve_later(x, None, matrices, bias))
    place = (_generate if generative else _undo) if transposed else _slide
    window, out = place(input, input._sites("conv3d"), geometry)
    is_centred = window.source is window.target and len(matrices) % 2 and not transposed
    if is_centred and window.source.map.has_repeats:
        return out._with(core.convolve_repeats(x.read(), window, matrices, bias))
    return out._with(core.convolve_later(x, window, matrices, bias))


def _moved(input: SparseTensor, rows: Rows, stride: Any, extent: Any) -> SparseTensor:
    """A layer's output but for its features."""
    out = input._with(None)
    out._rows = rows
    out.stride = tuple(stride)
    out.spatial_range = extent
    return out


def _rows_on(sites: Sites, rows: Rows) -> Rows:
    """`rows`, unless the program has overwritten their coordinates since they were these sites."""
    return rows if rows.sites("conv3d") is sites else Rows(sites=sites)


def _slide(input: SparseTensor, sites: Sites, geometry: Geometry) -> tuple[Window, SparseTensor]:
    key = tuple(input.stride), geometry.size, geometry.stride
    recent = input._caches.kmaps.setdefault(key, [])
    extent = input.spatial_range and tuple(int(side) for side in input.spatial_range)
    for at, pairs in enumerate(recent):
        window = pairs.window
        is_alike = pairs.geometry == geometry and pairs.source_range == extent
        if is_alike and window and window.source is sites:
            target_range = recent.pop(at).target_range
            rows = input._rows if window.target is sites else _rows_on(window.target, pairs.target)
            break
    else:
        window, target_range = geometry.forward(sites, extent)
        rows = input._rows if window.target is sites else Rows(sites=window.target)
    recent[:] = [
        *recent[-_RECENT:],
        Pairs(geometry, input._rows, extent, rows, target_range, window),
    ]
    stride = [own * step for own, step in zip(input.stride, geometry.stride, strict=True)]
    return window, _moved(input, rows, stride, target_range)


def _finer(input: SparseTensor, geometry: Geometry) -> tuple[int, ...]:
    axes = zip(input.stride, geometry.stride, strict=True)
    return tuple(max(own // step, 1) for own, step in axes)


def _undo(input: SparseTensor, sites: Sites, geometry: Geometry) -> tuple[Window, SparseTensor]:
    stride = _finer(input, geometry)
    if not (recent := input._caches.kmaps.get((stride, geometry.size, geometry.stride))):
        raise ValueError(
            f"a transposed layer of size {geometry.size} and stride {geometry.stride} has no layer "
            f"to undo: none like it has run on a tensor of stride {stride} with this `_caches`"
        )
    exact = [each for each in recent if each.window and each.window.target is sites]
    pairs = (exact or recent)[-1]
    fine = pairs.window.source if pairs.window else pairs.source.sites("conv3d")
    # On rows that were pruned or made anew, the pairs follow the coordinates.
    back = undone(pairs.geometry.kernel.between(fine, sites))
    return back, _moved(input, _rows_on(fine, pairs.source), stride, pairs.source_range)


def _generate(input: SparseTensor, sites: Sites, geometry: Geometry) -> tuple[Window, SparseTensor]:
    window, extent = geometry.generate(sites, input.spatial_range)
    return window, _moved(input, Rows(sites=window.target), _finer(input, geometry), extent)
