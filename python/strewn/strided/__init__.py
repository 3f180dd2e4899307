"""NumPy's elementwise operations, reductions and indexing, in parallel, on any array layout.

Arrays are read where they lie, whether transposed, sliced, broadcast, unaligned or byte-swapped.
Results have NumPy's dtypes, and the same bits at any thread count. Arrays of different dtypes are
refused: cast one with `copy`.
"""

from strewn.strided._elementwise import (
    abs,
    absolute,
    add,
    ceil,
    copy,
    cos,
    divide,
    equal,
    exp,
    fill,
    floor,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    round,
    sin,
    sqrt,
    subtract,
    trunc,
    where,
)
from strewn.strided._indexing import get, set, take
from strewn.strided._reductions import all, any, argmax, argmin, max, mean, min, prod, sum

__all__ = [
    "abs", "absolute", "add", "all", "any", "argmax", "argmin", "ceil", "copy", "cos", "divide",
    "equal", "exp", "fill", "floor", "get", "greater", "greater_equal", "isfinite", "isinf",
    "isnan", "less", "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "max",
    "maximum", "mean", "min", "minimum", "multiply", "negative", "not_equal", "prod", "round",
    "set", "sin", "sqrt", "subtract", "sum", "take", "trunc", "where",
]  # fmt: skip
