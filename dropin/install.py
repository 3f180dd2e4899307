"""Install the drop-ins for the named packages, and strewn itself if it is missing."""

import argparse
import importlib.metadata
import importlib.util
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDERS = {
    "MinkowskiEngine": "MinkowskiEngine",
    "spconv": "spconv",
    "torch_scatter": "torch-scatter",
    "torch_cluster": "torch-cluster",
    "pyg_lib": "pyg-lib",
    "pointops": "pointops",
    "pointnet2_ops": "pointnet2-ops",
    "flash_attn": "flash-attn",
}


def _package(name: str) -> str:
    """A package's own spelling of its name."""
    wanted = name.lower().replace("-", "_")
    return next((each for each in FOLDERS if each.lower() == wanted), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Options after -- go to pip.")
    parser.add_argument("packages", nargs="+", type=_package, choices=FOLDERS)
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    packages = dict.fromkeys(parser.parse_args(sys.argv[1:cut]).packages)
    providers = importlib.metadata.packages_distributions()
    for package in packages:
        for name in providers.get(package, ()):
            if "strewn" not in name + importlib.metadata.version(name):
                parser.exit(
                    1, f"{name} provides {package} here: run 'pip uninstall {name}' first\n"
                )
    projects = [] if importlib.util.find_spec("strewn") else [HERE.parent]
    projects += [HERE / FOLDERS[package] for package in packages]
    sys.exit(
        subprocess.call([sys.executable, "-m", "pip", "install", *sys.argv[cut + 1 :], *projects])
    )


if __name__ == "__main__":
    main()
