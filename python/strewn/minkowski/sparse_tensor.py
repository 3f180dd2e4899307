"""Features on distinct voxels, and at continuous coordinates. Each kind turns into the other."""

import warnings
from functools import cached_property
from typing import Any

import torch

from strewn._eager import exportable
from strewn._sparse import functions as core
from strewn._sparse import grids, sites
from strewn._sparse.arguments import PerAxis, differ, per_axis
from strewn._sparse.pending import Features
from strewn._sparse.plans import cell_rows
from strewn._sparse.trace import traced, unsaved
from strewn.minkowski.enums import SparseTensorQuantizationMode as Mode
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.tensor import Operator, Tensor, require_tensor

__all__ = ["SparseTensor", "TensorField"]

_MERGES = {
    Mode.RANDOM_SUBSAMPLE: "first",
    Mode.UNWEIGHTED_AVERAGE: "mean",
    Mode.UNWEIGHTED_SUM: "sum",
}
_FIELD_MERGES = _MERGES | {Mode.MAX_POOL: "max"}


class SparseTensor(Tensor):
    """Features of shape (rows, channels) at integer coordinates of shape (rows, 1 + D).

    The first column of the coordinates is the batch number. Rows keep their order. Of rows with the
    same coordinate the first is kept, unless `quantization_mode` averages or sums them. Instead of
    coordinates, give the key and manager of an existing map.
    """

    is_field = False
    _insertion: tuple[torch.Tensor, torch.Tensor] | None = None

    @torch.compiler.disable
    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.RANDOM_SUBSAMPLE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        self.quantization_mode = Mode(quantization_mode)
        given = self._attach(features, coordinates, coordinate_map_key, coordinate_manager, device)
        if given is not None:
            self._insert(given, tensor_stride)
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    def _insert(self, coordinates: torch.Tensor, tensor_stride: PerAxis, label: str = "") -> None:
        stride, mode = self._manager._grid_for(coordinates, tensor_stride), self.quantization_mode
        inserted = sites.insert(coordinates, stride, keep_rows=mode not in _MERGES)
        if coordinates.is_floating_point():
            warnings.warn("floating-point coordinates were floored to integers", stacklevel=4)
        self._key = CoordinateMapKey._of(self._manager.store.add(inserted.sites, label))
        self._insertion = inserted.unique, inserted.inverse
        # This also copies distinct rows: an in-place layer must not overwrite the caller's data.
        self._F = core.merge(self._F, inserted, _MERGES.get(mode, "first"))

    @torch.compiler.disable
    def initialize_coordinates(
        self,
        coordinates: torch.Tensor,
        features: torch.Tensor,
        coordinate_map_key: CoordinateMapKey,
    ) -> tuple[torch.Tensor, torch.Tensor, CoordinateMapKey]:
        """Insert more rows into this tensor's manager: their voxels, features and key."""
        other = self._with_features(features)
        other._insert(coordinates, *coordinate_map_key.name)
        return other.C, other.F, other._key

    @staticmethod
    def _on(like: Tensor, name: Name, features: torch.Tensor | Features) -> "SparseTensor":
        """A layer's output: features on the map `name` of `like`'s manager."""
        out = object.__new__(SparseTensor)
        out._key, out._manager = CoordinateMapKey._of(name), like._manager
        out._hold(features)
        out.quantization_mode = Mode.RANDOM_SUBSAMPLE
        return out

    @property
    def coordinate_map_key(self) -> CoordinateMapKey:
        """The coordinates' key in the manager."""
        return self._key

    @coordinate_map_key.setter
    def coordinate_map_key(self, key: CoordinateMapKey) -> None:
        rows = self._manager.size(key)
        if differ(rows, self.shape[0]):
            raise ValueError(f"the features have {len(self)} rows, but the coordinates {rows}")
        self._key, self._C = key, None

    def _sites_beside(self, other: Tensor) -> sites.Sites:
        """These voxels, once they are known to have the dimension of another tensor."""
        if require_tensor(other).D != self.D:
            raise ValueError(f"the tensors have the dimensions {other.D} and {self.D}")
        return self._sites

    def _name_beside(self, other: Tensor) -> Name:
        """The name that these voxels have, or get, in another tensor's manager."""
        if other._manager is self._manager:
            return self._name
        return other._manager.store.adopt(self._sites_beside(other), self._name)

    @torch.compiler.disable
    def _insertion_rows(self, which: int) -> torch.Tensor:
        if (given := self._insertion) is None:
            return torch.arange(self.shape[0], device=self.device)
        return traced(lambda: given[which].to(torch.int64, copy=True))

    @cached_property
    def unique_index(self) -> torch.Tensor:
        """For each row, the first of the constructor's rows with its coordinate."""
        return self._insertion_rows(0)

    @cached_property
    def inverse_mapping(self) -> torch.Tensor:
        """For each of the constructor's rows, its row here."""
        return self._insertion_rows(1)

    def _binary_functor(self, other: Tensor | torch.Tensor, binary_fn: Operator) -> "SparseTensor":
        if (
            isinstance(other, SparseTensor)
            and other._key is not self._key
            and other._key != self._key
        ):
            return self._across_union(other, binary_fn)
        return super()._binary_functor(other, binary_fn)

    @torch.compiler.disable
    def _across_union(self, other: "SparseTensor", binary_fn: Operator) -> "SparseTensor":
        self._check_same_manager(other)
        store = self._manager.store
        name = store.merged([self._name, other._name])
        features = core.combine(binary_fn, *self._parts(), *other._parts(), store.sites(name))
        return self._on(self, name, features)

    @torch.compiler.disable
    def slice(self, X: Tensor) -> "TensorField":
        """The features of the voxel that holds each point of `X`, or zeros where there is none.

        `X` is a field, or the sparse tensor whose input rows this one's should be copied back to.
        It need not have this tensor's manager.
        """
        if require_tensor(X).quantization_mode not in (
            Mode.RANDOM_SUBSAMPLE,
            Mode.UNWEIGHTED_AVERAGE,
        ):
            raise ValueError(
                "slice needs RANDOM_SUBSAMPLE or UNWEIGHTED_AVERAGE, "
                f"not {X.quantization_mode.name}"
            )
        if isinstance(X, TensorField):
            if X._manager is self._manager:
                X._manager.store.matched(X._name, self._name)
            return X._with_features(core.gather(self._F, self._sites_beside(X), X._sites))
        if self._name_beside(X) != X._name:
            raise ValueError(
                f"a sparse tensor slices only one with its own coordinates, not {self._key} for "
                f"{X._key}: make the input a TensorField"
            )
        return TensorField(
            *require_sparse(X)._unmerged(self),
            coordinate_manager=self._manager,
            quantization_mode=X.quantization_mode,
        )

    def _unmerged(self, tensor: "SparseTensor") -> tuple[torch.Tensor, torch.Tensor]:
        """A tensor's features and coordinates at each row that this one was constructed from."""
        if self._insertion is None:
            return tensor._F.clone(), tensor.C.clone()
        return core.unmerge(*tensor._parts(), tensor.C, self._insertion[1])

    @torch.compiler.disable
    def cat_slice(self, X: Tensor) -> "TensorField":
        """`slice`, followed in each row by the features of `X`."""
        sliced = self.slice(X)
        own = X._unmerged(X)[0] if isinstance(X, SparseTensor) else X._F
        return sliced._with_features(torch.cat([sliced._F, own], 1))

    def interpolate(self, X: "TensorField") -> "TensorField":
        """The features at the points of a field, by multilinear interpolation."""
        if not isinstance(X, TensorField):
            raise TypeError(f"interpolate needs a TensorField, not {type(X).__name__}")
        return X._with_features(self.features_at_coordinates(X.C))

    @torch.compiler.disable
    def features_at_coordinates(self, query_coordinates: torch.Tensor) -> torch.Tensor:
        """The features at continuous coordinates. A corner that has no voxel counts as zero."""
        return core.interpolate(*self._parts(), query_coordinates)

    @unsaved
    @exportable
    def dense(
        self,
        shape: torch.Size | None = None,
        min_coordinate: PerAxis | None = None,
        contract_stride: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A (batch, channels, ...) tensor, the least coordinate as (1, D), and the tensor stride.

        Coordinates are shifted only by an explicit `min_coordinate`, which negative ones need, and
        are divided by the tensor stride if `contract_stride` is set. Of repeated sites, the last
        is taken.
        """
        layout = grids.Layout(self.C, self.tensor_stride, min_coordinate, contract_stride)
        grid = layout.dense(self._F, shape, self._sites.map.has_repeats)
        return grid, layout.least, layout.stride.cpu()

    @unsaved
    def sparse(
        self,
        min_coords: PerAxis | None = None,
        max_coords: PerAxis | None = None,
        contract_coords: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A (batch, ..., channels) torch COO tensor, its least coordinate, and the tensor stride.

        It spans `min_coords` to `max_coords` inclusive, by default the voxels' own bounds. With
        `contract_coords`, its indices and the least coordinate count tensor strides.
        """
        origin = grids.least_coordinate(self.C) if min_coords is None else min_coords
        layout = grids.Layout(self.C, self.tensor_stride, origin, contract_coords)
        return layout.coo(self._F, max_coords), layout.least_cell, layout.stride.cpu()


def require_sparse(tensor: Any) -> SparseTensor:
    """The tensor, if it is sparse."""
    if not isinstance(tensor, SparseTensor):
        hint = ": call .sparse() on it" if isinstance(tensor, Tensor) else ""
        raise TypeError(f"expected a SparseTensor, not {type(tensor).__name__}{hint}")
    return tensor


def _field_mode(mode: Mode) -> Mode:
    if Mode(mode) not in _FIELD_MERGES:
        known = ", ".join(each.name for each in _FIELD_MERGES)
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
        self.quantization_mode, key = _field_mode(quantization_mode), coordinate_field_map_key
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
        mode = (
            self.quantization_mode if quantization_mode is None else _field_mode(quantization_mode)
        )
        store = self._manager.store
        if coordinate_map_key is None:
            name = store.quantize(self._name, per_axis(tensor_stride, self.D, "tensor_stride"))
        else:
            name = coordinate_map_key.name
        features = core.reduce(self._F, *store.matched(self._name, name), _FIELD_MERGES[mode])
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
