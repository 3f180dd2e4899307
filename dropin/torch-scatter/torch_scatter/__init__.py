"""`strewn.scatter` under torch_scatter's name and submodule paths."""

# ruff: noqa: E402, F403
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("torch_scatter", "torch_scatter", "torch_scatter_rocm")

from . import _operators, utils  # noqa: F401
from .composite import *

# Three submodules share a name with a function. Importing from each leaves the function here.
from .scatter import *
from .segment_coo import *
from .segment_csr import *

__version__ = "2.1.2"
cuda_version = _operators.CUDA_VERSION
