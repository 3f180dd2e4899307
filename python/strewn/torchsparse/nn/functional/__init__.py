"""Convolution, and the steps between points and voxels."""

from strewn.torchsparse.nn.functional import conv_config
from strewn.torchsparse.nn.functional.conv import conv3d
from strewn.torchsparse.nn.functional.conv_config import (
    Dataflow,
    set_conv_mode,
    set_downsample_mode,
    set_kmap_mode,
)
from strewn.torchsparse.nn.functional.devoxelize import calc_ti_weights, spdevoxelize
from strewn.torchsparse.nn.functional.hash import sphash, sphashquery
from strewn.torchsparse.nn.functional.voxelize import spcount, spvoxelize

__all__ = [
    "Dataflow",
    "calc_ti_weights",
    "conv3d",
    "conv_config",
    "set_conv_mode",
    "set_downsample_mode",
    "set_kmap_mode",
    "spcount",
    "spdevoxelize",
    "sphash",
    "sphashquery",
    "spvoxelize",
]
