"""Which floating-point types an operation takes, and what autocast makes of them."""

import torch
from torch import Tensor

FLOAT_TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def require_float(features: Tensor, operation: str) -> None:
    """Refuse features that are not floating-point."""
    if features.dtype not in FLOAT_TYPES:
        raise TypeError(f"{operation} needs floating-point features, but they are {features.dtype}")


def match_weights(features: Tensor, *weights: Tensor | None) -> Tensor:
    """The features in the type of the result of their product with `weights`.

    Under autocast that is the autocast type, and the weights keep their precision.
    """
    require_float(features, "this layer")
    types = {features.dtype} | {weight.dtype for weight in weights if weight is not None}
    device = features.device.type
    if torch.is_autocast_enabled(device) and torch.float64 not in types:
        return features.to(torch.get_autocast_dtype(device))
    if len(types) > 1:
        other = (types - {features.dtype}).pop()
        raise TypeError(
            f"the features have dtype {features.dtype}, but the weights {other}: "
            f"convert one with .to(dtype)"
        )
    return features
