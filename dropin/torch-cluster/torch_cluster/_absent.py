"""Graph sampling and clustering, which PyG imports even where it does not call them."""

from collections.abc import Callable
from typing import Any, NoReturn


def _absent(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            f"strewn's drop-in has only the point operators: {name} needs the real torch_cluster"
        )

    return refuse


graclus_cluster = _absent("graclus_cluster")
neighbor_sampler = _absent("neighbor_sampler")
random_walk = _absent("random_walk")
