"""The coordinate manager: MinkowskiEngine's view of a store of maps, and the global one."""

import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from strewn._eager import is_exporting
from strewn._sparse import functions as core
from strewn._sparse import plans, sites
from strewn._sparse.arguments import (
    PerAxis,
    as_matrix,
    check_dimension,
    per_axis,
)
from strewn._sparse.trace import traced, unsaved
from strewn.minkowski.enums import MinkowskiAlgorithm, RegionType, SparseTensorOperationMode
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.store import MapStore
from strewn.minkowski.windows import pools_cells, window_between
from strewn.ops.edges import Column, Edges

__all__ = [
    "CoordinateManager",
    "CoordsManager",
    "clear_global_coordinate_manager",
    "global_coordinate_manager",
    "set_global_coordinate_manager",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
]

Key = CoordinateMapKey


class CoordinateManager:
    """Holds the coordinates of related tensors by key, and caches the plans between them.

    Every method returns copies. Only `D` matters among the arguments. `store` is internal.
    """

    def __init__(
        self,
        D: int = 0,
        num_threads: int = -1,
        coordinate_map_type: Any = None,
        allocator_type: Any = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
    ) -> None:
        self.D = check_dimension(D)
        self.store = MapStore()

    def _name_of(self, key: Key | PerAxis, is_field: bool = False) -> Name:
        """The name in a key. A tensor stride stands for its unlabelled map, or else its first."""
        if isinstance(key, CoordinateMapKey):
            return key.name
        plain = Name(per_axis(key, self.D, "tensor_stride", 0), "")
        names = list(self.store.fields if is_field else self.store.maps)
        others = (name for name in names if name.stride == plain.stride)
        return plain if plain in names else next(others, plain)

    def _keys_at(self, tensor_stride: PerAxis) -> list[Key]:
        stride = per_axis(tensor_stride, self.D, "tensor_stride", 0)
        return [Key(*name) for name in list(self.store.maps) if name.stride == stride]

    @property
    def _manager(self) -> SimpleNamespace:
        """The one query that programs can put only to MinkowskiEngine's compiled manager."""
        return SimpleNamespace(get_coordinate_map_keys=self._keys_at)

    def _grid_for(self, coordinates: Tensor, tensor_stride: PerAxis) -> tuple[int, ...]:
        """The tensor stride on each axis, once `coordinates` are known to have those axes."""
        if coordinates.shape[1] != self.D + 1:
            raise ValueError(
                f"the coordinates have {coordinates.shape[1]} columns, but the manager's "
                f"dimension is {self.D} and needs {self.D + 1}: the batch comes first"
            )
        stride = per_axis(tensor_stride, self.D, "tensor_stride", 0)
        # A global pooling's output has stride zero, and programs rebuild it from its parts.
        if not any(stride) and (
            is_exporting() or not traced(lambda: bool(coordinates[:, 1:].any()))
        ):
            return stride
        return per_axis(tensor_stride, self.D, "tensor_stride")

    @torch.compiler.disable
    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[Key, tuple[Tensor, Tensor]]:
        """Add a map. Returns its key, each voxel's first input row, and each input's voxel."""
        coordinates = as_matrix(coordinates, "coordinates")
        new, unique, inverse = sites.insert(coordinates, self._grid_for(coordinates, tensor_stride))
        return Key(*self.store.add(new, string_id)), traced(lambda: (unique.long(), inverse.long()))

    @torch.compiler.disable
    def insert_field(self, coordinates: Tensor, tensor_stride: PerAxis, string_id: str = "") -> Key:
        """Add continuous coordinates."""
        stride = self._grid_for(as_matrix(coordinates, "coordinates"), tensor_stride)
        return Key(*self.store.add_field(sites.points(coordinates), stride, string_id))

    @torch.compiler.disable
    def field_to_sparse_insert_and_map(
        self, field_map_key: Key, sparse_tensor_stride: PerAxis, sparse_tensor_string_id: str = ""
    ) -> tuple[Key, tuple[Tensor, Tensor]]:
        """Add the map of a field's voxels. Returns what `insert_and_map` does."""
        stride = per_axis(sparse_tensor_stride, self.D, "tensor_stride")
        key = Key(*self.store.quantize(field_map_key.name, stride, sparse_tensor_string_id))
        return key, traced(lambda: self.get_field_to_sparse_map(field_map_key, key))

    @torch.compiler.disable
    def exists_field_to_sparse(self, field_map_key: Key, sparse_map_key: Key) -> bool:
        """Whether the field's points have been matched with this map's voxels."""
        return (field_map_key.name, sparse_map_key.name) in self.store.quantized

    @torch.compiler.disable
    def field_to_sparse_keys(self, field_map_key: Key) -> list[Key]:
        """The maps whose voxels the field's points have been matched with."""
        matched = list(self.store.quantized)
        return [Key(*voxels) for field, voxels in matched if field == field_map_key.name]

    @torch.compiler.disable
    def field_to_sparse_map(self, field_map_key: Key, sparse_map_key: Key) -> tuple[Tensor, Tensor]:
        """Voxel rows, and the ascending point rows that lie in them."""
        pair = self.store.matched(field_map_key.name, sparse_map_key.name)
        points, voxels = traced(lambda: _ends(plans.cell_edges(*pair)))
        return voxels, points

    @unsaved
    def get_field_to_sparse_map(
        self, field_map_key: Key, sparse_map_key: Key
    ) -> tuple[Tensor, Tensor]:
        """The first point of each voxel that has one, and the voxel of each point that has one."""
        edges = plans.cell_edges(*self.store.matched(field_map_key.name, sparse_map_key.name))
        return _ends(edges.firsts())[0], _ends(edges)[1]

    @torch.compiler.disable
    def stride(self, coordinate_map_key: Key, stride: PerAxis, string_id: str = "") -> Key:
        """The map `stride` times as coarse, made if it is missing."""
        factors = per_axis(stride, self.D, "stride")
        return Key(*self.store.strided(coordinate_map_key.name, factors, string_id))

    @torch.compiler.disable
    def stride_map(self, in_key: Key, stride_key: Key) -> tuple[Tensor, Tensor]:
        """Ascending fine rows, and the coarse rows whose cells hold them."""
        fine, coarse = self.store.sites(in_key.name), self.store.sites(stride_key.name)
        return traced(lambda: _ends(plans.cell_edges(fine, coarse)))

    @torch.compiler.disable
    def origin(self) -> Key:
        """The map with one row for each batch of the first map, or else of the first field."""
        if not self.store.maps:
            return self.origin_field()
        return Key(*self.store.origin(next(iter(self.store.maps))))

    @torch.compiler.disable
    def origin_field(self) -> Key:
        """The map with one row for each batch of the first field."""
        if not self.store.fields:
            raise ValueError("the manager holds no such coordinates yet, so it has no batches")
        return Key(*self.store.origin(next(iter(self.store.fields)), is_field=True))

    @unsaved
    def origin_map(self, key: Key) -> tuple[Tensor, list[Tensor]]:
        """The batch numbers from zero to the highest, and the ascending rows of each."""
        return self._rows_by_batch(key.name, is_field=False)

    @unsaved
    def origin_field_map(self, key: Key) -> tuple[Tensor, list[Tensor]]:
        """`origin_map` for a field."""
        return self._rows_by_batch(key.name, is_field=True)

    def _rows_by_batch(self, name: Name, is_field: bool) -> tuple[Tensor, list[Tensor]]:
        rows, starts = plans.by_batch(self.store.sites(name, is_field))
        rows, none = rows.long(), rows.new_empty(0, dtype=torch.int64)
        listed = [rows[a:b] if a < b else none for a, b in itertools.pairwise(starts)]
        return torch.arange(len(listed), device=rows.device), listed

    @torch.compiler.disable
    def number_of_unique_batch_indices(self) -> int:
        """The number of batches."""
        return self.size(self.origin())

    @torch.compiler.disable
    def size(self, coordinate_map_key: Key) -> int:
        """The number of rows of a map."""
        return self.store.sites(coordinate_map_key.name).count

    @torch.compiler.disable
    def get_coordinates(self, coords_key_or_tensor_strides: Key | PerAxis) -> Tensor:
        """A map's coordinates."""
        return self.store.sites(self._name_of(coords_key_or_tensor_strides)).coordinates()

    @torch.compiler.disable
    def get_coordinate_field(self, coords_key_or_tensor_strides: Key | PerAxis) -> Tensor:
        """A field's coordinates."""
        return self.store.sites(
            self._name_of(coords_key_or_tensor_strides, True), True
        ).coordinates()

    @torch.compiler.disable
    def get_unique_coordinate_map_key(self, tensor_stride: PerAxis) -> tuple[list[int], str]:
        """A tensor stride and a string that name no map yet."""
        return Key(*self.store.fresh_name(self._name_of(tensor_stride).stride)).get_key()

    @unsaved
    def kernel_map(
        self,
        in_key: Key | PerAxis,
        out_key: Key | PerAxis,
        stride: PerAxis = 1,
        kernel_size: PerAxis = 3,
        dilation: PerAxis = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each offset that has pairs, an int32 matrix: input rows above their output rows."""
        kernel = KernelGenerator(
            kernel_size,
            stride,
            dilation,
            is_transpose,
            region_type,
            region_offset,
            dimension=self.D,
        )
        ends = self._name_of(in_key), self._name_of(out_key)
        window = window_between(self.store, kernel, *ends, is_transpose)
        if not (is_pool and pools_cells(kernel)):
            edges = window.edges()
        elif is_transpose:
            edges = plans.cell_edges(window.target, window.source).reversed()
        else:
            edges = plans.cell_edges(window.source, window.target)
        pairs = torch.stack([edges.sources.values, edges.targets.values]).int()
        if edges.labels is None:
            return {0: pairs} if pairs.numel() else {}
        segments = Edges.into(edges.labels).segments
        groups = pairs[:, segments.sources].split(segments.offsets.diff().tolist(), dim=1)
        return {offset: group.contiguous() for offset, group in enumerate(groups) if group.numel()}

    get_kernel_map = kernel_map

    @torch.compiler.disable
    def union_map(self, in_keys: Sequence[Key], out_key: Key) -> list[Tensor]:
        """Set `out_key` to the union. For each input, a matrix: its rows above theirs in it."""
        out_key.set_key(*self.store.merged([key.name for key in in_keys]))
        whole, *parts = (self.store.sites(key.name) for key in (out_key, *in_keys))
        places = [Column(plans.same_rows(part, whole), 0) for part in parts]
        return traced(lambda: [torch.stack(_ends(Edges.into(rows))) for rows in places])

    @unsaved
    def interpolation_map_weight(self, key: Key, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The voxel row, the sample row and the weight of each term of an interpolation."""
        return core.interpolation(self.store.sites(key.name), samples).terms()

    def __repr__(self) -> str:
        sizes = {str(Key(*name)): len(each) for name, each in list(self.store.maps.items())}
        return f"{type(self).__name__}(D={self.D}, maps={sizes}, fields={len(self.store.fields)})"


CoordsManager = CoordinateManager


def _ends(edges: Edges) -> tuple[Tensor, Tensor]:
    sources, targets = edges.sources.values, edges.targets.values
    return sources.to(torch.int64, copy=True), targets.to(torch.int64, copy=True)


_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_shared: CoordinateManager | None = None


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    """Choose whether tensors made without a manager share the global one.

    It keeps every map until `clear_global_coordinate_manager`, so call that after each step.
    """
    global _mode
    _mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    """Whether tensors made without a manager share the global one."""
    return _mode


def global_coordinate_manager() -> CoordinateManager | None:
    """The global manager, if there is one."""
    return _shared


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    """Replace the global manager."""
    global _shared
    _shared = coordinate_manager


def clear_global_coordinate_manager() -> None:
    """Drop the global manager; the next tensor starts a new one."""
    set_global_coordinate_manager(None)


def default_manager(dimension: int) -> CoordinateManager:
    """The manager of a tensor that was made without one."""
    global _shared
    if _mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    _shared = _shared or CoordinateManager(dimension)
    return _shared
