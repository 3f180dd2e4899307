"""From points to voxels. An index of -1 is skipped."""

from torch import Tensor

from strewn._eager import exportable
from strewn._sparse.trace import unsaved
from strewn.backends.checks import check_indices
from strewn.ops.rows import divide_by_counts, scatter_rows

__all__ = ["spcount", "spvoxelize"]


def _shifted(index: Tensor, size: int) -> Tensor:
    """The index with row 0 for those that are skipped."""
    check_indices(("the index", index.masked_fill(index == -1, 0), max(size, 1)))
    return index + 1


@unsaved
@exportable
def spcount(coords: Tensor, num: int) -> Tensor:
    """How often each of `num` voxels is named, as int32."""
    return _shifted(coords, int(num)).bincount(minlength=int(num) + 1)[1:].int()


@unsaved
@exportable
def spvoxelize(feats: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    """The sum of the rows that name each voxel, over its count, or zeros where that is zero."""
    sums = scatter_rows(feats, _shifted(coords, len(counts)), len(counts) + 1)[1:]
    return divide_by_counts(sums, counts).masked_fill(counts[:, None] == 0, 0)
