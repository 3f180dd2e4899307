"""Convolution, norms and activations."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from strewn._sparse import functions as core
from strewn._sparse import sites
from strewn._sparse.arguments import PerAxis, per_axis
from strewn._sparse.modules import batch_norm
from strewn.torchsparse.nn import functional
from strewn.torchsparse.nn.functional.conv import warn_of_dilation
from strewn.torchsparse.nn.utils import fapply
from strewn.torchsparse.tensor import SparseTensor

__all__ = ["BatchNorm", "Conv3d", "GroupNorm", "LeakyReLU", "ReLU", "SiLU"]


class Conv3d(nn.Module):
    """`functional.conv3d` with its own `kernel`, (offsets, in_channels, out_channels), and `bias`.

    A kernel of size 1 with no stride has no axis for its offsets.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        bias: bool = False,
        transposed: bool = False,
        generative: bool = False,
        config: Any = None,
    ) -> None:
        super().__init__()
        if generative and not transposed:
            raise ValueError("a generative layer must also be transposed")
        warn_of_dilation(dilation)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis(kernel_size, 3, "the kernel size")
        self.stride = per_axis(stride, 3, "the stride")
        axes = zip(
            self.kernel_size, self.stride, per_axis(padding, 3, "the padding", 0), strict=True
        )
        self.padding = tuple(k // 2 if k % 2 and s == 1 else p for k, s, p in axes)
        self.dilation = dilation
        self.transposed = transposed
        self.generative = generative
        self._config = config
        self.kernel_volume = math.prod(self.kernel_size)
        offsets = [self.kernel_volume] * (self.kernel_volume > 1 or max(self.stride) > 1)
        self.kernel = nn.Parameter(torch.empty(*offsets, in_channels, out_channels))
        self.bias: Tensor | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly, within one over the root of the fan."""
        channels = self.out_channels if self.transposed else self.in_channels
        bound = 1 / math.sqrt(max(channels * self.kernel_volume, 1))
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: SparseTensor) -> SparseTensor:
        """Convolve."""
        geometry = self.stride, self.padding, self.dilation
        options = self._config, self.transposed, self.generative
        return functional.conv3d(
            input, self.kernel, self.kernel_size, self.bias, *geometry, *options
        )

    def extra_repr(self) -> str:
        flags = {"bias": self.bias is not None, "transposed": self.transposed}
        flags["generative"] = self.generative
        words = "".join(f", {name}=True" for name in flags if flags[name])
        sizes = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        return f"{self.in_channels}, {self.out_channels}, {sizes}{words}"


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation over all rows."""

    @torch.compiler.disable
    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        """Normalise."""
        if len(input._outline().shape) != 2:
            return fapply(input, super().forward)
        return input._with(batch_norm(input._lazy(), self))


class GroupNorm(nn.GroupNorm):
    """Group normalisation of each cloud apart."""

    @torch.compiler.disable
    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        """Normalise."""
        own = input._sites("GroupNorm")
        if (width := input.feats.shape[1]) != self.num_channels:
            raise ValueError(f"GroupNorm takes {self.num_channels} channels, but got {width}")
        clouds = sites.batches(own)
        x = input.feats.to(torch.promote_types(input.feats.dtype, torch.float32))
        group_of = torch.arange(width, device=x.device) * self.num_groups // width
        averaging = (group_of[:, None] == group_of).to(x.dtype) * (self.num_groups / width)

        def mean(rows: Tensor) -> Tensor:
            by_channel = core.reduce_batches(rows, own, clouds, "mean")
            with torch.autocast(x.device.type, enabled=False):
                return core.linear(by_channel, clouds, averaging, None)

        centred = x - core.broadcast(mean(x), clouds, own)
        out = core.broadcast((mean(centred.square()) + self.eps).rsqrt(), clouds, own, centred)
        return input._with(core.affine(out, own, self.weight, self.bias).to(input.feats.dtype))


class ReLU(nn.ReLU):
    """`torch.nn.ReLU` on the features."""

    @torch.compiler.disable
    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        """Apply it."""
        return input._with(input._lazy().relu(self.inplace))


class LeakyReLU(nn.LeakyReLU):
    """`torch.nn.LeakyReLU` on the features."""

    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        """Apply it."""
        return fapply(input, super().forward)


class SiLU(nn.SiLU):
    """`torch.nn.SiLU` on the features."""

    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        """Apply it."""
        return fapply(input, super().forward)
