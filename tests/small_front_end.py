"""A front end on `strewn._sparse` alone: a tensor, and a U-shaped block with padded windows."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from strewn._native import Region
from strewn._sparse import functions, sites
from strewn._sparse.plans import Window


class Voxels(NamedTuple):
    features: torch.Tensor
    sites: sites.Sites

    @staticmethod
    def of(features, coordinates):
        inserted = sites.insert(coordinates, (1, 1, 1))
        return Voxels(functions.merge(features, inserted, "mean"), inserted.sites)

    def _parts(self):
        return self.features, self.sites

    def _remade(self, features, coordinates, mode):
        return Voxels.of(features, coordinates)


class Block(nn.Module):
    """A convolution of size 3, stride 2 and padding 1, and its inverse."""

    def __init__(self, inputs, hidden, outputs):
        super().__init__()
        self.down = nn.Parameter(torch.randn(27, inputs, hidden) / 9)
        self.up = nn.Parameter(torch.randn(27, hidden, outputs) / 9)
        self.norm = nn.BatchNorm1d(hidden)

    @torch.compiler.disable
    def forward(self, x):
        steps = np.array(list(itertools.product(range(3), repeat=3)), np.int32) - 1
        region = Region.explicit(steps, x.sites.stride)
        coarse = sites.expand(x.sites, region, tuple(2 * each for each in x.sites.stride))
        hidden = functions.convolve(x.features, Window(x.sites, coarse, region), self.down, None)
        back = Window(coarse, x.sites, region, transposed=True)
        return Voxels(functions.convolve(self.norm(hidden).relu(), back, self.up, None), x.sites)
