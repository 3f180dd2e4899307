"""The portable attention, as it is: torch's own kernel is already fused."""

from strewn.backends.portable.attention import attend, gradients

__all__ = ["attend", "gradients"]
