"""The broadcasting rule of an index."""

from strewn.scatter.utils import broadcast

__all__ = ["broadcast"]
