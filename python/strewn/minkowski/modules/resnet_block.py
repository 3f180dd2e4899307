"""The residual blocks of ResNet. `downsample` maps the input to the block's width and stride."""

from torch import nn

from strewn.minkowski.convolution import MinkowskiConvolution
from strewn.minkowski.normalization import MinkowskiBatchNorm
from strewn.minkowski.pointwise import MinkowskiReLU
from strewn.minkowski.sparse_tensor import SparseTensor


class _Residual(nn.Module):
    """Units `conv1`, `norm1`, `conv2`, ... with a ReLU between them, beside a shortcut."""

    expansion: int
    _DEPTH: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        units = self._units(planes, stride, dilation)
        for number, (width, size, step, spacing) in enumerate(units, 1):
            conv = MinkowskiConvolution(inplanes, width, size, step, spacing, dimension=dimension)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"norm{number}", MinkowskiBatchNorm(width, momentum=bn_momentum))
            inplanes = width
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def _units(self, planes: int, stride: int, dilation: int) -> list[tuple[int, int, int, int]]:
        """The width, kernel size, stride and dilation of each convolution."""
        raise NotImplementedError

    def _branch(self, x: SparseTensor) -> SparseTensor:
        for number in range(1, self._DEPTH + 1):
            x = getattr(self, f"conv{number}")(self.relu(x) if number > 1 else x)
            x = getattr(self, f"norm{number}")(x)
        return x

    def forward(self, x: SparseTensor) -> SparseTensor:
        """`relu(branch(x) + shortcut(x))`."""
        out = self._branch(x)
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class BasicBlock(_Residual):
    """Two convolutions of size 3, the first strided."""

    expansion = 1
    _DEPTH = 2

    def _units(self, planes: int, stride: int, dilation: int) -> list[tuple[int, int, int, int]]:
        return [(planes, 3, stride, dilation), (planes, 3, 1, dilation)]


class Bottleneck(_Residual):
    """Convolutions of size 1, 3 (strided) and 1, ending four times as wide."""

    expansion = 4
    _DEPTH = 3

    def _units(self, planes: int, stride: int, dilation: int) -> list[tuple[int, int, int, int]]:
        return [
            (planes, 1, 1, 1),
            (planes, 3, stride, dilation),
            (planes * self.expansion, 1, 1, 1),
        ]
