"""Reductions by a sorted index."""

from strewn.scatter._coo import *  # noqa: F403
