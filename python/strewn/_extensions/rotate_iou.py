"""The overlaps of KITTI's scoring, which OpenPCDet computes with Numba's CUDA."""

import numpy as np

from strewn.boxes import iou_bev, overlap_bev

__all__ = ["rotate_iou_gpu_eval"]


def _as_boxes(rows: np.ndarray) -> np.ndarray:
    boxes = np.zeros((len(rows), 7))
    boxes[:, [0, 1, 3, 4, 6]] = np.reshape(rows, (-1, 5)) * [1, 1, 1, 1, -1]
    return boxes


def rotate_iou_gpu_eval(
    boxes: np.ndarray, query_boxes: np.ndarray, criterion: int = -1, device_id: int = 0
) -> np.ndarray:
    """For rows (x, y, dx, dy, clockwise angle), the overlaps over what `criterion` names.

    That is the union for -1, the query's area for 0, the box's for 1, and otherwise nothing.
    """
    own = _as_boxes(boxes)
    queries = _as_boxes(query_boxes)
    shares = iou_bev(own, queries) if criterion == -1 else overlap_bev(own, queries)
    if criterion in (0, 1):
        sides = queries[None, :, 3:5] if criterion == 0 else own[:, None, 3:5]
        np.divide(shares, sides.prod(2), out=shares, where=shares > 0)
    return shares.astype(np.float32)
