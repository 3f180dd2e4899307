from collections.abc import Sequence
from typing import TypeAlias

from numpy import ndarray

from strewn._native.points import Bounds

_Operands: TypeAlias = tuple[Sequence[ndarray], Sequence[Bounds], float]
"""Queries, keys and values; the windows of the queries and of the keys; and the scale."""

def attend(operands: _Operands, out: ndarray, totals: ndarray) -> None: ...
def attention_gradients(
    operands: _Operands, output: ndarray, totals: ndarray, gradient: ndarray, out: Sequence[ndarray]
) -> None: ...
