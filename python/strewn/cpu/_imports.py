"""Import hooks: torch is patched once it has loaded, and projects get their compiled modules."""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

# Each with its stand-in in `strewn._extensions`, or None if it need only be imported.
_COMPILED = {
    "pcdet.ops.bev_pool.bev_pool_ext": None,
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": None,
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": "iou3d_nms",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": "pointnet2_batch",
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": "pointnet2_stack",
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": "roiaware_pool3d",
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": None,
    "pcdet.version": "pcdet_version",
    "pointnet2._ext": "pointnet2",
    "pointnet2_batch_cuda": "pointnet2_batch",
}
# This one exists, but needs Numba's CUDA.
_REPLACED = {"pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou": "rotate_iou"}


@functools.cache
def start() -> None:
    """Add the hooks. Torch is left for the program to import, after it has set its variables."""
    sys.meta_path.insert(0, _StandIns(_REPLACED))
    sys.meta_path.append(_StandIns(_COMPILED))
    if "torch" in sys.modules:
        _patch_torch()
    else:
        sys.meta_path.insert(0, _AfterTorch())


@functools.cache
def _patch_torch() -> None:
    from strewn.cpu import _cuda, _devices, _distributed, _kernels

    for part in (_devices, _cuda, _distributed, _kernels):
        part.patch()


class _AfterTorch:
    """Finds torch as the other finders do, and patches it when it has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "torch":
            return None
        found = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, found), None)
        if spec is not None:
            run = spec.loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                _patch_torch()

            spec.loader.exec_module = run_and_patch
        return spec


class _StandIns:
    """Finds and loads the modules in a table."""

    def __init__(self, table: Mapping[str, str | None]) -> None:
        self._table = table

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._table else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if stand_in := self._table[module.__name__]:
            source = importlib.import_module(f"strewn._extensions.{stand_in}")
            vars(module).update({name: getattr(source, name) for name in source.__all__})
        vars(module)["__getattr__"] = functools.partial(_absent, module.__name__)


def _absent(module: str, name: str) -> Callable[..., NoReturn]:
    """A function that projects may import, but not call."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"strewn has no stand-in for {module}.{name}, which needs CUDA")

    return refuse
