"""Softmax over groups."""

from strewn.scatter import scatter_log_softmax, scatter_softmax

__all__ = ["scatter_log_softmax", "scatter_softmax"]
