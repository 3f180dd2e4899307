from collections.abc import Sequence
from typing import TypeAlias

from numpy import ndarray

_Column: TypeAlias = tuple[ndarray, int]
"""An index, and the length of what it indexes."""
_Plan: TypeAlias = tuple[Sequence[ndarray], int]
"""Offsets, sources and labels, and the number of labels."""
_Division: TypeAlias = tuple[ndarray, int, str]
"""An index, the axis that it divides, and its form: "index", "coo" or "csr"."""

def group_edges(sources: _Column, targets: _Column, labels: _Column | None) -> list[ndarray]: ...
def gather_reduce(
    source: ndarray,
    weights: ndarray | None,
    plan: _Plan,
    reduction: str,
    lowest: bool,
    out: ndarray,
    arguments: ndarray | None,
) -> None: ...
def sum_selected(source: ndarray, arguments: ndarray, plan: _Plan, out: ndarray) -> None: ...
def edge_products(
    left: tuple[ndarray, ndarray], right: tuple[ndarray, ndarray], out: ndarray
) -> None: ...
def gather_rows(source: ndarray, index: ndarray, out: ndarray) -> None: ...
def scatter_rows(source: ndarray, index: ndarray, mean: bool, out: ndarray) -> None: ...
def align_index(
    index_shape: Sequence[int], shape: Sequence[int], axis: int, form: str
) -> list[int]: ...
def groups_needed(index: ndarray) -> int: ...
def reduce_axis(
    source: ndarray,
    division: _Division,
    reduction: str,
    supplied: bool,
    out: ndarray,
    arguments: ndarray | None,
) -> None: ...
def gather_axis(source: ndarray, division: _Division, supplied: bool, out: ndarray) -> None: ...
def statistic_of_axis(
    source: ndarray, division: _Division, groups: int, statistic: str, epsilon: float, out: ndarray
) -> None: ...
def place_at_arguments(values: ndarray, arguments: ndarray, batches: int, out: ndarray) -> None: ...
