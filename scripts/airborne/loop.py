"""Training that can be stopped and resumed."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

import strewn.minkowski as me
from strewn.models import PointUNet
from strewn.survey.checkpoint import write_whole
from strewn.survey.optimizer import Optimizer, schedule

# After this share of the steps the norms keep their statistics, as they must in labelling. A step's
# few scenes differ so much that their own statistics mislead.
_MEASURING = 0.3
# Of `strewn train`'s learning rate: these runs are longer, and their scenes differ more.
_RATE = 0.4
_REPORT_STEPS = 100


class Lessons(Protocol):
    """A network, and what it learns from."""

    network: PointUNet

    def loss(self, step: int) -> torch.Tensor: ...

    def validate(self) -> str: ...


def field(features: Sequence[np.ndarray], coordinates: Sequence[np.ndarray]) -> me.TensorField:
    """One batch of several clouds, whose coordinates are in voxels."""
    batched = me.utils.batched_coordinates(coordinates, dtype=torch.float32)
    return me.TensorField(torch.from_numpy(np.concatenate(features)), batched)


def trained(network: PointUNet, checkpoint: Path) -> PointUNet:
    network.load_state_dict(torch.load(checkpoint, weights_only=True)["network"])
    return network.eval()


def fit(lessons: Lessons, until: int, steps: int, checkpoint: Path) -> None:
    """Of a run of `steps`, take those before `until` that the checkpoint lacks."""
    network = lessons.network
    optimizer, first = Optimizer(network), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["step"]
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm1d)]
    losses, start = [], time.process_time()
    for step in range(first, until):
        network.train()
        for norm in norms:
            norm.momentum = 0.01
            norm.train(step < _MEASURING * steps)
        value = lessons.loss(step)
        value.backward()
        optimizer.step(_RATE * schedule(step, steps))
        losses.append(value.item())
        done = step + 1
        if done % _REPORT_STEPS and done < until:
            continue
        contents = io.BytesIO()
        state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": done}
        torch.save(state, contents)
        write_whole(checkpoint, contents.getvalue())
        line = f"{checkpoint.stem} {done}/{steps}, loss {np.mean(losses[-_REPORT_STEPS:]):.4f}"
        line += f", {(time.process_time() - start) / 60:.1f} CPU minutes"
        if done == until:
            network.eval()
            line += "; " + lessons.validate()
        print(line, flush=True)
