"""MinkowskiEngine's autograd `Function` classes, for code that calls their `apply` directly.

Each `apply` runs the differentiable operation that the layers use, and fills an unset output key.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from strewn.backends.portable.checks import check_devices
from strewn.minkowski import matrices, resampling
from strewn.minkowski.broadcast import broadcast
from strewn.minkowski.enums import BroadcastMode, ConvolutionMode, PoolingMode
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey as Key
from strewn.minkowski.keys import Name
from strewn.minkowski.manager import CoordinateManager as Manager
from strewn.minkowski.normalization import MinkowskiInstanceNorm, standardize_batches
from strewn.minkowski.pooling import pool, pool_batches
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.tensor_field import TensorField
from strewn.minkowski.windows import Window
from strewn.ops.convolution import convolve


class _Composite(torch.autograd.Function):
    """A function made of differentiable operations, so `forward` needs no context or `backward`."""

    def __init__(self) -> None:
        """Instances are allowed, unlike torch's: programs write `Function().apply(...)`."""

    @classmethod
    @torch.compiler.disable
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Call `forward` with these arguments."""
        return cls.forward(None, *args, **kwargs)


def _sparse(features: Tensor, key: Key, manager: Manager | None) -> SparseTensor:
    return SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


def _fill(key: Key | None, name: Name) -> None:
    if key is not None and not key.is_key_set():
        key.set_key(*name)


def _window(
    input: SparseTensor, kernel: KernelGenerator, key: Key | None, transposed: bool
) -> Window:
    target = key.name if key is not None and key.is_key_set() else None
    store, expand = input.coordinate_manager.store, kernel.expand_coordinates
    check_devices(store[input._name].device, input)
    window = Window.place(store, kernel, input._name, target, transposed, expand)
    _fill(key, window.target)
    return window


class _Convolution(_Composite):
    _TRANSPOSED: bool

    @classmethod
    def forward(
        cls,
        ctx: Any,
        input_features: Tensor,
        kernel_weights: Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        input = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        window = _window(input, kernel_generator, out_coordinate_map_key, cls._TRANSPOSED)
        kernel = kernel_weights[None] if kernel_weights.dim() == 2 else kernel_weights
        return convolve(input_features, kernel, None, window.neighbours())


class MinkowskiConvolutionFunction(_Convolution):
    """`MinkowskiConvolution` without a bias."""

    _TRANSPOSED = False


class MinkowskiConvolutionTransposeFunction(_Convolution):
    """`MinkowskiConvolutionTranspose` without a bias."""

    _TRANSPOSED = True


class _LocalPooling(_Composite):
    _TRANSPOSED: bool

    @classmethod
    def forward(
        cls,
        ctx: Any,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        input = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        window = _window(input, kernel_generator, out_coordinate_map_key, cls._TRANSPOSED)
        return pool(input_features, window, pooling_mode)


class MinkowskiLocalPoolingFunction(_LocalPooling):
    """Sum, average or max pooling."""

    _TRANSPOSED = False


class MinkowskiLocalPoolingTransposeFunction(_LocalPooling):
    """`MinkowskiPoolingTranspose`."""

    _TRANSPOSED = True


class MinkowskiGlobalPoolingFunction(_Composite):
    """`MinkowskiGlobalPooling`."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        key, manager = in_coordinate_map_key, coordinate_manager
        # A field and a map can have equal keys; the number of rows tells them apart.
        points = manager.store.fields.get(key.name) if manager else None
        is_field = points is not None and len(points) == len(input_features)
        input = (TensorField if is_field else SparseTensor)(input_features, None, 1, key, manager)
        name, features = pool_batches(input, pooling_mode)
        _fill(out_coordinate_map_key, name)
        return features


class MinkowskiDirectMaxPoolingFunction(_Composite):
    """`out[out_map[i]] = max(in_feat[in_map[i]])`, and zero for a row that gets nothing."""

    @staticmethod
    def forward(
        ctx: Any,
        in_map: Tensor,
        out_map: Tensor,
        in_feat: Tensor,
        out_nrows: int,
        is_sorted: bool = False,
    ) -> Tensor:
        edges = matrices.matrix_edges(out_map, in_map, (out_nrows, len(in_feat)), in_feat.device)
        return edges.by_source().reduce(in_feat, "max")


class MinkowskiBroadcastFunction(_Composite):
    """Broadcast addition or multiplication."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: Tensor,
        input_features_global: Tensor,
        operation_type: BroadcastMode,
        in_coords_key: Key,
        glob_coords_key: Key,
        coords_manager: Manager,
    ) -> Tensor:
        input = _sparse(input_features, in_coords_key, coords_manager)
        pooled = _sparse(input_features_global, glob_coords_key, coords_manager)
        return broadcast(input, pooled, operation_type)


class MinkowskiInstanceNormFunction(_Composite):
    """`MinkowskiInstanceNorm` without its weight and bias."""

    @staticmethod
    def forward(
        ctx: Any,
        in_feat: Tensor,
        in_coords_key: Key,
        glob_coords_key: Key | None = None,
        coords_manager: Manager | None = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> Tensor:
        input = _sparse(in_feat, in_coords_key, coords_manager)
        _fill(glob_coords_key, input.coordinate_manager.store.origin(input._name)[0])
        return standardize_batches(input, MinkowskiInstanceNorm.eps)


class MinkowskiPruningFunction(_Composite):
    """`MinkowskiPruning`."""

    @staticmethod
    def forward(
        ctx: Any,
        in_feat: Tensor,
        mask: Tensor,
        in_coords_key: Key,
        out_coords_key: Key | None = None,
        coords_manager: Manager | None = None,
    ) -> Tensor:
        out = resampling.prune(_sparse(in_feat, in_coords_key, coords_manager), mask)
        _fill(out_coords_key, out._name)
        return out.F


class MinkowskiUnionFunction(_Composite):
    """`MinkowskiUnion`."""

    @staticmethod
    def forward(
        ctx: Any,
        in_coords_keys: Sequence[Key],
        out_coords_key: Key,
        coordinate_manager: Manager,
        *in_feats: Tensor,
    ) -> Tensor:
        pairs = zip(in_feats, in_coords_keys, strict=True)
        out = resampling.union(*(_sparse(rows, key, coordinate_manager) for rows, key in pairs))
        _fill(out_coords_key, out._name)
        return out.F


class MinkowskiInterpolationFunction(_Composite):
    """The features at `tfield`, and each term's voxel row, point row and weight."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: Tensor,
        tfield: Tensor,
        in_coordinate_map_key: Key,
        coordinate_manager: Manager | None = None,
    ) -> tuple[Tensor, ...]:
        input = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        return resampling.interpolate(input, tfield)


class MinkowskiSPMMFunction(_Composite):
    """`spmm`."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        cols: Tensor,
        vals: Tensor,
        size: Sequence[int],
        mat: Tensor,
        cuda_spmm_alg: int = 1,
    ) -> Tensor:
        return matrices.spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction(_Composite):
    """The mean of the rows of `mat` that each output row names."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        cols: Tensor,
        size: Sequence[int],
        mat: Tensor,
        cuda_spmm_alg: int = 1,
    ) -> Tensor:
        return matrices.matrix_edges(rows, cols, size, mat.device).reduce(mat, "mean")
