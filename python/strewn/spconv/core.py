"""The sparse tensor, the base of its layers, and what they record under an `indice_key`."""

import enum
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from strewn._sparse import grids
from strewn._sparse import sites as core
from strewn._sparse.arguments import differ, whole
from strewn._sparse.kernels import Kernel
from strewn._sparse.pending import Features, Holder
from strewn._sparse.plans import Window
from strewn._sparse.rows import Rows, check_indices, count_batches, merged_example
from strewn._sparse.sites import Sites
from strewn._sparse.trace import unsaved

__all__ = ["ConvAlgo", "ImplicitGemmIndiceData", "IndiceData", "SparseConvTensor", "expand_nd"]


class ConvAlgo(enum.Enum):
    """The original's choice of kernels, which is accepted and has no effect."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


def expand_nd(ndim: int, val: Any) -> list[int]:
    """One integer for each axis."""
    plain = val.tolist() if hasattr(val, "tolist") else val
    values = list(plain) if isinstance(plain, Iterable) else [plain] * ndim
    if len(values) != ndim:
        raise ValueError(f"{values} has {len(values)} axes, but the dimension is {ndim}")
    return [int(each) for each in values]


class IndiceData:
    """The pairs of a layer, for the layers that share its key or undo it."""

    def __init__(
        self,
        kernel: Kernel,
        window: Window,
        input: "SparseConvTensor",
        out: "SparseConvTensor",
        kind: str,
        algo: ConvAlgo | None,
    ) -> None:
        self._kernel, self._window, self._kind, self.algo = kernel, window, kind, algo
        self._rows = input._rows
        self._out_rows = out._rows
        self.spatial_shape = list(input.spatial_shape)
        self.out_spatial_shape = list(out.spatial_shape)
        self.ksize, self.stride, self.padding, self.dilation = map(list, kernel)
        self.is_subm = kind == "submanifold"

    def __getstate__(self) -> dict[str, Any]:
        ends = [Rows(sites=sites) for sites in self._window[:2]]
        return vars(self) | {"_window": ends}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        source, target = (rows.sites("a saved tensor") for rows in state["_window"])
        if self._kind == "transposed":
            fine, coarse, region, _ = self._kernel.between(target, source)
            self._window = Window(coarse, fine, region.mirrored())
        else:
            self._window = self._kernel.between(source, source if self.is_subm else target)

    @property
    def indices(self) -> Tensor:
        """The layer's input's."""
        return self._rows.indices

    @property
    def out_indices(self) -> Tensor:
        """The layer's output's."""
        return self._out_rows.indices

    @property
    def indice_pair_num(self) -> Tensor:
        """The number of pairs of each offset."""
        return (self.indice_pairs[0] >= 0).sum(1, dtype=torch.int32)

    @cached_property
    def indice_pairs(self) -> Tensor:
        """Input rows and then output rows, as (2, offsets, input rows), padded with -1."""
        return _pair_table(self._window, self.is_subm)


ImplicitGemmIndiceData = IndiceData


@unsaved
def _pair_table(window: Window, is_subm: bool) -> Tensor:
    edges, volume = window.edges(), window.region.volume
    assert edges.labels is not None
    offsets, sources, targets = (
        each.values.long() for each in (edges.labels, edges.sources, edges.targets)
    )
    if is_subm:
        sources = sources.where(offsets != volume // 2, targets)
    order = (offsets * len(window.target) + targets).argsort()
    counts = offsets.bincount(minlength=volume)
    places = (
        torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[offsets[order]]
    )
    table = edges.sources.values.new_full((2, volume, len(window.source)), -1, dtype=torch.int32)
    table[:, offsets[order], places] = torch.stack([sources[order], targets[order]]).int()
    return table


class SparseConvTensor(Holder):
    """Features of shape (rows, channels) at int32 indices of shape (rows, 1 + axes).

    The first column of the indices is the batch number, and the others count the cells of the
    tensor's own grid. Rows keep their order, and may repeat a site.
    """

    _FEATURES = "_features"

    is_quantized = False

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Any,
        batch_size: Any,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        check_indices(indices, "SparseConvTensor")
        if not isinstance(features, Tensor) or features.dim() != 2:
            found = (
                tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            )
            raise ValueError(f"SparseConvTensor: the features must be a matrix, not {found}")
        self._features, self._rows = features, Rows(indices)
        self.spatial_shape = [whole(side) for side in spatial_shape]
        if len(self.spatial_shape) != indices.shape[1] - 1:
            raise ValueError(
                f"SparseConvTensor: the spatial shape is {self.spatial_shape}, but the indices "
                f"have {indices.shape[1] - 1} axes beside the batch"
            )
        self.batch_size, self.voxel_num = batch_size, voxel_num
        self.grid = torch.empty(0) if grid is None else grid
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.benchmark, self.force_algo = benchmark, force_algo
        self.benchmark_record: dict[str, Any] = {}
        self.thrust_allocator = self._timer = self.int8_scale = None

    @classmethod
    @unsaved
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The cells of a (batch, ..., channels) tensor that are not all zero, ascending."""
        cells = x.ne(0).any(-1).nonzero()
        return cls(x[cells.unbind(1)], cells.int().contiguous(), x.shape[1:-1], len(x))

    @property
    def features(self) -> Tensor:
        """A row for each site."""
        return self._features

    @features.setter
    def features(self, _: Tensor) -> None:
        raise ValueError("features cannot be assigned: use x = x.replace_feature(features)")

    @property
    def indices(self) -> Tensor:
        """The batch and the cell of each row."""
        return self._rows.indices

    @indices.setter
    def indices(self, indices: Tensor) -> None:
        self._rows = Rows(indices)

    @property
    def spatial_size(self) -> int:
        """The cells of one batch's grid."""
        return math.prod(self._extent)

    @property
    def sparity(self) -> float:
        """The share of all cells that have a row."""
        return len(self._rows) / self.spatial_size / int(self.batch_size)

    def find_indice_pair(self, key: Any) -> IndiceData | None:
        """What was recorded under a key."""
        return None if key is None else self.indice_dict.get(key)

    def shadow_copy(self) -> "SparseConvTensor":
        """Another tensor that shares everything."""
        other = object.__new__(SparseConvTensor)
        other.__dict__.update(self.__dict__)
        return other

    def replace_feature(self, feature: Tensor | Features) -> "SparseConvTensor":
        """Another tensor with these features, which shares the rest."""
        other = self.shadow_copy()
        other._hold(feature)
        return other

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Some rows, with nothing recorded under any key."""
        other = self.replace_feature(self.features[valid_indices])
        other.indices, other.indice_dict = self.indices[valid_indices], {}
        return other

    def minus(self) -> "SparseConvTensor":
        """The features negated."""
        return self.replace_feature(-self.features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        if isinstance(other, SparseConvTensor) and not torch.compiler.is_compiling():
            return self.replace_feature(self._lazy().plus(other._lazy()))
        return self.replace_feature(
            self.features + (other.features if isinstance(other, SparseConvTensor) else other)
        )

    __radd__ = __add__

    @torch.compiler.disable
    def dense(self, channels_first: bool = True) -> Tensor:
        """A (batch, channels, ...) tensor, or one with its channels last, of zeros elsewhere."""
        extent = [self._batches, *self._extent]
        return grids.dense(self.features, self._checked_sites("dense"), extent, channels_first)

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._outline().shape}]"

    def _check_rows(self, user: str, count: int) -> None:
        """Refuse features that are not a matrix of this many rows."""
        shape = self._outline().shape
        if len(shape) != 2:
            raise ValueError(
                f"{user}: the features must be a matrix, but have shape {tuple(shape)}"
            )
        if differ(shape[0], count):
            raise ValueError(f"{user}: the features have {shape[0]} rows, but the indices {count}")

    def _checked_sites(self, user: str) -> Sites:
        sites = self._rows.sites(user)
        self._check_rows(user, sites.count)
        if len(sites.stride) != len(self.spatial_shape):
            raise ValueError(
                f"{user}: the spatial shape is {self._extent}, but the indices have "
                f"{len(sites.stride)} axes beside the batch"
            )
        return sites

    def _moved(self, rows: Rows, extent: Sequence[int]) -> "SparseConvTensor":
        """A layer's output on other rows, whose features are still to be replaced."""
        other = self.shadow_copy()
        other._rows, other.spatial_shape = rows, list(extent)
        other.indice_dict = dict(self.indice_dict)
        return other

    @property
    def _batches(self) -> int:
        return whole(self.batch_size)

    # What export reads.

    @property
    def _extent(self) -> list[int]:
        return [whole(side) for side in self.spatial_shape]

    def _parts(self) -> tuple[Tensor, Sites]:
        sites = self._checked_sites("export")
        return self.features, core.rescale(sites, (1,) * len(sites.stride))

    def _remade(self, features: Tensor, coordinates: Tensor, mode: Any) -> "SparseConvTensor":
        merged, sites = merged_example(features, coordinates, mode)
        other = self._moved(Rows(sites=sites), self._extent)
        other.indice_dict, other.batch_size = {}, count_batches(sites)
        return other.replace_feature(merged)


class SparseModule(nn.Module):
    """A layer to which a container hands the sparse tensor whole."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name, self._sparse_unique_name = name, ""
