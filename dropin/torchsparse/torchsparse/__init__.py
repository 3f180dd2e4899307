"""`strewn.torchsparse` under torchsparse's name and submodule paths."""

# ruff: noqa: E402, F403
try:
    from strewn._dropin import adopt, refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("torchsparse", "torchsparse")

from strewn.torchsparse import *

# The original's further modules, which imports and its pickles name, with those that serve them.
_PATHS = {
    "nn.functional.count": "nn.functional.voxelize",
    "nn.functional.query": "nn.functional.hash",
    "nn.modules.activation": "nn.modules",
    "nn.modules.conv": "nn.modules",
    "nn.modules.norm": "nn.modules",
    "nn.utils.apply": "nn.utils",
    "nn.utils.kernel": "nn.utils",
    "operators": "tensor",
    "utils.utils": "utils",
}
adopt(__name__, "strewn.torchsparse", _PATHS)

__version__ = "2.1.0"
