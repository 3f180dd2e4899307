import pytest
import torch

import strewn.minkowski as me
from strewn.models import PointUNet


def test_each_level_has_the_blocks_that_were_asked_for():
    def kernels(network):
        return [sum(each.ndim == 3 for each in down.parameters()) for down in network.downs]

    deep = PointUNet(2, 3, (4, 6, 8), blocks=(3, 0))
    assert kernels(deep) == [4, 1] and kernels(PointUNet(2, 3, (4, 6, 8))) == [2, 2]
    places = me.utils.batched_coordinates([9 * torch.rand(50, 3)], dtype=torch.float32)
    assert deep(me.TensorField(torch.rand(50, 2), places)).F.shape == (50, 3)
    with pytest.raises(ValueError, match="expected 2 counts of blocks"):
        PointUNet(2, 3, (4, 6, 8), blocks=(1,))
