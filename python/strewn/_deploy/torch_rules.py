"""PyTorch functions on feature matrices, in the format's operations.

A rule has its function's arguments, with a `Value` for each tensor that depends on the input and a
NumPy array for each constant. It is found by the function's name, so it also serves the method,
the operator and the in-place form.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from strewn._sparse.graph import Unrecordable, Value

Rule = Callable[..., Value | Sequence[Value]]
R = TypeVar("R", bound=Rule)
RULES: dict[str, Rule] = {}

# Their results may be masks, which the format holds as zeros and ones.
COMPARISONS = {"gt", "ge", "lt", "le", "greater", "greater_equal", "less", "less_equal"}
COMPARISONS |= {"and", "or", "invert", "logical_and", "logical_or", "logical_not"}
# They keep every value. The recorder checks the shape and type of what they return.
IDENTITIES = {"clone", "contiguous", "cpu", "cuda", "data", "detach", "requires_grad"}
IDENTITIES |= {"to", "type", "type_as", "float", "double", "half", "bfloat16"}
IDENTITIES |= {"view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze"}

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def rule(*names: str) -> Callable[[R], R]:
    """Register a rule for the functions with these names."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _constant(value: Any) -> Any:
    if isinstance(value, Value):
        raise Unrecordable("weights that are computed from the input cannot be saved")
    return value


def _require_channels(x: Value, dim: Any) -> None:
    axes = list(dim) if isinstance(dim, Sequence) else [dim]
    if x.is_vector or axes not in ([1], [-1]):
        raise Unrecordable(
            "it works across rows, not along the channels: use a global pooling layer for that"
        )


def _both(left: Any, right: Any) -> tuple[Value, Value]:
    known = left if isinstance(left, Value) else right
    return known.lift(left), known.lift(right)


def _binary(function: str, is_swapped: bool = False) -> Rule:
    def combine(input: Any, other: Any) -> Value:
        left, right = _both(other, input) if is_swapped else _both(input, other)
        return left.binary(function, right)

    return combine


def _unary(function: str, **parameters: float) -> Rule:
    return lambda input: input.unary(function, **parameters)


@rule("clamp", "clip")
def _clamp(input: Value, min: Any = None, max: Any = None) -> Value:
    if all(bound is None or np.isscalar(bound) for bound in (min, max)):
        low, high = None if min == -math.inf else min, None if max == math.inf else max
        return input.unary("clamp", min=low, max=high)
    raised = input if min is None else input.binary("maximum", min)
    return raised if max is None else raised.binary("minimum", max)


@rule("linear")
def _linear(input: Value, weight: np.ndarray, bias: np.ndarray | None = None) -> Value:
    return input.linear(_constant(weight).T, _constant(bias))


RULES |= {name: lambda input, *_, **__: input for name in IDENTITIES}
RULES |= {name: _unary(name) for name in ("relu", "sigmoid", "silu", "tanh")}
RULES |= {name: _unary(name) for name in ("abs", "exp", "log", "sin", "cos")}
RULES |= {
    "square": _unary("power", exponent=2),
    "sqrt": _unary("power", exponent=0.5),
    "rsqrt": _unary("power", exponent=-0.5),
    "reciprocal": _unary("power", exponent=-1),
    "relu6": _unary("clamp", min=0, max=6),
    "neg": lambda input: -input,
    "log1p": lambda input: (input + 1).unary("log"),
    "softsign": lambda input: input / (input.unary("abs") + 1),
    "tanhshrink": lambda input: input - input.unary("tanh"),
    "log_sigmoid": lambda input: -(-input).unary("softplus"),
    "mish": lambda input: input * input.unary("softplus").unary("tanh"),
    "selu": lambda input: input.unary("elu", alpha=_SELU_ALPHA) * _SELU_SCALE,
    "elu": lambda input, alpha=1.0: input.unary("elu", alpha=alpha),
    "celu": lambda input, alpha=1.0: (input / alpha).unary("elu", alpha=1) * alpha,
    "leaky_relu": lambda input, negative_slope=0.01: input.unary(
        "leaky_relu", slope=negative_slope
    ),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0: _clamp(input, min_val, max_val),
    "hardsigmoid": lambda input: _clamp(input.affine(1 / 6, 0.5), 0, 1),
    "hardswish": lambda input: input * _clamp(input.affine(1 / 6, 0.5), 0, 1),
    "softshrink": lambda input, lambd=0.5: input - _clamp(input, -lambd, lambd),
    "hardshrink": lambda input, lambd=0.5: input * input.unary("abs").binary("greater", lambd),
    "clamp_min": lambda input, min: _clamp(input, min, None),
    "clamp_max": lambda input, max: _clamp(input, None, max),
    "rsub": lambda input, other: other - input,
    "rdiv": lambda input, other: other / input,
}
_SYNONYMS: dict[tuple[str, ...], Rule] = {
    ("maximum", "or", "logical_or"): _binary("maximum"),
    ("minimum", "and", "logical_and"): _binary("minimum"),
    ("gt", "greater"): _binary("greater"),
    ("ge", "greater_equal"): _binary("greater_equal"),
    ("lt", "less"): _binary("greater", is_swapped=True),
    ("le", "less_equal"): _binary("greater_equal", is_swapped=True),
    ("invert", "logical_not"): lambda input: 1 - input,
    ("add", "radd"): lambda input, other, alpha=1: input + (other if alpha == 1 else other * alpha),
    ("sub",): lambda input, other, alpha=1: input - (other if alpha == 1 else other * alpha),
    ("mul", "rmul", "multiply"): lambda input, other: input * other,
    ("matmul", "mm"): lambda input, other: _linear(input, np.transpose(_constant(other))),
}
RULES |= {name: shared for names, shared in _SYNONYMS.items() for name in names}


