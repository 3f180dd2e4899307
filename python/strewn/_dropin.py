"""What the drop-in distributions need in order to stand in for another package."""

import importlib.metadata


def refuse_beside(package: str, *originals: str) -> None:
    """Raise ImportError if one of the distributions that own the name `package` is installed.

    pip lets two distributions write the same folder, which leaves a mixture of their files.
    """
    for original in originals:
        try:
            version = importlib.metadata.version(original)
        except importlib.metadata.PackageNotFoundError:
            continue
        raise ImportError(
            f"strewn's drop-in for {package} is installed beside the original ({original} "
            f"{version}), and the two overwrite each other's files. Keep one: for strewn, run "
            f"'pip uninstall {original}' and then install the drop-in again with --force-reinstall",
            name=package,
        )
