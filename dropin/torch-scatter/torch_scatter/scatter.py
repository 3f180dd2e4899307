"""Reductions by an index in any order."""

from strewn.scatter._indexed import *  # noqa: F403
from strewn.scatter.utils import broadcast as broadcast
