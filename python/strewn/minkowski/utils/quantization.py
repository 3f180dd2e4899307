"""Turns points into distinct voxels. Safe in forked data-loader workers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from strewn._sparse.arguments import PerAxis, as_int32, as_matrix, as_tensor
from strewn.backends import select

Array = np.ndarray | Tensor


def _like(values: Tensor, given: Any) -> Any:
    return values.to(given.device) if isinstance(given, Tensor) else values.cpu().numpy()


@torch.compiler.disable
def _distinct(voxels: Tensor) -> tuple[Tensor, Tensor]:
    """Any column may stand in the batch's place; a lone one gets a second beside it."""
    rows = torch.nn.functional.pad(voxels, (0, 1)) if voxels.shape[1] == 1 else voxels
    _, unique, inverse = select("coordinates", rows.device).insert(rows, (1,) * (rows.shape[1] - 1))
    return unique.long(), inverse.long()


@torch.compiler.disable
def _voxels(points: Tensor, size: Any) -> Tensor:
    if size is None:
        return as_int32(points)
    sides = np.asarray(size.tolist() if isinstance(size, Tensor) else size, np.float64)
    sides = np.full(points.shape[1], sides) if sides.ndim == 0 else sides
    backend = select("coordinates", points.device)
    return backend.voxel_indices(
        points if points.is_floating_point() else points.double(), sides.tolist()
    )


def _promoted(coordinates: Array, size: Any) -> Array:
    """The coordinates in the type that NumPy would divide in, which decides points on a border."""
    if not isinstance(coordinates, np.ndarray) or size is None or isinstance(size, Tensor):
        return coordinates
    divisor = size if isinstance(size, int | float) else np.asarray(size)
    return coordinates.astype(np.result_type(coordinates, divisor), copy=False)


def _agreed(labels: Tensor, unique: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    """Each voxel's label, or `ignore_label` where its points disagree."""
    if not labels.is_floating_point():
        limits = None if labels.dtype is torch.bool else torch.iinfo(labels.dtype)
        fits = limits is not None and limits.min < 0 and limits.min <= ignore_label <= limits.max
        labels = labels if fits else labels.long()
    unique, inverse = unique.to(labels.device), inverse.to(labels.device)
    chosen = labels[unique]
    differs = labels != chosen[inverse]
    chosen[inverse[differs.flatten(1).any(1) if differs.dim() > 1 else differs]] = ignore_label
    return chosen


def sparse_quantize(
    coordinates: Array,
    features: Array | None = None,
    labels: Array | None = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: torch.device | str | None = None,
) -> Any:
    """The distinct values of `floor(coordinates / quantization_size)`, in first-point order.

    Returns the voxels, then those given or asked for of: each voxel's first point's features; its
    label, or `ignore_label` if its points disagree; that first point's row; and each point's voxel.
    A lone result is not wrapped in a tuple. With `return_maps_only`, only the last two. The voxels
    and maps are tensors, except that NumPy coordinates with labels give NumPy results. The work is
    done on `device`, by default the coordinates' own; features and labels stay where they are.
    """
    if return_inverse and not (return_index or return_maps_only):
        raise ValueError("return_inverse needs return_index")
    points = as_matrix(_promoted(coordinates, quantization_size), "coordinates").to(device)
    for name, values in (("features", features), ("labels", labels)):
        if values is not None and len(values) != len(points):
            raise ValueError(f"there are {len(values)} {name}, but {len(points)} coordinates")
    voxels = _voxels(points, quantization_size)
    unique, inverse = _distinct(voxels)
    kind = points if labels is None or isinstance(coordinates, Tensor) else coordinates
    maps = [_like(unique, kind)] * (return_index or return_maps_only)
    maps += [_like(inverse, kind)] * return_inverse
    results = []
    if not return_maps_only:
        results.append(_like(voxels[unique], kind))
        if features is not None:
            results.append(features[_like(unique, features)])
        if labels is not None:
            results.append(_like(_agreed(as_tensor(labels), unique, inverse, ignore_label), labels))
    results += maps
    return results[0] if len(results) == 1 else tuple(results)


def quantize(coords: Array) -> tuple[Array, Array]:
    """The first row of each distinct integer coordinate, and each row's number among them."""
    unique, inverse = _distinct(as_int32(coords))
    return _like(unique, coords), _like(inverse, coords)


def quantize_label(coords: Array, labels: Array, ignore_label: int) -> tuple[Array, Array, Array]:
    """`quantize`, and each voxel's label or `ignore_label`."""
    _, agreed, unique, inverse = sparse_quantize(coords, None, labels, ignore_label, True, True)
    return unique, inverse, agreed


def unique_coordinate_map(coordinates: Tensor, tensor_stride: PerAxis = 1) -> tuple[Tensor, Tensor]:
    """`quantize`, always as tensors."""
    return _distinct(as_int32(coordinates))


def fnv_hash_vec(arr: np.ndarray) -> np.ndarray:
    """The 64-bit FNV-1 hash of each row, taking each value as one word."""
    hashes = np.full(len(arr), 0xCBF29CE484222325, np.uint64)
    for column in np.asarray(arr).astype(np.int64).view(np.uint64).T:
        hashes = hashes * np.uint64(0x100000001B3) ^ column
    return hashes


def ravel_hash_vec(arr: np.ndarray) -> np.ndarray:
    """The position of each row in the rows' bounding box, last axis fastest."""
    hashes = np.zeros(len(arr), np.uint64)
    for column in np.asarray(arr).T if len(arr) else ():
        steps = (column.astype(np.int64) - int(column.min())).view(np.uint64)
        hashes = hashes * (steps.max() + np.uint64(1)) + steps
    return hashes
