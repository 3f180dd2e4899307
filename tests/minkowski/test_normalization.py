import copy

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me


@pytest.mark.parametrize("channels", [1, 3, 32, 100])
@pytest.mark.parametrize(
    "settings", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}]
)
def test_batch_norm_is_torchs_in_training_and_after(channels, settings):
    layer = me.MinkowskiBatchNorm(channels, **settings).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    theirs = copy.deepcopy(layer.bn)
    for seed, is_training in enumerate([True, True, False]):
        x = ref.cloud(seed, channels, count=700, side=12)
        ours, expected = layer.train(is_training)(x).F, theirs.train(is_training)(x.F)
        torch.testing.assert_close(ours, expected)
        torch.testing.assert_close(
            torch.autograd.grad(ours.sin().sum(), [x.F, *layer.parameters()]),
            torch.autograd.grad(expected.sin().sum(), [x.F, *theirs.parameters()]),
        )
        torch.testing.assert_close(layer.bn.state_dict(), theirs.state_dict())


def test_a_large_mean_costs_batch_norm_no_precision():
    x = ref.cloud(0, 4, torch.float32, count=3000, side=30)
    shifted = x.F.detach() + 10_000
    expected = torch.nn.functional.batch_norm(shifted.double(), None, None, training=True)
    ours = me.MinkowskiBatchNorm(4)(ref.like(x, shifted)).F
    torch.testing.assert_close(ours.double(), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("is_field", [False, True])
def test_instance_norm_standardises_each_batch(is_field):
    x, layer = ref.cloud(1, batches=(0, 4)), me.MinkowskiInstanceNorm(3).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    expected = torch.zeros_like(x.F)
    for rows in (x.C[:, 0] == 0, x.C[:, 0] == 4):
        variance, mean = torch.var_mean(x.F[rows], 0, correction=0)
        expected[rows] = (x.F[rows] - mean) / (variance + 1e-8).sqrt() * layer.weight + layer.bias
    y = layer(me.TensorField(x.F, x.C.float()) if is_field else x)
    ref.assert_same_values_and_gradients(y.F, expected, [x.F, layer.weight, layer.bias])


@pytest.mark.parametrize("kind", [me.MinkowskiBatchNorm, me.MinkowskiInstanceNorm])
@pytest.mark.parametrize("is_training", [False, True])
def test_gradcheck(kind, is_training):
    ref.gradcheck_layer(kind(3).train(is_training), ref.cloud(2, count=15))


def test_a_hook_on_the_inner_module_still_runs():
    layer, seen = me.MinkowskiBatchNorm(3).double(), []
    layer.bn.register_forward_hook(lambda module, inputs, output: seen.append(output))
    assert layer(ref.cloud(3)).F is seen[0]
