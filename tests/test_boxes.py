"""Rotated boxes, against Shapely and plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from strewn import boxes

A = np.array([[0.0, 0, 0, 4, 2, 1, 0]])


def scattered(seed, count=60, side=12):
    low, high = [0, 0, -1, 0.2, 0.2, 0.2, -7], [side, side, 1, 6, 3, 3, 7]
    return np.random.default_rng(seed).uniform(low, high, (count, 7))


def pairs(kind):
    """Two sets of boxes, whose equal rows are related in this way."""
    a, b = scattered(0), scattered(0)
    if kind == "random":
        b = scattered(1)
    elif kind == "touching":
        b[:, :2] += a[:, 3:4] * np.column_stack([np.cos(a[:, 6]), np.sin(a[:, 6])])
    elif kind == "nested":
        b[:, 3:6], b[:, 6] = a[:, 3:6].min(1, keepdims=True) / 2, 1
    elif kind == "nearly parallel":
        b[:, 6] += 1e-9 + np.pi
    elif kind == "apart":
        b[:, 0] += 1000
    return a, b


def outlines(rows):
    shapely = pytest.importorskip("shapely")
    corners = (rows[:, 3:4] * [1, -1, -1, 1] + 1j * rows[:, 4:5] * [1, 1, -1, -1]) / 2
    corners = corners * np.exp(1j * rows[:, 6:]) + rows[:, :1] + 1j * rows[:, 1:2]
    return shapely.polygons(np.stack([corners.real, corners.imag], 2))


@pytest.mark.parametrize("origin", [0, 6e6])
@pytest.mark.parametrize(
    "kind", ["random", "touching", "nested", "identical", "nearly parallel", "apart"]
)
def test_overlaps_match_shapely(kind, origin):
    shapely = pytest.importorskip("shapely")
    a, b = pairs(kind)
    # Snapping makes Shapely itself robust on edges that nearly coincide.
    areas = shapely.area(shapely.intersection(outlines(a)[:, None], outlines(b), grid_size=1e-9))
    tops = np.minimum.outer(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
    bottoms = np.maximum.outer(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)
    volumes = areas * (tops - bottoms).clip(0)
    a[:, :2] += origin
    b[:, :2] += origin

    def iou(shared, end):
        return shared / (np.add.outer(a[:, 3:end].prod(1), b[:, 3:end].prod(1)) - shared)

    for function, expected in [
        (boxes.overlap_bev, areas),
        (boxes.overlap_3d, volumes),
        (boxes.iou_bev, iou(areas, 5)),
        (boxes.iou_3d, iou(volumes, 6)),
    ]:
        assert_allclose(found := function(a, b), expected, rtol=0, atol=1e-7)
        assert_allclose(function(a, b, paired=True), found.diagonal(), rtol=0, atol=1e-12)
    assert boxes.iou_bev(a, b).any() == (kind != "apart")


def test_a_large_matrix_is_that_of_its_pairs_at_any_thread_count(at_thread_counts):
    a, b = scattered(2, 700, 60), scattered(3, 500, 60) * [1, 3, 1, 1, 1, 1, 1]
    b[7, 3:5] = 500
    expected = boxes.iou_bev(a.repeat(500, 0), np.tile(b, (700, 1)), paired=True)
    for found in at_thread_counts(lambda: boxes.iou_bev(a, b)):
        assert_array_equal(found.ravel(), expected)


@pytest.mark.parametrize("bev", [True, False])
@pytest.mark.parametrize("threshold", [0, 0.2, 1])
def test_suppression_is_the_greedy_loop(threshold, bev):
    rows, scores = scattered(4, 300, 25), np.random.default_rng(0).integers(0, 50, 300)
    iou, kept = (boxes.iou_bev if bev else boxes.iou_3d)(rows, rows), []
    for row in sorted(range(300), key=lambda row: -scores[row]):
        if not (iou[row, kept] > threshold).any():
            kept.append(row)
    assert boxes.nms(rows, scores, threshold, bev=bev).tolist() == kept


@pytest.mark.parametrize("margin", [0, 0.3])
def test_points_in_boxes(margin):
    shapely = pytest.importorskip("shapely")
    rows, points = scattered(5, 20), scattered(6, 2000)[:, :3]
    wider = outlines(rows + np.array([0, 0, 0, 2, 2, 0, 0]) * margin)
    expected = shapely.contains_xy(wider[:, None], *points[:, :2].T)
    expected &= abs(points[:, 2] - rows[:, 2:3]) <= rows[:, 5:6] / 2
    assert_array_equal(boxes.points_in_boxes(points, rows, margin), expected, strict=True)
    firsts = np.where(expected.any(0), expected.argmax(0), -1)
    assert_array_equal(boxes.first_box(points, rows, margin), firsts)
    assert boxes.first_box([[2, -1, 0.5], [np.nan, 0, 0]], A).tolist() == [0, -1]


def test_empty_and_undefined_boxes():
    odd = A.repeat(5, 0)
    odd[1, 3], odd[2, 3:5], odd[3, 6], odd[4, 0] = 0, -1, np.nan, np.inf
    expected = np.full((5, 5), np.nan)
    expected[:3, :3] = np.diag([1, 0, 0])
    assert_array_equal(boxes.iou_3d(odd, odd), expected)
    assert boxes.nms(odd, None, 0).tolist() == [0, 1, 2, 3, 4]
    assert boxes.points_in_boxes([[1, 0, 0]], odd).ravel().tolist() == [1, 0, 0, 0, 0]
    assert boxes.iou_bev(A, []).shape == boxes.points_in_boxes([], A).shape == (1, 0)
    assert boxes.iou_bev(A[:0], A).shape == (0, 1)
    assert boxes.nms([], [], 0.5).shape == (0,)
    assert boxes.first_box(A, []).tolist() == [-1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: boxes.iou_bev(A[:, :5], A), "at least 7"),
        (lambda: boxes.iou_bev(A, A[:0], paired=True), "1 and 0 boxes"),
        (lambda: boxes.nms(A, [np.nan], 0.5), r"scores\[0\] is NaN"),
        (lambda: boxes.nms(A, [1, 2], 0.5), "for 1 boxes"),
        (lambda: boxes.nms(A, [1], np.nan), "the threshold is NaN"),
        (lambda: boxes.first_box(A, A, np.inf), "the margin is inf"),
    ],
)
def test_bad_arguments_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    rows = torch.tensor([[0.0, 0, 0, 4, 2, 1, 0, 9], [1, 0, 0, 4, 2, 1, 0, 9]], requires_grad=True)
    expected = torch.tensor([[1, 0.6], [0.6, 1]])
    torch.testing.assert_close(boxes.iou_bev(rows, rows.bfloat16()), expected)
    assert boxes.nms(rows, rows[:, 0], 0.5).equal(torch.tensor([1]))
    assert boxes.points_in_boxes(rows, rows).dtype is torch.bool
    with pytest.raises(TypeError, match="all tensors or all NumPy"):
        boxes.iou_bev(rows, A)
