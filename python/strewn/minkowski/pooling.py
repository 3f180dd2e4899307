"""Pooling layers: local, transposed and global."""

import torch

from strewn.minkowski.arguments import PerAxis
from strewn.minkowski.enums import PoolingMode
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import Name
from strewn.minkowski.layer import KernelLayer, MinkowskiModuleBase, Sites
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.tensor import Tensor
from strewn.minkowski.windows import Window
from strewn.ops.edges import Column, Edges
from strewn.ops.rows import scatter_rows


def _reduction(mode: PoolingMode) -> str:
    return ("sum", "mean", "max")[PoolingMode(mode) % 3]


def pool(features: torch.Tensor, window: Window, mode: PoolingMode) -> torch.Tensor:
    """Reduce each window. A transposed pooling always sums."""
    reduce = "sum" if window.transposed else _reduction(mode)
    return window.pooling_edges(reduce == "max").reduce(features, reduce, lowest=True)


def pool_batches(input: Tensor, mode: PoolingMode) -> tuple[Name, torch.Tensor]:
    """The origin map of a tensor or field, and the reduction of each batch's rows."""
    if not isinstance(input, Tensor):
        raise TypeError(f"expected a SparseTensor or TensorField, not {type(input).__name__}")
    store, reduce = input.coordinate_manager.store, _reduction(mode)
    origin, rows = store.origin(input._name, input.is_field)
    if reduce == "max":
        edges = Edges.into(Column(rows, len(store[origin])))
        return origin, edges.reduce(input.F, reduce, lowest=True)
    return origin, scatter_rows(input.F, rows, len(store[origin]), reduce == "mean")


class MinkowskiPoolingBase(KernelLayer):
    """A reduction over the inputs that exist in each window.

    A cube as large as its stride covers exactly one cell of the coarser grid.
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        pooling_mode: PoolingMode = PoolingMode.LOCAL_AVG_POOLING,
        dimension: int | None = -1,
    ) -> None:
        kernel = kernel_generator or KernelGenerator(
            kernel_size, stride, dilation, dimension=dimension
        )
        super().__init__(kernel, is_transpose)
        self.pooling_mode = pooling_mode

    @torch.compiler.disable
    def forward(self, input: SparseTensor, coordinates: Sites = None) -> SparseTensor:
        """Pool. `coordinates` (a key, a sparse tensor or a matrix) sets the output's rows."""
        window = self._window(input, coordinates)
        return SparseTensor._on(input, window.target, pool(input.F, window, self.pooling_mode))


class _LocalPooling(MinkowskiPoolingBase):
    _MODE: PoolingMode

    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(
            kernel_size, stride, dilation, kernel_generator, False, self._MODE, dimension
        )


class MinkowskiSumPooling(_LocalPooling):
    """The sum of each window."""

    _MODE = PoolingMode.LOCAL_SUM_POOLING


class MinkowskiAvgPooling(_LocalPooling):
    """The mean of the inputs that exist in each window."""

    _MODE = PoolingMode.LOCAL_AVG_POOLING


class MinkowskiMaxPooling(_LocalPooling):
    """The maximum of each window; the lowest finite value if it is empty."""

    _MODE = PoolingMode.LOCAL_MAX_POOLING


class MinkowskiPoolingTranspose(MinkowskiPoolingBase):
    """Adds each input to every output in its window, on the finer grid."""

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, True, dimension=dimension)
        self.expand_coordinates = expand_coordinates


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """One row for each batch of a tensor or field, in ascending order; by default its mean."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX) -> None:
        super().__init__()
        self.pooling_mode = PoolingMode(mode)

    @torch.compiler.disable
    def forward(self, input: Tensor, coordinates: Sites = None) -> SparseTensor:
        """Pool. The output's rows are always the batches, so `coordinates` is not used."""
        return SparseTensor._on(input, *pool_batches(input, self.pooling_mode))

    def extra_repr(self) -> str:
        return f"mode=PoolingMode.{self.pooling_mode.name}"


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    """The sum of each batch."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    """The mean of each batch."""


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    """The maximum of each batch."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)
