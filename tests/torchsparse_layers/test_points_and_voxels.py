"""torchsparse's norms and functions, and a point-voxel network made of them."""

import numpy as np
import pytest
import torch
from torch import nn

import strewn.torchsparse as ts
from strewn.torchsparse.nn import functional as F
from strewn.torchsparse.nn.utils import get_kernel_offsets
from strewn.torchsparse.utils.collate import sparse_collate_fn
from strewn.torchsparse.utils.quantize import sparse_quantize

close = torch.testing.assert_close


@pytest.fixture
def x():
    torch.manual_seed(0)
    coords = torch.randint(-2, 3, (200, 4)).unique(dim=0).int()
    coords = coords[torch.randperm(len(coords))]
    return ts.SparseTensor(
        torch.randn(len(coords), 6, dtype=torch.float64, requires_grad=True), coords
    )


@pytest.mark.parametrize(
    ("layer", "dense"),
    [
        (lambda: ts.nn.BatchNorm(6), nn.BatchNorm1d),
        (lambda: ts.nn.BatchNorm(6).eval(), nn.BatchNorm1d),
        (lambda: ts.nn.GroupNorm(2, 6), nn.GroupNorm),
        (lambda: ts.nn.GroupNorm(6, 6, affine=False), nn.GroupNorm),
        (ts.nn.ReLU, nn.ReLU),
        (lambda: ts.nn.LeakyReLU(0.2), nn.LeakyReLU),
        (ts.nn.SiLU, nn.SiLU),
    ],
)
def test_layers_on_features_match_torchs(x, layer, dense):
    layer = layer().double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    out, leaves = layer(x), [x.F, *layer.parameters()]
    if dense is nn.GroupNorm:
        expected = torch.zeros_like(x.F)
        for rows in (x.C[:, 0] == batch for batch in x.C[:, 0].unique()):
            expected[rows] = dense.forward(layer, x.F[rows].T[None])[0].T
    else:
        expected = dense.forward(layer, x.F)
    assert out._caches is x._caches
    close(out.F, expected)
    close(*(torch.autograd.grad(each.sin().sum(), leaves) for each in (out.F, expected)))


def test_offsets_are_in_the_order_of_the_weights():
    assert get_kernel_offsets(3)[:2].tolist() == [[-1, -1, -1], [0, -1, -1]]
    assert get_kernel_offsets(2, (1, 1, 4), 2)[:2].tolist() == [[0, 0, 0], [0, 0, 8]]


@pytest.mark.parametrize("size", [2, 3])
def test_hashes_and_the_table_find_shifted_sites(x, size):
    offsets, rows = get_kernel_offsets(size), {tuple(c): at for at, c in enumerate(x.C.tolist())}
    moved = x.C[:, None] + nn.functional.pad(offsets, (1, 0))
    expected = [[rows.get(tuple(site), -1) for site in near] for near in moved.tolist()]
    assert F.sphashquery(F.sphash(x.C, offsets), F.sphash(x.C)).T.tolist() == expected
    table = ts.backend.GPUHashTable(torch.zeros(1), torch.zeros(1))
    table.insert_coords(x.C[:, [1, 2, 3, 0]])
    found = table.lookup_coords(x.C[:, [1, 2, 3, 0]], torch.full([3], size), [1] * 3, size**3)
    assert (found - 1).tolist() == expected
    assert F.sphashquery(F.sphash(x.C[:2]), F.sphash(x.C[:0])).tolist() == [-1, -1]


def test_voxelizing_and_devoxelizing_skip_minus_one():
    feats, index = torch.tensor([[1.0], [3], [5], [7]]), torch.tensor([2, -1, 2, 0])
    close(counts := F.spcount(index, 4), torch.tensor([1, 0, 2, 0]).int())
    assert F.spvoxelize(feats, index, counts).flatten().tolist() == [7, 0, 3, 0]
    with pytest.raises(IndexError, match=r"the index\[0\] is 2"):
        F.spcount(index, 2)
    corners = torch.tensor([[0, 1, 1, 1, 2, 1, 1, 1], [-1, 1, 1, 1, 2, 1, 1, 1]])
    weights = F.calc_ti_weights(torch.tensor([[-1.5, 0, 0]] * 2), corners, 2)
    close(weights[:, [0, 4]], torch.tensor([[0.75, 0.25], [0, 1]]))
    close(F.spdevoxelize(feats, corners, weights), torch.tensor([[2.0], [5]]))


def test_quantizing_and_collating():
    points = np.random.default_rng(0).normal(size=(300, 3))
    found = sparse_quantize(points, (1, 0.5, 2), return_index=True, return_inverse=True)
    expected = np.unique(np.floor(points / (1, 0.5, 2)), True, True, axis=0)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.ravel(), theirs.ravel())
    cells = sparse_quantize(points)
    sample = {"x": ts.SparseTensor(cells * 1.0, cells), "more": {"a": points}, "name": "n"}
    batch = sparse_collate_fn([sample, sample])
    assert batch["x"].C.tolist() == [[at, *cell] for at in (0, 1) for cell in cells.tolist()]
    assert (batch["x"].C.dtype, batch["more"]["a"].shape) == (torch.int32, (2, 300, 3))
    assert batch["name"] == ["n", "n"]
    assert batch["x"].half().to("cpu").F.dtype is torch.float16
    assert not hasattr(batch["x"], "cmaps")


class PointVoxel(nn.Module):
    """Points averaged into voxels, a U-Net, and its features interpolated at the points."""

    def __init__(self, width=8):
        super().__init__()

        def unit(inputs, *geometry, **options):
            conv = ts.nn.Conv3d(inputs, width, *geometry, **options)
            return nn.Sequential(conv, ts.nn.BatchNorm(width), ts.nn.ReLU(True))

        self.stem, self.block = unit(1, 3), unit(2 * width, 3)
        self.level = nn.Sequential(
            unit(width, 2, 2), unit(width, 3), unit(width, 2, 2, transposed=True)
        )
        self.head = nn.Linear(width, 2)

    def forward(self, z):
        cells = z.C.floor().int()
        voxels = cells.unique(dim=0)
        index = F.sphashquery(F.sphash(cells), F.sphash(voxels))
        x = self.stem(
            ts.SparseTensor(F.spvoxelize(z.F, index, F.spcount(index, len(voxels))), voxels)
        )
        x = self.block(ts.cat([self.level(x), x])) + x
        corners = F.sphashquery(F.sphash(cells, get_kernel_offsets(2)), F.sphash(x.C)).T
        return self.head(F.spdevoxelize(x.F, corners, F.calc_ti_weights(z.C[:, 1:], corners)))


def test_a_point_voxel_network_tells_a_wall_from_a_floor():
    def scene():
        xyz, is_wall = torch.rand(600, 3) * 12, torch.arange(600) % 2
        xyz[torch.arange(600), 2 * is_wall] = 3.5
        return ts.PointTensor(torch.ones(600, 1), nn.functional.pad(xyz, (1, 0))), is_wall

    torch.manual_seed(0)
    network = PointVoxel()
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(25):
        points, labels = scene()
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(points), labels).backward()
        optimizer.step()
    points, labels = scene()
    with torch.no_grad():
        assert (network.eval()(points).argmax(1) == labels).float().mean() > 0.85
