"""Starts a network from a saved model, for fine-tuning."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, takewhile
from typing import Any

import torch
from torch import nn

import strewn.minkowski as me
from strewn import _native
from strewn._deploy.model import Model
from strewn.survey.settings import PLANES, checked_features


class Initial:
    """The ready model, or one that an earlier run wrote."""

    def __init__(self, name: str, contents: bytes) -> None:
        self._refusal = ValueError(
            f"{name}: this is not the network that `strewn train` makes, so a run cannot start "
            "from it"
        )
        try:
            self.model = model = Model(_native.Model.from_bytes(contents))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if not (model.features and model.codes and model.voxel_size and model.unit):
            raise self._refusal
        self.name, self.contents, self.terrain = name, contents, _native.terrain_file(contents)
        self.features, self.classes = checked_features(model.features), model.codes
        self.voxel_size = model.voxel_size * model.unit[1]
        self._weights = {
            key: torch.from_numpy(values).view(shape)
            for key, (values, shape) in _native.read_weights(contents).items()
        }

    def planes(self) -> list[int]:
        """The channels of its levels, if it is a `PointUNet`."""
        names = chain(["stem.0.weight"], (f"downs.{level}.0.0.weight" for level in count()))
        kernels = (self._weights[name] for name in takewhile(self._weights.__contains__, names))
        return [kernel.shape[-1] for kernel in kernels] or PLANES

    @torch.no_grad()
    def fill(self, network: nn.Module, classes: Mapping[str, Sequence[int]]) -> None:
        """Give each layer the weights that were saved under its name.

        The first layer gives further features no weight yet. The last gives the scores: a class
        that is new, by name and by first code, keeps its fresh weights there.
        """
        unused = dict(self._weights)
        parameters = list(_parameters(network))
        for layer, field, target in parameters:
            # A wrapper such as MinkowskiLinear saves its inner layer under its own name.
            name = f"{layer}.{field}"
            name = name if name in unused else f"{layer.rpartition('.')[0]}.{field}"
            saved = unused.pop(name, None)
            if saved is not None and target is parameters[0][2] and saved.ndim == 2:
                saved = nn.functional.pad(saved, (0, 0, 0, len(target) - len(saved)))
            if saved is not None and layer == parameters[-1][0]:
                saved = self._for_classes(saved, target, classes)
            if saved is None or saved.shape != target.shape:
                raise self._refusal
            target.copy_(saved)
        if unused:
            raise self._refusal
        for module in network.modules():
            if isinstance(module, nn.BatchNorm1d) and module.running_var is not None:
                module.running_var.fill_(1 - module.eps)

    def _for_classes(
        self, saved: torch.Tensor, fresh: torch.Tensor, classes: Mapping[str, Sequence[int]]
    ) -> torch.Tensor:
        if saved.shape[:-1] != fresh.shape[:-1]:
            raise self._refusal
        by_name = {name: column for column, name in enumerate(self.classes)}
        by_code = {codes[0]: column for column, codes in enumerate(self.classes.values())}
        columns = fresh.clone()
        for column, (name, codes) in enumerate(classes.items()):
            if (known := by_name.get(name, by_code.get(codes[0]))) is not None:
                columns[..., column] = saved[..., known]
        return columns


def _parameters(network: nn.Module) -> Iterator[tuple[str, str, torch.Tensor]]:
    """Each parameter with its layer and field, named and laid out as in a saved model."""
    for layer, module in network.named_modules():
        if isinstance(module, nn.BatchNorm1d):
            yield layer, "scale", module.weight
            yield layer, "shift", module.bias
        elif isinstance(
            module, nn.Linear | me.MinkowskiConvolution | me.MinkowskiConvolutionTranspose
        ):
            yield (
                layer,
                "weight",
                module.weight.T if isinstance(module, nn.Linear) else module.kernel,
            )
            if module.bias is not None:
                yield layer, "bias", module.bias.view(-1)


@torch.no_grad()
def restore_statistics(network: nn.Module, field: me.TensorField) -> None:
    """Give the norms of a filled network this input's statistics, and change no score.

    A saved model keeps only each norm's scale and shift, from which training could not go on.
    """

    def measure(norm: nn.Module, inputs: tuple[Any, ...]) -> None:
        bn: Any = norm.bn
        variance, mean = torch.var_mean(inputs[0].F, 0, correction=0)
        bn.bias += bn.weight * mean
        bn.weight *= (variance + bn.eps).sqrt()
        bn.running_mean.copy_(mean)
        bn.running_var.copy_(variance)

    norms = [each for each in network.modules() if isinstance(each, me.MinkowskiBatchNorm)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    network.eval()(field)
    for hook in hooks:
        hook.remove()
