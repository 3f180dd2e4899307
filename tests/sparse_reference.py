"""Sparse operations by dictionary look-up and plain loops, and small seeded inputs for them."""

import itertools

import torch

import strewn.minkowski as me


def voxels(seed, count=60, dimension=3, side=7, batches=(0, 1), low=None, stride=1):
    """Distinct coordinates in random order, negative ones included."""
    generator = torch.Generator().manual_seed(seed)
    low = -(side // 2) if low is None else low
    axes = torch.randint(low, low + side, (count, dimension), generator=generator) * stride
    batch = torch.tensor(batches)[torch.randint(len(batches), (count, 1), generator=generator)]
    distinct = dict.fromkeys(sites(torch.cat([batch, axes], 1)))
    return torch.tensor(list(distinct), dtype=torch.int32).reshape(-1, dimension + 1)


def cloud(seed, channels=3, dtype=torch.float64, manager=None, **layout):
    """A sparse tensor on `voxels`, whose features record gradients."""
    coordinates = voxels(seed, **layout)
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(len(coordinates), channels, generator=generator, dtype=dtype)
    stride = layout.get("stride", 1)
    return me.SparseTensor(
        features, coordinates, stride, coordinate_manager=manager, requires_grad=True
    )


def like(x, features):
    return me.SparseTensor(
        features, coordinate_map_key=x.coordinate_map_key, coordinate_manager=x.coordinate_manager
    )


def sites(coordinates):
    return [tuple(row) for row in coordinates.tolist()]


def cube(size, spacing):
    """A cube's offsets, first axis fastest."""
    axes = [
        [(i - (n // 2 if n % 2 else 0)) * step for i in range(n)]
        for n, step in zip(size, spacing, strict=True)
    ]
    return [offset[::-1] for offset in itertools.product(*axes[::-1])]


def cross(size, spacing):
    offsets = [(0,) * len(size)]
    for axis, (n, step) in enumerate(zip(size, spacing, strict=True)):
        for i in [*range(1, n // 2 + 1), *range(-(n // 2), 0)]:
            offsets.append(tuple(i * step * (other == axis) for other in range(len(size))))
    return offsets


def moved(site, offset, sign=1):
    return (site[0], *(a + sign * b for a, b in zip(site[1:], offset, strict=True)))


def cell(site, stride):
    return (site[0], *(int(a // t) * t for a, t in zip(site[1:], stride, strict=True)))


def pairs(sources, targets, offsets, sign=1):
    """(offset number, source row, target row), with the source at `target + sign * offset`."""
    rows = {site: row for row, site in enumerate(sites(sources))}
    return [
        (k, rows[moved(site, offset, sign)], row)
        for row, site in enumerate(sites(targets))
        for k, offset in enumerate(offsets)
        if moved(site, offset, sign) in rows
    ]


def convolve(x, targets, kernel, offsets, sign=1):
    out = x.F.new_zeros(len(targets), kernel.shape[-1])
    k, source, target = torch.tensor(pairs(x.C, targets, offsets, sign)).long().reshape(-1, 3).T
    return out.index_add(0, target, torch.einsum("pi,pio->po", x.F[source], kernel[k]))


def reduce_groups(features, groups, reduce):
    """One row for each list of rows."""
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[reduce]
    return torch.stack([function(features[rows], 0) for rows in groups])


def assert_same_values_and_gradients(ours, theirs, inputs, **tolerance):
    torch.testing.assert_close(ours, theirs, **tolerance)
    probe = torch.randn(ours.shape, generator=torch.Generator().manual_seed(1), dtype=ours.dtype)
    gradients = [
        torch.autograd.grad(each, inputs, probe, retain_graph=True) for each in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, **tolerance)


def gradcheck_layer(layer, x):
    """First and second derivatives in the features and every parameter."""
    names = [name for name, _ in layer.named_parameters()]

    def function(features, *weights):
        state = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(layer, state, (like(x, features),)).F

    inputs = (x.F, *layer.double().parameters())
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
