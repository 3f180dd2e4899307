"""What every back end offers: a module for each family, which mypy checks against its Protocol.

Maps stay with the back end that made them. Row numbers are int32 tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from strewn._clouds import Bounds, Curve
from strewn._native import Region
from strewn.backends.plans import Column, Segments, Stencil

Stride = tuple[int, ...]

_Map = TypeVar("_Map", bound="CoordinateMap")
_Pairs = TypeVar("_Pairs", bound="KernelMap")
_GivenMap = TypeVar("_GivenMap", bound="CoordinateMap", contravariant=True)
_GivenPairs = TypeVar("_GivenPairs", bound="KernelMap", contravariant=True)
_Index = TypeVar("_Index")


class KernelMap(Protocol):
    """The plan of a convolution: which source row feeds which target row through which offset."""

    @property
    def sources(self) -> int: ...
    @property
    def targets(self) -> int: ...
    @property
    def volume(self) -> int: ...
    @property
    def pair_count(self) -> int: ...
    def transposed(self) -> "KernelMap": ...


class CoordinateMap(Protocol):
    """Numbered int32 coordinates on a grid. It never changes."""

    device: torch.device
    tensor_stride: Stride
    has_repeats: bool
    """Whether two rows may have the same coordinate."""

    def __len__(self) -> int: ...

    def coordinates(self) -> Tensor:
        """A copy of the coordinates."""

    def find(self, queries: Tensor) -> Tensor:
        """The row of each query, or -1."""

    def stride(self, stride: Stride) -> "Insertion":
        """The occupied cells of a grid `stride` times as coarse."""

    def stride_map(self: _Map, coarse: _Map) -> Tensor:
        """The row of `coarse` whose cell holds each row, or -1."""

    def expand(self, region: Region, tensor_stride: Stride, transposed: bool) -> "CoordinateMap":
        """Every site that a kernel connects with a row."""

    def expand_within(
        self, region: Region, tensor_stride: Stride, bounds: Stride
    ) -> "CoordinateMap":
        """Each site from zero to below `bounds` whose window holds a row, in ascending order."""

    def prune(self, keep: Tensor) -> tuple["CoordinateMap", Tensor]:
        """The rows where `keep` is true, and their old numbers."""

    def kernel_map(self: _Map, target: _Map, region: Region) -> KernelMap:
        """Pairs each row `u` of `target` with this map's rows `u + offset`."""

    def interpolation(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Multilinear terms: where each point's start (and their count), their rows and weights."""


class Insertion(NamedTuple):
    """A new map, the input row where each of its rows first occurs, and each input's row in it."""

    map: CoordinateMap
    unique: Tensor
    inverse: Tensor


class Coordinates(Protocol[_GivenMap, _Pairs]):
    """Coordinate maps and kernel maps."""

    def insert(
        self, coordinates: Tensor, tensor_stride: Stride, keep_rows: bool = False
    ) -> Insertion:
        """Number the distinct coordinates in order of first occurrence, or keep every row."""

    def origin(self, coordinates: Tensor) -> Insertion:
        """One row for each batch number, ascending."""

    def merge(self, maps: Sequence[_GivenMap]) -> Insertion:
        """The union. Its inverse covers the rows of all the maps, one map after another."""

    def splat_sites(self, points: Tensor) -> CoordinateMap:
        """Every corner of every point's cell on the finest grid."""

    def quantize(self, points: Tensor, tensor_stride: Stride) -> Tensor:
        """Each point's cell: axes floored to the stride, and the batch column rounded."""

    def voxel_indices(self, points: Tensor, size: Sequence[float]) -> Tensor:
        """`floor(points / size)` as int32."""

    def identity_map(self, rows: int, device: torch.device) -> _Pairs:
        """Pairs each row with itself."""

    def pair_lists(self, pairs: _Pairs) -> list[Tensor]:
        """Each pair's offset, source row and target row."""


class Convolution(Protocol[_GivenPairs]):
    """Gather-GEMM."""

    def convolve(
        self,
        features: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        pairs: _GivenPairs,
        groups: int,
        transpose: bool,
    ) -> Tensor:
        """`out[target] = bias + sum(features[source] @ kernel[offset])`, or with its transpose."""

    def prepare(
        self,
        kernel: Tensor,
        bias: Tensor | None,
        groups: int,
        dtype: torch.dtype,
        pairs: _GivenPairs | None = None,
    ) -> Any:
        """A copy of a layer's weights, as `convolve_fused` takes them for features of `dtype`.

        `pairs` tells how much work they will do, by which a back end may choose their form.
        """

    def convolve_fused(
        self,
        features: Tensor,
        prepared: Any,
        pairs: _GivenPairs,
        map: Tensor | None,
        residual: Tensor | None,
        relu: bool,
    ) -> Tensor:
        """`convolve`, and then those steps of `normalize` that are asked for."""

    def weight_gradient(
        self, features: Tensor, gradient: Tensor, pairs: _GivenPairs, groups: int
    ) -> Tensor:
        """The gradient of `convolve` in its kernel, in the type that it was summed in."""


class Normalization(Protocol):
    """The steps of batch normalisation. Sums are float64.

    A map has three rows, for `(features - mean) * scale + shift`, in the type of their sums.
    """

    def moments(self, features: Tensor) -> Tensor:
        """Two rows: each channel's mean, and its sum of squared deviations."""

    def column_sums(self, features: Tensor) -> Tensor:
        """Each channel's sum."""

    def channel_map(
        self,
        mean: Tensor,
        variance: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        dtype: torch.dtype,
    ) -> Tensor:
        """A norm's map for features of `dtype`, in new memory."""

    def normalize(
        self, features: Tensor, map: Tensor, residual: Tensor | None, relu: bool
    ) -> Tensor:
        """The map of the features, plus the residual, and then with `relu` no less than zero."""

    def gradient_sums(
        self, features: Tensor, gradient: Tensor, map: Tensor, relu: bool, output: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Two rows: each channel's sum of `gradient`, and of `gradient * (features - mean)`.

        It counts only where `output` is positive, or else with `relu` where the map is. The second
        result is the gradient, with zeros where `output` stopped it.
        """

    def input_gradient(
        self, features: Tensor, gradient: Tensor, map: Tensor, slopes: Tensor, relu: bool
    ) -> Tensor:
        """`gradient * scale`, with `relu` only where the map is positive, plus the map `slopes`."""


class Scatter(Protocol):
    """Reductions along an axis of any tensor, and their transposes."""

    def groups_needed(self, index: Tensor) -> int:
        """One more than the greatest index, or zero."""

    def reduce(
        self,
        src: Tensor,
        index: Tensor,
        dim: int,
        size: int | None,
        form: str,
        reduction: str,
        out: Tensor | None,
        with_arguments: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """Reduce each group along `dim`, into `out` if it is given."""

    def gather(
        self, src: Tensor, index: Tensor, dim: int, size: int | None, form: str, out: Tensor | None
    ) -> Tensor:
        """Copy each group's value to its positions along `dim`, into `out` if it is given."""

    def statistic(
        self, src: Tensor, index: Tensor, dim: int, size: int | None, name: str, eps: float
    ) -> Tensor:
        """Each value's "softmax" or "log_softmax", or each group's "logsumexp" or "deviations"."""

    def place(self, values: Tensor, arguments: Tensor, dim: int, size: int) -> Tensor:
        """Zeros of length `size` along `dim`, with each value at its argument, if in range."""


class Segmented(Protocol):
    """The family `segments`: grouping and gather-reduce, on matrices."""

    def group_edges(self, sources: Column, targets: Column, labels: Column | None) -> Segments:
        """Group edges by target, keeping their order. Without labels, an edge's is its number."""

    def gather_reduce(
        self,
        source: Tensor,
        weights: Tensor | None,
        segments: Segments,
        reduce: str,
        lowest: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Reduce `source[entry's source] * weights[entry's label]` over each group.

        A minimum or maximum also returns the labels that it took. With `lowest`, one that does not
        exist is the lowest finite value instead of zero.
        """

    def sum_selected(self, source: Tensor, arguments: Tensor, segments: Segments) -> Tensor:
        """Sum over each group only the values whose argument is their entry's label."""

    def edge_products(
        self, left: Tensor, sources: Tensor, right: Tensor, targets: Tensor, runs: int
    ) -> Tensor:
        """For each edge, the dot products of `runs` equal parts of its two rows."""

    def gather_rows(self, source: Tensor, index: Tensor) -> Tensor:
        """`source[index]`."""

    def scatter_rows(self, source: Tensor, index: Tensor, size: int, mean: bool) -> Tensor:
        """The sum or mean of the rows that share an index."""


class Sphere(Protocol):
    """Convolution on the sphere."""

    def convolve(
        self,
        fields: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stencil: Stencil,
        shape: Sequence[int],
    ) -> Tensor:
        """Filter with each basis function and mix the results, onto a grid of `shape`."""

    def weight_gradient(
        self, fields: Tensor, gradient: Tensor, stencil: Stencil, groups: int
    ) -> Tensor:
        """The gradient of `convolve` in its weight, in the type that it was summed in."""

    def convolve_and_weight_gradient(
        self, fields: Tensor, weight: Tensor, gradient: Tensor, stencil: Stencil
    ) -> tuple[Tensor, Tensor]:
        """`convolve` onto the gradient's grid, and `weight_gradient`, from one contraction."""


class Points(Protocol[_Index]):
    """Searches among float32 or float64 points, with int64 results. Ties go to the lowest row."""

    def index(self, points: Tensor, clouds: Bounds) -> _Index:
        """The clouds, as the searches take both points and queries."""

    def nearest(self, points: _Index, queries: _Index, k: int) -> tuple[Tensor, Tensor]:
        """Each query's nearest rows and their squared distances, padded with -1 and infinity."""

    def within(
        self, points: _Index, queries: _Index, radius: float, limit: int | None
    ) -> tuple[Tensor, Tensor]:
        """Each query's lowest rows within the radius, and where each query's start."""

    def farthest(self, points: _Index, counts: Sequence[int], starts: Sequence[int]) -> Tensor:
        """Each cloud's samples, each the farthest from those before it."""

    def curve_codes(self, cells: Tensor, curve: Curve, batch: Tensor | None) -> Tensor:
        """Each cell's place along the curve, below its batch number."""

    def grid_clusters(self, points: Tensor, grid: Tensor) -> Tensor:
        """Each point's cell. The rows of `grid` are the cells' size, the start and the end."""


class Attention(Protocol):
    """Attention on queries, keys and values of shape (rows, heads, channels)."""

    def attend(
        self, operands: Sequence[Tensor], windows: Sequence[Bounds], scale: float
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and what `gradients` needs. The windows are the queries' and the keys'."""

    def gradients(
        self,
        operands: Sequence[Tensor],
        windows: Sequence[Bounds],
        scale: float,
        output: Tensor,
        totals: Any,
        gradient: Tensor,
    ) -> list[Tensor]:
        """The gradient in each operand, given the results of `attend`."""


@dataclass
class Backend(Generic[_Map, _Pairs]):
    """Every family. Each back end's `__init__` builds one for mypy alone, from its modules."""

    attention: Attention
    convolution: Convolution[_Pairs]
    coordinates: Coordinates[_Map, _Pairs]
    normalization: Normalization
    points: Points[Any]
    scatter: Scatter
    segments: Segmented
    sphere: Sphere
