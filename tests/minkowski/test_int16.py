"""Products in int16, which wide layers use where PyTorch allows TF32."""

import contextlib

import numpy as np
import pytest
import torch

import strewn
import strewn.minkowski as me
from strewn import _native

HAS_INT16 = _native.instruction_set() in ("avx2", "avx512")
pytestmark = [pytest.mark.rust_only, pytest.mark.skipif(not HAS_INT16, reason="int16 needs AVX2")]

VOXELS = me.utils.batched_coordinates([torch.cartesian_prod(*map(torch.arange, (20, 20, 3)))])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@contextlib.contextmanager
def precision(name):
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def results(layer, features, gradient):
    features = features.to(layer.kernel.dtype).requires_grad_()
    out = layer(me.SparseTensor(features, VOXELS)).F
    return out, *torch.autograd.grad(out, [features, layer.kernel], gradient.to(out.dtype))


def worst_row(found, exact):
    return ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).max().item()


@pytest.mark.parametrize("uneven", ["nothing", "channels", "rows"])
def test_every_row_is_close_but_only_highest_is_exact(uneven, at_thread_counts):
    layer = me.MinkowskiConvolution(72, 66, 3, dimension=3)
    features, gradient = torch.randn(len(VOXELS), 72).relu(), torch.randn(len(VOXELS), 66)
    if uneven == "channels":
        features *= torch.logspace(-3, 3, 72)
        layer.kernel.data /= torch.logspace(-3, 3, 72)[:, None]
    if uneven == "rows":
        features *= 10 ** torch.empty(len(VOXELS), 1).uniform_(-3, 3)
        gradient *= 10 ** torch.empty(len(VOXELS), 1).uniform_(-3, 3)
    floats = results(layer, features, gradient)
    with precision("high"):
        rough, *others = at_thread_counts(lambda: results(layer, features, gradient))
    exact = results(layer.double(), features, gradient)
    assert all(all(map(torch.equal, rough, each)) for each in others)
    assert max(map(worst_row, floats, exact)) < 1e-5
    assert all(1e-5 < error < 5e-3 for error in map(worst_row, rough, exact))


@pytest.mark.parametrize("width", [16, 64])
def test_only_wide_layers_change_and_fusion_keeps_their_bits(width):
    convolution = me.MinkowskiConvolution(width, width, 3, bias=True, dimension=3)
    rest = torch.nn.Sequential(me.MinkowskiBatchNorm(width), me.MinkowskiReLU()).eval()
    x = me.SparseTensor(torch.randn(len(VOXELS), width), VOXELS)
    exact = rest(convolution(x)).F
    with precision("medium"):
        apart = rest(convolution(x)).F
        with torch.no_grad():
            assert torch.equal(rest(convolution(x)).F, apart)
    assert torch.equal(apart, exact) == (width == 16)
    torch.testing.assert_close(apart, exact, rtol=0, atol=2e-3)


def test_bfloat16_stays_within_its_own_rounding():
    layer = me.MinkowskiConvolution(64, 64, 3, dimension=3)
    features, gradient = torch.randn(2, len(VOXELS), 64).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = results(layer, features, gradient)
    assert max(map(worst_row, found, results(layer.double(), features, gradient))) < 4e-3


@pytest.mark.parametrize(("inputs", "outputs", "groups"), [(24, 70, 1), (12, 8, 2), (7, 6, 1)])
def test_a_layer_in_bfloat16_sums_its_products_exactly(inputs, outputs, groups):
    layer = me.MinkowskiConvolution(inputs, outputs, 3, dimension=3, groups=groups)
    layer.kernel.data = torch.randint(-2, 3, layer.kernel.shape).float()
    features, gradient = (torch.randint(-2, 3, (len(VOXELS), each)) for each in (inputs, outputs))
    exact = results(layer, features, gradient)
    found = results(layer.bfloat16(), features, gradient)
    assert all(torch.equal(a, b.bfloat16()) for a, b in zip(found[:2], exact[:2], strict=True))


def test_the_runtime_takes_it_as_an_option_and_has_no_seams(tmp_path):
    network = torch.nn.Sequential(
        me.MinkowskiConvolution(1, 64, 3, dimension=3),
        me.MinkowskiConvolution(64, 56, 3, dimension=3),
    )
    features = torch.rand(len(VOXELS), 1)
    strewn.export(network, me.SparseTensor(features, VOXELS), tmp_path / "model")
    exact, rough = (strewn.load(tmp_path / "model", precision=name) for name in ("highest", "high"))
    whole = rough(features, VOXELS)
    assert 1e-5 < worst_row(torch.tensor(whole), torch.tensor(exact(features, VOXELS))) < 1e-3
    np.testing.assert_array_equal(rough(features[:600], VOXELS[:600])[:480], whole[:480])
    with pytest.raises(ValueError, match="'highest' or 'high'"):
        strewn.load(tmp_path / "model", precision="low")
