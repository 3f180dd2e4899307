"""Chooses between arrays and tensors, without importing PyTorch for a program that has not."""

import importlib
import sys
from typing import Any, TypeAlias

from strewn.points import _arrays

Values: TypeAlias = Any
"""A NumPy array or a tensor."""


def kind_of(*operands: Values) -> Any:
    """The module `_arrays` or `_tensors`, which have the same functions."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    kinds = {isinstance(each, tensor) for each in operands if each is not None}
    if len(kinds) > 1:
        raise TypeError("the operands must be all tensors or all NumPy arrays")
    return importlib.import_module("strewn.points._tensors") if True in kinds else _arrays
