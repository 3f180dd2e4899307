"""One U-Net in the spelling of each sparse convolution library."""

import collections
import collections.abc
import importlib
from typing import Any

import torch
from torch import nn

import plain_torch


class Minkowski:
    """MinkowskiEngine's interface, which strewn shares."""

    def __init__(self, module: str) -> None:
        # MinkowskiEngine 0.5.4 imports this name from where Python 3.9 had it.
        vars(collections).setdefault("Sequence", collections.abc.Sequence)
        self.library: Any = importlib.import_module(module)
        if module == "MinkowskiEngine" and self.library.cat.__module__.startswith("strewn."):
            raise ImportError("MinkowskiEngine is strewn's drop-in")

    def tensor(self, features: torch.Tensor, voxels: torch.Tensor) -> Any:
        return self.library.SparseTensor(features, voxels)

    def features(self, x: Any) -> torch.Tensor:
        return x.F

    def convolution(self, inputs: int, outputs: int, size: int, step: int, level: int) -> nn.Module:
        """`step` is 1 to go down a level, -1 to come up to `level`, and 0 to stay."""
        me = self.library
        kind = me.MinkowskiConvolutionTranspose if step < 0 else me.MinkowskiConvolution
        return kind(inputs, outputs, size, 2 if step else 1, dimension=3)

    def normalised(self, convolution: nn.Module, width: int, relu: bool) -> nn.Module:
        layers = convolution, self.library.MinkowskiBatchNorm(width)
        return nn.Sequential(*layers, *[self.library.MinkowskiReLU(inplace=True)] * relu)

    def rectified_sum(self, x: Any, y: Any) -> Any:
        return self.library.MinkowskiFunctional.relu(x + y, inplace=True)

    def joined(self, x: Any, y: Any) -> Any:
        return self.library.cat(x, y)


class Spconv(Minkowski):
    """spconv, whose CPU build only runs forward."""

    def __init__(self) -> None:
        super().__init__("spconv.pytorch")

    def tensor(self, features: torch.Tensor, voxels: torch.Tensor) -> Any:
        extent = [(int(axis.max()) | 15) + 1 for axis in voxels.T[1:]]
        return self.library.SparseConvTensor(features, voxels, extent, 1)

    def features(self, x: Any) -> torch.Tensor:
        return x.features

    def convolution(self, inputs: int, outputs: int, size: int, step: int, level: int) -> nn.Module:
        settings = {"bias": False, "indice_key": f"{level}/{size}"}
        if step > 0:
            return self.library.SparseConv3d(inputs, outputs, size, 2, **settings)
        kind = self.library.SparseInverseConv3d if step else self.library.SubMConv3d
        return kind(inputs, outputs, size, **settings)

    def normalised(self, convolution: nn.Module, width: int, relu: bool) -> nn.Module:
        layers = convolution, nn.BatchNorm1d(width), *[nn.ReLU(inplace=True)] * relu
        return self.library.SparseSequential(*layers)

    def rectified_sum(self, x: Any, y: Any) -> Any:
        return x.replace_feature((x.features + y.features).relu_())

    def joined(self, x: Any, y: Any) -> Any:
        return x.replace_feature(torch.cat([x.features, y.features], 1))


class PlainTorch(Minkowski):
    """No library at all."""

    def __init__(self) -> None:
        pass

    def tensor(self, features: torch.Tensor, voxels: torch.Tensor) -> Any:
        return plain_torch.Sparse(features, plain_torch.Level(voxels))

    def features(self, x: Any) -> torch.Tensor:
        return x.features

    def convolution(self, inputs: int, outputs: int, size: int, step: int, level: int) -> nn.Module:
        return plain_torch.Convolution(inputs, outputs, size, step)

    def normalised(self, convolution: nn.Module, width: int, relu: bool) -> nn.Module:
        layers = nn.BatchNorm1d(width), *[nn.ReLU(inplace=True)] * relu
        return nn.Sequential(convolution, plain_torch.OnFeatures(*layers))

    def rectified_sum(self, x: Any, y: Any) -> Any:
        return plain_torch.Sparse((x.features + y.features).relu_(), x.level)

    def joined(self, x: Any, y: Any) -> Any:
        return plain_torch.Sparse(torch.cat([x.features, y.features], 1), x.level)


def engine(name: str) -> Minkowski:
    """The library of this name, or ImportError."""
    if name == "plain torch":
        return PlainTorch()
    if name == "spconv":
        return Spconv()
    return Minkowski("strewn.minkowski" if name == "strewn" else name)


class _Block(nn.Module):
    def __init__(self, parts: Minkowski, inputs: int, outputs: int, level: int) -> None:
        super().__init__()

        def unit(width: int, size: int, relu: bool) -> nn.Module:
            convolution = parts.convolution(width, outputs, size, 0, level)
            return parts.normalised(convolution, outputs, relu)

        self.parts, self.first, self.second = parts, unit(inputs, 3, True), unit(outputs, 3, False)
        self.shortcut = unit(inputs, 1, False) if inputs != outputs else nn.Identity()

    def forward(self, x: Any) -> Any:
        return self.parts.rectified_sum(self.second(self.first(x)), self.shortcut(x))


class _Level(nn.Module):
    """Goes down from `level`, through all coarser levels, and comes back up."""

    def __init__(self, parts: Minkowski, down: list[int], up: list[int], level: int) -> None:
        super().__init__()

        def blocks(inputs: int, outputs: int, at: int) -> list[nn.Module]:
            return [_Block(parts, inputs, outputs, at), _Block(parts, outputs, outputs, at)]

        (fine, coarse, *deeper), (width, below, *_) = down[level:], up[level:]
        self.parts = parts
        self.detour = nn.Sequential(
            parts.normalised(parts.convolution(fine, fine, 2, 1, level), fine, True),
            *blocks(fine, coarse, level + 1),
            _Level(parts, down, up, level + 1) if deeper else nn.Identity(),
            parts.normalised(parts.convolution(below, width, 2, -1, level), width, True),
        )
        self.decoder = nn.Sequential(*blocks(width + fine, width, level))

    def forward(self, x: Any) -> Any:
        return self.decoder(self.parts.joined(self.detour(x), x))


def u_net(parts: Minkowski, inputs: int, outputs: int, width: float = 0.5) -> nn.Module:
    """The layers of `strewn.models.MinkUNet` at depth 18."""
    down = [int(width * each) for each in (32, 32, 64, 128, 256)]
    up = [int(width * each) for each in (96, 96, 128, 256, 256)]
    return nn.Sequential(
        parts.normalised(parts.convolution(inputs, down[0], 3, 0, 0), down[0], True),
        _Level(parts, down, up, 0),
        parts.convolution(up[0], outputs, 1, 0, 0),
    )
