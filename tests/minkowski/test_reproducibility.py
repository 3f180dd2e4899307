import multiprocessing

import pytest
import torch

import sparse_reference as ref
import strewn
import strewn.minkowski as me
from strewn.models import MinkUNet

pytestmark = pytest.mark.rust_only

COORDINATES = ref.voxels(0, count=20_000, side=40)


def output_and_gradients(model, channels):
    features = torch.randn(len(COORDINATES), channels, generator=torch.Generator().manual_seed(0))
    y = model(me.SparseTensor(features.requires_grad_(), COORDINATES)).F
    return [y, *torch.autograd.grad(y, [features, *model.parameters()], y.detach())]


def assert_same_bits(first, *others):
    for other in others:
        assert all(a.equal(b) for a, b in zip(first, other, strict=True))


def test_a_u_nets_output_and_gradients_have_the_same_bits_at_any_thread_count(at_thread_counts):
    model = MinkUNet(3, 5, depth=14, width=0.2)
    assert_same_bits(*at_thread_counts(lambda: output_and_gradients(model, 3)))


def test_torchs_own_threads_give_the_same_bits():
    model, results, before = MinkUNet(3, 5, depth=14, width=0.1), [], torch.get_num_threads()
    try:
        for count in (1, 2, 7):
            torch.set_num_threads(count)
            assert strewn.get_num_threads() == count
            results.append(output_and_gradients(model, 3))
    finally:
        torch.set_num_threads(before)
    assert_same_bits(*results)


def test_the_other_layers_have_the_same_bits_at_any_thread_count(at_thread_counts):
    model = torch.nn.Sequential(
        me.MinkowskiChannelwiseConvolution(20, 3, bias=True, dimension=3),
        me.MinkowskiInstanceNorm(20),
        me.modules.senet_block.SELayer(20, 4),
        me.MinkowskiMaxPooling(3, 2, dimension=3),
        me.MinkowskiLinear(20, 100),
        me.MinkowskiPoolingTranspose(3, 2, dimension=3),
    )
    assert_same_bits(*at_thread_counts(lambda: output_and_gradients(model, 20)))


class Quantizing(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        points = torch.rand(100_000, 3, generator=torch.Generator().manual_seed(index))
        return me.utils.sparse_quantize(points, quantization_size=0.05)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("count", [None, 2], ids=["torch's pool", "private pool"])
def test_a_forked_worker_quantizes_after_the_parent_used_its_threads(count):
    strewn.set_num_threads(count)
    try:
        expected = [Quantizing()[0], Quantizing()[1]]
        loader = torch.utils.data.DataLoader(
            Quantizing(), None, num_workers=1, multiprocessing_context="fork", timeout=60
        )
        assert_same_bits(expected, list(loader))
    finally:
        strewn.set_num_threads(None)
