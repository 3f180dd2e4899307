"""Layers that treat each row alone: linear maps and nonlinearities."""

from typing import Any

import torch
from torch import nn

from strewn._sparse import functions as core
from strewn._sparse.modules import is_plain
from strewn.minkowski import functional
from strewn.minkowski.layer import MinkowskiModuleBase, check_width
from strewn.minkowski.tensor import Self

__all__ = [
    "MinkowskiAdaptiveLogSoftmaxWithLoss",
    "MinkowskiAlphaDropout",
    "MinkowskiCELU",
    "MinkowskiDropout",
    "MinkowskiELU",
    "MinkowskiGELU",
    "MinkowskiHardshrink",
    "MinkowskiHardsigmoid",
    "MinkowskiHardswish",
    "MinkowskiHardtanh",
    "MinkowskiLeakyReLU",
    "MinkowskiLinear",
    "MinkowskiLogSigmoid",
    "MinkowskiLogSoftmax",
    "MinkowskiNonlinearityBase",
    "MinkowskiPReLU",
    "MinkowskiRReLU",
    "MinkowskiReLU",
    "MinkowskiReLU6",
    "MinkowskiSELU",
    "MinkowskiSiLU",
    "MinkowskiSigmoid",
    "MinkowskiSinusoidal",
    "MinkowskiSoftmax",
    "MinkowskiSoftmin",
    "MinkowskiSoftplus",
    "MinkowskiSoftshrink",
    "MinkowskiSoftsign",
    "MinkowskiTanh",
    "MinkowskiTanhshrink",
    "MinkowskiThreshold",
]


class MinkowskiLinear(nn.Module):
    """A linear map of each row. Its parameters are those of `linear`, a `torch.nn.Linear`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    @torch.compiler.disable
    def forward(self, input: Self) -> Self:
        """Map a sparse tensor or field."""
        if not is_plain(self.linear, nn.Linear):
            return input._with_features(self.linear(input.F))
        check_width(self, input, self.linear.weight.shape[1])
        features = core.linear(*input._parts(), self.linear.weight, self.linear.bias)
        return input._with_features(features)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.linear.extra_repr()})"


class MinkowskiSinusoidal(MinkowskiModuleBase):
    """`coef * sin(features @ kernel + bias)`."""

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel = nn.Parameter(torch.rand(in_channel, out_channel))
        self.bias = nn.Parameter(torch.rand(1, out_channel))
        self.coef = nn.Parameter(torch.rand(1, out_channel))

    @torch.compiler.disable
    def forward(self, input: Self) -> Self:
        """Map a sparse tensor or field."""
        check_width(self, input, len(self.kernel))
        phases = core.convolve(*input._parts(), self.kernel[None], self.bias)
        return input._with_features(core.affine(phases.sin(), input._sites, self.coef, None))


class MinkowskiNonlinearityBase(MinkowskiModuleBase):
    """Applies `module`, an instance of the torch layer `MODULE`, to the features."""

    MODULE: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Self) -> Self:
        """Map a sparse tensor or field."""
        writes = getattr(self.module, "inplace", False)
        return input._with_features(self.module(input._writable() if writes else input.F))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.module.extra_repr()})"


class MinkowskiReLU(MinkowskiNonlinearityBase):
    """`torch.nn.ReLU` on the features, with the same arguments."""

    MODULE = nn.ReLU

    def forward(self, input: Self) -> Self:
        """Map a sparse tensor or field."""
        if not is_plain(self.module, nn.ReLU):
            return super().forward(input)
        return functional.relu(input, bool(self.module.inplace))


def _wrap(module: type[nn.Module]) -> type[MinkowskiNonlinearityBase]:
    summary = f"`torch.nn.{module.__name__}` on the features, with the same arguments."
    members = {"MODULE": module, "__doc__": summary, "__module__": __name__}
    return type(f"Minkowski{module.__name__}", (MinkowskiNonlinearityBase,), members)


MinkowskiAdaptiveLogSoftmaxWithLoss = _wrap(nn.AdaptiveLogSoftmaxWithLoss)
MinkowskiAlphaDropout = _wrap(nn.AlphaDropout)
MinkowskiCELU = _wrap(nn.CELU)
MinkowskiDropout = _wrap(nn.Dropout)
MinkowskiELU = _wrap(nn.ELU)
MinkowskiGELU = _wrap(nn.GELU)
MinkowskiHardshrink = _wrap(nn.Hardshrink)
MinkowskiHardsigmoid = _wrap(nn.Hardsigmoid)
MinkowskiHardswish = _wrap(nn.Hardswish)
MinkowskiHardtanh = _wrap(nn.Hardtanh)
MinkowskiLeakyReLU = _wrap(nn.LeakyReLU)
MinkowskiLogSigmoid = _wrap(nn.LogSigmoid)
MinkowskiLogSoftmax = _wrap(nn.LogSoftmax)
MinkowskiPReLU = _wrap(nn.PReLU)
MinkowskiRReLU = _wrap(nn.RReLU)
MinkowskiReLU6 = _wrap(nn.ReLU6)
MinkowskiSELU = _wrap(nn.SELU)
MinkowskiSiLU = _wrap(nn.SiLU)
MinkowskiSigmoid = _wrap(nn.Sigmoid)
MinkowskiSoftmax = _wrap(nn.Softmax)
MinkowskiSoftmin = _wrap(nn.Softmin)
MinkowskiSoftplus = _wrap(nn.Softplus)
MinkowskiSoftshrink = _wrap(nn.Softshrink)
MinkowskiSoftsign = _wrap(nn.Softsign)
MinkowskiTanh = _wrap(nn.Tanh)
MinkowskiTanhshrink = _wrap(nn.Tanhshrink)
MinkowskiThreshold = _wrap(nn.Threshold)
