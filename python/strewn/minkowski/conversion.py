"""Between dense tensors and sparse ones."""

from collections.abc import Sequence

import torch

from strewn.minkowski.layer import MinkowskiModuleBase
from strewn.minkowski.sparse_tensor import SparseTensor, TensorField, require_sparse
from strewn.minkowski.tensor import Tensor

__all__ = [
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "dense_coordinates",
    "to_sparse",
    "to_sparse_all",
]


def _check_axes(shape: Sequence[int]) -> None:
    if len(shape) < 3:
        raise ValueError(f"the shape {tuple(shape)} is not (batch, channels, and spatial axes)")


def dense_coordinates(
    shape: Sequence[int], *, device: torch.device | str | None = None
) -> torch.Tensor:
    """The coordinates of every cell of a (batch, channels, ...) tensor, last axis fastest."""
    _check_axes(shape)
    sizes = shape[0], *shape[2:]
    return torch.cartesian_prod(*(torch.arange(n, dtype=torch.int32, device=device) for n in sizes))


def to_sparse(
    x: torch.Tensor,
    format: str | None = None,
    coordinates: torch.Tensor | None = None,
    device: torch.device | str | None = None,
) -> SparseTensor:
    """The cells of `x` that are not all zero, or else those at `coordinates`.

    `format` names the axes, as "BCXXX" (the default) or "BXXXC" do.
    """
    _check_axes(x.shape)
    axes = format or "BC" + "X" * (x.dim() - 2)
    if len(axes) != x.dim() or axes[0] != "B" or axes.count("B") != 1 or axes.count("C") != 1:
        raise ValueError(f"the format {axes!r} needs {x.dim()} letters: B first, and one C")
    cells = x.movedim(axes.index("C"), -1)
    if coordinates is None:
        coordinates = (cells != 0).any(-1).nonzero()
    elif coordinates.numel() and int(coordinates.min()) < 0:
        raise IndexError(f"the coordinate {int(coordinates.min())} is outside the dense tensor")
    return SparseTensor(
        cells[coordinates.to(x.device, torch.int64).unbind(1)], coordinates, device=device
    )


def to_sparse_all(
    dense_tensor: torch.Tensor, coordinates: torch.Tensor | None = None
) -> SparseTensor:
    """Every cell of a (batch, channels, ...) tensor. `coordinates` may be cached ones for it."""
    _check_axes(dense_tensor.shape)
    if coordinates is None:
        coordinates = dense_coordinates(dense_tensor.shape, device=dense_tensor.device)
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), coordinates)


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    """Makes a sparse tensor of a field, or of a dense tensor.

    A dense tensor gives its cells at `coordinates`; without them, those that are not all zero, or
    all if `remove_zeros` is off.
    """

    def __init__(self, remove_zeros: bool = True, coordinates: torch.Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: TensorField | torch.Tensor) -> SparseTensor:
        """Convert."""
        if isinstance(input, TensorField):
            return input.sparse()
        if not isinstance(input, torch.Tensor):
            raise TypeError(f"expected a TensorField or torch.Tensor, not {type(input).__name__}")
        if self.coordinates is None:
            return to_sparse(input) if self.remove_zeros else to_sparse_all(input)
        if len(self.coordinates) * input.shape[1] == input.numel():
            return to_sparse_all(input, self.coordinates)
        return to_sparse(input, coordinates=self.coordinates)


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    """Makes a (batch, channels, ...) tensor of a sparse one."""

    def __init__(self, shape: torch.Size | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> torch.Tensor:
        """Convert."""
        return require_sparse(input).dense(self.shape)[0]


class MinkowskiToFeature(MinkowskiModuleBase):
    """Takes the feature matrix."""

    def forward(self, x: Tensor) -> torch.Tensor:
        """The features of a sparse tensor or field."""
        return x.F
