"""Log-sum-exp over groups."""

from strewn.scatter import scatter_logsumexp

__all__ = ["scatter_logsumexp"]
