"""Whole networks as ONNX files, and the library of strewn's operators that ONNX Runtime loads.

`library_path` needs nothing else. `export` needs the extra `onnx`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from strewn.onnx._library import DOMAIN, VERSION, library_path

if TYPE_CHECKING:
    from strewn.onnx._export import export as export

__all__ = ["DOMAIN", "VERSION", "library_path"]


def __getattr__(name: str) -> Any:
    if name != "export":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return importlib.import_module(f"{__name__}._export").export
    except ModuleNotFoundError as error:
        advice = f"strewn.onnx.export needs {error.name}: install strewn with the extra [onnx]"
        raise ModuleNotFoundError(advice, name=error.name) from error
