"""Sums of tensors whose sites differ."""

from collections.abc import Sequence

import torch

from strewn._eager import exportable
from strewn._native import Region
from strewn._sparse import functions, sites
from strewn._sparse.arguments import differ
from strewn._sparse.plans import same_rows
from strewn._sparse.rows import Rows
from strewn._sparse.trace import traced
from strewn.spconv.core import SparseConvTensor

__all__ = ["sparse_add", "sparse_add_hash_based"]


def check_alike(user: str, tensors: Sequence[SparseConvTensor]) -> None:
    """Refuse tensors that are not on one grid."""
    grids = [(each._batches, *each._extent) for each in tensors]
    if not grids or any(
        len(grid) != len(grids[0]) or any(map(differ, grid, grids[0])) for grid in grids
    ):
        raise ValueError(
            f"{user} needs tensors with one batch size and spatial shape, but got {grids}"
        )


@torch.compiler.disable
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum over the union of the tensors' sites, in ascending order.

    It keeps what was recorded under the keys of a tensor that has these very rows.
    """
    check_alike("sparse_add", tens)
    if len(widths := {each.features.shape[-1] for each in tens}) > 1:
        raise ValueError(f"sparse_add: the tensors have {sorted(widths)} channels")
    owns = [each._checked_sites("sparse_add") for each in tens]
    stride, ones, extent = owns[0].stride, (1,) * len(owns[0].stride), tuple(tens[0]._extent)
    owns = [sites.rescale(own, stride) for own in owns]
    union = sites.union(owns)
    whole = sites.expand_within(union, Region.cube(ones, ones), stride, extent)
    return _summed(tens, owns, union, whole)


@exportable
def _summed(
    tens: Sequence[SparseConvTensor],
    owns: list[sites.Sites],
    union: sites.Sites,
    whole: sites.Sites,
) -> SparseConvTensor:
    extent = tens[0]._extent
    if len(whole) != len(union):
        raise ValueError(f"sparse_add: a site lies outside the spatial shape {extent}")
    parts = [(each.features, own) for each, own in zip(tens, owns, strict=True)]
    out = tens[0]._moved(Rows(sites=whole), extent).replace_feature(functions.overlay(parts, whole))

    def has_these_rows(own: sites.Sites) -> bool:
        in_order = torch.arange(len(whole), dtype=torch.int32, device=whole.device)
        return len(own) == len(whole) and same_rows(own, whole).equal(in_order)

    alike = traced(lambda: [has_these_rows(own) for own in owns])
    out.indice_dict = dict(tens[alike.index(True)].indice_dict) if any(alike) else {}
    return out


sparse_add_hash_based = sparse_add
