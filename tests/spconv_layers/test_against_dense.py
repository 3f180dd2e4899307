"""Every layer against dense PyTorch at its sites, in values and gradients."""

import itertools
import random

import numpy as np
import pytest
import torch

import strewn.spconv as sp

SEEDS = range(40)


class Case:
    """A seeded geometry, and rows of which some repeat a site. The middle batch is empty."""

    def __init__(self, seed, odd=False):
        draw, self.ndim = random.Random(seed), seed % 4 + 1
        torch.manual_seed(seed)

        def axes(*choices):
            return [draw.choice(choices) for _ in range(self.ndim)]

        self.size = axes(1, 3, 5 - 2 * (self.ndim > 2)) if odd else axes(1, 2, 3)
        self.size[0] = max(self.size[0], 3 if odd else 2)
        self.stride, self.padding, self.dilation = axes(1, 2, 3), axes(0, 1, 2), axes(1, 1, 2)
        self.shape = axes(5, 6, 7)
        cells = [torch.randint(side, (3 + 12 * self.ndim,)) for side in (2, *self.shape)]
        indices = torch.stack(cells, 1) * torch.tensor([2] + [1] * self.ndim)
        self.indices = (
            indices.unique(dim=0) if seed % 3 else torch.cat([indices, indices[:3]])
        ).int()
        self.features = torch.randn(len(self.indices), 3, dtype=torch.float64, requires_grad=True)
        self.x = sp.SparseConvTensor(self.features, self.indices, self.shape, 3)
        self.geometry = self.size, self.stride, self.padding, self.dilation

    def layer(self, kind, *arguments, **options):
        return getattr(sp, f"{kind}{self.ndim}d")(*arguments, **options).double()

    def grid(self, rows):
        """Channels last. The first row stands for its site."""
        grid = rows.new_zeros(3, *self.shape, rows.shape[1])
        for cell, row in reversed(list(zip(self.indices.tolist(), rows, strict=True))):
            grid[tuple(cell)] = row
        return grid

    def occupied(self):
        return self.grid(torch.ones(len(self.indices), 1, dtype=torch.float64))


def taps(size, stride, padding, dilation, coarse, fine):
    """For each kernel index, the coarse cells and the fine cells that it pairs."""
    for index in itertools.product(*map(range, size)):
        pairs = []
        for j, s, p, d, m, n in zip(index, stride, padding, dilation, coarse, fine, strict=True):
            cells = np.arange(m) * s - p + j * d
            kept = (cells >= 0) & (cells < n)
            pairs.append((np.arange(m)[kept], cells[kept]))
        yield (
            index,
            *(
                (slice(None), *map(torch.from_numpy, np.ix_(*side)))
                for side in zip(*pairs, strict=True)
            ),
        )


def slide(grid, weight, geometry, extent, transposed=False):
    """A dense convolution in any dimension, as one product for each kernel index."""
    out, given = grid.new_zeros(len(grid), *extent, len(weight)), grid.shape[1:-1]
    for index, coarse, fine in taps(
        *geometry, *((given, extent) if transposed else (extent, given))
    ):
        source, target = (coarse, fine) if transposed else (fine, coarse)
        out[target] += grid[source] @ weight[(slice(None), *index)].T
    return out


def reached(case, extent, transposed=False):
    ones = torch.ones(1, *case.size, 1, dtype=torch.float64)
    return slide(case.occupied(), ones, case.geometry, extent, transposed)


def at(grid, indices):
    return grid[indices.long().unbind(1)]


