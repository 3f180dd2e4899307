"""OpenPCDet's `iou3d_nms_cuda`."""

from strewn import boxes
from strewn._extensions._outputs import fill
from strewn._torch import torch

__all__ = [
    "boxes_aligned_overlap_bev_gpu",
    "boxes_iou_bev_cpu",
    "boxes_iou_bev_gpu",
    "boxes_overlap_bev_gpu",
    "nms_gpu",
    "nms_normal_gpu",
    "paired_boxes_overlap_bev_gpu",
]

Tensor = torch.Tensor


def boxes_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    fill(out, boxes.overlap_bev(a, b))


def boxes_aligned_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    fill(out, boxes.overlap_bev(a, b, paired=True))


def boxes_iou_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    fill(out, boxes.iou_bev(a, b))


def nms_gpu(sorted_boxes: Tensor, keep: Tensor, threshold: float) -> int:
    kept = boxes.nms(sorted_boxes, None, threshold)
    fill(keep[: kept.shape[0]], kept)
    return kept.shape[0]


def nms_normal_gpu(sorted_boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """The same with every heading taken for zero."""
    return nms_gpu(torch.nn.functional.pad(sorted_boxes[:, :6], (0, 1)), keep, threshold)


boxes_iou_bev_cpu = boxes_iou_bev_gpu
paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu
