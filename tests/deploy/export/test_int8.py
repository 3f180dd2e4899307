"""What int8 cannot hold: NaN, and values far past the calibrated range."""

import numpy as np
import pytest
import torch

import strewn
import strewn.minkowski as me
from strewn.models import PointUNet

RANDOM = np.random.default_rng(0)
VOXELS = np.unique(RANDOM.integers(0, [1, 90, 30, 3], (4000, 4)), axis=0).astype(np.float32)
FEATURES = RANDOM.uniform(size=(len(VOXELS), 2)).astype(np.float32)


@pytest.fixture
def quantized(tmp_path):
    """Gives a network's float model, its int8 model, and what `quantize` reports."""

    def make(network, sample=(FEATURES, VOXELS), **task):
        example = me.TensorField(torch.from_numpy(FEATURES), torch.from_numpy(VOXELS))
        strewn.export(network, example, tmp_path / "float", **task)
        report = strewn.quantize(tmp_path / "float", [sample], tmp_path / "int8")
        return strewn.load(tmp_path / "float"), strewn.load(tmp_path / "int8"), report

    torch.manual_seed(0)
    return make


def test_nan_reaches_the_rows_that_it_reaches_in_floats(quantized):
    exact, rounded, _ = quantized(PointUNet(2, 3, planes=(8, 8)))
    spoiled = FEATURES.copy()
    spoiled[[5, 2000], [0, 1]] = np.nan
    is_nan = np.isnan(exact(spoiled, VOXELS))
    assert 2 < is_nan.any(1).sum() < len(VOXELS) / 2
    found = rounded(spoiled, VOXELS)
    np.testing.assert_array_equal(np.isnan(found), is_nan)
    np.testing.assert_array_equal(found[~is_nan], rounded(FEATURES, VOXELS)[~is_nan])


@pytest.mark.parametrize("factor", [5, -5])
def test_far_features_are_refused_unless_they_are_strays(quantized, factor):
    rounded, far = quantized(me.MinkowskiLinear(2, 3))[1], FEATURES.copy()
    far[:3, 1] *= factor
    assert np.isfinite(rounded(far, VOXELS)).all()
    far[:300, 1] *= factor
    with pytest.raises(ValueError, match="calibrated on other data"):
        rounded(far, VOXELS)


def test_a_cloud_that_saturates_an_inner_layer_is_refused(quantized):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.count = me.MinkowskiConvolution(2, 4, 5, dimension=3)
            self.head = me.MinkowskiLinear(4, 2)
            torch.nn.init.ones_(self.count.kernel)

        def forward(self, field):
            return self.head(me.MinkowskiReLU()(self.count(field.sparse())))

    rounded = quantized(Counter(), (FEATURES, VOXELS * 10))[1]
    with pytest.raises(ValueError, match='the layer "count" clips'):
        rounded(FEATURES, VOXELS)


def test_a_sliver_of_the_training_range_calibrates_nothing(quantized, tmp_path):
    task = {"voxel_size": 1, "features": ["height:5", "red"], "classes": ["a", "b"], "density": 1}
    with pytest.raises(ValueError, match=r"'height:5' reached 8\.000 in training"):
        quantized(me.MinkowskiLinear(2, 2), ranges=[(0, 8), (0, 1)], **task)
    assert not (tmp_path / "int8").exists()
    without_red = FEATURES * [1, 0], VOXELS
    quantized(me.MinkowskiLinear(2, 2), without_red, ranges=[(0, 1), (0, 1)], **task)


def test_changes_are_counted_in_every_output(quantized):
    class Heads(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = torch.nn.ModuleList(me.MinkowskiLinear(2, n) for n in (1, 30, 20))

        def forward(self, field):
            return [head(field) for head in self.heads]

    exact, rounded, report = quantized(Heads())
    pairs = zip(exact(FEATURES, VOXELS), rounded(FEATURES, VOXELS), strict=True)
    changed = [(a.argmax(1) != b.argmax(1)).sum() for a, b in pairs]
    assert min(changed[1:]) > 0 and report == (len(VOXELS), sum(changed))
