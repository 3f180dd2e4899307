"""Grouping and gather-reduce against Rust, with groups of every length."""

import math

import pytest
import torch

from strewn.backends.plans import Column

SOURCES = 50
LENGTHS = {
    "no groups": [],
    "no entries": [0, 0],
    "ragged": [0, 3, 1, 0, 0, 9, 2, 17, 0],
    "skewed": [2, 0, 256, 257, 1, 530, 0],
}


def edges(families, lengths, labels=None):
    """Groups of these lengths, from edges in shuffled order."""
    generator = torch.Generator().manual_seed(0)
    targets = torch.repeat_interleave(torch.tensor(lengths, dtype=torch.int64))
    targets = targets[torch.randperm(len(targets), generator=generator)].to(families.device)

    def column(size):
        return Column(
            torch.randint(size, targets.shape, generator=generator).to(targets.device), size
        )

    ends = column(SOURCES), Column(targets, len(lengths))
    return families.segments.group_edges(*ends, labels and column(labels))


def small_integers(*shape, dtype=torch.float32):
    """Values with many ties, whose sums are exact in any order."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-4 * dtype.is_signed, 5, shape, generator=generator).to(dtype)


def assert_same(rust, backend, work):
    ours = work(backend, lambda tensor: tensor.to(backend.device))
    theirs = work(rust, lambda tensor: tensor)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True, check_device=False)


@pytest.mark.parametrize("labels", [None, 7])
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_groups_keep_the_edges_order(rust, portable, lengths, labels):
    assert_same(rust, portable, lambda families, _: edges(families, lengths, labels))


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(
    ("lengths", "width"),
    [(name, 3) for name in LENGTHS] + [("ragged", width) for width in (0, 1, 100, 136)],
)
def test_reductions_and_their_arguments(rust, backend, lengths, width, reduce):
    def work(families, place):
        segments = edges(families, LENGTHS[lengths])
        sources = (small_integers(SOURCES, width, dtype=each) for each in backend.float_types)
        return [families.segments.gather_reduce(place(x), None, segments, reduce) for x in sources]

    assert_same(rust, backend, work)


@pytest.mark.parametrize("reduce", ["sum", "mean", "mul", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64, torch.float64])
def test_types_and_products_that_have_no_kernel(rust, backend, dtype, reduce):
    def work(families, place):
        source = place(small_integers(SOURCES, 5, dtype=dtype))
        segments = edges(families, LENGTHS["ragged"])
        return families.segments.gather_reduce(source, None, segments, reduce, True)

    assert_same(rust, backend, work)


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize(("runs", "labels"), [(1, None), (3, None), (12, None), (12, 7)])
def test_weights_for_a_row_a_head_or_a_column(rust, backend, runs, labels, reduce):
    def work(families, place):
        segments = edges(families, [0, 3, 270, 5], labels)
        source, weights = small_integers(SOURCES, 12), small_integers(segments.label_count, runs)
        return families.segments.gather_reduce(place(source), place(weights), segments, reduce)

    assert_same(rust, backend, work)


@pytest.mark.parametrize(("reduce", "lowest"), [("max", False), ("max", True), ("min", False)])
def test_nan_wins_and_an_unbounded_group_has_no_extreme(rust, backend, reduce, lowest):
    source = small_integers(SOURCES, 5, dtype=torch.float16)
    source[::7, 0], source[:, 1], source[:, 2], source[::3, 3] = math.nan, math.inf, -math.inf, 0
    source[:, 4] = torch.finfo(torch.float16).min

    def work(families, place):
        segments = edges(families, [0, 1, 5, 600])
        return families.segments.gather_reduce(place(source), None, segments, reduce, lowest)

    assert_same(rust, backend, work)


@pytest.mark.parametrize("reduce", ["mean", "min"])
def test_carries_of_carries(rust, triton, monkeypatch, reduce):
    monkeypatch.setattr("strewn.backends.triton.reduction._PIECE", 4)
    lengths = [3, 4, 5, 16, 17, 0, 21, 64, 65, 1, 300, 18]

    def work(families, place):
        segments = edges(families, lengths)
        weights = place(small_integers(segments.label_count, 1))
        source = place(small_integers(SOURCES, 3))
        return families.segments.gather_reduce(source, weights, segments, reduce)

    assert_same(rust, triton, work)


def test_a_long_sum_stays_accurate(portable):
    ones = torch.full((1_000_000, 1), 0.1, device=portable.device)
    index = torch.zeros(len(ones), dtype=torch.int32, device=portable.device)
    assert portable.segments.scatter_rows(ones, index, 1, True).item() == pytest.approx(0.1, 5e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="too large for the interpreter")
@pytest.mark.parametrize("width", [1, 64])
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_one_giant_group_among_very_many(rust, backend, width, reduce):
    def work(families, place):
        segments = edges(families, [1, 0, 2] * 100_000 + [2_000_000, 70_000, 3])
        source = place(small_integers(SOURCES, width))
        return families.segments.gather_reduce(source, None, segments, reduce)

    assert_same(rust, backend, work)


@pytest.mark.parametrize("width", [0, 3, 100])
@pytest.mark.parametrize("lengths", [[0], [4, 0, 290]])
def test_selected_sums(rust, backend, lengths, width):
    def work(families, place):
        source, arguments = small_integers(2, SOURCES, width, dtype=torch.uint8)
        operands = place(source.float()), place(arguments.long()), edges(families, lengths, 5)
        return families.segments.sum_selected(*operands)

    assert_same(rust, backend, work)


@pytest.mark.parametrize(
    ("width", "runs"), [(0, 1), (3, 1), (3, 3), (100, 5), (150, 1), (130, 130)]
)
@pytest.mark.parametrize("count", [0, 37])
def test_edge_products(rust, backend, count, width, runs):
    def work(families, place):
        sources, targets = place(small_integers(2, count, dtype=torch.uint8)).int()
        sides = [place(small_integers(2, 5, width, dtype=each)) for each in backend.float_types]
        products = families.segments.edge_products
        return [products(left, sources, right, targets.long(), runs) for left, right in sides]

    assert_same(rust, backend, work)


@pytest.mark.parametrize("count", [0, 37])
def test_gathered_and_scattered_rows(rust, backend, count):
    def work(families, place):
        index = place(small_integers(count, dtype=torch.uint8).long())
        rows = families.segments.gather_rows(place(small_integers(5, 3)), index)
        return rows, *(
            families.segments.scatter_rows(rows, index, 7, mean) for mean in (False, True)
        )

    assert_same(rust, backend, work)


def _columns(place, *lists):
    return [Column(place(torch.tensor(values)), 3) for values in lists]


def _reduce(families, place, weights, reduce="sum"):
    source = place(torch.ones(SOURCES, 4))
    families.segments.gather_reduce(source, place(weights), edges(families, [2]), reduce)


def _rows(place, index):
    return place(torch.ones(2, 4)), place(torch.tensor(index))


MISTAKES = {
    "source": lambda f, p: f.segments.group_edges(*_columns(p, [0, 3, 4], [0, 0, 0]), None),
    "target": lambda f, p: f.segments.group_edges(*_columns(p, [0, 0], [1, -1]), None),
    "label": lambda f, p: f.segments.group_edges(*_columns(p, [0], [0], [2**32])),
    "lengths": lambda f, p: f.segments.group_edges(*_columns(p, [0], [0, 1]), None),
    "reduction": lambda f, p: _reduce(f, p, torch.ones(2, 1), "median"),
    "weight rows": lambda f, p: _reduce(f, p, torch.ones(3, 1)),
    "weight columns": lambda f, p: _reduce(f, p, torch.ones(2, 3)),
    "weight type": lambda f, p: _reduce(f, p, torch.ones(2, 1).double()),
    "gather": lambda f, p: f.segments.gather_rows(*_rows(p, [0, 2])),
    "float index": lambda f, p: f.segments.gather_rows(*_rows(p, [0.0])),
    "scatter": lambda f, p: f.segments.scatter_rows(*_rows(p, [0, 5]), 5, False),
    "scatter length": lambda f, p: f.segments.scatter_rows(*_rows(p, [0]), 5, False),
    "product ends": lambda f, p: f.segments.edge_products(*_rows(p, [0]), *_rows(p, [2]), 1),
    "product runs": lambda f, p: f.segments.edge_products(*_rows(p, [0]), *_rows(p, [1]), 3),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_bad_input_gets_the_same_error(assert_same_error, mistake):
    assert_same_error(mistake)
