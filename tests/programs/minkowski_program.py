"""A program written for MinkowskiEngine, with the imports that published projects use."""

import importlib.util
import pickle

import MinkowskiEngine as ME
import MinkowskiEngine.MinkowskiFunctional as MEF
import MinkowskiEngine.MinkowskiOps as me
import torch
from MinkowskiEngine.MinkowskiConvolution import MinkowskiConvolutionFunction
from MinkowskiEngine.MinkowskiKernelGenerator import KernelGenerator
from MinkowskiEngine.MinkowskiPooling import MinkowskiAvgPooling
from MinkowskiEngine.modules.resnet_block import BasicBlock
from MinkowskiEngine.sparse_matrix_functions import spmm
from MinkowskiEngine.utils.gradcheck import gradcheck
from MinkowskiEngine.utils.quantization import sparse_quantize
from MinkowskiEngineBackend._C import ConvolutionMode, RegionType
from MinkowskiSparseTensor import SparseTensor
from utils.init import kaiming_normal_

assert ME.__version__ == "0.5.4"
assert importlib.util.find_spec("MinkowskiEngine.MinkowskiPooling")
assert me.SparseTensor is SparseTensor is ME.SparseTensor
assert ME.MinkowskiPooling.MinkowskiAvgPooling is MinkowskiAvgPooling
assert (ME.spmm, ME.utils.gradcheck) == (spmm, gradcheck)
assert MinkowskiConvolutionFunction is ME.MinkowskiConvolutionFunction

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
print(f"{len(x)} voxels in, {len(y)} out")
