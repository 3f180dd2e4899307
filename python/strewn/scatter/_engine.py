"""What the public functions run on: tensors and arrays if PyTorch is installed, or else arrays."""

from typing import TYPE_CHECKING

try:
    import strewn._torch  # noqa: F401
except ImportError:
    HAS_TORCH = False
else:
    HAS_TORCH = True

if HAS_TORCH or TYPE_CHECKING:
    from torch import Tensor

    from strewn.scatter import _tensors as engine
else:
    from numpy import ndarray as Tensor

    from strewn.scatter import _arrays as engine

__all__ = ["HAS_TORCH", "Tensor", "check_reduction", "engine", "last_axis"]


def check_reduction(name: str, has_product: bool) -> str:
    """The one name of a reduction that has two."""
    if name == "sum" or name == "add":
        return "sum"
    if name == "mean" or name == "min" or name == "max" or (has_product and name == "mul"):
        return name
    known = "sum, add, mul, mean, min or max" if has_product else "sum, add, mean, min or max"
    raise ValueError(f"reduce is '{name}', but must be {known}")


def last_axis(index: Tensor) -> int:
    """The axis that a sorted index or pointers divide."""
    axes = engine.axis_count(index)
    if axes == 0:
        raise ValueError("the index is a scalar, but needs at least one axis")
    return axes - 1
