"""The six attention functions of flash_attn, on `strewn.points.window_attention`."""

# ruff: noqa: E402, F403
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("flash_attn", "flash_attn")

from .flash_attn_interface import *

__version__ = "2.8.3"
