"""Times the neighbours of each entry in the Triton back end's table of blocks."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any
from unittest import mock

from gpu_jobs import Job, Setup, Time, timed
from gpu_work import TOLERANCES, Layer, Operands, checked_error, exact, using

TABLE = "the table's"

_STEPS = {"forward": "for_product", "weight_gradient": "for_gradient"}
_FACTORS = {"rows": (0.5, 2), "inputs": (0.5, 2), "outputs": (0.5, 2)}
_VALUES = {"stages": (3, 7), "parts": (1, 2, 4, 8)}


@lru_cache(1)
def _operands(layer: Layer, setup: Setup) -> Operands:
    return Operands(layer, setup, setup.device, False)


def _variant(layer: Layer, step: str, field: str, amount: float, setup: Setup) -> tuple[Time, str]:
    from strewn.backends.triton import blocks

    look_up, used = getattr(blocks, _STEPS[step]), []

    def changed(*arguments: Any) -> Any:
        block = look_up(*arguments)
        if field:
            value = max(getattr(block, field) * amount, 16) if field in _FACTORS else amount
            block = block._replace(**{field: int(value)})
        used.append(block)
        return block

    with using("triton", layer.precision), mock.patch.object(blocks, _STEPS[step], changed):
        call = getattr(_operands(layer, setup), step)
        checked_error(call(), exact(layer, setup, step), TOLERANCES[layer.precision])
        return timed(call, setup.device, 0.05), " ".join(map(str, used[0]))


def jobs(setup: Setup) -> Iterator[Job]:
    """Each checks its result, and gives its `Time` and its block."""
    narrow, wide = (4, 20) if setup.is_reduced else (32, 256)
    layers = [Layer("float16", wide, wide), Layer("float16", wide, wide, is_small=True)]
    if not setup.is_reduced:
        layers += [Layer("float16", narrow, narrow)]
        layers += [Layer(precision, 128, 128) for precision in ("tf32", "float32")]
    for layer in layers:
        for step in _STEPS:
            title, work = f"{layer}, {step.replace('_', ' ')}", partial(_variant, layer, step)
            yield Job(title, TABLE, partial(work, "", 0, setup))
            for field, amounts in (_FACTORS | _VALUES).items():
                for amount in amounts if step == "forward" or field != "parts" else ():
                    name = f"{field} {'x' if field in _FACTORS else ''}{amount}"
                    yield Job(title, name, partial(work, field, amount, setup))
