"""`torch.set_flush_denormal` sets one thread's mode, which all of a kernel's must follow."""

import numpy as np
import pytest

import strewn
from strewn import _native, scatter, strided

torch = pytest.importorskip("torch")

import strewn.minkowski as me  # noqa: E402
from strewn.disco import DiscreteContinuousConvS2  # noqa: E402

ROWS = 1 << 15
INDEX = torch.arange(ROWS) // 4
SITES = torch.stack([0 * INDEX, INDEX, torch.arange(ROWS) % 4], 1).int()


def tiny(*shape):
    return torch.full(shape, 1e-40)


def with_gradients(layer, features, run):
    """The layer's output, and its gradients for an output gradient of ones and one of denormals."""
    features.requires_grad_()
    shape = run(features).shape
    seeds = torch.ones(shape), tiny(*shape)

    def results():
        out, inputs = run(features), [features, *layer.parameters()]
        gradients = (torch.autograd.grad(out, inputs, seed, retain_graph=True) for seed in seeds)
        return [out.detach(), *(each for some in gradients for each in some)]

    return results


def sparse(layer):
    return with_gradients(layer, tiny(ROWS, 8), lambda x: layer(me.SparseTensor(x, SITES)).F)


def sphere():
    layer = DiscreteContinuousConvS2(8, 8, (33, 64), (33, 64), 3, bias=False)
    return with_gradients(layer, tiny(4, 8, 33, 64), layer)


def calling(function, *arguments):
    return lambda: [function(*arguments)]


FAMILIES = {
    "convolution": lambda: sparse(me.MinkowskiConvolution(8, 8, 3, dimension=2)),
    "channelwise": lambda: sparse(me.MinkowskiChannelwiseConvolution(8, 3, dimension=2)),
    "pooling": lambda: sparse(me.MinkowskiSumPooling(3, dimension=2)),
    "norm": lambda: sparse(me.MinkowskiBatchNorm(8)),
    "sphere": sphere,
    "sorted scatter": lambda: calling(scatter.scatter_sum, tiny(ROWS, 64), INDEX, 0),
    "shuffled scatter": lambda: calling(scatter.scatter_mean, tiny(ROWS, 64), INDEX % 9, 0),
    "softmax": lambda: calling(
        scatter.scatter_softmax, (torch.arange(ROWS) % 2 * -95.0).outer(torch.ones(16)), INDEX, 0
    ),
    "elementwise": lambda: calling(strided.add, *tiny(2, ROWS, 64).numpy()),
    "reduction": lambda: calling(strided.sum, tiny(ROWS, 64).numpy(), 1),
    "cells": lambda: calling(_native.quantize, -tiny(8 * ROWS, 4).numpy(), [1, 1, 1]),
}


@pytest.fixture(params=["torch's pool", "private pool"])
def set_threads(request):
    if not torch.set_flush_denormal(False):
        pytest.skip("this processor cannot flush denormals")
    before = torch.get_num_threads()
    yield torch.set_num_threads if request.param == "torch's pool" else strewn.set_num_threads
    torch.set_flush_denormal(False)
    torch.set_num_threads(before)
    strewn.set_num_threads(None)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_thread_flushes_when_the_caller_does_and_only_then(family, set_threads):
    torch.manual_seed(0)
    run = FAMILIES[family]()

    def bits(flushes):
        torch.set_flush_denormal(flushes)
        return hash(b"".join(np.asarray(result).tobytes() for result in run()))

    set_threads(1)
    flushed, kept = bits(True), bits(False)
    assert flushed != kept
    set_threads(3)
    # A new thread inherits its mode, so the first call starts them without flushing.
    assert [bits(flushes) for flushes in [False, True] * 3] == [kept, flushed] * 3


def test_torchs_threads_get_their_own_mode_back(set_threads):
    values = tiny(ROWS, 64)
    set_threads(3)
    expected = values + values
    torch.set_flush_denormal(True)
    for _ in range(5):
        scatter.scatter_sum(values, INDEX, 0)
    torch.set_flush_denormal(False)
    assert expected.all() and (values + values).equal(expected)
