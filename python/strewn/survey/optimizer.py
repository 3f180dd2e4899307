"""The optimiser: Muon for convolution kernels, and AdamW for the rest."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

_KERNEL_RATE, _KERNEL_DECAY, _MOMENTUM = 0.02, 0.05, 0.9
_RATE, _DECAY = 0.01, 0.01
# The shares of the steps in which the learning rate rises, and falls.
_WARM_UP, _DECAY_SHARE = 0.05, 0.7
# Keller Jordan's coefficients, which take every singular value near 1 in five iterations.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: it rises, holds, and falls to zero."""
    return min((step + 1) / (_WARM_UP * steps), 1.0, (1 - step / steps) / _DECAY_SHARE)


def orthogonalized(matrices: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Some matrices of one width, each with its singular values near 1.

    A kernel has far more rows than columns, so the iteration runs on its small Gram matrix.
    """
    gram, (a, b, c) = torch.stack([each.T @ each for each in matrices]), _NEWTON_SCHULZ
    norms = gram.diagonal(dim1=1, dim2=2).sum(1).sqrt()[:, None, None] + 1e-12
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    gram, product, constant = gram / norms / norms, identity / norms, a * identity
    for _ in range(_ITERATIONS):
        factor = torch.baddbmm(constant.add(gram, alpha=b), gram, gram, alpha=c)
        product, gram = product.bmm(factor), factor.bmm(gram).bmm(factor)
    return [each @ own for each, own in zip(matrices, product, strict=True)]


class Optimizer:
    """Updates a network from its gradients."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = [each for each in network.parameters() if each.requires_grad]
        self.kernels = [each for each in self.parameters if each.ndim == 3]
        self.momenta = [torch.zeros_like(kernel) for kernel in self.kernels]
        others = [each for each in self.parameters if each.ndim != 3]
        self.adam = torch.optim.AdamW(
            [{"params": others}], _RATE, (0.9, 0.98), weight_decay=_DECAY, fused=True
        )

    @torch.no_grad()
    def step(self, share: float) -> None:
        """Move the weights at this share of the full learning rate, and clear the gradients."""
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.adam.param_groups[0]["lr"] = _RATE * share
        self.adam.step()
        by_width: dict[int, dict[nn.Parameter, torch.Tensor]] = {}
        for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
            if (gradient := kernel.grad) is not None:
                momentum.lerp_(gradient, 1 - _MOMENTUM)
                direction = gradient.lerp_(momentum, _MOMENTUM).flatten(0, 1)
                by_width.setdefault(kernel.shape[2], {})[kernel] = direction
        for directions in by_width.values():
            updates = orthogonalized(list(directions.values()))
            for kernel, update in zip(directions, updates, strict=True):
                kernel.mul_(1 - _KERNEL_RATE * share * _KERNEL_DECAY)
                kernel.sub_(update.view_as(kernel), alpha=_KERNEL_RATE * share)
        for parameter in self.parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": self.momenta, "adam": self.adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
