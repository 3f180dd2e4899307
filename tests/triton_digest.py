"""Tells whether Triton's kernels or their tests have changed since they were last compiled.

`make test-kernels` compiles them, and runs this file to record the digest.
"""

import hashlib
import importlib.metadata
from pathlib import Path

import strewn

TESTS = Path(__file__).parent
RECORD = TESTS / "gpu" / "compiled.sha256"
_CHECKS = ["triton_checks.py", "gpu/test_compilation.py", "gpu/test_sphere_kernels.py"]


def digest():
    kernels = sorted(Path(strewn.__file__).with_name("backends").glob("triton/*.py"))
    texts = [path.read_text("utf-8") for path in [*kernels, *(TESTS / name for name in _CHECKS)]]
    return hashlib.sha256(repr([importlib.metadata.version("triton"), texts]).encode()).hexdigest()


def is_recorded():
    return RECORD.exists() and RECORD.read_text().strip() == digest()


if __name__ == "__main__":
    RECORD.write_text(digest() + "\n")
