"""The operator library, and the domain that it serves."""

import sys
from pathlib import Path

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
