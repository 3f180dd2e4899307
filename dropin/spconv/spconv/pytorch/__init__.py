"""The layers, and their submodules."""

# ruff: noqa: F403
from strewn._dropin import adopt
from strewn.spconv import *

adopt(__name__, "strewn.spconv")
