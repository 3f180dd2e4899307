"""Steps that wait for each other give what they would one by one, whatever happens meanwhile."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import sparse_reference as ref
import strewn.minkowski as me
from strewn._sparse import pending
from strewn.models import MinkUNet

pytestmark = pytest.mark.rust_only

COORDINATES = ref.voxels(0, count=900, side=14)


def cloud(width=8, requires_grad=False):
    features = torch.randn(len(COORDINATES), width, generator=torch.Generator().manual_seed(0))
    return me.SparseTensor(features.requires_grad_(requires_grad), COORDINATES)


def stepwise(model):
    """A copy that reads every layer's output at once, so that nothing can wait."""
    model = copy.deepcopy(model)
    for layer in model.modules():
        if type(layer).__name__.startswith("Minkowski"):
            layer.register_forward_hook(lambda _, __, out: (out.F, None)[1])
    return model


def same(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


@pytest.fixture
def unit():
    torch.manual_seed(0)
    layers = nn.Sequential(
        me.MinkowskiConvolution(8, 8, 3, bias=True, dimension=3), me.MinkowskiBatchNorm(8)
    )
    layers(cloud())
    return layers


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_training", [False, True])
def test_a_u_net_has_the_bits_of_its_steps(is_training, dtype):
    torch.manual_seed(0)
    model = MinkUNet(8, 3, depth=14, width=0.25).train(is_training)

    def results(own):
        with (
            torch.set_grad_enabled(is_training),
            torch.autocast("cpu", enabled=dtype is torch.bfloat16),
        ):
            scores = own(cloud()).F
        assert scores.dtype is dtype
        gradients = torch.autograd.grad(scores.sum(), list(own.parameters())) if is_training else ()
        return scores, gradients, list(own.buffers())

    reference = stepwise(model)
    same(results(model), results(reference))


@pytest.mark.skipif(pending._hooks is None, reason="this torch lets no recorded step wait")
def test_a_block_saves_less_in_bfloat16_and_no_matrix_twice(unit):
    def saved(dtype):
        with torch.autocast("cpu", enabled=dtype is torch.bfloat16):
            output = me.MinkowskiReLU()(unit(cloud(requires_grad=True))).F
        node, matrices = output.grad_fn, []
        while hasattr(node, "saved_tensors"):
            matrices += [
                each
                for each in node.saved_tensors
                if each is not None and len(each) == len(COORDINATES)
            ]
            node = node.next_functions[0][0]
        return [each.dtype for each in matrices]

    for dtype in (torch.float32, torch.bfloat16):
        assert saved(dtype) == [dtype] * 2


@torch.no_grad()
def test_later_changes_to_weights_and_inputs_do_not_reach_an_unread_result(unit):
    expected, x = stepwise(unit.eval())(cloud()).F, cloud()
    waiting = unit(x)
    x.F.zero_()
    for each in (*unit.parameters(), *unit.buffers()):
        each.data.fill_(3)
    same(waiting.F, expected)


@pytest.mark.parametrize("has_gradient", [False, True])
def test_an_earlier_result_keeps_its_value(unit, has_gradient):
    with torch.set_grad_enabled(has_gradient):
        expected = stepwise(unit.eval())(cloud()).F
        first = unit(x := cloud())
        total = first + unit(x)
        rectified = me.MinkowskiReLU()(total)
        total += first
        same(first.F, expected)
        first.F.detach().zero_()
        same((rectified.F, total.F), ((2 * expected).relu(), 3 * expected))


def test_a_result_is_read_in_the_mode_it_was_made_in(unit):
    recorded = unit(cloud())
    with torch.no_grad():
        assert recorded.F.requires_grad
        unrecorded = unit(cloud())
    assert not unrecorded.F.requires_grad


@torch.no_grad()
def test_an_unread_result_can_be_pickled_and_copied(unit):
    expected = stepwise(unit.eval())(cloud()).F
    same(pickle.loads(pickle.dumps(unit(cloud()))).F, expected)
    same(copy.deepcopy(unit(cloud())).F, expected)


def test_a_checkpoint_recomputes_the_same_steps(unit):
    block = nn.Sequential(unit, me.MinkowskiReLU(), unit)

    def gradients(middle):
        out = me.MinkowskiReLU()(middle(unit(x := cloud(requires_grad=True))))
        return torch.autograd.grad(out.F.sin().sum(), [x.F, *unit.parameters()])

    same(gradients(lambda x: checkpoint(block, x, use_reentrant=False)), gradients(block))


@pytest.mark.parametrize("meanwhile", ["thaw", "freeze", "update", "replace"])
@pytest.mark.parametrize("is_training", [False, True])
def test_later_changes_to_a_norm_do_not_reach_the_gradients(unit, meanwhile, is_training):
    def gradients(layers):
        bn, x = layers[1].bn, cloud(requires_grad=True)
        x.F.retain_grad()
        layers.train(is_training).requires_grad_(meanwhile != "thaw")
        out = me.MinkowskiReLU()(layers(x))
        if meanwhile in ("thaw", "freeze"):
            bn.requires_grad_(meanwhile == "thaw")
        elif layers is unit and meanwhile == "update":
            bn.weight.detach().mul_(3)
        elif layers is unit:
            bn.weight.data = bn.weight.data * 3
        loss = out.F.square().sum()
        bn.requires_grad_()
        loss.backward()
        return [x.F.grad, *(each.grad for each in layers.parameters())]

    reference = stepwise(unit)
    same(gradients(unit), gradients(reference))


@torch.no_grad()
@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "waits"), [(8, 8, 3, True), (64, 8, 1, False), (8, 8, 5, False)]
)
def test_a_product_waits_only_on_operands_of_about_its_size(inputs, outputs, size, waits):
    x = me.MinkowskiReLU()(cloud(inputs))
    out = me.MinkowskiConvolution(inputs, outputs, size, dimension=3)(x)
    assert (out._lazy()._matrix.recipe is not None) == waits
