"""Standard deviation over groups."""

from strewn.scatter import scatter_std

__all__ = ["scatter_std"]
