"""Reductions over groups of rows: everything in torch_scatter, and message passing.

The functions take tensors on any device, and all but the statistics and `EdgePlan` also take NumPy
arrays, with or without PyTorch installed. Results have the same bits at any thread count.
"""

# ruff: noqa: F403
from typing import TYPE_CHECKING, Any

from strewn._public import gathered as _gathered
from strewn._public import publish as _publish
from strewn.scatter._coo import *
from strewn.scatter._csr import *
from strewn.scatter._engine import HAS_TORCH as _HAS_TORCH
from strewn.scatter._indexed import *
from strewn.scatter._messages import gather_scatter as gather_scatter

__all__ = _gathered(globals())

_NEED_TORCH = [
    "EdgePlan",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_softmax",
    "scatter_std",
]

if _HAS_TORCH or TYPE_CHECKING:
    from strewn.scatter._plan import EdgePlan as EdgePlan
    from strewn.scatter._statistics import scatter_log_softmax as scatter_log_softmax
    from strewn.scatter._statistics import scatter_logsumexp as scatter_logsumexp
    from strewn.scatter._statistics import scatter_softmax as scatter_softmax
    from strewn.scatter._statistics import scatter_std as scatter_std

    __all__ += _NEED_TORCH
    _publish(globals())
else:

    def __getattr__(name: str) -> Any:
        if name in _NEED_TORCH:
            import strewn._torch  # noqa: F401 (raises, and says what to install)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
