"""Residual blocks with squeeze-and-excitation."""

from torch import nn

from strewn.minkowski.broadcast import MinkowskiBroadcastMultiplication
from strewn.minkowski.modules.resnet_block import BasicBlock, Bottleneck
from strewn.minkowski.pointwise import MinkowskiLinear, MinkowskiReLU, MinkowskiSigmoid
from strewn.minkowski.pooling import MinkowskiGlobalPooling
from strewn.minkowski.sparse_tensor import SparseTensor


class SELayer(nn.Module):
    """Scales each channel by a gate computed from its batch's mean."""

    def __init__(self, channel: int, reduction: int = 16, D: int = -1) -> None:
        super().__init__()
        narrow = channel // reduction
        self.fc = nn.Sequential(
            MinkowskiLinear(channel, narrow),
            MinkowskiReLU(inplace=True),
            MinkowskiLinear(narrow, channel),
            MinkowskiSigmoid(),
        )
        self.pooling = MinkowskiGlobalPooling()
        self.broadcast_mul = MinkowskiBroadcastMultiplication()

    def forward(self, x: SparseTensor) -> SparseTensor:
        """Gate the channels."""
        return self.broadcast_mul(x, self.fc(self.pooling(x)))


class SEBasicBlock(BasicBlock):
    """A `BasicBlock` whose branch ends in an `SELayer`."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int = -1,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes, reduction, D)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))


class SEBottleneck(Bottleneck):
    """A `Bottleneck` whose branch ends in an `SELayer`."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        D: int = 3,
        reduction: int = 16,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes * self.expansion, reduction, D)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))
