"""A sparse convolution in plain PyTorch: sorted keys for the maps, then gather, multiply, scatter.

It is what a user would write with no library, and it trains faster than MinkowskiEngine on a CPU.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

# Each axis takes this many bits of a key, and the batch number the rest.
_BITS = 16

Pairs = list[tuple[Tensor, Tensor] | None]
"""For each offset its source rows and target rows, or None if it pairs each row with itself."""


def _keys(voxels: Tensor) -> Tensor:
    return (voxels.long() << torch.tensor([3 * _BITS, 2 * _BITS, _BITS, 0])).sum(1)


@dataclass
class Level:
    """The voxels of one stride, which must not be negative, and their maps."""

    voxels: Tensor
    finer: "Level | None" = None
    down: Pairs = field(default_factory=list)
    """From the rows of `finer` to these."""
    cube: Pairs = field(default_factory=list)

    def neighbours(self) -> Pairs:
        """The map of a kernel of size 3. Its second half mirrors the first."""
        if not self.cube:
            keys, order = _keys(self.voxels).sort()
            half = []
            for z, y, x in itertools.islice(itertools.product((-1, 0, 1), repeat=3), 13):
                wanted = keys + ((x << 2 * _BITS) + (y << _BITS) + z)
                places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
                found = (keys[places] == wanted).nonzero().squeeze(1)
                half.append((order[places[found]], order[found]))
            self.cube = [*half, None, *_swapped(half[::-1])]
        return self.cube

    def coarser(self) -> "Level":
        """The next level, through a kernel of size 2."""
        halved = self.voxels >> torch.tensor([0, 1, 1, 1], dtype=self.voxels.dtype)
        keys, parents = _keys(halved).unique(return_inverse=True)
        voxels = halved.new_empty(len(keys), 4).index_copy_(0, parents, halved)
        offsets = ((self.voxels[:, 1:] & 1) << torch.arange(3)).sum(1)
        rows = offsets.argsort(stable=True).split(offsets.bincount(minlength=8).tolist())
        return Level(voxels, self, [(each, parents[each]) for each in rows])


def _swapped(pairs: Any) -> Pairs:
    return [each and each[::-1] for each in pairs]


@dataclass
class Sparse:
    """Features on a level."""

    features: Tensor
    level: Level


def _multiply(features: Tensor, kernel: Tensor, pairs: Pairs, rows: int) -> Tensor:
    own = [matrix for matrix, each in zip(kernel, pairs, strict=True) if each is None]
    out = features @ own[0] if own else features.new_zeros(rows, kernel.shape[2])
    for matrix, each in zip(kernel, pairs, strict=True):
        if each:
            out.index_add_(0, each[1], features.index_select(0, each[0]) @ matrix)
    return out


class _Convolve(torch.autograd.Function):
    """Autograd's own backward would keep every gathered copy, and clear a gradient for each."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, pairs: Pairs, rows: int) -> Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.pairs = pairs
        return _multiply(features, kernel, pairs, rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, kernel = ctx.saved_tensors
        of_features, of_kernel = torch.zeros_like(features), torch.empty_like(kernel)
        for matrix, out, each in zip(kernel, of_kernel, ctx.pairs, strict=True):
            if each:
                gathered = gradient.index_select(0, each[1])
                torch.mm(features.index_select(0, each[0]).T, gathered, out=out)
                of_features.index_add_(0, each[0], gathered @ matrix.T)
            else:
                torch.mm(features.T, gradient, out=out)
                of_features.addmm_(gradient, matrix.T)
        return of_features, of_kernel, None, None


class Convolution(nn.Module):
    """Of size 1 or 3 on one level, or of size 2 and a `step` of 1 down or -1 up."""

    def __init__(self, inputs: int, outputs: int, size: int, step: int) -> None:
        super().__init__()
        self.step = step
        self.kernel = nn.Parameter(
            torch.randn(size**3, inputs, outputs) / (size**3 * inputs) ** 0.5
        )

    def forward(self, x: Sparse) -> Sparse:
        level = x.level
        if self.step > 0:
            level = level.coarser()
            pairs = level.down
        elif self.step < 0 and level.finer:
            pairs = _swapped(level.down)
            level = level.finer
        else:
            pairs = level.neighbours() if len(self.kernel) > 1 else [None]
        return Sparse(_Convolve.apply(x.features, self.kernel, pairs, len(level.voxels)), level)


class OnFeatures(nn.Sequential):
    """Dense layers, applied to the features."""

    def forward(self, x: Sparse) -> Sparse:
        return replace(x, features=super().forward(x.features))
