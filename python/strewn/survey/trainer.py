"""A network in training, and all that a checkpoint must hold to go on exactly."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

import strewn.minkowski as me
from strewn import _native
from strewn._deploy.model import AIRBORNE
from strewn.backends.tensors import packed
from strewn.survey.batches import Batch
from strewn.survey.labelled import NOT_GROUND
from strewn.survey.optimizer import Optimizer, schedule
from strewn.survey.processes import Processes
from strewn.survey.scores import score
from strewn.survey.settings import Settings
from strewn.survey.validation import Piece

# Scores on a few areas swing by about this much, so only a larger lead shows better weights.
_NOISE = 0.02
# Of the usual learning rate. The ready model has more to forget.
_FINE_TUNING_RATE, _READY_RATE = 0.3, 0.15
# Batch statistics of a few crops differ from the running ones that labelling uses. So after this
# share of the steps, batch norm is frozen.
_FREEZE_NORMS_AFTER = 0.4


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass
class Record:
    """How a run has gone."""

    losses: list[float] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, torch.Tensor] = field(default_factory=dict)
    seconds: float = 0.0


class Trainer:
    """Takes steps, and scores the network on validation pieces."""

    def __init__(self, network: nn.Module, settings: Settings, processes: Processes) -> None:
        self.network, self.settings = network.to(processes.device).eval(), settings
        self.processes, self.optimizer, self.record = processes, Optimizer(network), Record()
        self._norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm1d)]
        self._frozen_from = 0 if settings.init else math.ceil(_FREEZE_NORMS_AFTER * settings.steps)
        for norm in self._norms:
            norm.momentum = min(max(20 / settings.steps, 0.02), 0.5)

    @property
    def step(self) -> int:
        """The steps taken."""
        return len(self.record.losses)

    def random(self, step: int) -> np.random.Generator:
        """A step's generator. It is seeded by the step, so a checkpoint need not hold it."""
        return np.random.default_rng([self.settings.seed, step, self.processes.rank])

    def field(self, features: np.ndarray, coordinates: np.ndarray) -> me.TensorField:
        return me.TensorField(self._tensor(features), self._tensor(coordinates))

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.processes.device)

    def share_weights(self) -> None:
        """Give all processes the first one's weights. They travel as CPU tensors, since a pickled
        CUDA tensor would load on the sender's card."""
        self.network.load_state_dict(self.processes.on_first(self._weights))

    def learn(self, batch: Batch, ground: int | None) -> None:
        """Take one step. Points labelled `NOT_GROUND` are kept from the class `ground`, if any."""
        if self.step == self._frozen_from:
            self.share_weights()
        if self.step == self._frozen_from or not self.network.training:
            self.network.train()
            for norm in self._norms:
                norm.train(self.step < self._frozen_from)
        with seeded(int(self.random(self.step).integers(2**63))):  # For a network with dropout.
            scores = self.network(self.field(batch.features, batch.coordinates)).F
        rows = packed(scores.to("cpu", torch.float32))
        exclusion = None if ground is None else (NOT_GROUND, ground)
        value, slopes = _native.training_loss(rows, batch.labels, batch.weights, exclusion)
        scores.backward(self._tensor(slopes).view_as(scores).to(scores.dtype))
        gradients = [each.grad for each in self.optimizer.parameters if each.grad is not None]
        self.processes.average([loss := scores.new_tensor(value), *gradients])
        if not math.isfinite(value := loss.item()):
            raise FloatingPointError(
                f"the loss is {value} at step {self.step + 1}: scale the features to about 1"
            )
        share = schedule(self.step, self.settings.steps)
        for name, _ in self.settings.init:
            share *= _READY_RATE if name == AIRBORNE else _FINE_TUNING_RATE
        self.optimizer.step(share)
        self.record.losses.append(value)

    @torch.no_grad()
    def predict(self, pieces: Sequence[Piece]) -> tuple[list[np.ndarray], dict[str, Any]]:
        """Each piece's classes, and the scores of them all."""
        fields = (self.field(p.features, np.insert(p.voxels, 0, 0, axis=1)) for p in pieces)
        guesses = [self.network.eval()(field).F.argmax(1).cpu().numpy() for field in fields]
        inside = np.concatenate([piece.inside for piece in pieces])
        truth = np.concatenate([piece.labels for piece in pieces])[inside]
        return guesses, score(truth, np.concatenate(guesses)[inside], list(self.settings.classes))

    def validate(self, pieces: Sequence[Piece]) -> float:
        """Score the weights, and keep them if they are the best so far."""
        scores, history = self.predict(pieces)[1], self.record.history
        if all(scores["miou"] > entry["miou"] for entry in history):
            self.record.best = self._weights()
        history.append({"step": self.step, "miou": scores["miou"], "iou": scores["iou"]})
        return scores["miou"]

    def choose(self) -> int:
        """Keep the last weights, unless earlier ones are clearly better, and return their step."""
        best = max(self.record.history, key=lambda entry: entry["miou"])
        if best["miou"] <= self.record.history[-1]["miou"] + _NOISE:
            return self.step
        self.network.load_state_dict(self.record.best)
        return best["step"]

    def _weights(self) -> dict[str, torch.Tensor]:
        return {key: t.to("cpu", copy=True) for key, t in self.network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "settings": vars(self.settings),
            "step": self.step,
            "network": self._weights(),
            "optimizer": self.optimizer.state_dict(),
            "record": vars(self.record),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            self.network.load_state_dict(state["network"])
        except RuntimeError:
            raise ValueError("cannot resume: the checkpoint is of another network") from None
        self.optimizer.load_state_dict(state["optimizer"])
        self.record = Record(**state["record"])
