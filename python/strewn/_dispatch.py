"""Chooses between NumPy arrays and tensors, without importing PyTorch."""

from typing import Any, TypeAlias

import numpy as np

Values: TypeAlias = Any
"""A NumPy array or a tensor."""


def are_tensors(first: Values, *others: Values) -> bool:
    """Whether the operands are tensors, and not arrays. Of the others, some may be None."""
    is_tensor = hasattr(first, "requires_grad")
    for other in others:
        if other is not None and hasattr(other, "requires_grad") != is_tensor:
            raise TypeError(
                "the operands must be all tensors or all NumPy arrays, but one is a "
                f"{type(first).__name__} and another a {type(other).__name__}"
            )
    return is_tensor


def real_array(values: Any) -> np.ndarray:
    """An array of real numbers in the machine's byte order."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"the dtype {array.dtype} is not supported")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
