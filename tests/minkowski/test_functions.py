"""The autograd `Function` classes, called with MinkowskiEngine's signatures."""

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me


def unset():
    return me.CoordinateMapKey(4)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (me.MinkowskiConvolutionFunction, me.MinkowskiConvolution),
        (me.MinkowskiConvolutionTransposeFunction, me.MinkowskiConvolutionTranspose),
    ],
)
def test_convolutions_fill_their_output_key_and_pass_gradcheck(function, kind):
    x, layer, key = ref.cloud(0, count=8, stride=2), kind(3, 2, 2, 2, dimension=3).double(), unset()
    settings = layer.kernel_generator, layer.convolution_mode
    arguments = x.F, layer.kernel, *settings, x.coordinate_map_key, key, x.coordinate_manager
    assert function().apply(*arguments).equal(layer(x).F)
    assert key == layer(x).coordinate_map_key
    assert me.utils.gradcheck(function(), arguments)


@pytest.mark.parametrize(
    ("function", "layer"),
    [
        (me.MinkowskiLocalPoolingFunction, me.MinkowskiMaxPooling(3, 2, dimension=3)),
        (
            me.MinkowskiLocalPoolingTransposeFunction,
            me.MinkowskiPoolingTranspose(2, 2, dimension=3),
        ),
    ],
)
def test_local_poolings(function, layer):
    x = ref.cloud(1, stride=2)
    keys = x.coordinate_map_key, unset(), x.coordinate_manager
    assert function.apply(x.F, layer.pooling_mode, layer.kernel_generator, *keys).equal(layer(x).F)


def test_global_pooling_broadcast_and_instance_norm():
    x, origin, pool = ref.cloud(2), unset(), me.MinkowskiGlobalMaxPooling()
    keys = x.coordinate_map_key, origin, x.coordinate_manager
    pooled = me.MinkowskiGlobalPoolingFunction.apply(x.F, pool.pooling_mode, *keys)
    assert pooled.equal(pool(x).F)
    mode = me.BroadcastMode.ELEMENTWISE_MULTIPLICATION
    product = me.MinkowskiBroadcastFunction.apply(x.F, pooled, mode, *keys)
    assert product.equal(x.F * pooled[x.C[:, 0].long()])
    standard = me.MinkowskiInstanceNormFunction.apply(x.F, *keys)
    torch.testing.assert_close(standard, me.MinkowskiInstanceNorm(3).double()(x).F)


def test_pruning_union_and_interpolation():
    x, kept, joined = ref.cloud(3), unset(), unset()
    key, manager, mask = x.coordinate_map_key, x.coordinate_manager, x.F[:, 0] > 0
    rows = me.MinkowskiPruningFunction.apply(x.F, mask, key, kept, manager)
    assert manager.get_coordinates(kept).equal(x.C[mask])
    total = me.MinkowskiUnionFunction.apply([key, kept], joined, manager, x.F, rows)
    assert total.equal(x.F * (1 + mask[:, None]))
    features, *terms = me.MinkowskiInterpolationFunction.apply(x.F, x.C.double(), key, manager)
    assert features.equal(x.F)
    assert len({len(each) for each in terms}) == 1


def test_products_and_direct_max_pooling():
    rows, columns = torch.IntTensor([0, 0, 2]), torch.IntTensor([0, 1, 1])
    right = torch.tensor([[1.0], [3.0]])
    product = me.MinkowskiSPMMFunction.apply(rows, columns, torch.ones(3), (3, 2), right)
    assert product.tolist() == [[4], [0], [3]]
    mean = me.MinkowskiSPMMAverageFunction.apply(rows, columns, (3, 2), right)
    assert mean.tolist() == [[2], [0], [3]]
    most = me.MinkowskiDirectMaxPoolingFunction.apply(columns, rows, right, 3)
    assert most.tolist() == [[3], [0], [3]]
