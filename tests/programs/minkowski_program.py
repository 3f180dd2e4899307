"""A program written for MinkowskiEngine, with the imports that published projects use."""

import importlib.util
import pickle

import MinkowskiEngine as ME
import MinkowskiEngine.MinkowskiFunctional as MEF
import MinkowskiEngine.MinkowskiOps as me
import torch
from MinkowskiCommon import StrideType, get_minkowski_function
from MinkowskiEngine.MinkowskiConvolution import MinkowskiConvolutionFunction
from MinkowskiEngine.MinkowskiKernelGenerator import KernelGenerator
from MinkowskiEngine.MinkowskiPooling import MinkowskiAvgPooling
from MinkowskiEngine.modules.resnet_block import BasicBlock
from MinkowskiEngine.sparse_matrix_functions import spmm
from MinkowskiEngine.utils.gradcheck import gradcheck
from MinkowskiEngine.utils.quantization import sparse_quantize
from MinkowskiEngineBackend._C import ConvolutionMode, RegionType
from MinkowskiSparseTensor import SparseTensor, _get_coordinate_map_key
from utils.init import kaiming_normal_

assert ME.__version__ == "0.5.4"
assert importlib.util.find_spec("MinkowskiEngine.MinkowskiPooling")
assert me.SparseTensor is SparseTensor is ME.SparseTensor
assert ME.MinkowskiPooling.MinkowskiAvgPooling is MinkowskiAvgPooling
assert (ME.spmm, ME.utils.gradcheck) == (spmm, gradcheck)
assert MinkowskiConvolutionFunction is ME.MinkowskiConvolutionFunction
assert StrideType and callable(get_minkowski_function)
assert (MEF.SparseTensor, me.CoordinateMapKey) == (SparseTensor, ME.CoordinateMapKey)

for path, absent in (("", {"Tensor", "tensor", "layer"}), (".MinkowskiOps", {"Tensor", "sum"})):
    exec(f"from MinkowskiEngine{path} import *", starred := {})
    assert "MinkowskiLinear" in starred and not absent & set(starred)

kernel = KernelGenerator(3, region_type=RegionType.HYPER_CROSS, dimension=3)
model = torch.nn.Sequential(
    ME.MinkowskiConvolution(
        1, 8, kernel_generator=kernel, convolution_mode=ConvolutionMode.DEFAULT, dimension=3
    ),
    BasicBlock(8, 8, dimension=3),
    MinkowskiAvgPooling(2, 2, dimension=3),
)
kaiming_normal_(model[0].kernel)
voxels = sparse_quantize(torch.rand(500, 3), quantization_size=0.125)
x = SparseTensor(torch.ones(len(voxels), 1), ME.utils.batched_coordinates([voxels]))
y = MEF.relu(model(x))
y.F.sum().backward()
assert model[0].kernel.grad.shape == (7, 1, 8)
assert pickle.loads(pickle.dumps(model))(x).F.equal(y.F)

# A subclass that brings its own weights spells the layer out.
conv = model[0]
for sites in (None, x, x.C):
    key = _get_coordinate_map_key(x, sites, conv.kernel_generator.expand_coordinates)
    settings = conv.kernel_generator, conv.convolution_mode, x.coordinate_map_key, key, x._manager
    assert conv.conv.apply(x.F, conv.kernel, *settings).equal(conv(x).F)
    assert x.coordinate_manager.get_coordinates(key).equal(x.C)
print(f"{len(x)} voxels in, {len(y)} out")
