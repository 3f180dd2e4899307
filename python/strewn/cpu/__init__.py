"""Serves a program's requests for CUDA on the CPU: `python -m strewn.cpu SCRIPT`, or `install()`.

Importing this package changes nothing. The settings reach other Python processes through the
environment, which puts a `sitecustomize` module on their path.
"""

import os
import sys
from pathlib import Path

from strewn.cpu import _imports, _settings

__all__ = ["install"]

_SITE = str(Path(__file__).with_name("_site"))


def install(*, available: bool = False, gpus: int = 1) -> None:
    """Patch torch, in this process and in every Python process that it starts.

    Call it before importing the code that names CUDA. With `available`, `torch.cuda.is_available()`
    is true for the program, though not for installed libraries. `gpus` is what
    `torch.cuda.device_count()` gives.
    """
    _export(available, gpus)
    _imports.start()


def _export(available: bool, gpus: int) -> None:
    """Put the settings in the environment, and say so unless a parent process has."""
    is_new = _settings.VARIABLE not in os.environ
    _settings.write(_settings.Settings(available, gpus))
    path = os.environ.get("PYTHONPATH", "")
    if _SITE not in path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SITE, path]))
    if is_new:
        print("strewn: requests for CUDA are served on the CPU", file=sys.stderr, flush=True)
