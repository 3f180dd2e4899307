"""The functions that arrays and tensors each have their own of."""

import importlib
from typing import Any

from strewn._dispatch import Values, are_tensors
from strewn.points import _arrays


def kind_of(*operands: Values) -> Any:
    """The module `_arrays` or `_tensors`."""
    return importlib.import_module("strewn.points._tensors") if are_tensors(*operands) else _arrays
