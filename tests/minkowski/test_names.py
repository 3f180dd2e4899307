"""MinkowskiEngine's public names, which programs import."""

import operator

import pytest

import strewn.minkowski as me

LAYERS = """
AdaptiveLogSoftmaxWithLoss AlphaDropout AvgPooling BatchNorm Broadcast BroadcastAddition
BroadcastConcatenation BroadcastMultiplication CELU ChannelwiseConvolution Convolution
ConvolutionTranspose Dropout ELU GELU GenerativeConvolutionTranspose GlobalAvgPooling
GlobalMaxPooling GlobalPooling GlobalSumPooling Hardshrink Hardsigmoid Hardswish Hardtanh
InstanceNorm Interpolation LeakyReLU Linear LogSigmoid LogSoftmax MaxPooling Network PReLU
PoolingTranspose Pruning RReLU ReLU ReLU6 SELU SiLU Sigmoid Sinusoidal Softmax Softmin Softplus
Softshrink Softsign StableInstanceNorm StackCat StackMean StackSum StackVar SumPooling SyncBatchNorm
Tanh Tanhshrink Threshold ToDenseTensor ToFeature ToSparseTensor Union
"""
FUNCTIONS = """
Broadcast Convolution ConvolutionTranspose DirectMaxPooling GlobalPooling InstanceNorm Interpolation
LocalPooling LocalPoolingTranspose Pruning SPMM SPMMAverage Union
"""
OTHERS = """
BroadcastMode CoordinateManager CoordinateMapKey CoordinateMapType CoordsManager
GPUMemoryAllocatorType KernelGenerator KernelRegion MinkowskiAlgorithm MinkowskiModuleBase
MinkowskiOps.SparseTensor PoolingMode RegionType SparseTensor SparseTensorOperationMode
SparseTensorQuantizationMode TensorField cat clear_global_coordinate_manager convert_region_type
convert_to_int_tensor cuda_version cudart_version dense_coordinates get_gpu_memory_info
get_kernel_volume global_coordinate_manager is_cuda_available mean print_diagnostics
set_global_coordinate_manager set_gpu_allocator set_memory_manager_backend
set_sparse_tensor_operation_mode sparse_tensor_operation_mode spmm sum to_sparse to_sparse_all var
modules.resnet_block.BasicBlock modules.resnet_block.Bottleneck modules.senet_block.SEBasicBlock
modules.senet_block.SEBottleneck modules.senet_block.SELayer
"""
UTILS = """
SparseCollation batch_sparse_collate batched_coordinates fnv_hash_vec get_coords_map gradcheck
kaiming_normal_ ravel_hash_vec sparse_collate sparse_quantize summary unique_coordinate_map
quantization.quantize quantization.quantize_label
"""
FUNCTIONAL = """
alpha_dropout batch_norm binary_cross_entropy binary_cross_entropy_with_logits celu cross_entropy
dropout elu gelu glu gumbel_softmax hardshrink hardsigmoid hardswish hardtanh hinge_embedding_loss
kl_div l1_loss leaky_relu linear log_softmax logsigmoid mse_loss multi_margin_loss
multilabel_margin_loss multilabel_soft_margin_loss nll_loss normalize poisson_nll_loss prelu relu
relu6 rrelu selu sigmoid silu smooth_l1_loss soft_margin_loss softmax softmin softplus softshrink
softsign tanh tanhshrink threshold
"""
MANAGER = """
exists_field_to_sparse field_to_sparse_insert_and_map field_to_sparse_keys field_to_sparse_map
get_coordinate_field get_coordinates get_field_to_sparse_map get_kernel_map
get_unique_coordinate_map_key insert_and_map insert_field interpolation_map_weight kernel_map
number_of_unique_batch_indices origin origin_field origin_field_map origin_map size stride
stride_map union_map
"""


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("Minkowski{}", LAYERS),
        ("Minkowski{}Function", FUNCTIONS),
        ("{}", OTHERS),
        ("utils.{}", UTILS),
        ("MinkowskiFunctional.{}", FUNCTIONAL),
        ("CoordinateManager.{}", MANAGER),
    ],
    ids=["layers", "functions", "others", "utils", "functional", "manager"],
)
def test_every_name_exists(pattern, names):
    for name in names.split():
        assert callable(operator.attrgetter(pattern.format(name))(me))


def test_every_public_name_is_listed_and_documented():
    for module in (me, me.utils):
        members = {k: v for k, v in vars(module).items() if callable(v) and k[0] != "_"}
        assert set(members) <= set(module.__all__)
        assert all(getattr(module, name).__doc__ for name in module.__all__)
