"""Sparse tensors and layers, with MinkowskiEngine's names, arguments and `state_dict` keys.

Each module lists its public names, and `__all__` gathers them. The modules themselves are internal.
"""

# ruff: noqa: F403, F405
import strewn._torch  # noqa: F401  # isort: skip

import torch

from strewn._public import gathered as _gathered
from strewn._public import publish as _publish
from strewn.minkowski import functional as MinkowskiFunctional
from strewn.minkowski import modules, utils
from strewn.minkowski import operations as MinkowskiOps
from strewn.minkowski.arguments import *
from strewn.minkowski.broadcast import *
from strewn.minkowski.combining import *
from strewn.minkowski.conversion import *
from strewn.minkowski.convolution import *
from strewn.minkowski.diagnostics import *
from strewn.minkowski.enums import *
from strewn.minkowski.kernels import *
from strewn.minkowski.keys import *
from strewn.minkowski.layer import *
from strewn.minkowski.manager import *
from strewn.minkowski.matrices import *
from strewn.minkowski.normalization import *
from strewn.minkowski.pointwise import *
from strewn.minkowski.pooling import *
from strewn.minkowski.resampling import *
from strewn.minkowski.sparse_tensor import *
from strewn.minkowski.store import MapStore as _MapStore

# These hold only tensors and plain values, so `torch.load` may rebuild them without running code.
# Files of version 0.1 name them by the module that defines them.
_PLAIN = (
    SparseTensor,
    TensorField,
    CoordinateManager,
    CoordinateMapKey,
    _MapStore,
    SparseTensorQuantizationMode,
)
_OLD_PATHS = [(kind, f"{kind.__module__}.{kind.__name__}") for kind in _PLAIN]
_OLD_PATHS.append((TensorField, "strewn.minkowski.tensor_field.TensorField"))
torch.serialization.add_safe_globals([*_PLAIN, *_OLD_PATHS])
__all__ = ["MinkowskiFunctional", "MinkowskiOps", "modules", "utils", *_gathered(globals())]
_publish(globals())
