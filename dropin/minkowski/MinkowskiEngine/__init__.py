"""`strewn.minkowski` under MinkowskiEngine's name and submodule paths."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

import MinkowskiEngineBackend  # noqa: F401 (refuses to load beside the original)

import strewn.minkowski
from strewn.minkowski import *  # noqa: F403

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


def _topic_module(topic: str) -> ModuleType:
    """strewn's module of this name, or else one with every name: a superset of the original's."""
    own = getattr(strewn.minkowski, topic, None)
    if isinstance(own, ModuleType):
        return own
    module = module_from_spec(ModuleSpec(f"{__name__}.{topic}", None))
    for name, value in vars(strewn.minkowski).items():
        if not name.startswith("_") and not isinstance(value, ModuleType):
            setattr(module, name, value)
    return module


def _register_paths() -> None:
    # A path that is already in `sys.modules` is never set on its package, so importing the module
    # MinkowskiConvolution does not replace the class of that name.
    for topic in _TOPICS:
        module = sys.modules[f"{__name__}.{topic}"] = _topic_module(topic)
        globals().setdefault(topic, module)
    for name, module in list(sys.modules.items()):
        if name.startswith(("strewn.minkowski.utils", "strewn.minkowski.modules")):
            sys.modules[name.replace("strewn.minkowski", __name__)] = module


class _BareNames(MetaPathFinder, Loader):
    """The original appends its folder to `sys.path`, so programs import its modules by bare name.

    As there, a program's own modules come first.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_ours = path is None and f"{__name__}.{name}" in sys.modules
        return ModuleSpec(name, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(vars(sys.modules[f"{__name__}.{module.__name__}"]) | vars(module))


_register_paths()
sys.meta_path.append(_BareNames())
