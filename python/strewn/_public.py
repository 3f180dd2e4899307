"""Gives classes the path that users import them by, so that pickles pin no internal module."""

from typing import Any


def publish(namespace: dict[str, Any]) -> None:
    """Make a package, given by its `globals()`, the module of each class in its `__all__`."""
    package = namespace["__name__"]
    for name in namespace["__all__"]:
        value = namespace[name]
        if isinstance(value, type) and value.__module__.startswith(f"{package}."):
            value.__module__ = package
