"""pointnet2_ops, on `strewn.points`."""

# ruff: noqa: E402
try:
    from strewn._dropin import refuse_beside
except ModuleNotFoundError as error:
    raise ImportError("this drop-in needs strewn: run 'pip install .' in its source") from error

refuse_beside("pointnet2_ops", "pointnet2_ops")

from . import pointnet2_modules, pointnet2_utils

__all__ = ["__version__", "pointnet2_modules", "pointnet2_utils"]
__version__ = "3.0.0"
