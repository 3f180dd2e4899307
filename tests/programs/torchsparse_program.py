"""A program written for torchsparse, which reaches its names by the original's paths."""

import numpy as np
import torch
import torchsparse
import torchsparse.nn as spnn
import torchsparse.nn.functional as F
from torchsparse.nn.functional.devoxelize import calc_ti_weights  # noqa: F401
from torchsparse.nn.modules.conv import Conv3d
from torchsparse.nn.utils import get_kernel_offsets  # noqa: F401
from torchsparse.utils.collate import sparse_collate
from torchsparse.utils.quantize import sparse_quantize
from torchsparse.utils.tensor_cache import TensorCache

config = F.conv_config.get_default_conv_config()
config.kmap_mode = "hashmap"
F.conv_config.set_global_conv_config(config)
torchsparse.backends.benchmark = True

cells = sparse_quantize(np.random.default_rng(0).normal(size=(200, 3)), 0.5)
x = sparse_collate([torchsparse.SparseTensor(coords=cells, feats=np.ones((len(cells), 1), "f"))])
y = torch.nn.Sequential(Conv3d(1, 4, 2, 2), spnn.BatchNorm(4), spnn.ReLU(True))(x)
assert len(y.C) == len(np.unique(cells // 2, axis=0)) and isinstance(y._caches, TensorCache)
print("ran on", torchsparse.__version__)
