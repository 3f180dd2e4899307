"""`torch.ops.torch_scatter`, which TorchScript models saved with the original call."""

from strewn import scatter
from strewn._torch import torch

CUDA_VERSION = -1
"""What the original reports when it has no compiled CUDA code."""

_LIBRARY = torch.library.Library("torch_scatter", "FRAGMENT")
_PARAMETERS = {
    "scatter_{}": "Tensor src, Tensor index, int dim, Tensor? out, int? dim_size",
    "segment_{}_coo": "Tensor src, Tensor index, Tensor? out, int? dim_size",
    "segment_{}_csr": "Tensor src, Tensor indptr, Tensor? out",
}


def _define(name: str, parameters: str) -> None:
    results = "(Tensor, Tensor)" if "_min" in name or "_max" in name else "Tensor"
    # As in the original, the schema does not say that `out` is written, so assume that anything is.
    _LIBRARY.define(f"{name}({parameters}) -> {results}", alias_analysis="CONSERVATIVE")
    _LIBRARY.impl(name, getattr(scatter, name), "CompositeImplicitAutograd")


for _pattern, _parameters in _PARAMETERS.items():
    for _reduction in ("sum", "mean", "min", "max"):
        _define(_pattern.format(_reduction), _parameters)
_define("scatter_mul", _PARAMETERS["scatter_{}"])
_define("gather_coo", "Tensor src, Tensor index, Tensor? out")
_define("gather_csr", "Tensor src, Tensor indptr, Tensor? out")
_LIBRARY.define("cuda_version() -> int")
_LIBRARY.impl("cuda_version", lambda: CUDA_VERSION, "CompositeImplicitAutograd")
