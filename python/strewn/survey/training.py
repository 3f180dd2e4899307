"""From labelled files to a model, its scores and its report."""

from strewn._torch import torch  # isort: skip

import contextlib
import hashlib
import json
import os
import sys
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import strewn
from strewn import _native, io
from strewn._deploy.model import AIRBORNE, Model
from strewn.backends import precision
from strewn.features import Feature
from strewn.models import PointUNet
from strewn.survey import checkpoint, recipe, report, validation
from strewn.survey.batches import Batch, Batches
from strewn.survey.initial import Initial, restore_statistics
from strewn.survey.labelled import Labelled
from strewn.survey.processes import joined
from strewn.survey.replay import Replay
from strewn.survey.settings import (
    LABELS,
    PLANES,
    READY_STEPS,
    STEPS,
    VOXEL_SIZE,
    Classes,
    Settings,
    StrPath,
    attributes_read,
    checked_classes,
    checked_features,
    fingerprints,
)
from strewn.survey.threads import made_ahead, own_threads
from strewn.survey.trainer import Trainer, seeded

_AFRESH = "none"
_VALIDATIONS, _FEWEST_STEPS_BETWEEN = 10, 10
_CHECKPOINT_SECONDS = 10.0
_LOSS_POINTS = 100
_EXAMPLE_POINTS = 5000


def train(
    inputs: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    classes: Classes | None = None,
    attribute: str | None = None,
    validate: StrPath | Sequence[StrPath] = (),
    steps: int | None = None,
    voxel_size: float | None = None,
    features: Sequence[Feature | str] | None = None,
    seed: int | None = None,
    units: str | None = None,
    ignore_class: Sequence[int] | None = None,
    init: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | torch.device = "cpu",
    network: torch.nn.Module | None = None,
    allow_empty: bool = False,
    quiet: bool = False,
    **read: Any,
) -> dict[str, Any] | None:
    """Train on classified files, as `strewn train` does, and return what `metrics.json` holds.

    `inputs` and `validate` are files, folders or "@list.txt". The folder `output` gets
    `model.safetensors`, `metrics.json`, `report.html`, and what `resume` needs. Under torchrun the
    first process writes them, and the others return None.

    - `classes`: each name with its codes, of which the first is written;
    - `attribute`: the attribute that holds the true classes, if not "classification";
    - `validate`: files to score on. Without any, areas of the inputs are set aside;
    - `steps`, `voxel_size` (in metres), `features`, `seed`: what is left out comes from the
      checkpoint that is resumed, then from `init`, and then from the default recipe;
    - `units`: those of the files, whatever they state, such as "foot";
    - `ignore_class`: codes whose points are hidden from the network;
    - `init`: what to start from: "airborne", an earlier run's model, or "none". It is "airborne"
      unless `features` or `network` is given;
    - `resume`: go on from the checkpoint, if there is one. `overwrite`: replace an earlier run;
    - `network`: your own in place of `PointUNet`, from a `TensorField` of the features to one of
      scores. It is left with the chosen weights;
    - `allow_empty`: only warn of a class with no points;
    - the options of `strewn.io.read`, for files that are ambiguous.

    Raises OSError or ValueError, before it trains or writes, if the arguments or files are unfit.
    """
    folder = Path(output)
    with joined(device) as processes, contextlib.ExitStack() as stack:
        state = processes.on_first(lambda: checkpoint.open_run(folder, resume, overwrite))
        if init is None and not state:
            init = AIRBORNE if features is None and network is None else _AFRESH
        initial = _initial(init, state, folder)
        given: dict[str, Any] = {
            "classes": classes,
            "attribute": attribute,
            "steps": steps,
            "voxel_size": voxel_size,
            "seed": seed,
        }
        given |= {
            "features": features,
            "units": units,
            "ignore_class": ignore_class,
            "planes": None,
            "covers_classes": None,
            "read": io._reading(**read) if read else None,
        }
        chosen = _chosen(given, state, initial)
        # Each process hashes the files, since waiting for the first could outlast a collective.
        files = _files(inputs, validate)
        files["init"] = (
            [(initial.name, hashlib.sha256(initial.contents).hexdigest())] if initial else []
        )
        if state and init is None and not initial:
            files["init"] = state["settings"]["init"]
        settings = Settings(**chosen, **files, processes=processes.count)
        if state and (difference := settings.difference(state["settings"])):
            raise ValueError(f"cannot resume the run in {folder}: {difference}")

        run = _Run(folder, settings, initial, allow_empty, quiet or processes.rank > 0)
        if network is None:
            stack.enter_context(own_threads())
            stack.enter_context(precision.lowered())
            with seeded(settings.seed):
                network = PointUNet(len(run.features), len(settings.classes), settings.planes)
        trainer = Trainer(network, settings, processes)
        if initial and not state:
            initial.fill(network, settings.classes)
            restore_statistics(network, trainer.field(*run.draw(trainer.random(0))[:2]))
        if state:
            trainer.load_state_dict(state)
        else:
            trainer.share_weights()
        run.fit(trainer)
        return run.finish(trainer) if processes.rank == 0 else None


