"""Maps against Rust's: the same rows in the same order, and the same refusals."""

import math

import numpy as np
import pytest
import torch

from strewn._native import Region
from strewn.backends.portable import keys

LOW, HIGH = -(2**31), 2**31 - 1


def rows(seed, count=300, dimension=3, side=6, anchors=(0,)):
    """Coordinates with repeats, in small clusters around combinations of `anchors`."""
    random = np.random.default_rng(seed)
    centres = random.choice(anchors, (4, dimension + 1))[random.integers(4, size=count)]
    near = random.integers(-side // 2, side // 2, centres.shape)
    near[:, 0] = random.integers(2, size=count)
    return torch.from_numpy((centres + near).astype(np.int32))


FAR = (LOW + 40, 0, HIGH - 40)
LAYOUTS = {
    "no rows": {"count": 0},
    "one row": {"count": 1},
    "dense": {},
    "sparse": {"side": 14},
    "one axis": {"dimension": 1, "side": 60},
    "wide keys": {"anchors": FAR, "side": 4},
    "nine wide columns": {"anchors": FAR, "dimension": 8, "side": 2},
}


def plain(value):
    if hasattr(value, "tensor_stride"):
        return value.coordinates().cpu(), value.tensor_stride
    return [plain(each) for each in value] if isinstance(value, tuple | list) else value.cpu()


def assert_same(rust, backend, work):
    """`work(family, place)` gives the same maps and tensors on both."""
    ours = work(backend.coordinates, lambda tensor: tensor.to(backend.device))
    torch.testing.assert_close(plain(ours), plain(work(rust.coordinates, lambda tensor: tensor)))


def by_offset(family, pairs):
    offsets, sources, targets = family.pair_lists(pairs)
    return torch.stack([offsets, sources, targets])[:, offsets.argsort(stable=True)]


def regions(dimension):
    size, spacing = [3, 3, 3, 1, 1, 1, 1, 3][:dimension], [1, 2, 1, 1, 1, 1, 1, 1][:dimension]
    steps = np.random.default_rng(0).integers(-2, 3, (5, dimension), dtype=np.int32)
    even = [2, 4, 1, 1, 1, 1, 1, 1][:dimension]
    cubes = Region.cube(size, [1] * dimension), Region.cube(even, spacing)
    return *cubes, Region.cross(size, spacing), Region.explicit(steps, spacing)


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_derived_maps_have_the_same_rows_in_the_same_order(rust, portable, layout, keep_rows):
    def work(family, place):
        first, second = place(rows(0, **layout)), place(rows(1, **layout))
        ones, factors = (1,) * (first.shape[1] - 1), (3, 2, 1, 2, 5, 1, 1, 2)[: first.shape[1] - 1]
        inserted, other = family.insert(first, ones, keep_rows), family.insert(second, factors).map
        fine, region = inserted.map, regions(len(ones))[2]
        coarse, pruned = fine.stride(factors), fine.prune(fine.coordinates()[:, 1] % 3 > 0)
        return [
            (inserted, coarse, pruned, family.origin(first), family.merge([other, fine, other])),
            (fine.find(second), pruned[0].find(first), fine.stride_map(coarse.map)),
            (fine.stride_map(other), fine.stride_map(family.origin(second).map)),
            [
                fine.expand(region, grid, turned)
                for grid in (ones, factors)
                for turned in (False, True)
            ],
        ]

    assert_same(rust, portable, work)


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_kernel_maps_have_the_same_pairs_in_the_same_order(rust, backend, layout, keep_rows):
    def work(family, place):
        first = place(rows(0, **layout))
        ones = (1,) * (first.shape[1] - 1)
        fine = family.insert(first, ones, keep_rows).map
        coarse = fine.stride((2,) * len(ones)).map
        ends = [(fine, fine), (fine, coarse), (coarse, fine), (fine, fine)]
        cases = zip(ends, regions(len(ones)), strict=True)
        return [by_offset(family, a.kernel_map(b, region)) for (a, b), region in cases]

    assert_same(rust, backend, work)


@pytest.mark.parametrize("anchors", [(0,), FAR])
def test_a_search_in_several_passes_finds_the_same(rust, portable, monkeypatch, anchors):
    monkeypatch.setattr(keys, "_QUERIES_AT_ONCE", 1000)

    def work(family, place):
        voxels = family.insert(place(rows(0, anchors=anchors)), (1, 1, 1)).map
        return by_offset(family, voxels.kernel_map(voxels, regions(3)[0]))

    assert_same(rust, portable, work)


def test_a_neighbour_past_the_end_of_int32_does_not_wrap_around(rust, backend):
    def work(family, place):
        ends = torch.tensor([[0, HIGH], [0, LOW], [1, LOW], [0, HIGH - 1]], dtype=torch.int32)
        voxels = family.insert(place(ends), (1,)).map
        return by_offset(family, voxels.kernel_map(voxels, Region.cube([3], [1])))

    assert_same(rust, backend, work)


def test_bounds_that_overflow_are_no_error_once_the_row_is_gone(rust, portable):
    def work(family, place):
        voxels = family.insert(place(torch.tensor([[0, LOW], [0, 4]], dtype=torch.int32)), (1,)).map
        rest = voxels.prune(place(torch.tensor([False, True])))[0]
        return rest.stride((3,)), rest.expand(Region.cube([3], [1]), (1,), True).stride((2,))

    assert_same(rust, portable, work)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("count", [0, 200])
def test_points_fall_in_the_same_cells_with_the_same_weights(rust, backend, dtype, count):
    points = torch.randn(count, 4, generator=torch.Generator().manual_seed(0)) * 3
    points[::2] = (points[::2] * 10).round() / 10

    def work(family, place):
        at = place(points.to(dtype))
        cells = family.quantize(at, (1, 2, 3))
        return [
            (cells, family.voxel_indices(at, [0.1, 0.3, 1, 0.05]), family.splat_sites(at)),
            family.insert(cells[::2], (1, 2, 3)).map.interpolation(at),
        ]

    assert_same(rust, backend, work)


def _map(family, place, values=((0, 1), (0, 2)), keep_rows=False):
    coordinates = place(torch.tensor(values, dtype=torch.int32))
    return family.insert(coordinates, (1,) * (len(values[0]) - 1), keep_rows).map


def _between_repeats(family, place):
    voxels = _map(family, place, [(0, 1), (0, 1)], True)
    voxels.kernel_map(voxels, LINE).transposed()


LINE, PLANE = Region.cube([3], [1]), [(0, 1, 2)]
MISTAKES = {
    "no axes": lambda f, p: f.insert(p(torch.zeros(2, 1, dtype=torch.int32)), ()),
    "ten columns": lambda f, p: f.origin(p(torch.zeros(2, 10, dtype=torch.int32))),
    "int64": lambda f, p: f.insert(p(torch.zeros(2, 2, dtype=torch.int64)), (1,)),
    "negative stride": lambda f, p: f.insert(p(torch.zeros(2, 2, dtype=torch.int32)), (-1,)),
    "zero factor": lambda f, p: _map(f, p).stride((0,)),
    "stride overflow": lambda f, p: _map(f, p).stride((2**30,)).map.stride((2,)),
    "cell overflow": lambda f, p: _map(f, p, [(0, 5), (0, LOW)]).stride((3,)),
    "parent overflow": lambda f, p: _map(f, p, [(0, LOW)]).stride_map(_map(f, p).stride((3,)).map),
    "site overflow": lambda f, p: _map(f, p, [(0, 5), (0, HIGH)]).expand(LINE, (1,), True),
    "query width": lambda f, p: _map(f, p).find(p(torch.zeros(1, 3, dtype=torch.int32))),
    "mask length": lambda f, p: _map(f, p).prune(p(torch.ones(3, dtype=torch.bool))),
    "kernel dimension": lambda f, p: _map(f, p).kernel_map(_map(f, p, PLANE), LINE),
    "union dimension": lambda f, p: f.merge([_map(f, p), _map(f, p, PLANE)]),
    "empty union": lambda f, p: f.merge([]),
    "repeated targets": _between_repeats,
    "nan": lambda f, p: f.quantize(p(torch.tensor([[0, 1], [0, math.nan]])), (1,)),
    "infinite batch": lambda f, p: f.splat_sites(p(torch.tensor([[math.inf, 1]]))),
    "far point": lambda f, p: _map(f, p).interpolation(p(torch.tensor([[0, 2.0**31]]))),
    "low cell": lambda f, p: f.quantize(p(torch.tensor([[0.0, LOW]])), (3,)),
    "tiny voxels": lambda f, p: f.voxel_indices(p(torch.ones(1, 2)), [1, 1e-12]),
    "zero voxels": lambda f, p: f.voxel_indices(p(torch.ones(1, 2)), [1, 0]),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_bad_input_gets_the_same_error(assert_same_error, mistake):
    assert_same_error(lambda families, place: mistake(families.coordinates, place))
