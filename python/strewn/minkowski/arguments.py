"""MinkowskiEngine's converters of sizes."""

import torch

from strewn._sparse.arguments import INT32, PerAxis, per_axis

__all__ = ["convert_to_int_list", "convert_to_int_tensor"]


def convert_to_int_list(arg: PerAxis, dimension: int) -> list[int]:
    """One integer for each axis."""
    return list(per_axis(arg, dimension, "the argument", INT32.start))


def convert_to_int_tensor(arg: PerAxis, dimension: int) -> torch.Tensor:
    """One int32 for each axis."""
    return torch.tensor(convert_to_int_list(arg, dimension), dtype=torch.int32, device="cpu")
