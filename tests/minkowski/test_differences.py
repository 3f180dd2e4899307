"""What differs from MinkowskiEngine on purpose, in the order of docs/migrating.md.

Custom offsets are in test_convolution, empty tensors in test_empty, repeated runs in
test_reproducibility and copies of layers in test_persistence.
"""

import numpy as np
import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me


def line(places, values=None, batches=None):
    rows = torch.tensor([batches or [0] * len(places), places]).T
    features = torch.tensor(values or [1.0] * len(places))[:, None]
    return me.SparseTensor(features, rows, requires_grad=True)


TWO_VOXELS = np.array([[0, 0], [0, 0], [1, 1], [1, 1]], np.int32)


def test_only_a_voxel_with_conflicting_labels_is_ignored():
    _, labels = me.utils.sparse_quantize(TWO_VOXELS, labels=np.array([0, 0, 1, 2]))
    assert isinstance(labels, np.ndarray)
    assert labels.tolist() == [0, -100]


def test_return_maps_only_holds_with_labels():
    index = me.utils.sparse_quantize(TWO_VOXELS, labels=np.zeros(4, int), return_maps_only=True)
    assert index.tolist() == [0, 2]


def test_features_of_a_single_voxel_keep_their_row_axis():
    assert me.utils.sparse_quantize(TWO_VOXELS[:2], np.ones((2, 5)))[1].shape == (1, 5)


def test_an_expanded_even_kernel_has_the_sites_whose_windows_hold_an_input():
    layer = me.MinkowskiConvolution(1, 1, 2, expand_coordinates=True, dimension=1)
    y = layer(line([5]))
    assert y.C.tolist() == [[0, 5], [0, 4]]
    assert y.F.equal(layer.kernel[:, 0])


@pytest.mark.parametrize(
    ("make", "stride", "expected"),
    [
        (lambda: me.MinkowskiConvolution(1, 1, 1, dimension=1), 1, [4, 0, 1]),
        (lambda: me.MinkowskiConvolution(1, 1, 3, 2, dimension=1), 2, [6, 0, 3]),
        (lambda: me.MinkowskiSumPooling(2, 2, dimension=1), 2, [4, 0, 3]),
    ],
)
def test_explicit_output_coordinates_are_honoured_at_the_usual_stride(make, stride, expected):
    layer, wanted = make(), torch.tensor([[0, 2], [0, 8], [0, 0]])
    for parameter in layer.parameters():
        torch.nn.init.ones_(parameter)
    y = layer(line([0, 1, 2], [1.0, 2.0, 4.0]), wanted)
    assert (y.C.tolist(), y.tensor_stride) == (wanted.tolist(), [stride])
    assert y.F[:, 0].tolist() == expected


def test_cat_with_a_pruned_skip_says_how_to_land_on_it():
    skip = me.MinkowskiPruning()(line([0, 1, 4]), torch.tensor([True, False, True]))
    coarse = me.MinkowskiSumPooling(2, 2, dimension=1)(skip)
    up = me.MinkowskiConvolutionTranspose(1, 1, 2, 2, dimension=1)
    with pytest.raises(ValueError, match="pass the skip as its output coordinates"):
        me.cat(up(coarse), skip)
    assert me.cat(up(coarse, skip), skip).shape == (2, 2)


def test_each_pruned_tensor_strides_to_its_own_cells():
    x, pool = line([0, 8]), me.MinkowskiSumPooling(2, 2, dimension=1)
    for mask, cell in (([True, False], 0), ([False, True], 8)):
        assert pool(me.MinkowskiPruning()(x, torch.tensor(mask))).C.tolist() == [[0, cell]]


def test_striding_is_exact_for_large_coordinates():
    y = me.MinkowskiSumPooling(2, 2, dimension=1)(line([2**30 + 3, -(2**30) - 3]))
    assert y.C[:, 1].tolist() == [2**30 + 2, -(2**30) - 4]


def test_a_single_offset_in_one_dimension_is_still_strided():
    assert me.MinkowskiConvolution(1, 1, 1, 2, dimension=1)(line([0, 1])).C.tolist() == [[0, 0]]


def test_a_stride_of_zero_is_an_error():
    with pytest.raises(ValueError, match="stride is 0"):
        me.MinkowskiConvolution(1, 1, 3, 0, dimension=1)


def test_global_pooling_of_gaps_and_one_row_batches():
    y = me.MinkowskiGlobalAvgPooling()(line([0, 0], [2.0, 3.0], batches=[5, 1]))
    assert (y.C[:, 0].tolist(), y.F[:, 0].tolist()) == ([1, 5], [3, 2])


def test_an_empty_window_of_max_pooling_has_no_gradient():
    x = line([0])
    y = me.MinkowskiMaxPooling(3, dimension=1)(x, torch.tensor([[0, 9], [0, 1]]))
    assert y.F[:, 0].tolist() == [torch.finfo(torch.float32).min, 1]
    assert torch.autograd.grad(y.F, x.F, torch.tensor([[5.0], [7.0]]))[0].tolist() == [[7]]


def test_global_max_pooling_of_one_batch_sends_the_gradient_to_the_maximum():
    x = line([0, 1, 2], [1.0, 5.0, 3.0])
    me.MinkowskiGlobalMaxPooling()(x).F.sum().backward()
    assert x.F.grad[:, 0].tolist() == [0, 1, 0]


def test_dense_takes_a_minimum_coordinate_of_zero():
    assert line([2]).dense(min_coordinate=0)[0].tolist() == [[[0, 0, 1]]]


def test_fields_add():
    field = me.TensorField(torch.ones(1, 1), torch.zeros(1, 2))
    assert (field + field).F.tolist() == [[2]]


def test_to_sparse_tensor_follows_coordinates_and_else_remove_zeros():
    grid, layer = torch.tensor([[[0.0, 5, 0]]]), me.MinkowskiToSparseTensor
    assert ref.sites(layer()(grid).C) == [(0, 1)]
    assert len(layer(remove_zeros=False)(grid)) == 3
    assert len(layer(coordinates=me.dense_coordinates(grid.shape))(grid)) == 3


@pytest.mark.parametrize("values", [[torch.nan, 1.0], [1.0, torch.nan]])
def test_max_pooling_does_not_hide_nan(values):
    for pool in (me.MinkowskiMaxPooling(2, 2, dimension=1), me.MinkowskiGlobalMaxPooling()):
        assert pool(line([0, 1], values)).F.isnan().all()
