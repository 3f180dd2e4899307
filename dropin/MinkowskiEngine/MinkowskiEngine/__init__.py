"""`strewn.minkowski` under MinkowskiEngine's name and submodule paths."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

import MinkowskiEngineBackend  # noqa: F401 (refuses to load beside the original)

import strewn.minkowski
from MinkowskiEngine import _internals
from strewn.minkowski import *  # noqa: F403

__all__ = strewn.minkowski.__all__
__version__ = "0.5.4"

_TOPICS = (
    "MinkowskiBroadcast",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiCommon",
    "MinkowskiConvolution",
    "MinkowskiCoordinateManager",
    "MinkowskiFunctional",
    "MinkowskiInterpolation",
    "MinkowskiKernelGenerator",
    "MinkowskiNetwork",
    "MinkowskiNonlinearity",
    "MinkowskiNormalization",
    "MinkowskiOps",
    "MinkowskiPooling",
    "MinkowskiPruning",
    "MinkowskiSparseTensor",
    "MinkowskiTensor",
    "MinkowskiTensorField",
    "MinkowskiUnion",
    "diagnostics",
    "sparse_matrix_functions",
)


def _defined_in(module: ModuleType) -> dict[str, object]:
    """A module's names, without the modules that it imports."""
    members = vars(module).items()
    return {k: v for k, v in members if not k.startswith("__") and not isinstance(v, ModuleType)}


def _topic_module(topic: str) -> ModuleType:
    """A module with every name, and so with all that the original's defines or imports."""
    members = _defined_in(strewn.minkowski) | _defined_in(_internals)
    if topic == "MinkowskiFunctional":
        members |= _defined_in(strewn.minkowski.MinkowskiFunctional)
    module = module_from_spec(ModuleSpec(f"{__name__}.{topic}", None))
    # `import *` must not replace the builtin or torch's class, as the original's does not.
    starred = [name for name in members if name[0] != "_" and name not in ("sum", "Tensor")]
    vars(module).update(members, __all__=starred)
    return module


def _register_paths() -> None:
    # A path that is already in `sys.modules` is never set on its package, so importing the module
    # MinkowskiConvolution does not replace the class of that name.
    for topic in _TOPICS:
        module = sys.modules[f"{__name__}.{topic}"] = _topic_module(topic)
        if not isinstance(globals().get(topic), type):
            globals()[topic] = module
    for name, module in list(sys.modules.items()):
        if name.startswith(("strewn.minkowski.utils", "strewn.minkowski.modules")):
            sys.modules[name.replace("strewn.minkowski", __name__)] = module


class _BareNames(MetaPathFinder, Loader):
    """The original appends its folder to `sys.path`, so programs import its modules by bare name.

    As there, a program's own modules come first.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_ours = path is None and name[0] != "_" and f"{__name__}.{name}" in sys.modules
        return ModuleSpec(name, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(vars(sys.modules[f"{__name__}.{module.__name__}"]) | vars(module))


_register_paths()
sys.meta_path.append(_BareNames())
