"""Tiled runs against whole ones, and both against PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn

import strewn
import strewn.minkowski as me
from deploy_networks import Net, as_field, conv, like, settled, up
from strewn import features
from strewn.models import MinkUNet

SIZE = 0.5
FEATURES = [features.parse(text) for text in ("height:3:0.5", "a", "b:2", "constant:0.1")]
CODES = np.array([2, 5, 300, 9])


def terrain(across, along, count):
    """A rough surface at survey coordinates. Random features make every neighbour count."""
    random = np.random.default_rng(0)
    xy = random.uniform(0, 1, (count, 2)) * [across, along]
    z = np.sin(xy / 5).sum(1) + random.normal(0, 0.3, count)
    positions = np.column_stack([xy, z]) + np.array([770_501.3, 6_277_503.1, 20])
    return {"positions": positions, "a": random.normal(size=count), "b": random.normal(size=count)}


def field_of(cloud):
    # Labelling counts voxels from zero. This corner lies on the grid of every stride here.
    places = cloud["positions"] / SIZE - [1_540_800, 12_554_880, 0]
    return as_field(features.compute(FEATURES, cloud), np.insert(places, 0, 0, axis=1))


def saved(model, cloud, tmp_path):
    """The loaded model, and PyTorch's codes. The classes are first made about equally common."""
    with torch.no_grad():
        scores = settled(model)(field_of(cloud)).F
    centred = Net(lambda m, x: m.inner(x).F - m.centre, inner=model)
    centred.register_buffer("centre", scores.median(0).values)
    task = {
        "voxel_size": SIZE,
        "features": FEATURES,
        "classes": dict(zip("wxyz", CODES, strict=True)),
    }
    strewn.export(centred, field_of(terrain(5, 5, 200)), tmp_path / "model", **task)
    return strewn.load(tmp_path / "model"), CODES[(scores - centred.centre).argmax(1)]


def on_voxels(*layers):
    return Net(lambda m, x: m.layers(x.sparse()).slice(x), layers=nn.Sequential(*layers))


def aside(*offsets):
    kind, rows = me.RegionType.CUSTOM, torch.tensor(offsets)
    return conv(
        kernel_generator=me.KernelGenerator(region_type=kind, region_offsets=rows, dimension=3)
    )


def grown_and_pruned(m, x):
    voxels = x.sparse()
    grown = m.grow(m.down(voxels))
    return m.conv(m.prune(grown, grown.F[:, 0] > 0) + voxels).slice(x)


def with_skips(m, x):
    near = m.linear(x)
    voxels = near.sparse()
    return m.conv(m.up(m.deep(voxels)) * like(voxels, voxels.F.tanh())).slice(x) + near


NETWORKS = {
    "pointwise": lambda: me.MinkowskiLinear(4, 4),
    "dilated": lambda: on_voxels(conv(dilation=3), conv(2), conv(5)),
    "one-sided": lambda: on_voxels(aside([2, 0, 0], [3, -1, 0]), aside([0, -4, 0], [1, -1, 0])),
    "odd strides": lambda: on_voxels(
        conv(3, 3), conv(2, (2, 1, 1)), conv(), up(3, (2, 1, 1)), up(5, 3)
    ),
    "coarse output": lambda: on_voxels(conv(4, 2), conv(3, 2), conv()),
    "pooling": lambda: on_voxels(
        me.MinkowskiMaxPooling(2, 2, dimension=3),
        me.MinkowskiAvgPooling(3, 1, 2, dimension=3),
        me.MinkowskiChannelwiseConvolution(4, 3, dimension=3),
        me.MinkowskiPoolingTranspose(2, 2, dimension=3),
    ),
    "splat": lambda: Net(lambda m, x: m.down(x.splat()).interpolate(x), down=conv(3, 2)),
    "generative": lambda: Net(
        grown_and_pruned,
        down=conv(2, 2),
        grow=conv(3, 2, me.MinkowskiGenerativeConvolutionTranspose),
        prune=me.MinkowskiPruning(),
        conv=conv(),
    ),
    "skips": lambda: Net(
        with_skips,
        linear=me.MinkowskiLinear(4, 4),
        deep=nn.Sequential(conv(2, 2), conv(5), conv(5)),
        up=up(),
        conv=conv(),
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_tiles_change_no_label(name, tmp_path):
    torch.manual_seed(0)
    cloud = terrain(40, 30, 9000)
    model, expected = saved(NETWORKS[name](), cloud, tmp_path)
    whole = model.segment(cloud)
    assert len(set(expected)) == 4 and (whole == expected).mean() >= 0.999
    np.testing.assert_array_equal(model.segment(cloud, tile=7), whole)


def test_a_unet_on_a_strip_several_overlaps_long(tmp_path, at_thread_counts):
    torch.manual_seed(0)
    cloud = terrain(420, 12, 20_000)
    model, expected = saved(on_voxels(MinkUNet(4, 4, 14, 0.1)), cloud, tmp_path)
    whole = model.segment(cloud)
    assert len(set(expected)) == 4 and (whole == expected).mean() >= 0.999
    for tiled in at_thread_counts(lambda: model.segment(cloud, tile=70)):
        np.testing.assert_array_equal(tiled, whole)


def test_a_network_that_sees_the_whole_cloud_is_not_tiled(tmp_path):
    cloud = terrain(10, 10, 500)
    model, expected = saved(on_voxels(conv(), me.MinkowskiInstanceNorm(4)), cloud, tmp_path)
    assert (model.segment(cloud) == expected).mean() > 0.99
    with pytest.raises(ValueError, match=r"cannot be run in tiles.*inner\.layers\.1"):
        model.segment(cloud, tile=5)
