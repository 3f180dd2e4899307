"""Local and global pooling."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from strewn._eager import exportable
from strewn._sparse import functions as core
from strewn._sparse import sites
from strewn._sparse.arguments import PerAxis
from strewn._sparse.trace import traced
from strewn.ops.elementwise import relu
from strewn.spconv._sliding import Sliding, by_dimension
from strewn.spconv.core import ConvAlgo, SparseConvTensor, SparseModule


class _Pool(Sliding):
    _HOW: ClassVar[str]

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(ndim, *sizes, indice_key, algo, record_voxel_count and not subm, name)
        self.subm = subm

    @torch.compiler.disable
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        """Pool over the inputs that each window holds."""
        self._check(input)
        window, out = self._in_place(input) if self.subm else self._resampled(input)
        pooled = core.pool(input.features, window, self._HOW)
        return out.replace_feature(relu(pooled) if self._HOW == "max" else pooled)


class SparseMaxPool(_Pool):
    """The maximum of each window and zero, as trained networks have seen it in spconv."""

    _HOW = "max"


class SparseAvgPool(_Pool):
    """The mean of the inputs that each window holds."""

    _HOW = "mean"


class _Sized(_Pool):
    _NDIM: ClassVar[int]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = kernel_size, stride, padding, dilation
        super().__init__(self._NDIM, *sizes, indice_key, False, algo, record_voxel_count, name)


class _MaxPool(_Sized, SparseMaxPool):
    """`SparseMaxPool`, with the kernel's size as the default stride."""


class _AvgPool(_Sized, SparseAvgPool):
    """`SparseAvgPool`, with the kernel's size as the default stride."""


SparseMaxPool1d, SparseMaxPool2d, SparseMaxPool3d, SparseMaxPool4d = by_dimension(
    "SparseMaxPool", _MaxPool, 4
)
SparseAvgPool1d, SparseAvgPool2d, SparseAvgPool3d = by_dimension("SparseAvgPool", _AvgPool, 3)


class SparseGlobalMaxOrAvgPool(SparseModule):
    """A plain (batch, channels) tensor. A batch with no rows gets zeros."""

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    @torch.compiler.disable
    @exportable
    def forward(self, input: SparseConvTensor) -> Tensor:
        """Pool over each batch."""
        title, count = type(self).__name__, int(input.batch_size)
        own = input._checked_sites(title)
        batches = sites.batches(own)
        pooled = core.reduce_batches(
            input.features, own, batches, "mean" if self.is_mean else "max"
        )
        numbers = traced(lambda: batches.map.coordinates()[:, 0].tolist())
        if numbers == list(range(count)):
            return pooled
        if numbers and not 0 <= numbers[0] <= numbers[-1] < count:
            raise ValueError(
                f"{title}: the batches run from {numbers[0]} to {numbers[-1]}, but batch_size is "
                f"{count}"
            )
        rows = torch.tensor(numbers, dtype=torch.int64, device=pooled.device)
        return pooled.new_zeros(count, pooled.shape[1]).index_copy(0, rows, pooled)


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    """Each batch's maximum."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    """Each batch's mean."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)
