"""The inputs that a network is recorded and checked on."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from strewn._sparse.sites import Carrier

_KEPT_ROWS = 2000
_MADE_ROWS = 300


@dataclass(frozen=True)
class Sample:
    """What an input is made of. Each run builds its own, so no map is left from an earlier one."""

    example: Carrier
    mode: Any
    features: torch.Tensor
    coordinates: torch.Tensor

    @staticmethod
    def of(example: Carrier, mode: Any) -> "Sample":
        """The parts of the user's example."""
        features, sites = example._parts()
        return Sample(example, mode, features.detach().clone(), sites.coordinates())

    @property
    def extent(self) -> list[int] | None:
        """The voxels along each axis, if the example lies on a grid with bounds."""
        return getattr(self.example, "_extent", None)

    def build(self, features: torch.Tensor, coordinates: torch.Tensor) -> Carrier:
        """A tensor of the example's kind, on sites of its own."""
        return self.example._remade(features, coordinates, self.mode)

    def another(self) -> "Sample":
        """A cloud of another size and batch count: some of this one's rows, moved off the coarser
        grids, and batches of crowded voxels around the origin with this one's features."""
        random, given = np.random.default_rng(0), self.coordinates.cpu().numpy()
        grid, axes = self.example._parts()[1].stride, given.shape[1] - 1
        stride = np.array(grid or 1)
        kept = given[:_KEPT_ROWS].astype(np.float64)
        kept[:, 0], kept[:, 1:] = 0, kept[:, 1:] - np.sign(kept[0, 1:] + 0.5) * 3 * stride
        batches = 3 if len(np.unique(given[:, 0].round())) == 2 else 2
        side = math.ceil((2 * _MADE_ROWS) ** (1 / axes))
        made = random.uniform(-side / 2, side / 2, (batches * _MADE_ROWS, axes))
        made = (np.floor(made) if grid else made) * stride
        rows = np.vstack([kept, np.column_stack([np.arange(len(made)) % batches, made])])
        if self.extent:
            rows[:, 1:] %= self.extent
        twice = self.build(self.features[[0, 0]], self.coordinates[[0, 0]])
        if grid and len(twice._parts()[1]) == 2:  # It keeps repeats, which saved voxels do not.
            rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        rows = rows[:-1] if len(rows) == len(given) else rows
        picked = np.concatenate([np.arange(len(kept)), random.integers(len(given), size=len(rows))])
        features = self.features[torch.from_numpy(picked[: len(rows)])]
        return replace(
            self, features=features, coordinates=torch.from_numpy(rows).to(self.coordinates)
        )
