"""PyG disables all of pyg_lib unless it can read this function's signature."""

from typing import Any, NoReturn


def neighbor_sample(*args: Any, **kwargs: Any) -> NoReturn:
    """Always raises."""
    raise NotImplementedError(
        "strewn's drop-in has only the point operators: neighbor_sample needs the real pyg-lib"
    )