def _initial(init: StrPath | None, state: Mapping[str, Any] | None, folder: Path) -> Initial | None:
    """The model that is named, or else the one that the checkpoint started from."""
    if init is not None:
        return None if init == _AFRESH else Initial(os.fspath(init), _native.read_model(init))
    # Format 1 read the model to start from only for its weights.
    if not state or not state["settings"]["init"] or not state["settings"]["covers_classes"]:
        return None
    name, copy = state["settings"]["init"][0][0], folder / checkpoint.START
    return Initial(name, copy.read_bytes() if copy.exists() else _native.read_model(name))


def _chosen(
    given: Mapping[str, Any], state: Mapping[str, Any] | None, initial: Initial | None
) -> dict[str, Any]:
    """The settings that were given, and for the others a checkpoint's, a model's or the default."""
    chosen: dict[str, Any] = dict.fromkeys(given)
    chosen |= {
        "steps": STEPS,
        "voxel_size": VOXEL_SIZE,
        "seed": 0,
        "read": {},
        "ignore_class": [],
        "planes": PLANES,
        "covers_classes": True,
        "attribute": LABELS,
    }
    if initial:
        chosen |= {"voxel_size": initial.voxel_size, "planes": initial.planes()}
        own = {"classes": initial.classes, "features": initial.features}
        chosen |= {"steps": READY_STEPS} if initial.name == AIRBORNE else own
    if state:
        chosen = {key: state["settings"][key] for key in given}
    chosen |= {key: value for key, value in given.items() if value is not None}
    if chosen["classes"] is None:
        raise ValueError("no classes were given, such as --classes ground=2 building=6")
    chosen["classes"] = checked_classes(chosen["classes"])
    if chosen["features"] is not None:
        chosen["features"] = checked_features(chosen["features"])
        if initial and chosen["features"][: len(initial.features)] != initial.features:
            listed = " ".join(initial.features)
            raise ValueError(f"the model to start from has other features: {listed}")
    return chosen


def _files(
    inputs: StrPath | Sequence[StrPath], validate: StrPath | Sequence[StrPath]
) -> dict[str, Any]:
    """The distinct files. One that is given for validation is never trained on."""

    def distinct(given: StrPath | Sequence[StrPath]) -> dict[str, str]:
        named = [given] if isinstance(given, str | os.PathLike) else list(given)
        names: dict[str, str] = {}
        files, passed_over = _native.find_inputs(named)
        io._warn(passed_over)
        for name, digest in fingerprints(files):
            names.setdefault(digest, name)
        return names

    trained, scored = distinct(inputs), distinct(validate) if validate else {}
    if trained.keys() <= scored.keys():
        raise ValueError("every input is also given for validation, so none is left to train on")
    return {
        "inputs": [(name, digest) for digest, name in trained.items() if digest not in scored],
        "validate": [(name, digest) for digest, name in scored.items()],
    }


