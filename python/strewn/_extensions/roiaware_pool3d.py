"""The searches in OpenPCDet's `roiaware_pool3d_cuda`, with the margin that each has there."""

from strewn._extensions._outputs import fill
from strewn._torch import torch
from strewn.boxes import first_box, points_in_boxes

__all__ = ["points_in_boxes_cpu", "points_in_boxes_gpu"]

Tensor = torch.Tensor


def points_in_boxes_cpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    fill(out, points_in_boxes(points, boxes, margin=1e-2))


def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """For batches. The entry of a point that is in no box is left alone."""
    for own, cloud, found in zip(boxes, points, out, strict=True):
        first = first_box(cloud, own, margin=1e-5)
        fill(found, first.where(first >= 0, found))
