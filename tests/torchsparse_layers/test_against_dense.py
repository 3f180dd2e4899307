"""torchsparse's convolutions against dense ones, in values and gradients."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import strewn.torchsparse as ts
from strewn.torchsparse.nn.functional import conv_config

close = torch.testing.assert_close
SIDES, MARGIN = (9, 8, 7), 12
MODES = {
    "default": {},
    "hashmap": {"kmap_mode": "hashmap"},
    "minkowski": {"kmap_mode": "hashmap", "downsample_mode": "minkowski"},
}


def cloud(seed, rows=70, width=3, has_range=False, low=0):
    random = torch.Generator().manual_seed(seed)
    cells = torch.stack([torch.randint(n, (rows,), generator=random) for n in (2, *SIDES)], 1)
    cells = cells.unique(dim=0).int()
    cells = cells[torch.randperm(len(cells), generator=random)]
    cells[:, 1:] += low
    feats = torch.randn(len(cells), width, generator=random, dtype=torch.float64)
    return ts.SparseTensor(feats.requires_grad_(), cells, 1, (2, *SIDES) if has_range else None)


def geometry(seed, is_strided=True):
    random = np.random.default_rng(seed)
    size = random.choice([1, 3, 5] if seed % 2 else [1, 2, 3, 4], 3)
    stride = random.integers(1, 4, 3) if is_strided else np.ones(3, int)
    stride[0] += is_strided and stride.max() == 1
    if seed % 4 == 0 and is_strided:
        size = stride
    return [tuple(each.tolist()) for each in (size, stride, random.integers(0, 2, 3))]


def dense_weight(layer):
    """As (outputs, inputs, x, y, z)."""
    size, kernel = layer.kernel_size, layer.kernel
    if math.prod(size) % 2:
        return kernel.view(*size[::-1], *kernel.shape[-2:]).permute(4, 3, 2, 1, 0)
    return kernel.view(*size, *kernel.shape[-2:]).permute(4, 3, 0, 1, 2)


def grid(feats, coords, sides, shift=0):
    out = feats.new_zeros(2, *sides, feats.shape[1])
    return out.index_put(at(coords, shift), feats).movedim(-1, 1)


def at(coords, shift=0):
    return coords[:, 0].long(), *(coords[:, 1:] + torch.as_tensor(shift)).long().T


def correlated(feats, coords, weight, stride, padding):
    """`sum(w[j] * x[u * stride - padding + j])`, at index `u + MARGIN // stride`."""
    wide = [int(coords.max()) + 2 * MARGIN + 4] * 3
    return F.conv3d(grid(feats, coords, wide, MARGIN + np.array(padding)), weight, None, stride)


def assert_same(out, expected, *leaves):
    close(out, expected)
    slopes = torch.randn_like(expected)
    close(
        *(torch.autograd.grad(each, leaves, slopes, retain_graph=True) for each in (out, expected))
    )


def centred(size):
    return (np.array(size) - 1) // 2


@pytest.mark.parametrize("mode", ["default", "hashmap"])
@pytest.mark.parametrize("seed", range(8))
def test_a_layer_with_no_stride_keeps_its_sites(seed, mode):
    (size, _, padding), x = geometry(seed, False), cloud(seed, low=-3)
    layer = ts.nn.Conv3d(3, 2, size, 1, padding, bias=True, config=MODES[mode]).double()
    shift = centred(size) * (mode == "hashmap" or math.prod(size) % 2)
    dense = correlated(x.F, x.C, dense_weight(layer), 1, shift).movedim(1, -1)
    out = layer(x)
    assert out.C is x.C
    assert_same(out.F, dense[at(x.C, MARGIN)] + layer.bias, x.F, *layer.parameters())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(16))
def test_a_strided_layer_and_its_transpose(seed, mode, monkeypatch):
    size, stride, padding = geometry(seed)
    has_range, is_signed = seed % 3 == 0, seed % 3 == 1
    monkeypatch.setattr(ts.tensor, "_allows_negative", is_signed)
    x, origin = (
        cloud(seed, has_range=has_range, low=0 if has_range else -2),
        MARGIN // np.array(stride),
    )
    down = ts.nn.Conv3d(3, 2, size, stride, padding, config=MODES[mode]).double()
    up = ts.nn.Conv3d(2, 3, size, stride, transposed=True, bias=True).double()
    padding = np.array(down.padding)

    is_tiling = all(s in (1, k) for k, s in zip(size, stride, strict=True))
    if mode == "minkowski" or (mode == "hashmap" and is_tiling):
        sites = (x.C // torch.tensor([1, *stride])).unique(dim=0)
    else:
        reached = correlated(torch.ones(len(x.C), 1), x.C, torch.ones(1, 1, *size), stride, padding)
        sites = reached[:, 0].nonzero() - torch.tensor([0, *origin])
        sides = np.array(SIDES) if has_range else x.C.amax(0)[1:].numpy() + 1
        ends = torch.tensor((sides + 2 * padding - size) // stride + 1)
        sites = sites[((sites[:, 1:] < ends) & ((sites[:, 1:] >= 0) | is_signed)).all(1)]
    y, shift = down(x), padding if mode == "default" else centred(size)
    assert (y.C.tolist(), y.C.dtype, y.s) == (sites.tolist(), torch.int32, stride)
    dense = correlated(x.F, x.C, dense_weight(down), stride, shift)
    assert_same(y.F, dense.movedim(1, -1)[at(sites, origin)], x.F, down.kernel)

    coarse = grid(y.F, y.C, dense.shape[2:], origin)
    dense = F.conv_transpose3d(coarse, dense_weight(up).transpose(0, 1), up.bias, stride)
    z = up(y)
    assert z.C is x.C and (z.s, z.spatial_range) == (x.s, x.spatial_range)
    assert_same(z.F, dense.movedim(1, -1)[at(x.C, MARGIN + shift)], x.F, *up.parameters())


@pytest.mark.parametrize("seed", range(6))
def test_a_generative_layer(seed):
    (size, stride, _), x = geometry(seed), cloud(seed, 12, has_range=True)
    x.s = stride
    layer = ts.nn.Conv3d(3, 2, size, stride, transposed=True, generative=True).double()
    spread = x.C * torch.tensor([1, *stride])
    sites = (spread[:, None] + F.pad(ts.nn.utils.get_kernel_offsets(size), (1, 0))).flatten(0, 1)
    sites = sites[(sites >= 0).all(1)].unique(dim=0)
    dense = correlated(x.F, spread, dense_weight(layer), 1, centred(size)).movedim(1, -1)
    out = layer(x)
    assert (out.C.tolist(), out.s) == (sites.tolist(), (1, 1, 1))
    assert_same(out.F, dense[at(sites, MARGIN)], x.F, layer.kernel)
    close(out.dense()[at(sites)], out.F)


def test_the_default_configuration_is_shared_and_drops_a_last_half_window(monkeypatch):
    coords = torch.tensor([[0, x, 0, 0] for x in range(3)]).int()
    x = ts.SparseTensor(torch.tensor([[1.0], [10], [100]]), coords)

    def run():
        weight = torch.tensor([1.0, 2]).view(2, 1, 1)
        return ts.nn.functional.conv3d(x, weight, (2, 1, 1), stride=(2, 1, 1)).F.flatten().tolist()

    assert run() == [21]
    monkeypatch.setitem(conv_config.get_default_conv_config(), "kmap_mode", "hashmap")
    assert run() == [21, 100]
    monkeypatch.setattr(conv_config, "_global", {"kmap_mode": "grid"})
    with pytest.raises(ValueError, match="kmap_mode is 'grid'"):
        run()


def test_pairs_are_reused_only_for_the_same_sites():
    x, other = cloud(0), cloud(1)
    down, same = ts.nn.Conv3d(3, 3, 2, 2).double(), ts.nn.Conv3d(3, 3).double()
    up = ts.nn.Conv3d(3, 3, 2, 2, transposed=True).double()
    expected, y = up(down(same(other))).F, down(same(x))
    back = up(y).F

    remade = ts.SparseTensor(y.F, y.C, y.s)
    remade._caches = other._caches = x._caches
    assert remade._sites("") is y._sites("")
    close(up(down(same(other))).F, expected)
    close(up(remade).F, back)

    y.C[:, 1:] += 100
    close(up(down(same(x))).F, back)
    before = same(x).F
    x.C[0, 1] += 100
    close(same(x).F, same(ts.SparseTensor(x.F, x.C.clone())).F)
    assert not same(x).F.allclose(before)


@torch.no_grad()
def test_a_transposed_layer_follows_pruned_and_copied_tensors():
    down, up = (
        ts.nn.Conv3d(3, 3, 3, 2, 1).double(),
        ts.nn.Conv3d(3, 3, 3, 2, transposed=True).double(),
    )
    y = down(cloud(0).detach())
    for again in (copy.deepcopy(y), pickle.loads(pickle.dumps(y))):
        close(up(again).F, up(y).F)
    kept = y.F[:, 0] > 0
    pruned = ts.SparseTensor(y.F[kept], y.C[kept], y.s)
    with pytest.raises(ValueError, match="no layer to undo"):
        up(pruned)
    pruned._caches = y._caches
    close(up(pruned).F, up(ts.nn.utils.fapply(y, torch.mul, kept[:, None])).F)


def test_each_repeat_of_a_site_is_its_own_centre():
    coords = torch.tensor([[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]]).int()
    x = ts.SparseTensor(torch.tensor([[1.0], [2], [4]]), coords)
    out = ts.nn.functional.conv3d(x, torch.tensor([100.0, 1, 10]).view(3, 1, 1), (3, 1, 1))
    assert out.F.flatten().tolist() == [41, 42, 104]


def test_no_rows_pass_through():
    layers = [ts.nn.Conv3d(3, 4, 3, 2), ts.nn.BatchNorm(4), ts.nn.GroupNorm(2, 4)]
    network = torch.nn.Sequential(*layers, ts.nn.Conv3d(4, 2, 3, 2, transposed=True))
    out = network(ts.SparseTensor(torch.ones(0, 3), torch.ones(0, 4).int())).F
    out.sum().backward()
    assert out.shape == (0, 2)


def test_parameters_dilation_and_bad_input():
    assert ts.nn.Conv3d(3, 4, 1).kernel.shape == (3, 4)
    assert ts.nn.Conv3d(3, 4, 1, 2).kernel.shape == (1, 3, 4)
    layer, x = ts.nn.Conv3d(3, 4).double(), cloud(0)
    with pytest.warns(UserWarning, match="dilation is ignored"):
        close(ts.nn.functional.conv3d(x, layer.kernel, 3, dilation=2).F, layer(x).F)
    for feats, coords, error, message in [
        (x.F, x.C.long(), TypeError, "must be int32"),
        (x.F, x.C[:, 1:], ValueError, "4 columns"),
        (x.F[1:], x.C, ValueError, "a row for each"),
        (x.F[:, 1:], x.C, ValueError, "27 offsets and 2 input channels"),
    ]:
        with pytest.raises(error, match=message):
            layer(ts.SparseTensor(feats, coords))
