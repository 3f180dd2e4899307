"""Starts a network from a saved model, for fine-tuning."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import strewn
import strewn.minkowski as me
from strewn.survey.settings import StrPath

_LAYERS: dict[str, type | tuple[type, ...]] = {
    "linear": nn.Linear,
    "convolution": (me.MinkowskiConvolution, me.MinkowskiConvolutionTranspose),
    "affine": nn.BatchNorm1d,
}
_FIELDS = ("weight", "bias", "scale", "shift")


class Initial:
    """A model that an earlier run wrote."""

    def __init__(self, path: StrPath) -> None:
        self._refusal = ValueError(
            f"{path}: this is not the network that `strewn train` makes, so a run cannot start "
            "from it"
        )
        model = strewn.load(path)
        if not (model.features and model.codes and model.voxel_size and model.unit):
            raise self._refusal
        self.features, self.classes = model.features, model.codes
        self.voxel_size = model.voxel_size * model.unit[1]
        self._layers = _saved_layers(Path(path).read_bytes())

    @torch.no_grad()
    def fill(self, network: nn.Module, classes: Mapping[str, Sequence[int]]) -> None:
        """Make a network, whose layers are declared in the order in which they run, compute the
        saved one's scores. A class that is new, by name and by first code, keeps its fresh ones."""
        ours = [
            (op, module)
            for module in network.modules()
            for op, kind in _LAYERS.items()
            if isinstance(module, kind)
        ]
        if [op for op, _ in ours] != [op for op, _ in self._layers]:
            raise self._refusal
        for (op, module), (_, saved) in zip(ours, self._layers, strict=True):
            targets = _targets(op, module)
            if module is ours[-1][1] and saved.keys() == targets.keys():
                saved = {key: self._for_classes(saved[key], targets[key], classes) for key in saved}
            if {k: v.shape for k, v in saved.items()} != {k: v.shape for k, v in targets.items()}:
                raise self._refusal
            for key, target in targets.items():
                target.copy_(saved[key])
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


def _targets(op: str, module: Any) -> dict[str, torch.Tensor]:
    """A layer's parameters, named and laid out as in a saved model."""
    if op == "affine":
        return {"scale": module.weight, "shift": module.bias}
    weight = module.weight.T if op == "linear" else module.kernel
    return {"weight": weight} | ({} if module.bias is None else {"bias": module.bias.view(-1)})


def _saved_layers(contents: bytes) -> list[tuple[str, dict[str, torch.Tensor]]]:
    """The layers with weights, of a file that the runtime has accepted."""
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])

    def tensor(name: str) -> torch.Tensor:
        begin, end = header[name]["data_offsets"]
        values = np.frombuffer(contents[start + begin : start + end], "<f4").astype(np.float32)
        return torch.from_numpy(values).view(header[name]["shape"])

    return [
        (node["op"], {key: tensor(node[key]) for key in _FIELDS if node.get(key)})
        for node in json.loads(header["__metadata__"]["graph"])["nodes"]
        if node["op"] in _LAYERS
    ]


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
