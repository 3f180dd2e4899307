"""`strewn.spconv` under spconv's name and submodule paths."""

# ruff: noqa: E402
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("spconv", "spconv")

import sys

from strewn.spconv import ConvAlgo, constants

__all__ = ["SPCONV_VERSION_NUMBERS", "ConvAlgo", "constants"]

sys.modules[f"{__name__}.constants"] = constants

# Projects parse this as numbers, so it has no suffix.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]
