"""Lays a sparse tensor's rows out on a finite grid."""

import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._sparse.arguments import INT32, PerAxis, per_axis
from strewn._sparse.graph import Grid
from strewn._sparse.sites import Sites, cell_indices, insert
from strewn._sparse.trace import traced
from strewn.backends.tensors import empty, is_recycled


def least_coordinate(coordinates: Tensor) -> Tensor:
    """The least value on each spatial axis, or zeros if there are no rows."""
    axes = coordinates[:, 1:]
    return axes.amin(0) if len(axes) else axes.new_zeros(axes.shape[1])


def fill(
    features: Tensor, cells: Tensor, extent: list[int], channels_first: bool, has_repeats: bool
) -> Tensor:
    """A grid of zeros with the last row of each cell. `cells` and `extent` start with the batch."""
    at = 1 if channels_first else len(extent)
    shape = (*extent[:at], features.shape[1], *extent[at:])
    is_reused = features.is_cpu and is_recycled(shape, features.dtype)
    grid = empty(shape, features.dtype).zero_() if is_reused else features.new_zeros(shape)
    if has_repeats:  # Torch would keep any of them, and give each the gradient.
        lasts = len(cells) - 1 - insert(cells.flip(0), (1,) * (len(extent) - 1)).unique.long()
        cells, features = cells[lasts], features[lasts]
    grid.movedim(at, -1)[cells.unbind(1)] = features
    return grid


@exportable
def dense(x: Tensor, sites: Sites, extent: list[int], channels_first: bool) -> Tensor:
    """`fill`, at the voxels counted in their own stride."""

    def compute() -> Tensor:
        cells = cell_indices(sites).long()
        if len(outside := ((cells < 0) | (cells >= cells.new_tensor(extent))).any(1).nonzero()):
            raise ValueError(
                f"row {int(outside[0])} is at {cells[int(outside[0])].tolist()}, outside the dense "
                f"grid of {extent[0]} batches and {extent[1:]} cells"
            )
        return fill(x, cells, extent, channels_first, sites.map.has_repeats)

    fields = {"extent": extent[1:], "channels_last": not channels_first}
    return traced(compute, lambda trace: Grid(trace.value(x, sites).node, fields))


class Layout:
    """The cell of each row, counted from `origin` and, with `contract`, in tensor strides."""

    def __init__(
        self, coordinates: Tensor, stride: list[int], origin: PerAxis | None, contract: bool
    ) -> None:
        self.stride = coordinates.new_tensor(stride)
        self._unit = self.stride.clamp(min=1).long() if contract else 1
        self.least = least_coordinate(coordinates)[None]
        cells = coordinates.to(torch.int64, copy=True)
        if origin is not None:
            self.least = self._on_grid(origin, "the minimum coordinate")[None]
            cells[:, 1:] -= self.least
        if len(cells) and int(cells.min()) < 0:
            raise ValueError(
                f"the coordinates reach down to {coordinates.amin(0).tolist()}, outside the grid: "
                "pass a minimum coordinate that is no higher"
            )
        cells[:, 1:] //= self._unit
        self._cells = cells
        self._extent = (cells.amax(0) + 1).tolist() if len(cells) else [0] * cells.shape[1]

    @property
    def least_cell(self) -> Tensor:
        """`least` in the unit of the cells."""
        return (self.least // self._unit).int()

    def _on_grid(self, corner: PerAxis, name: str) -> Tensor:
        if isinstance(corner, Tensor) and corner.dim():
            corner = corner.reshape(-1)
        values = self.stride.new_tensor(per_axis(corner, len(self.stride), name, INT32.start))
        if (values % self.stride.clamp(min=1)).any():
            raise ValueError(
                f"{name} {values.tolist()} is not a multiple of the tensor stride "
                f"{self.stride.tolist()}"
            )
        return values

    def _check_fits(self, extent: list[int]) -> None:
        if len(extent) != len(self._extent) or any(map(int.__lt__, extent, self._extent)):
            raise ValueError(
                f"the voxels need at least {self._extent} for the batch and the spatial axes, "
                f"but were given {extent}"
            )

    def dense(self, features: Tensor, shape: torch.Size | None, has_repeats: bool) -> Tensor:
        """A (batch, channels, ...) tensor of the last row of each site, whatever `shape[1]`."""
        extent = self._extent if shape is None else [int(size) for size in (shape[0], *shape[2:])]
        self._check_fits(extent)
        return fill(features, self._cells, extent, True, has_repeats)

    def coo(self, features: Tensor, last: PerAxis | None) -> Tensor:
        """A (batch, ..., channels) COO tensor that reaches the coordinate `last`."""
        extent = self._extent
        if last is not None:
            span = self._on_grid(last, "the maximum coordinate").long() - self.least[0]
            extent = [extent[0], *(span // self._unit + 1).tolist()]
            self._check_fits(extent)
        size = (*extent, features.shape[1])
        return torch.sparse_coo_tensor(self._cells.T, features, size, check_invariants=False)
