"""Neighbours and sampling against brute force, to the bit."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import point_reference as ref
import strewn.io
from strewn import points

PTR, QUERY_PTR = [0, 0, 5, 700, 700, 717, 1000], [0, 3, 9, 200, 200, 200, 260]
SHAPES = [
    (3, np.float32),
    (3, np.float64),
    (1, np.float32),
    (6, np.float32),
    (20, np.float32),
    (9, np.float64),
]


@pytest.mark.parametrize(("axes", "dtype"), SHAPES)
@pytest.mark.parametrize("kind", ref.KINDS)
def test_searches_in_a_batch(call, kind, axes, dtype):
    own, queries = ref.cloud(kind, 1000, axes, dtype), ref.cloud(kind, 260, axes, dtype, seed=1)
    for given, query_ptr in ((queries, QUERY_PTR), (own, PTR)):
        for k in (1, 16, 200):
            found = call(points.knn, own, given, k, PTR, query_ptr)
            assert_equal(found, ref.knn(own, given, k, PTR, query_ptr))
            assert (found[0].dtype, found[1].dtype) == (np.int64, dtype)
        for r, limit in (
            (axes**0.5 / 2, None),
            (1.0, 4),
            (np.inf, None),
            (np.inf, 90),
            (0, 3),
            (9, 0),
        ):
            arguments = own, given, r, PTR, query_ptr, limit
            assert_equal(call(points.radius, *arguments), ref.radius(*arguments))


@pytest.mark.parametrize(("axes", "dtype"), SHAPES)
@pytest.mark.parametrize("kind", ref.KINDS)
def test_sampling_in_a_batch(call, kind, axes, dtype):
    own, counts, starts = (
        ref.cloud(kind, 1000, axes, dtype),
        [0, 8, 60, 0, 1, 0],
        [0, 4, 77, 9, 16, 0],
    )
    expected = [
        first + ref.farthest(own[first:end], count, start)
        for first, end, count, start in zip(PTR, PTR[1:], counts, starts, strict=False)
    ]
    assert_array_equal(call(points.farthest, own, counts, PTR, starts), np.concatenate(expected))


@pytest.mark.rust_only
@pytest.mark.parametrize("kind", ref.KINDS)
def test_a_deep_tree_gives_the_same_at_any_thread_count(at_thread_counts, kind):
    own = ref.cloud(kind, 70_000)
    queries = own[::900] + np.float32(0.5)
    expected = (
        ref.knn(own, queries, 9),
        ref.radius(own, queries, 0.6, limit=40),
        ref.farthest(own, 40),
    )

    def work():
        index = points.Index(own)
        return index.knn(queries, 9), index.radius(queries, 0.6, limit=40), index.farthest(40)

    for found in at_thread_counts(work):
        assert_equal(found, expected)


@pytest.mark.rust_only
@pytest.mark.parametrize(
    ("name", "r"), [("automotive/kitti_000000.bin", 0.3), ("indoor/3dmatch_cloud_bin_0.ply", 0.02)]
)
def test_a_real_scan(sample_data, name, r):
    own = strewn.io.read(sample_data / name)["positions"]
    some, index = slice(None, None, 1500), points.Index(own)
    assert_equal([each[some] for each in index.knn(None, 16)], list(ref.knn(own, own[some], 16)))
    assert_equal(index.radius(own[some], r), ref.radius(own, own[some], r))
    assert_array_equal(index.farthest(100), ref.farthest(own, 100))


@pytest.mark.rust_only
def test_a_million_copies_of_one_point():
    index = points.Index(np.ones((1_000_000, 3), np.float32))
    assert (index.knn(None, 3)[0] == [0, 1, 2]).all()
    assert (index.radius(None, 1, limit=2)[0].reshape(-1, 2) == [0, 1]).all()
    assert index.farthest(1000, start=5).tolist() == [5] + [0] * 999


def test_survey_coordinates_keep_their_millimetres(call):
    near = ref.cloud("lattice", 500, dtype=np.float64) / 256
    far = near + np.array([500_000, 6_000_000, 100])
    assert_equal(call(points.knn, far, far, 5), ref.knn(near, near, 5))
    whole = (near * 512).astype(np.int32) + 2_000_000_000
    assert_array_equal(call(points.knn, whole, whole, 5)[0], ref.knn(near, near, 5)[0])


def test_half_types_are_widened_and_any_layout_is_read(call):
    own = ref.cloud("normal", 300, 6).astype(np.float16)[::2, 1::2]
    assert_equal(call(points.knn, own, own, 4), ref.knn(*[own.astype(np.float32)] * 2, 4))


def test_nothing_to_search_or_to_find(call):
    some, none = ref.cloud("normal", 4), ref.cloud("normal", 0)
    for own, queries, k in ((none, some, 2), (some, none, 2), (some, some, 0)):
        assert_equal(call(points.knn, own, queries, k), ref.knn(own, queries, k))
        assert_equal(call(points.radius, own, queries, 1), ref.radius(own, queries, 1))
    assert call(points.knn, none, none, 2, [0], [0])[0].shape == (0, 2)
    assert call(points.farthest, none, 0).shape == (0,)


def test_an_index_is_a_copy_and_survives_a_pickle():
    own = ref.cloud("normal", 1000)
    expected, index = ref.knn(own, own, 3, PTR, PTR), points.Index(own, PTR)
    own[:] = 0
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert_equal(each.knn(None, 3), expected)


SOME = ref.cloud("normal", 6)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (points.knn, (SOME, SOME, 2, [1, 6]), ValueError, "ptr starts at 1"),
        (points.knn, (SOME, SOME, 2, [0, 4, 3, 6]), ValueError, "ptr falls from 4 to 3"),
        (
            points.knn,
            (SOME, SOME, 2, None, [0, 7]),
            ValueError,
            "query_ptr ends at 7, but there are 6",
        ),
        (
            points.knn,
            (SOME, SOME, 2, [0, 3, 6]),
            ValueError,
            "ptr has 2 clouds, but query_ptr has 1",
        ),
        (points.knn, (SOME, SOME, 2, [0.0, 6.0]), TypeError, "must hold integers"),
        (points.knn, (SOME, SOME, 2, []), ValueError, "ptr is empty"),
        (points.knn, (SOME, SOME[:, :2], 2), ValueError, "3 coordinates, but the queries 2"),
        (points.knn, (SOME[0], SOME, 2), ValueError, "must be a matrix"),
        (points.knn, (SOME, SOME, -1), ValueError, "k is -1"),
        (points.radius, (SOME, SOME, np.nan), ValueError, "the radius is nan"),
        (points.radius, (SOME, SOME, 1, None, None, -2), ValueError, "the limit is -2"),
        (points.farthest, (SOME, 1, [0, 6, 6]), ValueError, "cloud 1 is empty"),
        (points.farthest, (SOME, 1, None, 6), ValueError, "cloud 0 has only 6 points"),
        (points.farthest, (SOME, [1, 2]), ValueError, "there are 1 clouds"),
        (points.farthest, (SOME, -1), ValueError, "count is -1"),
    ],
)
def test_a_mistake_is_named(call, function, arguments, error, message):
    with pytest.raises(error, match=message):
        call(function, *arguments)


@pytest.mark.rust_only
def test_an_absurd_output_is_refused():
    with pytest.raises(MemoryError):
        points.knn(SOME, SOME, 2**50)


@pytest.mark.rust_only
@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_every_instruction_set_finds_the_same_without_torch(level):
    work = """
import hashlib, numpy as np, strewn.points as p
digest = hashlib.sha256()
for axes in (3, 20):
    x = np.random.default_rng(0).normal(size=(3000, axes)).round(1).astype(np.float32)
    for each in (*p.knn(x, x, 9), *p.radius(x, x, axes / 5), p.farthest(x, 99)):
        digest.update(each)
"""
    exec(work, found := {})
    program = f"import sys; sys.modules['torch'] = None{work}print(digest.hexdigest())"
    environment = os.environ | {"STREWN_SIMD": level}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == found["digest"].hexdigest()
