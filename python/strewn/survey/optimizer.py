"""The optimiser: Muon for convolution kernels, and AdamW for the rest."""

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


def orthogonalized(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values near 1.

    A kernel has far more rows than columns, so the iteration runs on its small Gram matrix.
    """
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, (a, b, c) = matrix.T @ matrix, _NEWTON_SCHULZ
    product = identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    for _ in range(_ITERATIONS):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        product, gram = product @ factor, factor @ gram @ factor
    return matrix @ product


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
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.param_groups[0]["lr"] = _RATE * share
        self.adam.step()
        for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
            if kernel.grad is not None:
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                update = orthogonalized(kernel.grad.lerp(momentum, _MOMENTUM).flatten(0, 1))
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
