"""The path by which pickles name `Rows`."""

from strewn._sparse.rows import Rows

Rows.__module__ = __name__
