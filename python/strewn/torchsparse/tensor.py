"""The sparse tensor and the point tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from strewn._sparse import grids
from strewn._sparse import sites as core
from strewn._sparse.arguments import differ, whole
from strewn._sparse.pending import Features, Holder
from strewn._sparse.rows import Rows, count_batches, merged_example
from strewn._sparse.sites import Sites
from strewn.ops.elementwise import concatenate
from strewn.torchsparse.utils import make_ntuple
from strewn.torchsparse.utils.tensor_cache import TensorCache

__all__ = [
    "PointTensor",
    "SparseTensor",
    "get_allow_negative_coordinates",
    "set_allow_negative_coordinates",
]

_allows_negative = False


def get_allow_negative_coordinates() -> bool:
    """Whether a strided layer makes sites below zero."""
    return _allows_negative


def set_allow_negative_coordinates(allow_negative_coordinates: bool) -> None:
    """Let strided layers make sites below zero, or not."""
    global _allows_negative
    _allows_negative = bool(allow_negative_coordinates)


class _Movable:
    """Conversions of the features `F` and coordinates `C`, which work in place."""

    F: Any
    C: Any

    def _apply(self, function: Callable[[Tensor], Tensor]) -> Any:
        self.F = function(self.F)
        self.C = function(self.C)
        return self

    def cpu(self) -> Any:
        """Move it to the CPU."""
        return self._apply(lambda each: each.cpu())

    def cuda(self, *arguments: Any, **keywords: Any) -> Any:
        """Move it to a GPU."""
        return self._apply(lambda each: each.cuda(*arguments, **keywords))

    def detach(self) -> Any:
        """Cut it from the graph."""
        return self._apply(lambda each: each.detach() if each.requires_grad else each)

    def half(self) -> Any:
        """Make the features float16."""
        return self.to(torch.float16)

    def to(self, device: Any, non_blocking: bool = False) -> Any:
        """Move it to a device, or give the features a type."""
        self.F = self.F.to(device, non_blocking=non_blocking)
        self.C = self.C.to(self.F.device, non_blocking=non_blocking)
        return self


class SparseTensor(Holder, _Movable):
    """Features (rows, channels) at coordinates (rows, 4), which only layers check.

    Those take int32, with the batch first and then the cells of the tensor's own grid, whose size
    may be given as `spatial_range`: (batches, x, y, z).
    """

    _FEATURES = "feats"

    def __init__(self, feats: Any, coords: Any, stride: Any = 1, spatial_range: Any = None) -> None:
        self.feats = feats
        self._rows = Rows(coords)
        self.stride = make_ntuple(stride, 3)
        self.spatial_range = None if spatial_range is None else make_ntuple(spatial_range, 4)
        self._caches = TensorCache()

    @property
    def coords(self) -> Any:
        """The batch and the cell of each row."""
        return self._rows.indices

    @coords.setter
    def coords(self, coords: Any) -> None:
        if coords is not self._rows._indices:
            self._rows = Rows(coords)

    C = coords

    @property
    def F(self) -> Any:
        """`feats`."""
        return self.feats

    @F.setter
    def F(self, feats: Any) -> None:
        self._hold(feats)

    @property
    def s(self) -> tuple[int, ...]:
        """`stride`."""
        return self.stride

    @s.setter
    def s(self, stride: Any) -> None:
        self.stride = make_ntuple(stride, 3)

    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        if torch.compiler.is_compiling() or not isinstance(self._outline(), Tensor | Features):
            return self._with(self.feats + other.feats)
        return self._with(self._lazy().plus(other._lazy()))

    @torch.compiler.disable
    def dense(self) -> Tensor:
        """A (batches, x, y, z, channels) tensor, of zeros where there is no row."""
        if self.spatial_range is None:
            raise ValueError("dense needs the tensor's spatial_range")
        extent = [whole(side) for side in self.spatial_range]
        return grids.dense(self.feats, self._sites("dense"), extent, False)

    def _with(self, feats: Any) -> "SparseTensor":
        """Another tensor on the same rows, which shares the cache."""
        other = object.__new__(SparseTensor)
        other._hold(feats)
        other._rows = self._rows
        other.stride = self.stride
        other.spatial_range = self.spatial_range
        other._caches = self._caches
        return other

    def _sites(self, user: str) -> Sites:
        """Where the features lie. `user` is named if they do not fit there."""
        # Programs make a tensor anew from another's `coords` and `_caches`.
        if self._rows._sites is None and (known := self._caches._rows_of(self.coords)) is not None:
            self._rows = known
        sites = self._rows.sites(user)
        if len(sites.stride) != 3:
            raise ValueError(f"{user}: the coordinates need 4 columns: the batch, x, y and z")
        if len(shape := self._outline().shape) != 2 or differ(shape[0], sites.count):
            raise ValueError(
                f"{user}: the features have shape {tuple(shape)}, but must be a matrix with a row "
                f"for each of {len(sites)} coordinates"
            )
        return sites

    # What export reads.

    @property
    def _extent(self) -> list[int] | None:
        return self.spatial_range and [int(side) for side in self.spatial_range[1:]]  # type: ignore

    def _parts(self) -> tuple[Tensor, Sites]:
        return self.feats, core.rescale(self._sites("export"), (1, 1, 1))

    def _remade(self, features: Tensor, coordinates: Tensor, mode: Any) -> "SparseTensor":
        merged, sites = merged_example(features, coordinates, mode)
        extent = self._extent and (count_batches(sites), *self._extent)
        other = SparseTensor(merged, None, self.stride, extent)
        other._rows = Rows(sites=sites)
        return other


class PointTensor(_Movable):
    """Features `F` at continuous coordinates `C`, with room for a program's own plans."""

    def __init__(self, feats: Any, coords: Any, idx_query: Any = None, weights: Any = None) -> None:
        self.F = feats
        self.C = coords
        self.idx_query = {} if idx_query is None else idx_query
        self.weights = {} if weights is None else weights
        self.additional_features: dict[str, Any] = {"idx_query": {}, "counts": {}}

    def __add__(self, other: "PointTensor") -> "PointTensor":
        total = PointTensor(self.F + other.F, self.C, self.idx_query, self.weights)
        total.additional_features = self.additional_features
        return total


def cat(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """The tensors' channels side by side, row by row."""
    return inputs[0]._with(concatenate([each.feats for each in inputs]))
