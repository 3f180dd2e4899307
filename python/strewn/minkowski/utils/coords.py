"""Relates the rows of two sparse tensors."""

from torch import Tensor

from strewn.minkowski.sparse_tensor import SparseTensor


def get_coords_map(x: SparseTensor, y: SparseTensor) -> tuple[Tensor, Tensor]:
    """Rows of `x`, and the rows of the coarser `y` whose cells hold them."""
    x._check_same_manager(y)
    return x.coordinate_manager.stride_map(x.coordinate_map_key, y.coordinate_map_key)
