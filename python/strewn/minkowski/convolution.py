"""Convolution layers."""

import copy
import math
from typing import Any

import torch
from torch import nn

from strewn._sparse import functions as core
from strewn._sparse.arguments import PerAxis
from strewn.minkowski.enums import ConvolutionMode, RegionType
from strewn.minkowski.functions import Composite, on_key, place_window
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.layer import KernelLayer, OutputSites, check_width
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor

__all__ = [
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionBase",
    "MinkowskiConvolutionFunction",
    "MinkowskiConvolutionTranspose",
    "MinkowskiConvolutionTransposeFunction",
    "MinkowskiGenerativeConvolutionTranspose",
]


def _with_offset_axis(kernel: torch.Tensor) -> torch.Tensor:
    return kernel[None] if kernel.dim() == 2 else kernel


def _fill_uniform(layer: nn.Module, fan: int) -> None:
    bound = 1 / math.sqrt(max(fan, 1))
    for parameter in layer.parameters(recurse=False):
        nn.init.uniform_(parameter, -bound, bound)


class _ConvolutionFunction(Composite):
    _TRANSPOSED: bool

    @classmethod
    def forward(
        cls,
        ctx: Any,
        input_features: torch.Tensor,
        kernel_weights: torch.Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> torch.Tensor:
        input = on_key(input_features, in_coordinate_map_key, coordinate_manager)
        _, window = place_window(input, kernel_generator, out_coordinate_map_key, cls._TRANSPOSED)
        return core.convolve(input_features, window, _with_offset_axis(kernel_weights), None)


class MinkowskiConvolutionFunction(_ConvolutionFunction):
    """`MinkowskiConvolution` without a bias."""

    _TRANSPOSED = False


class MinkowskiConvolutionTransposeFunction(_ConvolutionFunction):
    """`MinkowskiConvolutionTranspose` without a bias."""

    _TRANSPOSED = True


class MinkowskiConvolutionBase(KernelLayer):
    """`kernel` is (offsets, in_channels / groups, out_channels), and `bias` (1, out_channels).

    With one offset and stride one the layer is a matrix product, and `kernel` has no first axis.
    A `kernel_generator` overrides `kernel_size`, `stride` and `dilation`, but not
    `expand_coordinates`. `conv` is the layer's `Function`, for a subclass's own `forward`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = -1,
        *,
        groups: int = 1,
    ) -> None:
        kernel = kernel_generator or KernelGenerator(
            kernel_size, stride, dilation, dimension=dimension
        )
        if kernel.expand_coordinates != expand_coordinates:
            kernel = copy.copy(kernel)  # Other layers may share the generator.
            kernel.expand_coordinates = expand_coordinates
        super().__init__(kernel, is_transpose)
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups do not divide {in_channels} input and {out_channels} output "
                "channels"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.convolution_mode = convolution_mode
        self.conv = (
            MinkowskiConvolutionTransposeFunction if is_transpose else MinkowskiConvolutionFunction
        )
        self.use_mm = kernel.kernel_volume == 1 and set(kernel.kernel_stride) == {1}
        shape = (kernel.kernel_volume, in_channels // groups, out_channels)
        self.kernel = nn.Parameter(torch.empty(shape[self.use_mm :]))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        self.reset_parameters(is_transpose)

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draw the parameters uniformly, within one over the root of the fan."""
        channels = self.out_channels if is_transpose else self.in_channels
        _fill_uniform(self, channels // self.groups * self.kernel_generator.kernel_volume)

    @torch.compiler.disable
    def forward(self, input: SparseTensor, coordinates: OutputSites = None) -> SparseTensor:
        """Convolve. `coordinates` (a key, a sparse tensor or a matrix) sets the output's rows."""
        kernel, generator = _with_offset_axis(self.kernel), self.kernel_generator
        # Programs swap or slice the kernel without telling `in_channels`.
        check_width(self, input, kernel.shape[1] * self.groups)
        is_product = self.use_mm and coordinates is None
        if is_product and not (
            generator.region_type == RegionType.CUSTOM and generator._steps().any()
        ):
            generator._check_input(input.tensor_stride)
            features = core.convolve_later(
                input._lazy(), input._sites, kernel, self.bias, self.groups
            )
            return input._with_features(features)
        name, window = self._window(input, coordinates)
        features = core.convolve_later(input._keep_lazily(), window, kernel, self.bias, self.groups)
        return SparseTensor._on(input, name, features)

    def extra_repr(self) -> str:
        groups = f", groups={self.groups}" if self.groups > 1 else ""
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}{groups}"


class _Directed(MinkowskiConvolutionBase):
    """A convolution whose class says whether it is transposed."""

    _TRANSPOSED: bool

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
        *,
        groups: int = 1,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        placement = self._TRANSPOSED, expand_coordinates, convolution_mode, dimension
        super().__init__(*shape, *placement, groups=groups)


class MinkowskiConvolution(_Directed):
    """`out[u] = sum(in[u + offset] @ kernel[k])` over the inputs that exist.

    The output has the input's voxels, or with a stride the coarser cells that hold them. With
    `expand_coordinates` it has every site whose window holds an input.
    """

    _TRANSPOSED = False


class MinkowskiConvolutionTranspose(_Directed):
    """`out[v + offset] += in[v] @ kernel[k]`, onto the manager's first map at the finer stride.

    If there is none, or with `expand_coordinates`, every `v + offset` becomes a voxel.
    """

    _TRANSPOSED = True


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """A transposed convolution that makes a voxel of every `v + offset`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
        *,
        groups: int = 1,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shape, True, True, convolution_mode, dimension, groups=groups)


class MinkowskiChannelwiseConvolution(KernelLayer):
    """A depthwise convolution: `kernel` is (offsets, channels), and channels do not mix."""

    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int = -1,
    ) -> None:
        kernel = kernel_generator or KernelGenerator(
            kernel_size, stride, dilation, dimension=dimension
        )
        super().__init__(kernel, is_transpose=False)
        self.in_channels, self.kernel_shape = in_channels, (kernel.kernel_volume, in_channels)
        self.kernel = nn.Parameter(torch.empty(self.kernel_shape))
        self.bias = nn.Parameter(torch.empty(1, in_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draw the parameters uniformly, within one over the root of the kernel's size."""
        _fill_uniform(self, self.kernel.numel())

    @torch.compiler.disable
    def forward(self, input: SparseTensor, coords: OutputSites = None) -> SparseTensor:
        """Convolve. `coords` (a key, a sparse tensor or a matrix) sets the output's rows."""
        check_width(self, input, self.kernel.shape[1])
        name, window = self._window(input, coords)
        features = core.channelwise(input._keep(), window, self.kernel, self.bias)
        return SparseTensor._on(input, name, features)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, {super().extra_repr()}"
