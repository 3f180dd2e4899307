"""The names that MinkowskiEngine gathers in its module `MinkowskiOps`."""

# ruff: noqa: F401, F403
from strewn.minkowski.combining import *
from strewn.minkowski.conversion import *
from strewn.minkowski.pointwise import MinkowskiLinear
from strewn.minkowski.sparse_tensor import *
