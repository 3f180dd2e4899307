"""Generated weights, and gradients for them."""

import torch

from release.arrays import normal


def filled(module):
    """The module with weights and statistics that are the same under every version of torch."""
    with torch.no_grad():
        for seed, (name, tensor) in enumerate(sorted(module.state_dict().items())):
            if tensor.is_floating_point():
                values = torch.from_numpy(normal(seed, *tensor.shape))
                fan = tensor.numel() / tensor.shape[-1]
                tensor.copy_(values.abs() + 0.5 if "_var" in name else values / fan**0.5)
    return module


def leaf(array):
    return torch.from_numpy(array).requires_grad_()


def with_gradients(output, module=None, **inputs):
    """An output, and the gradients of a sum that weighs each of its values differently."""
    inputs |= dict(module.named_parameters()) if module is not None else {}
    weights = torch.from_numpy(normal(99, *output.shape))
    gradients = torch.autograd.grad(output, list(inputs.values()), weights)
    return {"output": output, "gradients": dict(zip(inputs, gradients, strict=True))}
