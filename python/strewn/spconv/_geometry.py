"""The path by which pickles name `Kernel`."""

from strewn._sparse.kernels import Kernel

Kernel.__module__ = __name__