def assert_same(found, expected, *leaves):
    torch.testing.assert_close(found, expected)
    seed = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(each, leaves, seed, retain_graph=True) for each in (found, expected)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_regular_convolution_and_its_inverse(seed):
    case = Case(seed)
    layer = case.layer("SparseConv", 3, 4, *case.geometry, indice_key="key")
    out = layer(case.x)
    grid = (
        slide(case.grid(case.features), layer.weight, case.geometry, out.spatial_shape) + layer.bias
    )
    if case.ndim < 4:
        convolve = getattr(torch.nn.functional, f"conv{case.ndim}d")
        operands = case.grid(case.features).movedim(-1, 1), layer.weight.movedim(-1, 1), layer.bias
        torch.testing.assert_close(grid.movedim(-1, 1), convolve(*operands, *case.geometry[1:]))
    assert out.indices.tolist() == reached(case, out.spatial_shape)[..., 0].nonzero().tolist()
    assert_same(out.features, at(grid, out.indices), case.features, *layer.parameters())

    inverse = case.layer("SparseInverseConv", 4, 2, case.size, "key")
    back = inverse(out)
    grid = slide(out.dense(False), inverse.weight, case.geometry, case.shape, True) + inverse.bias
    assert back.indices is case.indices and back.spatial_shape == case.shape
    assert_same(back.features, at(grid, case.indices), case.features, *inverse.parameters())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_submanifold_convolution(seed):
    case = Case(seed, odd=True)
    layer = case.layer("SubMConv", 3, 4, *case.geometry)
    centre = [side // 2 for side in case.size]
    geometry = case.size, [1] * case.ndim, np.multiply(centre, case.dilation), case.dilation
    grid, out = case.grid(case.features), layer(case.x)
    own = (case.features - at(grid, case.indices)) @ layer.weight[(slice(None), *centre)].T
    expected = at(slide(grid, layer.weight, geometry, case.shape), case.indices) + own + layer.bias
    assert out.indices is case.indices
    assert_same(out.features, expected, case.features, *layer.parameters())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_transposed_convolution_and_its_inverse(seed):
    case = Case(seed)
    layer = case.layer("SparseConvTranspose", 3, 2, *case.geometry, indice_key=7)
    out = layer(case.x)
    extent = [
        (n - 1) * s - 2 * p + k for n, k, s, p in zip(case.shape, *case.geometry[:3], strict=True)
    ]
    grid = slide(case.grid(case.features), layer.weight, case.geometry, extent, True) + layer.bias
    assert out.spatial_shape == extent
    assert out.indices.tolist() == reached(case, extent, True)[..., 0].nonzero().tolist()
    assert_same(out.features, at(grid, out.indices), case.features, *layer.parameters())

    inverse = case.layer("SparseInverseConv", 2, 3, case.size, 7, bias=False)
    grid = slide(out.dense(False), inverse.weight, case.geometry, case.shape)
    assert_same(inverse(out).features, at(grid, case.indices), case.features, inverse.weight)


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed):
    case = Case(seed)
    out, grid = case.layer("SparseMaxPool", *case.geometry)(case.x), case.grid(case.features)
    highest = grid.new_zeros(3, *out.spatial_shape, 3)
    for _, coarse, fine in taps(*case.geometry, out.spatial_shape, case.shape):
        highest[coarse] = highest[coarse].maximum(grid[fine])
    assert_same(out.features, at(highest, out.indices), case.features)

    mean = sp.pool.SparseAvgPool(case.ndim, *case.geometry)(case.x)
    eye = torch.eye(3).double().view(3, *[1] * case.ndim, 3).expand(3, *case.size, 3)
    sums = slide(grid, eye, case.geometry, out.spatial_shape)
    counts = at(reached(case, out.spatial_shape), out.indices)
    assert_same(mean.features, at(sums, mean.indices) / counts, case.features)


def test_global_pools_give_a_row_for_each_batch():
    case = Case(0)
    parts = [case.features[case.indices[:, 0] == batch] for batch in (0, 2)]
    for layer, reduce in (
        (sp.SparseGlobalAvgPool(), torch.mean),
        (sp.SparseGlobalMaxPool(), torch.amax),
    ):
        rows = [reduce(parts[0], 0), torch.zeros(3), reduce(parts[1], 0)]
        assert_same(layer(case.x), torch.stack(rows), case.features)


def test_a_kernel_of_one_offset_reinterprets_its_weights_unless_it_is_strided():
    case = Case(2)
    layer = case.layer("SubMConv", 3, 4, 1, padding=1, indice_key="unused")
    out = layer(case.x)
    assert_same(out.features, case.features @ layer.weight.view(3, 4) + layer.bias, layer.weight)
    assert not out.indice_dict
    strided = case.layer("SparseConv", 3, 4, 1, 2, bias=False)
    expected = case.grid(case.features)[:, ::2, ::2, ::2] @ strided.weight.view(4, 3).T
    assert_same(strided(case.x).dense(False), expected, strided.weight)


@pytest.mark.parametrize("seed", [2, 6])
def test_recorded_pairs_give_the_layers_sums(seed):
    case = Case(seed, odd=True)
    for kind in ("SubMConv", "SparseConv", "SparseConvTranspose"):
        layer = case.layer(kind, 3, 2, *case.geometry, bias=False, indice_key="key")
        out = layer(case.x)
        entry, sums = out.indice_dict["key"], torch.zeros_like(out.features)
        assert entry.indice_pairs.shape == (2, np.prod(case.size), len(case.indices))
        for offset, count in enumerate(entry.indice_pair_num):
            sources, targets = entry.indice_pairs[:, offset, :count].long()
            sums[targets] += case.features[sources] @ layer.weight.flatten(1, -2)[:, offset].T
        torch.testing.assert_close(out.features, sums)
        assert not case.x.indice_dict and entry.out_indices.equal(out.indices)


def test_sums_on_other_sites_match_the_dense_sum():
    case = Case(2)
    coarse = case.layer("SparseConv", 3, 3, 3, 2, 1, indice_key="down")(case.x)
    cells = torch.tensor([[1, 0, 0, 0], *coarse.indices[:2].tolist()]).int()
    other = sp.SparseConvTensor(torch.randn(3, 3).double(), cells, coarse.spatial_shape, 3)
    total = sp.functional.sparse_add(other, coarse)
    assert total.indices.tolist() == sorted(total.indices.tolist()) and not total.indice_dict
    assert_same(total.dense(), coarse.dense() + other.dense(), case.features)
    within = sp.tables.AddTableMisaligned()([other.select_by_index([1, 2]), coarse])
    assert list(within.indice_dict) == ["down"]


def test_dense_and_back():
    grid = torch.randn(2, 4, 5, 3) * (torch.rand(2, 4, 5, 1) < 0.3)
    x = sp.SparseConvTensor.from_dense(grid)
    assert x.dense(False).equal(grid) and x.dense().is_contiguous()
    assert x.indices.tolist() == grid[..., 0].nonzero().tolist()
    twice = sp.SparseConvTensor(torch.tensor([[1.0], [2.0]]), torch.zeros(2, 2).int(), [1], 1)
    assert twice.dense().item() == 2
