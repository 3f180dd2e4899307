"""Sparse tensors and layers, with MinkowskiEngine's names, arguments and `state_dict` keys."""

import strewn._torch  # isort: skip

import torch

from strewn.minkowski import functional as MinkowskiFunctional
from strewn.minkowski import modules, utils
from strewn.minkowski import operations as MinkowskiOps
from strewn.minkowski.arguments import convert_to_int_list, convert_to_int_tensor
from strewn.minkowski.broadcast import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastBase,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastMultiplication,
)
from strewn.minkowski.combining import (
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
    cat,
    mean,
    sum,
    var,
)
from strewn.minkowski.conversion import (
    MinkowskiToDenseTensor,
    MinkowskiToFeature,
    MinkowskiToSparseTensor,
    dense_coordinates,
    to_sparse,
    to_sparse_all,
)
from strewn.minkowski.convolution import (
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionBase,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
)
from strewn.minkowski.diagnostics import (
    cuda_version,
    cudart_version,
    get_gpu_memory_info,
    is_cuda_available,
    print_diagnostics,
    set_coordinate_map_type,
    set_gpu_allocator,
    set_memory_manager_backend,
)
from strewn.minkowski.enums import (
    BroadcastMode,
    ConvolutionMode,
    CoordinateMapType,
    CUDAKernelMapMode,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    PoolingMode,
    RegionType,
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
)
from strewn.minkowski.functions import (
    MinkowskiBroadcastFunction,
    MinkowskiConvolutionFunction,
    MinkowskiConvolutionTransposeFunction,
    MinkowskiDirectMaxPoolingFunction,
    MinkowskiGlobalPoolingFunction,
    MinkowskiInstanceNormFunction,
    MinkowskiInterpolationFunction,
    MinkowskiLocalPoolingFunction,
    MinkowskiLocalPoolingTransposeFunction,
    MinkowskiPruningFunction,
    MinkowskiSPMMAverageFunction,
    MinkowskiSPMMFunction,
    MinkowskiUnionFunction,
)
from strewn.minkowski.kernels import (
    KernelGenerator,
    KernelRegion,
    convert_region_type,
    get_kernel_volume,
)
from strewn.minkowski.keys import CoordinateMapKey
from strewn.minkowski.layer import MinkowskiModuleBase, MinkowskiNetwork
from strewn.minkowski.manager import (
    CoordinateManager,
    CoordsManager,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from strewn.minkowski.matrices import spmm, spmm_average
from strewn.minkowski.normalization import (
    MinkowskiBatchNorm,
    MinkowskiInstanceNorm,
    MinkowskiStableInstanceNorm,
    MinkowskiSyncBatchNorm,
)
from strewn.minkowski.pointwise import (
    MinkowskiAdaptiveLogSoftmaxWithLoss,
    MinkowskiAlphaDropout,
    MinkowskiCELU,
    MinkowskiDropout,
    MinkowskiELU,
    MinkowskiGELU,
    MinkowskiHardshrink,
    MinkowskiHardsigmoid,
    MinkowskiHardswish,
    MinkowskiHardtanh,
    MinkowskiLeakyReLU,
    MinkowskiLinear,
    MinkowskiLogSigmoid,
    MinkowskiLogSoftmax,
    MinkowskiNonlinearityBase,
    MinkowskiPReLU,
    MinkowskiReLU,
    MinkowskiReLU6,
    MinkowskiRReLU,
    MinkowskiSELU,
    MinkowskiSigmoid,
    MinkowskiSiLU,
    MinkowskiSinusoidal,
    MinkowskiSoftmax,
    MinkowskiSoftmin,
    MinkowskiSoftplus,
    MinkowskiSoftshrink,
    MinkowskiSoftsign,
    MinkowskiTanh,
    MinkowskiTanhshrink,
    MinkowskiThreshold,
)
from strewn.minkowski.pooling import (
    MinkowskiAvgPooling,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiMaxPooling,
    MinkowskiPoolingBase,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
)
from strewn.minkowski.resampling import MinkowskiInterpolation, MinkowskiPruning, MinkowskiUnion
from strewn.minkowski.sparse_tensor import SparseTensor
from strewn.minkowski.store import MapStore
from strewn.minkowski.tensor import Tensor
from strewn.minkowski.tensor_field import TensorField

# These hold only tensors and plain values, so `torch.load` may rebuild them without running code.
torch.serialization.add_safe_globals(
    [
        SparseTensor,
        TensorField,
        CoordinateManager,
        CoordinateMapKey,
        MapStore,
        SparseTensorQuantizationMode,
    ]
)
