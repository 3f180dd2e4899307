"""The stand-ins for PointNet++'s and OpenPCDet's CUDA modules, against plain indexing."""

import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from strewn._extensions import (  # noqa: E402
    iou3d_nms,
    pointnet2,
    pointnet2_batch,
    pointnet2_stack,
    roiaware_pool3d,
)
from strewn._extensions.rotate_iou import rotate_iou_gpu_eval  # noqa: E402

close = torch.testing.assert_close
BOXES = torch.tensor(
    [[0, 0, 0, 4, 2, 1, 0], [1, 0, 0, 4, 2, 1, 0], [0, 0, 0, 4, 2, 1, math.pi / 2]]
)


def filled(function, *arguments, out):
    function(*arguments, out)
    return out


@pytest.mark.parametrize("kind", ["gather_points", "group_points", "three_interpolate"])
def test_pointnet2s_features_and_their_gradients(kind):
    torch.manual_seed(0)
    features = torch.randn(2, 4, 9, requires_grad=True)
    idx = torch.randint(9, (2, 5) if kind == "gather_points" else (2, 5, 3)).int()
    expected = torch.stack([own[:, rows] for own, rows in zip(features, idx, strict=True)])
    operands, sizes, back_sizes = [idx], (2, 4, 9, *idx.shape[1:]), (2, 4, 9, *idx.shape[1:])
    if kind == "three_interpolate":
        operands, sizes, back_sizes = [idx, torch.rand(2, 5, 3)], (2, 4, 9, 5), (2, 4, 5, 9)
        expected = (expected * operands[1][:, None]).sum(3)
    slopes = torch.randn_like(expected)
    (gradient,) = torch.autograd.grad(expected, features, slopes)
    close(getattr(pointnet2, kind)(features, *operands), expected)
    close(getattr(pointnet2, f"{kind}_grad")(slopes, *operands, 9), gradient)
    forward, back = (getattr(pointnet2_batch, f"{kind}{end}_wrapper") for end in ("", "_grad"))
    close(filled(forward, *sizes, features, *operands, out=torch.ones_like(expected)), expected)
    close(filled(back, *back_sizes, slopes, *operands, out=torch.ones(2, 4, 9)), gradient + 1)


def test_pointnet2s_searches():
    xyz = torch.tensor([[3.0, 0, 4, 5], [1, 2, 3, 9]])[..., None] * torch.tensor([1, 0, 0])
    centres = xyz[:, 2:] + torch.tensor([[0, 0, 0], [0, 50, 0]])
    assert pointnet2.furthest_point_sampling(xyz, 2).tolist() == [[0, 3], [0, 3]]
    sample = pointnet2_batch.furthest_point_sampling_wrapper
    assert filled(sample, 2, 4, 2, xyz, None, out=torch.empty(2, 2).int()).tolist() == [
        [0, 1],
        [0, 3],
    ]
    balls = torch.tensor([[[0, 2, 3, 0], [0] * 4], [[1, 2, 1, 1], [0] * 4]]).int()
    close(pointnet2.ball_query(centres, xyz, 1.5, 4), balls)
    balls[:, 1] = 7
    query = pointnet2_batch.ball_query_wrapper
    close(filled(query, 2, 4, 2, 1.5, 4, centres, xyz, out=torch.full_like(balls, 7)), balls)
    expected = torch.cdist(centres, xyz).square().sort(stable=True)
    found = torch.empty(2, 2, 3), torch.empty(2, 2, 3).int()
    pointnet2_batch.three_nn_wrapper(2, 2, 4, centres, xyz, *found)
    for squares, rows in (found, pointnet2.three_nn(centres, xyz)):
        close((squares, rows), (expected.values[..., :3], expected.indices[..., :3].int()))


def test_stacked_clouds_count_rows_within_each():
    xyz = torch.tensor([0.0, 1, 5, 0, 5, 6])[:, None] * torch.tensor([1, 0, 0])
    counts, new_counts = torch.tensor([3, 0, 3]).int(), torch.tensor([1, 1, 2]).int()
    centres = torch.tensor([0.0, 0, 5, 50])[:, None] * torch.tensor([1, 0, 0])
    operands = 3, 4, 1.5, 3, centres, new_counts, xyz, counts
    idx = filled(pointnet2_stack.ball_query_wrapper, *operands, out=torch.zeros(4, 3).int())
    assert idx.tolist() == [[0, 1, 0], [-1, 0, 0], [1, 2, 1], [-1, 0, 0]]
    idx, features, slopes = (
        idx.clamp(min=0),
        torch.randn(6, 2).requires_grad_(),
        torch.randn(4, 2, 3),
    )
    expected = (
        features[idx + torch.tensor([[0], [0], [3], [3]])].mT
        * (new_counts.new([1, 0, 1, 1]))[:, None, None]
    )
    group, back = pointnet2_stack.group_points_wrapper, pointnet2_stack.group_points_grad_wrapper
    close(
        filled(group, 3, 4, 2, 3, features, counts, idx, new_counts, out=slopes.clone()), expected
    )
    found = filled(back, 3, 4, 2, 6, 3, slopes, idx, new_counts, counts, out=torch.ones(6, 2))
    close(found, torch.autograd.grad(expected, features, slopes)[0] + 1)
    with pytest.raises(IndexError, match="outside its cloud"):
        group(3, 4, 2, 3, features, counts, idx + 1, new_counts, slopes)


def test_overlaps_and_suppression():
    areas = filled(iou3d_nms.boxes_overlap_bev_gpu, BOXES[:1], BOXES, out=torch.ones(1, 3))
    close(areas, torch.tensor([[8.0, 6, 4]]))
    close(
        filled(iou3d_nms.boxes_iou_bev_cpu, BOXES[:1], BOXES, out=areas.clone()),
        areas / (16 - areas),
    )
    paired = iou3d_nms.paired_boxes_overlap_bev_gpu
    close(filled(paired, BOXES[[0, 0, 0]], BOXES, out=torch.ones(3, 1)), areas.T)
    keep = torch.full([3], 9)
    assert (iou3d_nms.nms_normal_gpu(BOXES, keep, 0.5), keep.tolist()) == (1, [0, 9, 9])
    assert (iou3d_nms.nms_gpu(BOXES, keep, 0.5), keep.tolist()) == (2, [0, 2, 9])


def test_the_two_searches_for_points_have_their_own_margins():
    points = torch.tensor([[2.005, 0, 0], [0, 0, 0.5], [0, 0, 0.505]])
    inside = filled(
        roiaware_pool3d.points_in_boxes_cpu, BOXES[:1], points, out=torch.ones(1, 3).int()
    )
    assert inside.tolist() == [[1, 1, 0]]
    first = torch.full((1, 3), -7).int()
    roiaware_pool3d.points_in_boxes_gpu(BOXES[None], points[None], first)
    assert first.tolist() == [[1, 0, -7]]


@pytest.mark.parametrize(("criterion", "expected"), [(-1, 0.025), (0, 1), (1, 0.025), (2, 0.25)])
def test_kittis_angles_are_clockwise(criterion, expected):
    diagonal = np.array([[0, 0, 10, 1, np.pi / 4]])
    queries = np.array([[2, -2, 0.5, 0.5, 0], [2, 2, 0.5, 0.5, 0], [0, 0, -1, -1, -10]])
    found = rotate_iou_gpu_eval(diagonal, queries, criterion)
    np.testing.assert_allclose(found, np.float32([[expected, 0, 0]]), rtol=1e-6, strict=True)
    assert rotate_iou_gpu_eval(diagonal[:0], queries, criterion).shape == (0, 3)
