"""The inputs that a network is recorded and checked on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

import strewn.minkowski as me
from strewn.minkowski.tensor import Tensor

Mode = me.SparseTensorQuantizationMode

_MERGING = (Mode.RANDOM_SUBSAMPLE, Mode.UNWEIGHTED_AVERAGE, Mode.UNWEIGHTED_SUM)
_KEPT_ROWS = 2000
_MADE_ROWS = 300


@dataclass(frozen=True)
class Sample:
    """What an input is made of. Each run builds its own, so no map is left from an earlier one."""

    features: torch.Tensor
    coordinates: torch.Tensor
    is_field: bool
    tensor_stride: list[int]
    mode: Mode

    @staticmethod
    def of(example: Tensor, mode: Mode | None) -> "Sample":
        """The parts of the user's example."""
        if mode is None:
            matched = example.coordinate_manager.store.quantized
            of_field = not example.is_field and any(example._name == key[1] for key in matched)
            mode = Mode.UNWEIGHTED_AVERAGE if of_field else example.quantization_mode
        parts = example.F.detach().clone(), example.C.clone()
        return Sample(*parts, example.is_field, example.tensor_stride, Mode(mode))

    def build(self, features: torch.Tensor, coordinates: torch.Tensor) -> Tensor:
        """A tensor of the example's kind, in a manager of its own."""
        return (me.TensorField if self.is_field else me.SparseTensor)(
            features,
            coordinates,
            self.tensor_stride,
            coordinate_manager=me.CoordinateManager(coordinates.shape[1] - 1),
            quantization_mode=self.mode,
        )

    def another(self) -> "Sample":
        """A cloud of another size and batch count: some of this one's rows, moved off the coarser
        grids, and batches of crowded voxels around the origin with this one's features."""
        random, given = np.random.default_rng(0), self.coordinates.cpu().numpy()
        stride, axes = np.array(self.tensor_stride), given.shape[1] - 1
        kept = given[:_KEPT_ROWS].astype(np.float64)
        kept[:, 0], kept[:, 1:] = 0, kept[:, 1:] - np.sign(kept[0, 1:] + 0.5) * 3 * stride
        batches = 3 if len(np.unique(given[:, 0].round())) == 2 else 2
        side = math.ceil((2 * _MADE_ROWS) ** (1 / axes))
        made = random.uniform(-side / 2, side / 2, (batches * _MADE_ROWS, axes))
        made = (made if self.is_field else np.floor(made)) * stride
        rows = np.vstack([kept, np.column_stack([np.arange(len(made)) % batches, made])])
        if not (self.is_field or self.mode in _MERGING):
            rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        rows = rows[:-1] if len(rows) == len(given) else rows
        picked = np.concatenate([np.arange(len(kept)), random.integers(len(given), size=len(rows))])
        features = self.features[torch.from_numpy(picked[: len(rows)])]
        return replace(
            self, features=features, coordinates=torch.from_numpy(rows).to(self.coordinates)
        )
