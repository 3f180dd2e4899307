"""Install the drop-ins for the named packages, and strewn itself if it is missing."""

import argparse
import importlib.metadata
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
FOLDERS = {
    "MinkowskiEngine": "MinkowskiEngine",
    "spconv": "spconv",
    "cumm": "spconv",
    "torchsparse": "torchsparse",
    "torch_scatter": "torch-scatter",
    "torch_cluster": "torch-cluster",
    "pyg_lib": "pyg-lib",
    "pointops": "pointops",
    "pointnet2_ops": "pointnet2-ops",
    "pointnet2": "pointnet2-ops",
    "pointnet2_batch_cuda": "pointnet2-ops",
    "flash_attn": "flash-attn",
}
_REQUIREMENT = re.compile(r"([\w-]+?)([-_]cu\d+)?(?:\s*[=>~]=\s*(\d[\w.]*\w|\d))?")
_LAST_VERSIONS = {"spconv": "2.3.8", "cumm": "0.7.11"}
_EMPTY_PROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "{name}"
version = "{version}+strewn"
description = "Meets a requirement on this name. strewn's drop-in for spconv has the files."

[tool.setuptools]
packages = []
"""


class Requirement(NamedTuple):
    package: str
    build: str
    """Such as "-cu120", or empty."""
    version: str | None


def _requirement(text: str) -> Requirement:
    name, build, version = found.groups() if (found := _REQUIREMENT.fullmatch(text)) else [""] * 3
    package = {each.lower(): each for each in FOLDERS}.get(name.lower().replace("-", "_"))
    if package is None or (build and package not in _LAST_VERSIONS):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME or NAME==VERSION, with one of these names: "
            f"{', '.join(FOLDERS)}, spconv-cuNNN, cumm-cuNNN"
        )
    return Requirement(package, (build or "").replace("_", "-"), version)


def _projects(requirements: list[Requirement], scratch: Path) -> list[Path]:
    """Writes a project for each drop-in, and an empty one for each further name that it takes."""
    for package, build, version in requirements:
        if not (folder := scratch / FOLDERS[package]).exists():
            shutil.copytree(HERE / folder.name, folder, ignore=shutil.ignore_patterns("build"))
        if build or package == "cumm":
            (folder := scratch / f"{package}{build}").mkdir(exist_ok=True)
            version = version or _LAST_VERSIONS[package]
            text = _EMPTY_PROJECT.format(name=folder.name, version=version)
            (folder / "pyproject.toml").write_text(text)
        elif version:
            text = (folder / "pyproject.toml").read_text()
            text = re.sub(r'(?m)^version = ".*"', f'version = "{version}+strewn"', text)
            (folder / "pyproject.toml").write_text(text)
    return sorted(scratch.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Options after -- go to pip.")
    parser.add_argument(
        "requirements",
        nargs="+",
        type=_requirement,
        metavar="NAME[==VERSION]",
        help=f"{', '.join(FOLDERS)}, or a build such as spconv-cu120==2.3.6",
    )
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    requirements = parser.parse_args(sys.argv[1:cut]).requirements
    folders = {FOLDERS[each.package] for each in requirements}
    providers = importlib.metadata.packages_distributions()
    for package in (each for each in FOLDERS if FOLDERS[each] in folders):
        for name in providers.get(package, ()):
            if "strewn" not in name + importlib.metadata.version(name):
                parser.exit(
                    1, f"{name} provides {package} here: run 'pip uninstall {name}' first\n"
                )
    with tempfile.TemporaryDirectory() as scratch:
        projects = [] if importlib.util.find_spec("strewn") else [HERE.parent]
        projects += _projects(requirements, Path(scratch))
        command = [sys.executable, "-m", "pip", "install", *sys.argv[cut + 1 :], *projects]
        sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main()
