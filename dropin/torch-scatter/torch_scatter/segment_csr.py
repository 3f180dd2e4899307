"""Reductions by pointers."""

from strewn.scatter._csr import *  # noqa: F403
