"""Pooling layers: local, transposed and global."""

from typing import Any

import torch

from strewn._sparse import functions as core
from strewn._sparse.arguments import PerAxis
from strewn._sparse.plans import Window
from strewn.minkowski.enums import PoolingMode
from strewn.minkowski.functions import Composite, fill_key, on_key, place_window
from strewn.minkowski.kernels import KernelGenerator
from strewn.minkowski.keys import CoordinateMapKey, Name
from strewn.minkowski.layer import KernelLayer, MinkowskiModuleBase, OutputSites
from strewn.minkowski.manager import CoordinateManager
from strewn.minkowski.sparse_tensor import SparseTensor, TensorField
from strewn.minkowski.tensor import Tensor, require_tensor
from strewn.minkowski.windows import pools_cells

__all__ = [
    "MinkowskiAvgPooling",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalPoolingFunction",
    "MinkowskiGlobalSumPooling",
    "MinkowskiLocalPoolingFunction",
    "MinkowskiLocalPoolingTransposeFunction",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingBase",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
]


def _reduction(mode: PoolingMode) -> str:
    return ("sum", "mean", "max")[PoolingMode(mode) % 3]


def pool(
    x: torch.Tensor, kernel: KernelGenerator, window: Window, mode: PoolingMode
) -> torch.Tensor:
    """Reduce each window. A transposed pooling always sums."""
    how = "sum" if window.transposed else _reduction(mode)
    if not pools_cells(kernel):
        return core.pool(x, window, how, lowest=True)
    if window.transposed:
        return core.gather(x, window.source, window.target)
    return core.reduce(x, window.source, window.target, how, lowest=True)


def pool_batches(input: Tensor, mode: PoolingMode) -> tuple[Name, torch.Tensor]:
    """The origin map of a tensor or field, and the reduction of each batch's rows."""
    store = require_tensor(input).coordinate_manager.store
    origin = store.origin(input._name, input.is_field)
    return origin, core.reduce_batches(*input._parts(), store.sites(origin), _reduction(mode))


class _PoolingFunction(Composite):
    _TRANSPOSED: bool

    @classmethod
    def forward(
        cls,
        ctx: Any,
        input_features: torch.Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> torch.Tensor:
        input = on_key(input_features, in_coordinate_map_key, coordinate_manager)
        _, window = place_window(input, kernel_generator, out_coordinate_map_key, cls._TRANSPOSED)
        return pool(input_features, kernel_generator, window, pooling_mode)


class MinkowskiLocalPoolingFunction(_PoolingFunction):
    """Sum, average or max pooling."""

    _TRANSPOSED = False


class MinkowskiLocalPoolingTransposeFunction(_PoolingFunction):
    """`MinkowskiPoolingTranspose`."""

    _TRANSPOSED = True


class MinkowskiGlobalPoolingFunction(Composite):
    """`MinkowskiGlobalPooling`."""

    @staticmethod
    def forward(
        ctx: Any,
        input_features: torch.Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> torch.Tensor:
        key, manager = in_coordinate_map_key, coordinate_manager
        # A field and a map can have equal keys; the number of rows tells them apart.
        points = manager.store.fields.get(key.name) if manager else None
        is_field = points is not None and len(points) == len(input_features)
        input = (TensorField if is_field else SparseTensor)(input_features, None, 1, key, manager)
        name, features = pool_batches(input, pooling_mode)
        fill_key(out_coordinate_map_key, name)
        return features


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
        self.pooling = (
            MinkowskiLocalPoolingTransposeFunction
            if is_transpose
            else MinkowskiLocalPoolingFunction
        )

    @torch.compiler.disable
    def forward(self, input: SparseTensor, coordinates: OutputSites = None) -> SparseTensor:
        """Pool. `coordinates` (a key, a sparse tensor or a matrix) sets the output's rows."""
        name, window = self._window(input, coordinates)
        features = pool(input.F, self.kernel_generator, window, self.pooling_mode)
        return SparseTensor._on(input, name, features)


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
    """Adds each input to every output in its window, on the finer grid.

    A `kernel_generator` overrides the other arguments, `expand_coordinates` too.
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        kernel = kernel_generator or KernelGenerator(
            kernel_size,
            stride,
            dilation,
            expand_coordinates=expand_coordinates,
            dimension=dimension,
        )
        super().__init__(kernel_size, kernel_generator=kernel, is_transpose=True)


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """One row for each batch of a tensor or field, in ascending order; by default its mean."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX) -> None:
        super().__init__()
        self.pooling_mode, self.pooling = PoolingMode(mode), MinkowskiGlobalPoolingFunction

    @torch.compiler.disable
    def forward(self, input: Tensor, coordinates: OutputSites = None) -> SparseTensor:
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
