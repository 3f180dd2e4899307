"""What sparse tensors and tensor fields share: a feature matrix, and a key to its coordinates."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeGuard, TypeVar

import torch

from strewn._sparse import functions as core
from strewn._sparse.arguments import as_matrix, differ
from strewn._sparse.pending import Features, Holder
from strewn._sparse.plans import by_batch
from strewn._sparse.sites import Sites
from strewn._sparse.trace import unsaved
from strewn.minkowski.enums import SparseTensorQuantizationMode
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.manager import CoordinateManager, default_manager
from strewn.ops.elementwise import add, copy

Self = TypeVar("Self", bound="Tensor")
Operator = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Tensor(Holder):
    """The base of `SparseTensor` and `TensorField`."""

    _FEATURES = "_F"

    is_field: ClassVar[bool]
    quantization_mode: SparseTensorQuantizationMode
    _F: torch.Tensor
    _C: torch.Tensor | None = None
    _key: CoordinateMapKey
    _manager: CoordinateManager
    _is_kept = False
    _KIND: ClassVar[Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A layer's output is never of a user's subclass, whose constructor it would have skipped.
        if Tensor in cls.__bases__:
            cls._KIND = cls

    def _attach(
        self,
        features: torch.Tensor,
        coordinates: Any,
        key: CoordinateMapKey | None,
        manager: CoordinateManager | None,
        device: torch.device | str | int | None,
    ) -> torch.Tensor | None:
        """Check and take the constructor's arguments. Returns the coordinates to insert, if any."""
        if not isinstance(features, torch.Tensor):
            raise TypeError(f"the features must be a torch.Tensor, not {type(features).__name__}")
        self._F = as_matrix(features if device is None else features.to(device), "features")
        if coordinates is not None and key is not None:
            raise ValueError("give either coordinates or a coordinate map key, not both")
        if coordinates is not None:
            coordinates = as_matrix(coordinates, "coordinates").to(self._F.device)
            self._manager = manager or default_manager(coordinates.shape[1] - 1)
            rows = coordinates.shape[0]
        elif key is not None and manager is not None:
            self._key, self._manager = key, manager
            rows = self._sites.count
        else:
            raise ValueError("give coordinates, or a coordinate map key and its coordinate_manager")
        if differ(rows, features.shape[0]):
            raise ValueError(f"the features have {len(features)} rows, but the coordinates {rows}")
        if coordinates is None:
            core.attach(*self._parts())
        return coordinates

    def _parts(self) -> tuple[torch.Tensor, Sites]:
        return self._F, self._sites

    def _remade(self, features: torch.Tensor, coordinates: torch.Tensor, mode: Any) -> "Tensor":
        if mode is None:
            matched = self._manager.store.quantized
            of_field = not self.is_field and any(self._name == pair[1] for pair in matched)
            average = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE
            mode = average if of_field else self.quantization_mode
        manager = CoordinateManager(self.D)
        return self._KIND(features, coordinates, self.tensor_stride, None, manager, mode)

    def _with_features(self: Self, features: torch.Tensor | Features) -> Self:
        """A tensor of this kind on the same coordinates."""
        other = object.__new__(self._KIND)
        other._key, other._manager = self._key, self._manager
        other._hold(features)
        other.quantization_mode = self.quantization_mode
        return other

    def _keep(self) -> torch.Tensor:
        """The features, for a layer whose backward pass reads them."""
        self._keep_lazily()
        return self._F

    def _keep_lazily(self) -> Features:
        self._is_kept = self._is_kept or torch.is_grad_enabled()
        return self._lazy()

    def _writable(self) -> torch.Tensor:
        """The features, for an in-place operation; they are copied first if a layer kept them.

        MinkowskiEngine does not notice such a write, so programs contain `x += conv(x)`.
        """
        # Without gradients the write is an optimiser's, and must reach the original.
        if self._is_kept and torch.is_grad_enabled():
            self._F, self._is_kept = copy(self._F), False
        return self._F

    def _overwritten(self) -> Features:
        """`_writable`, for a step that may wait."""
        if self._is_kept:
            self._writable()
        return self._lazy()

    @property
    def _name(self) -> Name:
        return self._key.name

    @property
    def _sites(self) -> Sites:
        return self._manager.store.sites(self._key.name, self.is_field)

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that holds the coordinates."""
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """The coordinates' key in the manager."""
        return self._key

    @property
    def tensor_stride(self) -> list[int]:
        """The grid's spacing along each axis."""
        return self._key.get_tensor_stride()

    @property
    def F(self) -> torch.Tensor:
        """The features, one row for each coordinate."""
        return self._F

    @property
    def C(self) -> torch.Tensor:
        """The coordinates, batch first. Changing this copy does not move the tensor."""
        if self._C is None:
            self._C = self._fetch_coordinates()
        return self._C

    @torch.compiler.disable
    def _fetch_coordinates(self) -> torch.Tensor:
        return self._sites.coordinates()

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    features, coordinates, dimension, _D = F, C, D, D

    @property
    def shape(self) -> torch.Size:
        """The features' shape."""
        return self._outline().shape

    @property
    def dtype(self) -> torch.dtype:
        """The features' type."""
        return self._outline().dtype

    @property
    def device(self) -> torch.device:
        """The features' device."""
        return self._outline().device

    @property
    def requires_grad(self) -> bool:
        """Whether the features record gradients."""
        return self._F.requires_grad

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Set whether the features record gradients."""
        self._F.requires_grad_(requires_grad)
        return self

    def size(self, dim: int | None = None) -> torch.Size | int:
        """The features' shape, or one entry of it."""
        return self._F.size() if dim is None else self._F.size(dim)

    def get_device(self) -> int:
        """The features' device number, or -1 on the CPU."""
        return self._F.get_device()

    def detach(self: Self) -> Self:
        """Cut the features off from autograd, in place, unlike `torch.Tensor.detach`."""
        self._F = self._F.detach()
        return self

    def __len__(self) -> int:
        return self._outline().shape[0]

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        """The ascending rows of each batch, listed by batch number; a gap's are empty."""
        return self._rows_by_batch()

    _batchwise_row_indices = _sorted_batchwise_row_indices = decomposition_permutations

    @unsaved
    def _rows_by_batch(self) -> list[torch.Tensor]:
        manager = self._manager
        return (manager.origin_field_map if self.is_field else manager.origin_map)(self._key)[1]

    @property
    def decomposed_coordinates(self) -> list[torch.Tensor]:
        """Each batch's coordinates, without the batch column."""
        return self._decomposed(self.C[:, 1:])

    @property
    def decomposed_features(self) -> list[torch.Tensor]:
        """Each batch's features."""
        return self._decomposed(self._F)

    @unsaved
    def _decomposed(self, values: torch.Tensor) -> list[torch.Tensor]:
        # Indexing for each batch would give each a gradient as large as the whole.
        rows, starts = by_batch(self._sites)
        sizes = [b - a for a, b in itertools.pairwise(starts)]
        return [part.clone() for part in values[rows.long()].split(sizes)] if sizes else []

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Each batch's coordinates, and each batch's features."""
        return self.decomposed_coordinates, self.decomposed_features

    def coordinates_at(self, batch_index: int) -> torch.Tensor:
        """One batch's coordinates, without the batch column."""
        return self.C[self._rows_at(batch_index), 1:]

    def features_at(self, batch_index: int) -> torch.Tensor:
        """One batch's features."""
        return self._F[self._rows_at(batch_index)]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """One batch's coordinates and features."""
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    @unsaved
    def _rows_at(self, batch: int) -> torch.Tensor:
        rows, starts = by_batch(self._sites)
        if batch >= len(starts) - 1:
            return rows.new_empty(0, dtype=torch.int64)
        number = range(len(starts) - 1)[batch]
        return rows[starts[number] : starts[number + 1]].long()

    def _check_same_manager(self, other: "Tensor") -> None:
        if require_tensor(other)._manager is not self._manager:
            raise ValueError(
                "the tensors have different coordinate managers: make the second with "
                "coordinate_manager=first.coordinate_manager"
            )

    @torch.compiler.disable
    def _is_same_key(self, other: "Tensor") -> None:
        """Refuse a tensor whose rows are not this one's."""
        self._check_same_manager(other)
        if other.is_field != self.is_field:
            raise TypeError("a TensorField and a SparseTensor do not combine: use slice or sparse")
        if other._name != self._name:
            raise ValueError(
                f"the tensors have different coordinates ({self._key} and {other._key}). To land a "
                "transposed layer on a pruned or generated skip connection, pass the skip as its "
                "output coordinates: layer(x, skip)"
            )

    def _features_of(self, other: "Tensor | torch.Tensor") -> torch.Tensor:
        if isinstance(other, torch.Tensor):
            return other
        if isinstance(other, int | float):
            kind = type(other).__name__
            raise TypeError(f"the operand must be a tensor, not {kind}: use torch.tensor({other})")
        self._is_same_key(other)
        return other._F

    def _binary_functor(self: Self, other: "Tensor | torch.Tensor", binary_fn: Operator) -> Self:
        return self._with_features(binary_fn(self._F, self._features_of(other)))

    def _update(self: Self, other: "Tensor | torch.Tensor", in_place: Operator) -> Self:
        operand = self._features_of(other)
        self._F = in_place(self._writable(), operand)
        return self

    def _has_rows_of(self, other: Any) -> TypeGuard["Tensor"]:
        """Whether a sum with it may wait. The compiler is left to trace the plain one."""
        return (
            not torch.compiler.is_compiling()
            and isinstance(other, self._KIND)
            and other._manager is self._manager
            and other._key == self._key
        )

    def __add__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        if self._has_rows_of(other):
            return self._with_features(self._lazy().plus(other._lazy()))
        return self._binary_functor(other, add)

    def __sub__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        return self._binary_functor(other, operator.sub)

    def __mul__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        return self._binary_functor(other, operator.mul)

    def __truediv__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        return self._binary_functor(other, operator.truediv)

    def __iadd__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        if self._has_rows_of(other):
            self._overwritten().plus(other._lazy(), in_place=True)
            return self
        return self._update(other, operator.iadd)

    def __isub__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        return self._update(other, operator.isub)

    def __imul__(self: Self, other: "Tensor | torch.Tensor") -> Self:
        return self._update(other, operator.imul)

    def __pow__(self: Self, power: float) -> Self:
        return self._with_features(self._F**power)

    def double(self: Self) -> Self:
        """Convert the features to float64, in place."""
        self._F = self._F.double()
        return self

    def float(self: Self) -> Self:
        """Convert the features to float32, in place."""
        self._F = self._F.float()
        return self

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(\n  coordinates={self.C}\n  features={self._F}\n"
            f"  {self._key}\n  spatial dimension={self.D})"
        )


def require_tensor(tensor: Any) -> Tensor:
    """The tensor, if it is a sparse tensor or a field."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a SparseTensor or TensorField, not {type(tensor).__name__}")
    return tensor
