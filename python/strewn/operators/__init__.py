"""strewn's operations as registered operators on plain tensors, which `torch.export` records.

While an export runs, each function that is marked `exportable` hands over to its stand-in here,
which calls `torch.ops.strewn`. Import this package before `torch.export.load`.
"""

import strewn.ops.scatter.messages
import strewn.ops.scatter.statistics  # noqa: F401
from strewn.operators import _edges, _fronts, _points, _sparse  # noqa: F401
