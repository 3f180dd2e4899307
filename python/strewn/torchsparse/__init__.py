"""torchsparse 2.1 on strewn's sparse core, with its names, submodules and `state_dict` keys."""

import strewn._torch  # noqa: F401  # isort: skip

from strewn.torchsparse import backend, backends, nn, tensor, utils
from strewn.torchsparse.tensor import PointTensor, SparseTensor, cat
from strewn.torchsparse.utils import collate, quantize  # noqa: F401 (one import loads all)

__all__ = ["PointTensor", "SparseTensor", "backend", "backends", "cat", "nn", "tensor", "utils"]
