"""`torch.nn.functional` on the features of sparse tensors and fields."""

from collections.abc import Callable
from typing import Any

import torch

from strewn.minkowski.tensor import Self, Tensor


def _wrap_tensor(input: Self, F: torch.Tensor) -> Self:
    return input._with_features(F)


def _wrap(name: str, is_loss: bool = False) -> Callable[..., Any]:
    function = getattr(torch.nn.functional, name)

    def wrapper(input: Tensor, *args: Any, **kwargs: Any) -> Tensor | torch.Tensor:
        features = input._writable() if kwargs.get("inplace") else input.F
        result = function(features, *args, **kwargs)
        return result if is_loss else _wrap_tensor(input, result)

    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__doc__ = f"`torch.nn.functional.{name}` on the features of `input`."
    return wrapper


def relu(input: Self, inplace: bool = False) -> Self:
    """`torch.nn.functional.relu` on the features of `input`."""
    if torch.compiler.is_compiling():
        return _wrap_tensor(
            input, torch.nn.functional.relu(input._writable() if inplace else input.F, inplace)
        )
    return input._with_features((input._overwritten() if inplace else input._lazy()).relu(inplace))


alpha_dropout = _wrap("alpha_dropout")
batch_norm = _wrap("batch_norm")
celu = _wrap("celu")
dropout = _wrap("dropout")
elu = _wrap("elu")
gelu = _wrap("gelu")
glu = _wrap("glu")
gumbel_softmax = _wrap("gumbel_softmax")
hardshrink = _wrap("hardshrink")
hardsigmoid = _wrap("hardsigmoid")
hardswish = _wrap("hardswish")
hardtanh = _wrap("hardtanh")
leaky_relu = _wrap("leaky_relu")
linear = _wrap("linear")
log_softmax = _wrap("log_softmax")
logsigmoid = _wrap("logsigmoid")
normalize = _wrap("normalize")
prelu = _wrap("prelu")
relu6 = _wrap("relu6")
rrelu = _wrap("rrelu")
selu = _wrap("selu")
sigmoid = _wrap("sigmoid")
silu = _wrap("silu")
softmax = _wrap("softmax")
softmin = _wrap("softmin")
softplus = _wrap("softplus")
softshrink = _wrap("softshrink")
softsign = _wrap("softsign")
tanh = _wrap("tanh")
tanhshrink = _wrap("tanhshrink")
threshold = _wrap("threshold")

binary_cross_entropy = _wrap("binary_cross_entropy", is_loss=True)
binary_cross_entropy_with_logits = _wrap("binary_cross_entropy_with_logits", is_loss=True)
cross_entropy = _wrap("cross_entropy", is_loss=True)
hinge_embedding_loss = _wrap("hinge_embedding_loss", is_loss=True)
kl_div = _wrap("kl_div", is_loss=True)
l1_loss = _wrap("l1_loss", is_loss=True)
mse_loss = _wrap("mse_loss", is_loss=True)
multi_margin_loss = _wrap("multi_margin_loss", is_loss=True)
multilabel_margin_loss = _wrap("multilabel_margin_loss", is_loss=True)
multilabel_soft_margin_loss = _wrap("multilabel_soft_margin_loss", is_loss=True)
nll_loss = _wrap("nll_loss", is_loss=True)
poisson_nll_loss = _wrap("poisson_nll_loss", is_loss=True)
smooth_l1_loss = _wrap("smooth_l1_loss", is_loss=True)
soft_margin_loss = _wrap("soft_margin_loss", is_loss=True)
