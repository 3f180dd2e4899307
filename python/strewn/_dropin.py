"""What the drop-in distributions need in order to stand in for another package."""

import importlib.metadata
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path

# Ends the version of a drop-in that has its original's distribution name.
_LOCAL_VERSION = "+strewn"


def refuse_beside(package: str, *originals: str) -> None:
    """Raise ImportError if `package` loads from a folder that one of `originals` is installed in.

    pip lets two distributions write the same folder, which leaves a mixture of their files. An
    original further along `sys.path` is only hidden.
    """
    spec = importlib.util.find_spec(package)
    locations = spec.submodule_search_locations if spec else None
    folders = [str(Path(location).parent) for location in locations or []]
    # A build for one CUDA release has a name of its own, as in spconv-cu120.
    records = [
        path
        for folder in folders
        for each in originals
        for path in Path(folder).glob(f"{each}_cu*-info")
    ]
    for original in (*originals, *(path.name.partition("-")[0] for path in records)):
        for found in importlib.metadata.distributions(name=original, path=folders):
            if not found.version.endswith(_LOCAL_VERSION):
                raise ImportError(
                    f"strewn's drop-in for {package} is mixed with the files of the original "
                    f"({original} {found.version} in {folders[0]}). Keep one: for strewn, run "
                    f"'pip uninstall {original}', and install the drop-in again from its folder "
                    "in strewn's source",
                    name=package,
                )


def adopt(package: str, ours: str, aliases: Mapping[str, str] | None = None) -> None:
    """Let all loaded submodules of `ours` be imported from `package`, some also by other paths."""
    inner = [name.removeprefix(f"{ours}.") for name in sys.modules if name.startswith(f"{ours}.")]
    for path, own in ({name: name for name in inner} | dict(aliases or {})).items():
        sys.modules[f"{package}.{path}"] = sys.modules[f"{ours}.{own}"]
