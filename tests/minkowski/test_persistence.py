"""Models and tensors under copies, files, checkpoints, compilation and threads."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import sparse_reference as ref
import strewn.minkowski as me
from strewn.models import MinkUNet


def saved_and_loaded(value, weights_only=False):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=weights_only)


COPIES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value)), saved_and_loaded]


@pytest.fixture
def model():
    return MinkUNet(3, 2, depth=14, width=0.1).double().eval()


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copied_model_is_equal_and_independent(model, duplicate):
    cross = me.KernelGenerator(3, axis_types=[0, 0, 1], dimension=3)
    last = me.MinkowskiConvolution(2, 2, kernel_generator=cross, dimension=3).double()
    model, x = torch.nn.Sequential(model, me.MinkowskiGELU(), last), ref.cloud(0)
    expected, other = model(x).F, duplicate(model)
    torch.nn.init.zeros_(last.kernel)
    assert other(x).F.equal(expected)


@pytest.mark.parametrize("duplicate", [*COPIES, lambda value: saved_and_loaded(value, True)])
def test_a_copied_tensor_keeps_its_managers_other_maps(duplicate):
    field = me.TensorField(ref.cloud(1).F.detach(), ref.voxels(1) + 0.25)
    coarse = me.MinkowskiSumPooling(2, 2, dimension=3)(field.sparse())
    up, (other, other_field) = (
        me.MinkowskiPoolingTranspose(2, 2, dimension=3),
        duplicate([coarse, field]),
    )
    assert other.coordinate_manager is not coarse.coordinate_manager
    assert up(other).C.equal(up(coarse).C)
    assert up(other).slice(other_field).F.equal(up(coarse).slice(field).F)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_gives_the_same_gradients(model, use_reentrant):
    x = ref.cloud(2)
    expected = torch.autograd.grad(model(x).F.square().sum(), [x.F, model.head.kernel])
    y = checkpoint(lambda rows: model(ref.like(x, rows)).F, x.F, use_reentrant=use_reentrant)
    y.square().sum().backward()
    torch.testing.assert_close((x.F.grad, model.head.kernel.grad), expected)


def test_maps_built_in_inference_mode_serve_training_later(model):
    x = ref.cloud(3)
    model = torch.nn.Sequential(model, me.MinkowskiMaxPooling(2, 2, dimension=3))
    with torch.inference_mode():
        expected = model(x).F
    y = model(x)
    y.F.sum().backward()
    torch.testing.assert_close(y.F, expected)
    assert x.F.grad.any()


def test_a_compiled_block_gives_the_same_values_and_gradients():
    block, x = me.modules.senet_block.SEBasicBlock(4, 4, reduction=2, D=3).double(), ref.cloud(4, 4)
    compiled = torch.compile(block, backend="aot_eager")
    ref.assert_same_values_and_gradients(compiled(x).F, block(x).F, [x.F, block.conv1.kernel])


def test_threads_may_share_a_model_and_a_manager(model):
    expected, shared = model(ref.cloud(5, count=2000, side=20)).F, ref.cloud(5, count=2000, side=20)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda _: model(shared).F, range(8)))
    assert all(each.equal(expected) for each in outputs)
