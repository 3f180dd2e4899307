"""Ready-made networks."""

from collections.abc import Sequence
from itertools import pairwise

import strewn.minkowski as me  # isort: skip

from torch import nn

from strewn.minkowski.modules.resnet_block import BasicBlock, Bottleneck

__all__ = ["MinkUNet", "PointUNet"]

_STEM = 32
_PLANES = (32, 64, 128, 256, 256, 128, 96, 96)
_DEPTHS: dict[int, tuple[type[BasicBlock | Bottleneck], tuple[int, ...]]] = {
    14: (BasicBlock, (1, 1, 1, 1, 1, 1, 1, 1)),
    18: (BasicBlock, (2, 2, 2, 2, 2, 2, 2, 2)),
    34: (BasicBlock, (2, 3, 4, 6, 2, 2, 2, 2)),
    50: (Bottleneck, (2, 3, 4, 6, 2, 2, 2, 2)),
    101: (Bottleneck, (2, 3, 4, 23, 2, 2, 2, 2)),
}


class MinkUNet(nn.Module):
    """A residual U-Net with four strided levels, whose output has the rows of its input.

    `depth` is 14, 18, 34, 50 or 101. `planes` are the channels of the four stages down and the four
    up; they and the stem's 32 are multiplied by `width`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        depth: int = 18,
        width: float = 1.0,
        dimension: int = 3,
        planes: Sequence[int] = _PLANES,
        stem_kernel_size: int = 3,
    ) -> None:
        super().__init__()
        if depth not in _DEPTHS:
            raise ValueError(f"the depth is {depth}, but must be one of {list(_DEPTHS)}")
        if not width > 0 or len(planes) != len(_PLANES):
            raise ValueError(f"expected a positive width and 8 planes, not {width} and {planes}")
        self.D = dimension
        block, counts = _DEPTHS[depth]
        channels, *widths = (max(1, round(each * width)) for each in (_STEM, *planes))

        self.stem = self._unit(me.MinkowskiConvolution, in_channels, channels, stem_kernel_size, 1)
        self.downs, self.encoders = nn.ModuleList(), nn.ModuleList()
        self.ups, self.decoders = nn.ModuleList(), nn.ModuleList()
        skips = []
        for wide, count in zip(widths[:4], counts[:4], strict=True):
            skips.append(channels)
            self.downs.append(self._unit(me.MinkowskiConvolution, channels, channels, 2, 2))
            self.encoders.append(self._stage(block, channels, wide, count))
            channels = wide * block.expansion
        for wide, count in zip(widths[4:], counts[4:], strict=True):
            self.ups.append(self._unit(me.MinkowskiConvolutionTranspose, channels, wide, 2, 2))
            self.decoders.append(self._stage(block, wide + skips.pop(), wide, count))
            channels = wide * block.expansion
        self.head = me.MinkowskiConvolution(
            channels, out_channels, 1, bias=True, dimension=dimension
        )

    def _unit(self, kind: type, inputs: int, outputs: int, size: int, stride: int) -> nn.ModuleList:
        conv = kind(inputs, outputs, size, stride, dimension=self.D)
        return nn.ModuleList([conv, me.MinkowskiBatchNorm(outputs), me.MinkowskiReLU(inplace=True)])

    def _stage(
        self, block: type[BasicBlock | Bottleneck], inputs: int, planes: int, count: int
    ) -> nn.Sequential:
        outputs, shortcut = planes * block.expansion, None
        if inputs != outputs:
            shortcut = nn.Sequential(
                *self._unit(me.MinkowskiConvolution, inputs, outputs, 1, 1)[:2]
            )
        first = block(inputs, planes, downsample=shortcut, dimension=self.D)
        return nn.Sequential(
            first, *(block(outputs, planes, dimension=self.D) for _ in range(1, count))
        )

    def forward(self, x: me.SparseTensor) -> me.SparseTensor:
        """One row of `out_channels` scores for each voxel."""
        x, skips = _run(self.stem, x), []
        for down, encode in zip(self.downs, self.encoders, strict=True):
            skips.append(x)
            x = encode(_run(down, x))
        for up, decode in zip(self.ups, self.decoders, strict=True):
            # Naming the skip as the output also serves inputs that are not the manager's first map.
            skip = skips.pop()
            x = decode(me.cat(_run(up, x, skip), skip))
        return self.head(x)


def _run(
    unit: nn.Module, x: me.SparseTensor, sites: me.SparseTensor | None = None
) -> me.SparseTensor:
    conv, norm, relu = unit.children()
    return relu(norm(conv(x, sites)))


class PointUNet(nn.Module):
    """A small U-Net between two networks on single points: the one that `strewn train` uses.

    Points of one voxel can get different scores, as ground and low vegetation must. `planes` are
    the channels of each level, the finest first; the points have as many as the finest. A `planar`
    one convolves along x and y alone, as the terrain's does. `blocks` are the residual blocks on
    the way down, for each level but the finest: one each by default.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        planes: Sequence[int] = (16, 24, 32, 48),
        planar: bool = False,
        blocks: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        if not planes or min(planes) < 1:
            raise ValueError(f"expected one or more positive planes, not {planes}")
        width, levels = planes[0], list(pairwise(planes))
        blocks = [1] * len(levels) if blocks is None else blocks
        if len(blocks) != len(levels):
            raise ValueError(f"expected {len(levels)} counts of blocks, not {blocks}")
        size, step = ((3, 3, 1), (2, 2, 1)) if planar else ((3, 3, 3), (2, 2, 2))
        # `--init` finds the layers of saved models by these names.
        self.points = nn.Sequential(
            _normed(me.MinkowskiLinear(in_channels, width, bias=False), width),
            _normed(me.MinkowskiLinear(width, width, bias=False), width),
        )
        self.stem = _normed(me.MinkowskiConvolution(width, width, size, dimension=3), width)
        self.downs = nn.ModuleList(
            nn.Sequential(
                _normed(me.MinkowskiConvolution(fine, coarse, step, step, dimension=3), coarse),
                *(_Residual(coarse, size) for _ in range(count)),
            )
            for (fine, coarse), count in zip(levels, blocks, strict=True)
        )
        self.bottom = _Residual(planes[-1], size)
        self.ups = nn.ModuleList(_Up(coarse, fine, size, step) for fine, coarse in reversed(levels))
        self.from_voxel = me.MinkowskiLinear(width, width, bias=False)
        self.from_point = me.MinkowskiLinear(width, width)
        self.head = nn.Sequential(
            me.MinkowskiReLU(inplace=True),
            me.MinkowskiLinear(width, width),
            me.MinkowskiReLU(inplace=True),
            me.MinkowskiLinear(width, out_channels),
        )

    def forward(self, field: me.TensorField) -> me.TensorField:
        """One row of `out_channels` scores for each point."""
        points, skips = self.points(field), []
        x = self.stem(points.sparse(quantization_mode=me.SparseTensorQuantizationMode.MAX_POOL))
        for down in self.downs:
            skips.append(x)
            x = down(x)
        x = self.bottom(x)
        for up in self.ups:
            x = up(x, skips.pop())
        return self.head(self.from_voxel(x).slice(points) + self.from_point(points))


def _normed(layer: nn.Module, channels: int) -> nn.Sequential:
    return nn.Sequential(layer, me.MinkowskiBatchNorm(channels), me.MinkowskiReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int, size: Sequence[int]) -> None:
        super().__init__()
        self.conv = me.MinkowskiConvolution(channels, channels, size, dimension=3)
        self.norm, self.relu = me.MinkowskiBatchNorm(channels), me.MinkowskiReLU(inplace=True)

    def forward(self, x: me.SparseTensor) -> me.SparseTensor:
        return self.relu(self.norm(self.conv(x)) + x)


class _Up(nn.Module):
    """Adds a level to the finer one's skip, which costs less than joining their channels."""

    def __init__(self, coarse: int, fine: int, size: Sequence[int], step: Sequence[int]) -> None:
        super().__init__()
        self.conv = me.MinkowskiConvolutionTranspose(coarse, fine, step, step, dimension=3)
        self.norm, self.relu = me.MinkowskiBatchNorm(fine), me.MinkowskiReLU(inplace=True)
        self.block = _Residual(fine, size)

    def forward(self, x: me.SparseTensor, skip: me.SparseTensor) -> me.SparseTensor:
        return self.block(self.relu(self.norm(self.conv(x, skip)) + skip))