class _Run:
    """The data of a run, once it is known to be fit, and the files that the run writes."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        initial: Initial | None,
        allow_empty: bool,
        quiet: bool,
    ) -> None:
        self.initial, self.terrain = initial, initial.terrain if initial else None
        self.folder, self.settings, self.quiet = folder, settings, quiet
        size, given = settings.voxel_size, settings.features
        wanted = attributes_read(given) if given else recipe.ATTRIBUTES
        self.data = data = self._read(settings.inputs, wanted)
        data.check_classes("the inputs", allow_empty)
        inherited = initial.features if initial else []
        samples = recipe.draw_samples(data, size)
        self.features = given or recipe.default_features(data, samples, inherited)
        settings.features = self.features
        data.check_features(self.features)
        self.ranges = np.array(recipe.feature_ranges(samples, self.features))
        self.density_range = data.density_range()
        self.ground, self.replay = None, None
        if initial and initial.terrain:
            if recipe.lies_on_terrain(data, samples):
                self.ground = settings.ground_class()
                if Replay.suits(self.features):
                    self.replay = Replay(data, settings, initial.terrain)
            self._inherit_ranges(initial.model)

        self.warnings = data.warnings + recipe.intensity_warnings(data, self.features)
        self.pieces: list[validation.Piece] = []
        sources = []
        uncovered = list(settings.classes)
        if settings.validate:
            scored = self._read(settings.validate, wanted)
            sources.append(self._validate_on(scored))
            uncovered = [name for name, count in scored.class_counts().items() if not count]
        aside = validation.Areas() if settings.validate else validation.choose_areas(data, size)
        if settings.covers_classes:
            aside = validation.cover_classes(data, aside, uncovered, size)
        if aside:
            self.pieces += validation.cut_pieces(data, aside, self.features, size)
            sources.append(f"{aside} set aside from the inputs")
        if not self.pieces:
            raise ValueError("no labelled point with finite features is left for validation")
        self.batches = Batches(data, aside, self.features, size)
        self.scored_on = " and ".join(sources)
        self.aside = aside.boxes.tolist()

    def _inherit_ranges(self, model: Model) -> None:
        """Add what the initial model had seen. Only simulated scenes keep up its densities."""
        if model.ranges:
            known = self.ranges[: len(model.ranges)]
            known[:] = np.sort(np.hstack([known, model.ranges]))[:, [0, -1]]
        if self.replay and model.density_range:
            densities = [*self.density_range, *model.density_range]
            self.density_range = min(densities), max(densities)

    def draw(self, random: np.random.Generator) -> Batch:
        batch = self.batches.draw(random)
        return batch.joined(self.replay.draw(random)) if self.replay else batch

    def _validate_on(self, scored: Labelled) -> str:
        """Cut the validation files into pieces, and say which."""
        size = self.settings.voxel_size
        if not len(scored.anchors.codes):
            scored.check_classes("the validation files", allow_empty=False)
        scored.check_features(self.features)
        self.warnings += scored.warnings
        if validation.is_small(scored):
            self.pieces += validation.whole_files(scored, self.features, size)
            return "the validation files"
        areas = validation.choose_areas(scored, size)
        areas = validation.cover_classes(scored, areas, scored.classes, size)
        self.pieces += validation.cut_pieces(scored, areas, self.features, size)
        return f"{areas} of the validation files"

    def _bar(self, items: Iterable[Any], **options: Any) -> tqdm:
        """Only a terminal shows it."""
        return tqdm(items, leave=False, disable=self.quiet or None, **options)

    def _say(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(line, file=sys.stderr)

    def _read(self, files: list[tuple[str, str]], attributes: Sequence[str]) -> Labelled:
        with self._bar([name for name, _ in files], desc="reading", unit="file") as names:
            return Labelled(names, attributes, self.settings, self.terrain)

    def fit(self, trainer: Trainer) -> None:
        """Take the remaining steps."""
        steps, record = self.settings.steps, trainer.record
        is_first = trainer.processes.rank == 0
        between = max(-(-steps // _VALIDATIONS), _FEWEST_STEPS_BETWEEN)
        if is_first:
            for text in self.warnings:
                warnings.warn(text, stacklevel=3)
            if self.settings.init and not record.history:
                trainer.validate(self.pieces)
            checkpoint.save_start(self.folder, self.initial.contents if self.initial else None)
            checkpoint.save_checkpoint(self.folder, trainer.state_dict())
        start = f"resuming at step {trainer.step}" if trainer.step else "training"
        points = sum(self.data.class_counts().values())
        self._say(f"{start} on {points:,} labelled points; validating on {self.scored_on}")
        saved, origin = record.seconds, time.monotonic() - record.seconds
        remaining = range(trainer.step, steps)
        with (
            made_ahead(lambda step: self.draw(trainer.random(step)), remaining) as batches,
            self._bar(batches, initial=trainer.step, total=steps) as bar,
        ):
            for batch in bar:
                trainer.learn(batch, self.ground)
                record.seconds = time.monotonic() - origin
                loss = f"loss {np.mean(record.losses[-20:]):.3f}"
                bar.set_postfix_str(loss, refresh=False)
                is_due = trainer.step % between == 0 or trainer.step == steps
                if is_first and is_due:
                    miou = trainer.validate(self.pieces)
                    self._say(
                        f"step {trainer.step}/{steps}, {loss}, validation mean IoU {miou:.3f}"
                    )
                if is_first and (is_due or record.seconds - saved > _CHECKPOINT_SECONDS):
                    checkpoint.save_checkpoint(self.folder, trainer.state_dict())
                    saved = record.seconds

    def finish(self, trainer: Trainer) -> dict[str, Any]:
        """Write the model, the metrics and the report."""
        settings, record, chosen_step = self.settings, trainer.record, trainer.choose()
        guesses, scores = trainer.predict(self.pieces)
        example = self.batches.draw(np.random.default_rng(0))
        strewn.export(
            trainer.network,
            trainer.field(*(rows[:_EXAMPLE_POINTS] for rows in example[:2])),
            self.folder / checkpoint.MODEL,
            voxel_size=settings.voxel_size,
            features=self.features,
            classes=settings.classes,
            unit="metre",
            density=self.data.density(),
            density_range=self.density_range,
            ranges=self.ranges,
            terrain=self.terrain,
        )
        runs = np.array_split(np.arange(settings.steps), min(settings.steps, _LOSS_POINTS))
        losses = np.array(record.losses)
        metrics = {
            **scores,
            "validation": self.scored_on,
            "chosen_step": chosen_step,
            "train_seconds": record.seconds,
            **vars(settings),
            "classes": list(settings.classes),
            "codes": settings.classes,
            **{
                k: [name for name, _ in getattr(settings, k)]
                for k in ("inputs", "validate", "init")
            },
            "set_aside": self.aside,
            "input_points": self.data.class_counts(),
            "density": self.data.density(),
            "warnings": self.warnings,
            "history": record.history,
            "loss": [[int(run[-1]) + 1, float(losses[run].mean())] for run in runs],
        }
        page = report.render(self.folder.resolve().name, metrics, self.pieces, guesses)
        checkpoint.write_whole(self.folder / checkpoint.REPORT, page)
        text = json.dumps(metrics, indent=2) + "\n"
        checkpoint.write_whole(self.folder / checkpoint.METRICS, text.encode())
        return metrics
