"""The two DISCO layers."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from strewn._native import SphereGrid
from strewn.backends.tensors import HALF_TYPES
from strewn.disco import _psi
from strewn.disco._arguments import count, grid_shape
from strewn.disco._psi import Psi, preprocess_psi
from strewn.disco.filter_basis import KernelShape, get_filter_basis
from strewn.disco.quadrature import compute_theta_cutoff
from strewn.ops import sphere

__all__ = [
    "DiscreteContinuousConv",
    "DiscreteContinuousConvS2",
    "DiscreteContinuousConvTransposeS2",
]

_TAPS = tuple(
    f"_{way}_{part}" for way in ("forward", "backward") for part in ("starts", "sources", "entries")
)
_PSI_BUFFERS = (*(f"psi_{name}" for name in Psi._fields), "psi_roff_idx", *_TAPS)


def _check_shape(name: str, tensor: Tensor | None, shape: tuple[int, ...]) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must have {tuple(shape)}")


class DiscreteContinuousConv(nn.Module):
    """What the two layers share: all but the direction in which they apply psi."""

    _is_transposed: ClassVar[bool]
    psi_ker_idx: Tensor
    psi_row_idx: Tensor
    psi_col_idx: Tensor
    psi_roff_idx: Tensor
    psi_vals: Tensor
    bias: nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        in_shape: Sequence[int],
        out_shape: Sequence[int],
        kernel_shape: KernelShape,
        basis_type: str = "piecewise linear",
        basis_norm_mode: str = "nodal",
        groups: int = 1,
        grid_in: str = "equiangular",
        grid_out: str = "equiangular",
        bias: bool = True,
        theta_cutoff: float | None = None,
        optimized_kernel: bool = True,
    ) -> None:
        super().__init__()
        if not hasattr(self, "_is_transposed"):
            raise TypeError(
                "DiscreteContinuousConv is only a base class: use or derive from "
                "DiscreteContinuousConvS2 or DiscreteContinuousConvTransposeS2"
            )
        self.groups = count("groups", groups)
        for name, channels in (("in_channels", in_channels), ("out_channels", out_channels)):
            if count(name, channels) % self.groups:
                raise ValueError(f"{name} is {channels}, which {groups} groups do not divide")
        self.groupsize, self.out_per_group = int(in_channels // groups), int(out_channels // groups)
        self.nlat_in, self.nlon_in = source = grid_shape("in_shape", in_shape)
        self.nlat_out, self.nlon_out = target = grid_shape("out_shape", out_shape)
        self.kernel_shape, self.optimized_kernel = kernel_shape, optimized_kernel
        self.filter_basis = get_filter_basis(kernel_shape, basis_type)
        self.kernel_size = self.filter_basis.kernel_size

        grids = SphereGrid(grid_in, source), SphereGrid(grid_out, target)
        if theta_cutoff is None:
            coarse = (self.nlat_in, grid_in) if self._is_transposed else (self.nlat_out, grid_out)
            theta_cutoff = compute_theta_cutoff(*coarse)
        self.theta_cutoff = float(theta_cutoff)
        psi = _psi.sample(
            self.filter_basis, self.theta_cutoff, basis_norm_mode, self._is_transposed, grids
        )

        self.weight = nn.Parameter(torch.empty(out_channels, self.groupsize, self.kernel_size))
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()
        self._adopt(psi)

    def reset_parameters(self) -> None:
        """Draw normal weights that keep the variance of independent inputs, and clear the bias."""
        nn.init.normal_(self.weight, std=self.weight.shape[1:].numel() ** -0.5)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def _adopt(self, psi: Psi) -> None:
        """Keep a psi, which is on the CPU, and its plans, beside the weight."""
        source, target = (self.nlat_in, self.nlon_in), (self.nlat_out, self.nlon_out)
        size, transposed = self.kernel_size, self._is_transposed
        runs = preprocess_psi(size, self.nlat_in if transposed else self.nlat_out, *psi)
        forward = _psi.taps(psi, size, source, target, transposed)
        backward = _psi.taps(psi, size, target, source, not transposed)
        for name, tensor in zip(_PSI_BUFFERS, (*psi, runs, *forward, *backward), strict=True):
            placed = tensor if self.weight.is_meta else tensor.to(self.weight.device)
            self.register_buffer(name, placed, persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """No checkpoint restores psi, so neither `half` nor `to_empty` may damage it."""
        protected = {id(self._buffers[name]) for name in _PSI_BUFFERS}

        def convert(tensor: Tensor) -> Tensor:
            if id(tensor) not in protected:
                return fn(tensor)
            like = fn(tensor.new_empty(0))
            dtype = torch.float32 if like.dtype in HALF_TYPES else like.dtype
            device = tensor.device if like.is_meta else like.device
            return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)

        return super()._apply(convert, recurse)

    @property
    def psi_idx(self) -> Tensor:
        """The three index vectors of psi, stacked."""
        return torch.stack([self.psi_ker_idx, self.psi_row_idx, self.psi_col_idx])

    def extra_repr(self) -> str:
        """The sizes, basis and cutoff, for printing a model."""
        return (
            f"{self.groups * self.groupsize}, {self.groups * self.out_per_group}, "
            f"in_shape={self.nlat_in, self.nlon_in}, out_shape={self.nlat_out, self.nlon_out}, "
            f"filter_basis={self.filter_basis}, theta_cutoff={self.theta_cutoff:g}, "
            f"groups={self.groups}, bias={self.bias is not None}"
        )

    def forward(self, x: Tensor) -> Tensor:
        """Take (batch, in_channels, *in_shape) to (batch, out_channels, *out_shape)."""
        needed = (self.groups * self.groupsize, self.nlat_in, self.nlon_in)
        if x.shape[1:] != needed:
            raise ValueError(
                f"the input has shape {tuple(x.shape)}, but this layer takes "
                f"(batch, {needed[0]}, {needed[1]}, {needed[2]})"
            )
        weight, bias, outputs = self.weight, self.bias, self.groups * self.out_per_group
        if x.device != weight.device:
            raise RuntimeError(
                f"the input is on {x.device}, but the layer on {weight.device}: move one with .to"
            )
        # Users may assign these, and a GPU's kernels trust their sizes.
        _check_shape("weight", weight, (outputs, self.groupsize, self.kernel_size))
        _check_shape("bias", bias, (outputs,))
        _check_shape("psi_vals", self.psi_vals, self.psi_ker_idx.shape)
        plan = [getattr(self, name).to(x.device) for name in ("psi_vals", *_TAPS)]
        return sphere.convolve(x, weight, bias, plan, (self.nlat_out, self.nlon_out))


class DiscreteContinuousConvS2(DiscreteContinuousConv):
    """Convolution on the sphere with continuous filters, onto the same or fewer longitudes.

    Shapes are (latitudes, longitudes), north first. A filter is a weighted sum of the functions
    that `basis_type` and `kernel_shape` name, within `theta_cutoff` radians of its centre: by
    default the output's latitude spacing. `optimized_kernel` and `fused` change nothing.
    """

    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        in_shape: Sequence[int],
        out_shape: Sequence[int],
        kernel_shape: KernelShape,
        basis_type: str = "piecewise linear",
        basis_norm_mode: str = "nodal",
        groups: int = 1,
        grid_in: str = "equiangular",
        grid_out: str = "equiangular",
        bias: bool = True,
        theta_cutoff: float | None = None,
        optimized_kernel: bool = True,
        fused: bool = False,
    ) -> None:
        sizes = in_channels, out_channels, in_shape, out_shape
        basis = kernel_shape, basis_type, basis_norm_mode
        super().__init__(
            *sizes, *basis, groups, grid_in, grid_out, bias, theta_cutoff, optimized_kernel
        )
        self.fused = fused


class DiscreteContinuousConvTransposeS2(DiscreteContinuousConv):
    """The transpose of `DiscreteContinuousConvS2`, onto the same or more longitudes.

    The default `theta_cutoff` is the input's latitude spacing.
    """

    _is_transposed = True