@rule("div", "divide", "truediv", "true_divide")
def _divide(input: Any, other: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is not None:
        raise Unrecordable("a division that rounds cannot be saved")
    return input / other


@rule("pow")
def _power(input: Value, exponent: Any) -> Value:
    if isinstance(exponent, Value) or np.size(exponent) != 1:
        raise Unrecordable("its exponent is not one constant number")
    return input.unary("power", exponent=np.asarray(exponent).item())


@rule("gelu")
def _gelu(input: Value, approximate: str = "none") -> Value:
    return input.unary("gelu_tanh" if approximate == "tanh" else "gelu")


@rule("softplus")
def _softplus(input: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    smooth = input.unary("softplus") if beta == 1 else (input * beta).unary("softplus") / beta
    # From 20 on the two sides are the same float.
    is_past = None if threshold >= 20 else (input * beta).binary("greater", threshold)
    return smooth if is_past is None else _where(is_past, input, smooth)


@rule("where")
def _where(condition: Any, input: Any, other: Any) -> Value:
    given = (condition, input, other)
    known = next(each for each in given if isinstance(each, Value))
    mask, *sides = (known.lift(each) for each in given)
    return mask.apply("select", *sides, width=max(each.width for each in (mask, *sides)))


@rule("Tensor.where")
def _where_method(input: Any, condition: Any, other: Any) -> Value:
    return _where(condition, input, other)


@rule("threshold", "_threshold")
def _threshold(input: Value, threshold: float, value: float) -> Value:
    return _where(input.binary("greater", threshold), input, value)


@rule("prelu")
def _prelu(input: Value, weight: np.ndarray) -> Value:
    if _constant(weight).size == 1:
        return input.unary("leaky_relu", slope=weight.item())
    return input.unary("relu") + input.unary("clamp", max=0) * weight


@rule("dropout", "alpha_dropout", "feature_alpha_dropout", "dropout1d")
def _dropout(input: Value, p: float = 0.5, training: bool = False, train: bool = False) -> Value:
    if p and (training or train):
        raise Unrecordable("it drops values at random: pass training=self.training")
    return input


@rule("rrelu")
def _rrelu(
    input: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Value:
    return _dropout(input, 1, training).unary("leaky_relu", slope=(lower + upper) / 2)


@rule("batch_norm")
def _batch_norm(
    input: Value,
    running_mean: np.ndarray | None,
    running_var: np.ndarray | None,
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Value:
    if training or running_mean is None or running_var is None:
        raise Unrecordable("it uses the statistics of the whole batch, not running statistics")
    scale = (1 if weight is None else _constant(weight)) / np.sqrt(_constant(running_var) + eps)
    shift = (0 if bias is None else _constant(bias)) - _constant(running_mean) * scale
    return input.affine(scale, shift)


@rule("layer_norm")
def _layer_norm(
    input: Value,
    normalized_shape: Sequence[int],
    weight: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    eps: float = 1e-5,
) -> Value:
    _require_channels(input, -np.size(normalized_shape))
    standard = input.apply("layer_norm", epsilon=float(eps))
    if weight is None and bias is None:
        return standard
    return standard.affine(
        1 if weight is None else _constant(weight), 0 if bias is None else _constant(bias)
    )


@rule("rms_norm")
def _rms_norm(
    input: Value, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Value:
    _require_channels(input, -np.size(normalized_shape))
    squares = input.unary("power", exponent=2).across_columns("mean")
    scaled = input * (squares + (2.0**-23 if eps is None else eps)).unary("power", exponent=-0.5)
    return scaled if weight is None else scaled * weight


def _softmax(log: bool, sign: int = 1) -> Rule:
    def softmax(input: Value, dim: int | None = None, *_: Any, **__: Any) -> Value:
        _require_channels(input, 1 if dim is None else dim)
        return (input if sign > 0 else -input).apply("softmax", log=log)

    return softmax


def _reduction(reduction: str, sign: int = 1) -> Rule:
    def reduce(input: Value, dim: Any = None, keepdim: bool = False) -> Value:
        _require_channels(input, dim)
        return input.across_columns(reduction) if sign > 0 else -(-input).across_columns(reduction)

    return reduce


def _extreme(name: str) -> Rule:
    def extreme(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Value | np.ndarray):
            return RULES[f"{name}imum"](input, dim)
        return [RULES[f"a{name}"](input, dim)]  # The indices stay unknown.

    return extreme


RULES |= {"softmax": _softmax(False), "softmin": _softmax(False, -1), "log_softmax": _softmax(True)}
RULES |= {"sum": _reduction("sum"), "mean": _reduction("mean")}
RULES |= {"amax": _reduction("max"), "amin": _reduction("max", -1)}
RULES |= {"max": _extreme("max"), "min": _extreme("min")}


def _length(input: Value, p: Any, dim: Any) -> Value:
    _require_channels(input, dim)
    if p in (2, "fro", None):
        return input.unary("power", exponent=2).across_columns("sum").unary("power", exponent=0.5)
    if p not in (1, math.inf):
        raise Unrecordable(f"only the norms of order 1, 2 and infinity can be saved, not {p}")
    return input.unary("abs").across_columns("sum" if p == 1 else "max")


@rule("norm", "linalg_norm", "linalg_vector_norm")
def _norm(input: Value, p: Any = 2, dim: Any = None, keepdim: bool = False, **rest: Any) -> Value:
    return _length(input, rest.get("ord", p), dim)


@rule("normalize")
def _normalize(input: Value, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Value:
    return input / _length(input, p, dim).unary("clamp", min=eps)


@rule("cat", "concat", "concatenate", "hstack")
def _cat(tensors: Sequence[Any], dim: int = 1) -> Value:
    # Without `dim`, torch.cat joins rows, and the recorder refuses the result's shape.
    known = next(each for each in tensors if isinstance(each, Value))
    _require_channels(known, dim)
    return Value.concat(*(known.lift(each) for each in tensors))


@rule("split", "split_with_sizes")
def _split(input: Value, split_size_or_sections: Any, dim: int = 0) -> list[Value]:
    _require_channels(input, dim)
    sizes, width = split_size_or_sections, input.width
    cuts = np.cumsum(sizes)[:-1] if isinstance(sizes, Sequence) else np.arange(sizes, width, sizes)
    return [input.columns(part) for part in np.split(np.arange(width), cuts)]


@rule("chunk")
def _chunk(input: Value, chunks: int, dim: int = 0) -> list[Value]:
    return _split(input, math.ceil(input.width / chunks), dim)


@rule("glu")
def _glu(input: Value, dim: int = -1) -> Value:
    values, gates = _chunk(input, 2, dim)
    return values * gates.unary("sigmoid")


def _picked_columns(input: Value, index: Any) -> np.ndarray:
    rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (index, slice(None))
    if rows is not Ellipsis and not (isinstance(rows, slice) and rows == slice(None)):
        raise Unrecordable("it picks rows: use MinkowskiPruning for that")
    return np.arange(input.width)[_constant(columns)].reshape(-1)


@rule("getitem")
def _getitem(input: Value, index: Any) -> Value:
    columns = _picked_columns(input, index)
    return input if np.array_equal(columns, range(input.width)) else input.columns(columns)


@rule("setitem")
def _setitem(input: Value, index: Any, value: Any) -> Value:
    columns, order = _picked_columns(input, index), np.arange(input.width)
    new = input.lift(value)
    order[columns] = input.width + np.arange(new.width)
    return input.concat(Value(new.node, new.sites, new.width, input.is_vector)).columns(order)


@rule("expand", "expand_as")
def _expand(input: Value, *sizes: Any) -> Value:
    first = sizes[0]
    width = first.width if isinstance(first, Value) else np.hstack(sizes)[-1]
    return input if width in (-1, input.width) else input.columns([0] * width)
