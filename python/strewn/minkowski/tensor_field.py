"""Features at continuous coordinates."""

from typing import Any

import torch

from strewn._sparse import functions as core
from strewn._sparse.arguments import PerAxis, per_axis
from strewn._sparse.plans import cell_rows
from strewn._sparse.trace import traced
from strewn.minkowski.enums import SparseTensorQuantizationMode as Mode
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.tensor import Tensor

_REDUCTIONS = {
    Mode.UNWEIGHTED_AVERAGE: "mean",
    Mode.UNWEIGHTED_SUM: "sum",
    Mode.MAX_POOL: "max",
    Mode.RANDOM_SUBSAMPLE: "first",
}


def _checked(mode: Mode) -> Mode:
    if Mode(mode) not in _REDUCTIONS:
        known = ", ".join(each.name for each in _REDUCTIONS)
        raise ValueError(f"a field's quantization_mode is one of {known}, not {Mode(mode).name}")
    return Mode(mode)


class TensorField(Tensor):
    """Features of shape (points, channels) at float coordinates of shape (points, 1 + D).

    The first column of the coordinates is the batch number, and the others are in voxels. float64
    coordinates keep their precision.
    """

    is_field = True

    @torch.compiler.disable
    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.UNWEIGHTED_AVERAGE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        self.quantization_mode, key = _checked(quantization_mode), coordinate_field_map_key
        self._C = self._attach(features, coordinates, key, coordinate_manager, device)
        if self._C is not None:
            self._key = self._manager.insert_field(self._C, tensor_stride)
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    @property
    def coordinate_field_map_key(self) -> CoordinateMapKey:
        """The coordinates' key in the manager."""
        return self._key

    @torch.compiler.disable
    def sparse(
        self,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: Mode | None = None,
    ) -> SparseTensor:
        """Combine the points of each voxel, on their own map or on that of `coordinate_map_key`.

        On a given map, points outside every voxel are dropped and voxels with no point are zero.
        """
        mode = self.quantization_mode if quantization_mode is None else _checked(quantization_mode)
        store = self._manager.store
        if coordinate_map_key is None:
            name = store.quantize(self._name, per_axis(tensor_stride, self.D, "tensor_stride"))
        else:
            name = coordinate_map_key.name
        features = core.reduce(self._F, *store.matched(self._name, name), _REDUCTIONS[mode])
        return SparseTensor._on(self, name, features)

    @torch.compiler.disable
    def splat(self) -> SparseTensor:
        """Spread each point's features over the corners of its cell: interpolation's transpose."""
        store = self._manager.store
        name = store.corners(self._name)
        return SparseTensor._on(self, name, core.splat(*self._parts(), store.sites(name)))

    @torch.compiler.disable
    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> torch.Tensor:
        """Each point's row in a map, or -1 where no voxel holds it."""
        points, voxels = self._manager.store.matched(self._name, sparse_tensor_map_key.name)
        return traced(lambda: cell_rows(points, voxels).to(torch.int64, copy=True))
