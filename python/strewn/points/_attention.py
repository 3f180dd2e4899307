"""Attention within windows of varying length."""

from typing import Any

from strewn._clouds import Bounds
from strewn._dispatch import Values
from strewn._eager import exportable, uncompiled
from strewn.points._kinds import kind_of


@uncompiled
@exportable
def window_attention(
    q: Values, k: Values, v: Values, ptr: Any, key_ptr: Any = None, scale: float | None = None
) -> Values:
    """`softmax(scale * q @ k.T) @ v` in each window and head, for shapes (rows, heads, width).

    `ptr` bounds the windows, and `key_ptr` their keys and values if those differ. The scale is by
    default `width ** -0.5`, and a window with no keys gives zeros. It is differentiable once, in
    memory that is linear in the rows.
    """
    kind = kind_of(q, k, v)
    q, k, v = operands = [kind.given(each) for each in (q, k, v)]
    if not (
        q.ndim == k.ndim == v.ndim == 3
        and q.shape[1:] == k.shape[1:]
        and k.shape[:2] == v.shape[:2]
    ):
        shapes = ", ".join(str(tuple(each.shape)) for each in operands)
        raise ValueError(
            f"q, k and v have shapes {shapes}, but must be (rows, heads, width) with the same "
            "heads, one width for q and k, and the same rows for k and v"
        )
    windows = Bounds.of("ptr", ptr, len(q))
    name, pointers = ("ptr", windows.pointers) if key_ptr is None else ("key_ptr", key_ptr)
    key_windows = Bounds.of(name, pointers, len(k))
    if (own := len(windows.pointers) - 1) != (other := len(key_windows.pointers) - 1):
        raise ValueError(f"ptr has {own} windows, but key_ptr has {other}")
    scale = max(q.shape[2], 1) ** -0.5 if scale is None else float(scale)
    return kind.attend(operands, (windows, key_windows), scale)
