"""A package's public names, and paths for its classes with which pickles pin no internal module."""

from typing import Any


def gathered(namespace: dict[str, Any]) -> list[str]:
    """The public names that a package, given by its `globals()`, took from its own modules."""
    package = namespace["__name__"]
    homes = {name: getattr(value, "__module__", "") for name, value in namespace.items()}
    return [name for name in homes if name[0] != "_" and homes[name].startswith(package)]


def publish(namespace: dict[str, Any]) -> None:
    """Make a package, given by its `globals()`, the module of each class in its `__all__`."""
    package = namespace["__name__"]
    for name in namespace["__all__"]:
        value = namespace[name]
        if isinstance(value, type) and value.__module__.startswith(f"{package}."):
            value.__module__ = package
