"""The names of coordinate maps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

__all__ = ["CoordinateMapKey"]


class Name(NamedTuple):
    """What a key holds."""

    stride: tuple[int, ...]
    label: str


class CoordinateMapKey:
    """Names a map of a manager by its tensor stride and a string.

    `CoordinateMapKey(columns)` is unset; an operation that gets it as its output key fills it in.
    """

    def __init__(self, tensor_stride: int | Sequence[int], string_id: str = "") -> None:
        self._name: Name | None = None
        if isinstance(tensor_stride, int):
            self._columns = tensor_stride
        else:
            self.set_key(tensor_stride, string_id)

    @staticmethod
    def _of(name: Name) -> "CoordinateMapKey":
        """The key of a name that a store gave, which needs no conversion."""
        key = object.__new__(CoordinateMapKey)
        key._name, key._columns = name, len(name.stride) + 1
        return key

    @property
    def name(self) -> Name:
        """The tensor stride and the string."""
        if self._name is None:
            raise ValueError("the coordinate map key is not set")
        return self._name

    def is_key_set(self) -> bool:
        """Whether the key names a map."""
        return self._name is not None

    def set_key(self, tensor_stride: Sequence, string_id: str = "") -> None:
        """Name a map, by a stride and a string or by the pair that `get_key` returns."""
        if len(tensor_stride) == 2 and isinstance(tensor_stride[1], str):
            tensor_stride, string_id = tensor_stride
        self._name = Name(tuple(map(int, tensor_stride)), string_id)
        self._columns = len(tensor_stride) + 1

    def get_key(self) -> tuple[list[int], str]:
        """The tensor stride and the string."""
        return list(self.name.stride), self.name.label

    def get_tensor_stride(self) -> list[int]:
        """The tensor stride."""
        return list(self.name.stride)

    def get_coordinate_size(self) -> int:
        """The number of columns of the coordinates, the batch included."""
        return self._columns

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self._columns, "name": self._name and tuple(self._name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._columns, self._name = state["columns"], state["name"] and Name(*state["name"])

    # The compiler makes symbols of strides that vary, and fails to compare names that hold them.
    @torch.compiler.disable
    def __eq__(self, other: object) -> bool:
        return isinstance(other, CoordinateMapKey) and self._name == other._name

    @torch.compiler.disable
    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        if self._name is None:
            return "coordinate map key:unset"
        stride, label = self.get_key()
        return f"coordinate map key:{stride}" + (f":{label}" if label else "")
