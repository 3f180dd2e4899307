"""Submanifold, regular, transposed and inverse convolutions."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from strewn._sparse import functions as core
from strewn._sparse.arguments import PerAxis, per_axis
from strewn.spconv import constants
from strewn.spconv._sliding import Sliding, _default_count, by_dimension
from strewn.spconv.core import ConvAlgo, SparseConvTensor


class SparseConvolution(Sliding):
    """`weight` is (out_channels, *kernel_size, in_channels), and `bias` (out_channels).

    A layer with one offset and no stride reads the memory of `weight` as (in_channels,
    out_channels), as spconv's checkpoints require.
    """

    act_type: Any = None
    """An activation that spconv fused into a layer that it pickled, if this is not zero."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        counts = record_voxel_count and not subm and not inverse
        super().__init__(
            ndim, kernel_size, stride, padding, dilation, indice_key, algo, counts, name
        )
        if groups != 1:
            raise ValueError(f"{self._title}: groups is {groups}, but must be 1")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm = subm
        self.transposed = transposed
        self.inverse = inverse
        self.fp32_accum = fp32_accum
        self.output_padding = list(per_axis(output_padding, ndim, "the output padding", 0))
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"{self._title}: a kernel of size 1 with no stride takes no padding")
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        own = nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.bias: Tensor | None
        self.register_parameter("bias", own)
        self.reset_parameters()
        # mmdetection3d replaces `_load_from_state_dict`, but still runs the hooks.
        self.register_load_state_dict_pre_hook(_from_saved_layout)

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly, within one over the root of the fan-in."""
        bound = 1 / math.sqrt(max(math.prod(self.kernel_size) * self.in_channels, 1))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def _load_weight_different_layout(self, *arguments: Any) -> None:
        """The load pre-hook of a layer that spconv pickled."""
        _from_saved_layout(self, *arguments)
        if self.get_max_num_voxels() is not None:
            _default_count(self, *arguments)

    def is_inverseable(self) -> bool:
        """Whether an inverse layer can undo it."""
        return self.indice_key is not None and not self.subm

    @torch.compiler.disable
    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """Convolve, and add the features of `add_input` row by row."""
        out = self._convolve(input, is_guarded=False)
        return out if add_input is None else out + add_input

    def _convolve(self, input: SparseConvTensor, is_guarded: bool) -> SparseConvTensor:
        self._check(input)
        if getattr(self.act_type, "value", 0):
            raise NotImplementedError(f"{self._title} has a fused activation, which strewn lacks")
        weight, bias, x = self.weight, self.bias, input._lazy()
        if len(x.shape) == 2 and x.shape[1] != weight.shape[-1]:
            raise ValueError(
                f"{self._title} takes {weight.shape[-1]} channels, but the input has {x.shape[1]}"
            )
        if self.conv1x1:
            input._check_rows(self._title, input._rows.count)
            matrix = weight.reshape(1, weight.shape[-1], weight.shape[0])
            return input.replace_feature(core.convolve_later(x, None, matrix, bias, 1, is_guarded))
        if self.inverse or self.subm:
            window, out = self._undone(input) if self.inverse else self._in_place(input)
        else:
            window, out = self._resampled(input, self.output_padding if self.transposed else None)
        matrices = weight.flatten(1, -2).permute(1, 2, 0)
        if self.subm and window.source.map.has_repeats:
            return out.replace_feature(core.convolve_repeats(x.read(), window, matrices, bias))
        return out.replace_feature(core.convolve_later(x, window, matrices, bias, 1, is_guarded))

    def extra_repr(self) -> str:
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{bias}"


def _from_saved_layout(
    layer: SparseConvolution, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    layout, weight = constants.SAVED_WEIGHT_LAYOUT, state.get(prefix + "weight")
    if layout not in ("", "KRSC", "RSKC", "RSCK"):
        raise ValueError(
            f"SPCONV_SAVED_WEIGHT_LAYOUT is {layout!r}, but must be KRSC, RSKC or RSCK"
        )
    if layout in ("RSKC", "RSCK") and weight is not None:
        # Every release read the memory of a matrix product alike.
        is_alike = layer.conv1x1 and weight.numel() == layer.weight.numel()
        turned = weight.movedim(-2 if layout == "RSKC" else -1, 0)
        state[prefix + "weight"] = weight.reshape(layer.weight.shape) if is_alike else turned


class _SubMConv(SparseConvolution):
    """Writes on its input's sites. Its stride and padding are ignored."""

    _NDIM: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(
            self._NDIM, *shape, True, 0, False, False, indice_key, algo, fp32_accum, name=name
        )


class _Resampling(SparseConvolution):
    _NDIM: ClassVar[int]
    _TRANSPOSED: ClassVar[bool]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        options = indice_key, algo, fp32_accum, record_voxel_count
        super().__init__(self._NDIM, *shape, False, 0, self._TRANSPOSED, False, *options, name=name)


class _Conv(_Resampling):
    """Writes on every cell whose window holds an input, in ascending order."""

    _TRANSPOSED = False


class _ConvTranspose(_Resampling):
    """Writes on every cell in the window of an input, in ascending order."""

    _TRANSPOSED = True


class _InverseConv(SparseConvolution):
    """Follows the pairs of the layer with its key back, and writes on that layer's input."""

    _NDIM: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: Any,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, 1, 0, 1, 1, bias
        super().__init__(
            self._NDIM, *shape, False, 0, False, True, indice_key, algo, fp32_accum, name=name
        )


SubMConv1d, SubMConv2d, SubMConv3d, SubMConv4d = by_dimension("SubMConv", _SubMConv, 4)
SparseConv1d, SparseConv2d, SparseConv3d, SparseConv4d = by_dimension("SparseConv", _Conv, 4)
SparseConvTranspose1d, SparseConvTranspose2d, SparseConvTranspose3d, SparseConvTranspose4d = (
    by_dimension("SparseConvTranspose", _ConvTranspose, 4)
)
SparseInverseConv1d, SparseInverseConv2d, SparseInverseConv3d, SparseInverseConv4d = by_dimension(
    "SparseInverseConv", _InverseConv, 4
)
