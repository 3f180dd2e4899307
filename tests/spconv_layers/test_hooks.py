"""No kernel stands in for a layer that has hooks, in either front end."""

import pytest
import torch
from torch import nn
from torch.nn.modules import module as every

import strewn.minkowski as me
import strewn.spconv as sp
from spconv_networks import scene, unit

pytestmark = pytest.mark.filterwarnings("ignore:.*(backward hook|Backward hook)")

KINDS = ["forward_pre_hook", "forward_hook", "full_backward_pre_hook", "full_backward_hook"]


def spconv_step():
    layers = unit(sp, sp.SubMConv3d(3, 4, 3))
    return layers, lambda: layers(scene(sp, rows=30)).features


def minkowski_step():
    layers = nn.Sequential(me.MinkowskiLinear(3, 4), me.MinkowskiBatchNorm(4), me.MinkowskiReLU())
    x = scene(sp, rows=30)
    return layers, lambda: layers(me.SparseTensor(x.features.requires_grad_(), x.indices)).F


@pytest.mark.parametrize("step", [spconv_step, minkowski_step])
@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_hook_runs_on_torchs_layers(step, is_global, kind):
    layers, run = step()
    dense = {
        each for each in layers.modules() if type(each) in (nn.Linear, nn.BatchNorm1d, nn.ReLU)
    }
    seen = set()
    if is_global:
        registers = [getattr(every, f"register_module_{kind}")]
    else:
        registers = [getattr(each, f"register_{kind}") for each in dense]
    handles = [register(lambda layer, *_: seen.add(layer)) for register in registers]
    try:
        run().sum().backward()
    finally:
        for handle in handles:
            handle.remove()
    assert dense <= seen


def test_a_forward_that_is_patched_on_the_class_runs(monkeypatch):
    monkeypatch.setattr(nn.ReLU, "forward", lambda _, rows: torch.full_like(rows, 7))
    assert (spconv_step()[1]() == 7).all()
