import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me

TOP = 2**31 - 1


def at(*rows, **settings):
    return me.SparseTensor(torch.ones(len(rows), 1), torch.tensor(rows), **settings)


def conv(*arguments, dimension=1, **settings):
    return me.MinkowskiConvolution(*arguments, dimension=dimension, **settings)


def field(value):
    return me.TensorField(torch.ones(1, 1), torch.tensor([[0, value]]))


def generative(x):
    return me.MinkowskiGenerativeConvolutionTranspose(1, 1, 3, dimension=1)(x)


def product(row):
    index = torch.IntTensor([row])
    return me.spmm(index, index * 0, torch.ones(1), (2, 1), torch.ones(1, 1))


CASES = [
    (lambda: me.SparseTensor(torch.ones(2, 1), ref.voxels(0, 1)), ValueError, "2 rows"),
    (lambda: me.SparseTensor(torch.ones(1), ref.voxels(0, 1)), ValueError, "matrix"),
    (lambda: me.SparseTensor(torch.ones(1, 1)), ValueError, "give coordinates"),
    (lambda: at([0] * 10), ValueError, "dimension is 9"),
    (lambda: at([0]), ValueError, "dimension is 0"),
    (lambda: at([0, torch.nan]), ValueError, r"\[0, 1\] is (?i:nan)"),
    (lambda: at([0, 2**31]), OverflowError, "2147483648 overflows int32"),
    (lambda: at([0, 1], tensor_stride=0), ValueError, "tensor_stride is 0"),
    (lambda: field(torch.inf), ValueError, "must be finite"),
    (lambda: field(1e12).sparse(), OverflowError, "overflows int32"),
    (lambda: conv(2, 1, 3)(at([0, 0])), ValueError, "takes 2 channels"),
    (lambda: conv(1, 1, 3, dimension=2)(at([0, 0])), ValueError, "dimension 2"),
    (lambda: conv(1, 1, 3).double()(at([0, 0])), TypeError, "float32.*float64"),
    (lambda: conv(1, 1, 3)(torch.ones(1, 1)), TypeError, "needs a SparseTensor"),
    (lambda: conv(1, 1, 3)(field(0.0)), TypeError, r"call \.sparse\(\)"),
    (lambda: conv(1, 1, 3, dimension=None), ValueError, "dimension is None"),
    (lambda: conv(1, 1, [3, 3]), ValueError, "has 2 axes"),
    (lambda: conv(1, 1, 0), ValueError, "kernel_size is 0"),
    (lambda: conv(1, 1, 41, dimension=3), ValueError, "68921.*65536"),
    (lambda: conv(1, 1, TOP, dimension=8), ValueError, "65536"),
    (lambda: conv(4, 6, 3, groups=4), ValueError, "4 groups do not divide"),
    (lambda: conv(1, 1, 5, dilation=TOP), OverflowError, "overflows int32"),
    (lambda: conv(1, 1, 3, 4)(at([0, 0], tensor_stride=2**30)), OverflowError, "overflows int32"),
    (lambda: conv(1, 1, 3, 3)(at([0, -TOP - 1])), OverflowError, "overflows int32"),
    (lambda: generative(at([0, TOP])), OverflowError, "overflows int32"),
    (lambda: me.KernelGenerator(2, region_type=1, dimension=2), ValueError, "odd"),
    (lambda: me.MinkowskiPoolingTranspose(2, 2, dimension=1)(at([0, 0])), ValueError, "divide"),
    (lambda: me.MinkowskiBatchNorm(1)(at([0, 0])), ValueError, "more than 1 value"),
    (lambda: at([0, 0]) + at([0, 1]), ValueError, "coordinate_manager=first"),
    (lambda: me.cat(at([0, 0]), at([0, 0])), ValueError, "coordinate_manager=first"),
    (lambda: conv(1, 1, 3)(at([0, 0]), at([0, 0, 0])), ValueError, "dimensions 1 and 2"),
    (lambda: at([0, 0]) + 1, TypeError, "not int"),
    (lambda: me.MinkowskiPruning()(at([0, 0]), torch.ones(2).bool()), ValueError, "compute it"),
    (lambda: me.MinkowskiPruning()(at([0, 0]), torch.ones(1)), TypeError, "boolean"),
    (lambda: at([0, -1]).dense(), ValueError, "minimum coordinate"),
    (lambda: at([0, 0]).features_at_coordinates(torch.zeros(1, 3)), ValueError, "3 columns"),
    (lambda: product(2), IndexError, "is 2"),
    (lambda: me.utils.sparse_quantize(torch.ones(1, 3), quantization_size=0), ValueError, "size"),
    (lambda: me.utils.sparse_quantize(torch.ones(1, 3), torch.ones(2)), ValueError, "2 features"),
]


@pytest.mark.parametrize(("call", "kind", "message"), CASES, ids=[case[2] for case in CASES])
def test_the_error_names_the_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
