"""MinkowskiEngine's enumerations. Those that tune its CUDA kernels are accepted and ignored."""

from enum import Enum, IntEnum

__all__ = [
    "BroadcastMode",
    "CUDAKernelMapMode",
    "ConvolutionMode",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "MinkowskiAlgorithm",
    "PoolingMode",
    "RegionType",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
]


class _Numbered(IntEnum):
    """Converts to an integer but prints its name, as MinkowskiEngine's compiled enumerations do."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class RegionType(_Numbered):
    """The shape of a kernel."""

    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2


class PoolingMode(_Numbered):
    """A pooling's reduction. The three variants of each global one are the same here."""

    LOCAL_SUM_POOLING = 0
    LOCAL_AVG_POOLING = 1
    LOCAL_MAX_POOLING = 2
    GLOBAL_SUM_POOLING_DEFAULT = 3
    GLOBAL_AVG_POOLING_DEFAULT = 4
    GLOBAL_MAX_POOLING_DEFAULT = 5
    GLOBAL_SUM_POOLING_KERNEL = 6
    GLOBAL_AVG_POOLING_KERNEL = 7
    GLOBAL_MAX_POOLING_KERNEL = 8
    GLOBAL_SUM_POOLING_PYTORCH_INDEX = 9
    GLOBAL_AVG_POOLING_PYTORCH_INDEX = 10
    GLOBAL_MAX_POOLING_PYTORCH_INDEX = 11


class BroadcastMode(_Numbered):
    """How a batch's row combines with each of its voxels. The spelling is MinkowskiEngine's."""

    ELEMENTWISE_ADDITON = 0
    ELEMENTWISE_MULTIPLICATION = 1


class SparseTensorQuantizationMode(Enum):
    """What becomes of the features of points that share a voxel."""

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


class SparseTensorOperationMode(Enum):
    """Whether a tensor made without a manager gets its own, or the global one."""

    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


class ConvolutionMode(_Numbered):
    """Ignored."""

    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class MinkowskiAlgorithm(_Numbered):
    """Ignored."""

    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class CUDAKernelMapMode(_Numbered):
    """Ignored."""

    MEMORY_EFFICIENT = 0
    SPEED_OPTIMIZED = 1


class CoordinateMapType(_Numbered):
    """Ignored: maps live where their coordinates do."""

    CPU = 0
    CUDA = 1


class GPUMemoryAllocatorType(_Numbered):
    """Ignored."""

    PYTORCH = 0
    CUDA = 1
