"""The names that programs import from MinkowskiEngine's compiled module."""

from strewn.minkowski import (
    BroadcastMode,
    ConvolutionMode,
    CoordinateMapKey,
    CoordinateMapType,
    CUDAKernelMapMode,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    PoolingMode,
    RegionType,
    cuda_version,
    cudart_version,
    get_gpu_memory_info,
    is_cuda_available,
)
from strewn.minkowski.utils.quantization import quantize, quantize_label

quantize_np = quantize_th = quantize
quantize_label_np = quantize_label_th = quantize_label
