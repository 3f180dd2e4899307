"""The portable maps, with a neighbour search that needs no temporaries."""

# mypy: disable-error-code="no-untyped-def, import-untyped, import-not-found"

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from strewn.backends.portable import coordinates as portable
from strewn.backends.portable import keys as portable_keys
from strewn.backends.portable.cells import quantize, voxel_indices
from strewn.backends.portable.coordinates import identity_map, pair_lists
from strewn.backends.portable.keys import SortedKeys
from strewn.backends.portable.tensors import upload
from strewn.backends.triton.launch import launch

__all__ = [
    "identity_map",
    "insert",
    "merge",
    "origin",
    "pair_lists",
    "quantize",
    "splat_sites",
    "voxel_indices",
]

_QUERIES = 256
_VISITS = 9
"""The offsets that one program follows. More save searches, and fewer fill a GPU sooner."""


@triton.jit(do_not_specialize=["key_count", "query_count", "volume"])
def _find_neighbours(
    keys,
    key_rows,
    queries,
    visits,
    table,
    key_count,
    query_count,
    volume,
    QUERIES: tl.constexpr,
    VISITS: tl.constexpr,
):
    columns = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    is_query = columns < query_count
    own = tl.load(queries + columns, is_query, 0)
    places = tl.zeros((QUERIES,), tl.int32)
    first = tl.program_id(1) * VISITS
    for visit in range(first, tl.minimum(first + VISITS, volume)):
        offset = tl.load(visits + 3 * visit)
        wanted = own + tl.load(visits + 3 * visit + 1)
        halvings = tl.load(visits + 3 * visit + 2).to(tl.int32)
        for halving in range(halvings):
            reach = 1 << (halvings - 1 - halving)
            exists = reach <= key_count - places
            is_below = exists & (tl.load(keys + places + (reach - 1), exists, 0) < wanted)
            places = tl.where(is_below, places + reach, places)
        is_found = tl.load(keys + places, places < key_count, -1) == wanted
        rows = tl.load(key_rows + places, is_found, -1)
        tl.store(table + offset * query_count + columns, rows, is_query)


def _search(keys: SortedKeys, queries: list[Tensor], steps: np.ndarray) -> Tensor:
    """Visits the offsets in ascending order, each binary search going on from the one before.

    Distinct keys are at least one apart, so a small step moves a search only a few places.
    """
    if len(queries) > 1:
        return portable_keys.search(keys, queries, steps)
    key_count, query_count, volume = len(keys.rows), len(queries[0]), steps.shape[1]
    ascending = sorted((step, offset) for offset, step in enumerate(steps[0].tolist()))
    visits, before = [], 0
    for number, (step, offset) in enumerate(ascending):
        is_bounded = number % _VISITS and not keys.has_repeats
        reach = min(step - before, key_count) if is_bounded else key_count
        visits.append((offset, step, reach.bit_length()))
        before = step
    table = keys.rows.new_empty(volume, query_count)
    launch(
        _find_neighbours,
        (triton.cdiv(query_count, _QUERIES), triton.cdiv(volume, _VISITS)),
        table.device,
        *(keys.words[0], keys.rows, queries[0], upload(visits, table.device), table),
        *(key_count, query_count, volume),
        QUERIES=_QUERIES,
        VISITS=_VISITS,
    )
    return table


class CoordinateMap(portable.CoordinateMap):
    """A map that is searched by a kernel."""

    search = _search


insert, origin = CoordinateMap.insert, CoordinateMap.origin
merge, splat_sites = CoordinateMap.merge, CoordinateMap.splat_sites
