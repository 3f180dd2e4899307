"""A table of a network's layers."""

from typing import Any

import torch
from torch import nn

from strewn.minkowski.tensor import Tensor


def summary(model: nn.Module, summary_input: Any) -> tuple[int, int]:
    """Run `model` once and print each layer's output shape and parameters.

    Returns the numbers of all and of trainable parameters. The model's state does not change.
    """
    lines = [f"{'layer':44}{'output shape':>20}{'parameters':>14}"]

    def record(layer: nn.Module, _: Any, output: Any) -> None:
        shape = list(output.shape) if isinstance(output, Tensor | torch.Tensor) else ""
        count = sum(parameter.numel() for parameter in layer.parameters())
        lines.append(f"{f'{type(layer).__name__}-{len(lines)}':44}{shape!s:>20}{count:>14,}")

    def layers(module: nn.Module) -> list[nn.Module]:
        children = list(module.children())
        is_wrapper = type(module).__module__.startswith("strewn.") and len(children) == 1
        if not children or (is_wrapper and not isinstance(module, nn.Sequential)):
            return [module]
        return [layer for child in children for layer in layers(child)]

    modes = {module: module.training for module in model.modules()}
    hooks = [layer.register_forward_hook(record) for layer in dict.fromkeys(layers(model))]
    try:
        with torch.no_grad():
            model.eval()(summary_input)
    finally:
        for hook in hooks:
            hook.remove()
        for module, mode in modes.items():
            module.training = mode
    total = sum(each.numel() for each in model.parameters())
    trainable = sum(each.numel() for each in model.parameters() if each.requires_grad)
    print(*lines, f"{total:,} parameters, {trainable:,} trainable", sep="\n")
    return total, trainable
