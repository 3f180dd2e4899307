"""The launcher's options, which live in the environment so that workers inherit them."""

import json
import os
from typing import NamedTuple

VARIABLE = "STREWN_CPU"


class Settings(NamedTuple):
    """The arguments of `install`."""

    available: bool = False
    gpus: int = 1


def write(settings: Settings) -> None:
    if settings.gpus < 1:
        raise ValueError(f"gpus is {settings.gpus}, but must be at least 1")
    os.environ[VARIABLE] = json.dumps(settings._asdict())


def read() -> Settings:
    return Settings(**json.loads(os.environ.get(VARIABLE, "{}")))
