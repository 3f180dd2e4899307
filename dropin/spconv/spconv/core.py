"""The choice of kernels, which has no effect."""

from strewn.spconv import ConvAlgo

__all__ = ["ConvAlgo"]
