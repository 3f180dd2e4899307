"""Whether products of float32 may be as rough as TF32."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch

_IS_LOWERED = ContextVar("lowered", default=False)


@contextlib.contextmanager
def lowered() -> Iterator[None]:
    """Allow it in this thread's CPU kernels, and leave PyTorch's setting for its own products."""
    token = _IS_LOWERED.set(True)
    try:
        yield
    finally:
        _IS_LOWERED.reset(token)


def is_lowered() -> bool:
    """Whether `lowered` or PyTorch's setting allows it on the CPU."""
    try:
        return _IS_LOWERED.get() or torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # The setting was made for each back end, as it can be from torch 2.9.
        return torch.backends.mkldnn.matmul.fp32_precision in ("tf32", "bf16")  # type: ignore[attr-defined]
