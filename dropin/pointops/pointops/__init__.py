"""Pointcept's pointops, on `strewn.points`."""

# ruff: noqa: E402, F403
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("pointops", "pointops")

from ._features import *
from ._offsets import *
from ._queries import *
