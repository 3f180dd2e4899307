"""The layers, and their submodules."""

# ruff: noqa: F403, F405
from strewn._dropin import adopt
from strewn.spconv import *

adopt(
    __name__, constants, conv, core, functional, hash, identity, modules, ops, pool, tables, utils
)
