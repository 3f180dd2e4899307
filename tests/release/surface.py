"""The public names with their parameters, and the command's flags."""

import enum
import importlib
import inspect
import re
import subprocess
import sys

NUMPY_MODULES = ["strewn", "strewn.features", "strewn.io", "strewn.strided"]
TORCH_MODULES = [
    "strewn.disco",
    "strewn.disco.convolution",
    "strewn.disco.filter_basis",
    "strewn.disco.quadrature",
    "strewn.minkowski",
    "strewn.minkowski.functional",
    "strewn.minkowski.modules.resnet_block",
    "strewn.minkowski.modules.senet_block",
    "strewn.minkowski.operations",
    "strewn.minkowski.utils",
    "strewn.models",
    "strewn.scatter",
    "strewn.scatter.testing",
    "strewn.scatter.utils",
]
# Documented, but in no `__all__`.
OTHER_NAMES = ["strewn:export", "strewn.backends:forced"]


def resolve(path):
    """What `module:name.member` names."""
    module, names = path.split(":")
    found = importlib.import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def parameters(value):
    """As they are written in a definition, without types. None for what is not called."""
    if not callable(value) or isinstance(value, enum.EnumMeta):
        return None
    try:
        signature = inspect.signature(value)
    except ValueError:
        return None
    written = []
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in written):
            written.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = re.sub(r" at 0x\w+", "", f"={each.default!r}") * (each.default is not each.empty)
        written.append(stars + each.name + default)
    return written


def accepts_every_call(new, old):
    """Whether parameters take all the calls that older ones took, with the same defaults."""

    def positional(words):
        end = next((i for i, word in enumerate(words) if word[0] == "*"), len(words))
        return [word.split("=")[0] for word in words[:end]]

    names = [word.split("=")[0] for word in new]
    is_in_order = positional(new)[: len(positional(old))] == positional(old)
    are_kept = all(word in (*new, *names, "*") for word in old)
    are_optional = all(word in old or "=" in word or word[0] == "*" for word in new)
    return is_in_order and are_kept and are_optional


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("strewn")


def _members(kind):
    if isinstance(kind, enum.EnumMeta):
        return list(kind.__members__)
    names = {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}
    is_operator = re.compile(r"__(i?(add|sub|mul|truediv|pow)|len|call)__").fullmatch
    return sorted(name for name in names if name[0] != "_" or is_operator(name))


def public_names():
    """The parameters of every public name. A class's members are listed under its first name."""
    paths = list(OTHER_NAMES)
    for name in NUMPY_MODULES + TORCH_MODULES:
        module = importlib.import_module(name)
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == name]
        listed = getattr(module, "__all__", [each for each in own if each[0] != "_"])
        paths += [f"{name}:{each}" for each in listed]
    classes = {resolve(path): path for path in paths[::-1] if inspect.isclass(resolve(path))}
    paths += [f"{path}.{name}" for kind, path in classes.items() for name in _members(kind)]
    return {path: parameters(resolve(path)) for path in sorted(paths)}


def flags(*subcommand):
    words = [sys.executable, "-m", "strewn", *subcommand, "--help"]
    text = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return sorted(set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*(?=[,\s])", text)))
