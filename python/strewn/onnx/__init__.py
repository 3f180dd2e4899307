"""Whole networks as ONNX files, and the library of strewn's operators that ONNX Runtime loads.

`library_path` needs nothing else. `export` needs the extra `onnx`.
"""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strewn.onnx._export import export as export

__all__ = ["DOMAIN", "VERSION", "library_path"]

DOMAIN = "strewn"
VERSION = 1
"""Of the domain, in the files that `export` writes."""

_LIBRARIES = {"win32": "strewn_onnx.dll", "darwin": "libstrewn_onnx.dylib"}


def library_path() -> str:
    """The operator library, for `SessionOptions.register_custom_ops_library`. It may be copied."""
    path = Path(__file__).with_name(_LIBRARIES.get(sys.platform, "libstrewn_onnx.so"))
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: install strewn again with pip or maturin")
    return str(path)


def __getattr__(name: str) -> Any:
    if name != "export":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return importlib.import_module(f"{__name__}._export").export
    except ModuleNotFoundError as error:
        advice = f"strewn.onnx.export needs {error.name}: install strewn with the extra [onnx]"
        raise ModuleNotFoundError(advice, name=error.name) from error
