"""The layers, and the functions that they are made of."""

from strewn.torchsparse.nn import functional, modules, utils
from strewn.torchsparse.nn.modules import BatchNorm, Conv3d, GroupNorm, LeakyReLU, ReLU, SiLU

__all__ = [
    "BatchNorm",
    "Conv3d",
    "GroupNorm",
    "LeakyReLU",
    "ReLU",
    "SiLU",
    "functional",
    "modules",
    "utils",
]
