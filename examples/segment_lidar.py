"""Train a sparse U-Net to label LiDAR points, and score it on a file that it has not seen.

With no files it runs on a generated town. Under torchrun, each process trains on its own tiles.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import nn
from tqdm import trange

import strewn
import strewn.minkowski as me
from generated_town import generate_town
from strewn import features, io
from strewn.models import MinkUNet

UNLABELLED = -1
MOST_POINTS_PER_STEP = 120_000
CLASSES = ["ground=2", "vegetation=3,4,5", "building=6"]
FEATURES = [
    "height:15:0.1",
    "height:2:0.3",
    "return_number:0.5",
    "number_of_returns:0.5",
    "constant",
]
COLOURS = ["#c8b68e", "#3f8f4a", "#d1495b", "#3d7ea6", "#8e6bb3", "#edae49", "#5bc0be", "#774936"]


@dataclass
class Tile:
    voxels: np.ndarray  # each point's position, in voxels
    inputs: torch.Tensor
    labels: torch.Tensor


def parse_class(text: str) -> tuple[str, list[int]]:
    name, _, codes = text.partition("=")
    if not name or not all(code.isdigit() for code in codes.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=CODE[,CODE...]")
    return name, [int(code) for code in codes.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--train", nargs="+", type=Path, metavar="FILE", help="classified LAS or LAZ files")
    add("--test", type=Path, metavar="FILE", help="a classified file to score")
    add("--classes", nargs="+", type=parse_class, metavar="NAME=CODES", help=" ".join(CLASSES))
    add("--features", nargs="+", default=FEATURES, metavar="FEATURE", help=" ".join(FEATURES))
    add("--voxel-size", type=float, default=0.5, help="in the files' units (default 0.5)")
    add("--steps", type=int, help="default 200, or 120 on the generated town")
    add("--width", type=float, default=0.25, help="of the usual MinkUNet (default 0.25)")
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("runs/lidar"), metavar="DIR", help="default runs/lidar")
    arguments = parser.parse_args()
    if bool(arguments.train) != bool(arguments.test):
        parser.error("give both --train and --test, or neither")
    classes = arguments.classes or [parse_class(text) for text in CLASSES]
    codes = [code for _, each in classes for code in each]
    if len(set(codes)) < len(codes) or len(dict(classes)) < len(classes):
        parser.error("--classes repeats a name or a code")
    arguments.classes = dict(classes)
    if arguments.steps is None:
        arguments.steps = 200 if arguments.train else 120
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    return arguments


def load_tile(source: Path | int, arguments: argparse.Namespace) -> Tile:
    """A file, or the generated town with this seed."""
    cloud = io.read(source) if isinstance(source, Path) else generate_town(source)
    labels = np.full(len(cloud["positions"]), UNLABELLED)
    for number, codes in enumerate(arguments.classes.values()):
        labels[np.isin(cloud["classification"], codes)] = number
    if (labels == UNLABELLED).all():
        found = np.unique(cloud["classification"]).tolist()
        raise ValueError(f"{source}: no point has one of the --classes; its codes are {found}")
    inputs = features.compute([features.parse(text) for text in arguments.features], cloud)
    voxels = features.voxel_coordinates(cloud["positions"], arguments.voxel_size)
    return Tile(voxels, torch.from_numpy(inputs), torch.from_numpy(labels))


def augment(tile: Tile, random: np.random.Generator) -> Tile:
    """The tile, or a window of a large one, turned about the vertical and moved off the grid."""
    if len(tile.voxels) > MOST_POINTS_PER_STEP:
        centre = tile.voxels[random.choice(np.flatnonzero(tile.labels != UNLABELLED)), :2]
        distances = np.abs(tile.voxels[:, :2] - centre).max(1)
        rows = np.argpartition(distances, MOST_POINTS_PER_STEP)[:MOST_POINTS_PER_STEP]
        tile = Tile(tile.voxels[rows], tile.inputs[rows], tile.labels[rows])
    angle, mirror = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    (x, y, z), cos, sin = tile.voxels.T, np.cos(angle), np.sin(angle)
    turned = np.column_stack([mirror * (cos * x - sin * y), sin * x + cos * y, z])
    return Tile(turned + random.uniform(0, 16, 3), tile.inputs, tile.labels)


def as_field(tile: Tile) -> me.TensorField:
    coordinates = me.utils.batched_coordinates([tile.voxels], dtype=torch.float64)
    return me.TensorField(tile.inputs, coordinates)


def point_scores(model: nn.Module, tile: Tile) -> torch.Tensor:
    """Average the points of each voxel, run the network, and hand each point its voxel's scores."""
    field = as_field(tile)
    return model(field.sparse()).slice(field).F


def train(model: nn.Module, tiles: list[Tile], steps: int, seed: int, rank: int) -> None:
    random = np.random.default_rng([seed, rank])
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=max(steps, 10))
    progress = trange(steps, desc="training", unit="step", disable=rank > 0, mininterval=1)
    for step in progress:
        tile = augment(tiles[(step + rank) % len(tiles)], random)
        scores = point_scores(model, tile)
        loss = nn.functional.cross_entropy(scores, tile.labels, ignore_index=UNLABELLED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


def class_ious(truth: np.ndarray, guess: np.ndarray, names: list[str]) -> dict[str, float]:
    """The IoU of each class that is present or predicted, over the points that have a class."""
    truth, guess = truth[truth != UNLABELLED], guess[truth != UNLABELLED]
    pairs = {name: (truth == number, guess == number) for number, name in enumerate(names)}
    return {n: float((a & b).sum() / (a | b).sum()) for n, (a, b) in pairs.items() if (a | b).any()}


def draw(tile: Tile, guess: np.ndarray, names: list[str], title: str, path: Path) -> None:
    """The prediction beside the truth, seen obliquely from above."""
    order = np.argsort(tile.voxels[:, 2])
    x, y, z = tile.voxels[order].T
    colours = [COLOURS[number % len(COLOURS)] for number in range(len(names))]
    palette = np.array([*colours, "#d8d8d8"])
    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = {"prediction": guess, "truth": tile.labels.numpy()}
    for axes, (heading, labels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.scatter(x + 0.25 * y, 0.7 * y + 0.6 * z, c=palette[labels[order]], s=1.5, linewidths=0)
        axes.set(title=heading, aspect="equal")
        axes.set_axis_off()
    legend = [Patch(color=c, label=n) for c, n in zip(palette, [*names, "other"], strict=True)]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def report(model: nn.Module, tile: Tile, seconds: float, arguments: argparse.Namespace) -> None:
    torch.save(model.state_dict(), arguments.out / "weights.pt")
    # `strewn segment model.safetensors FILE -o OUT` labels any file with this, without Python.
    task = {name: vars(arguments)[name] for name in ("voxel_size", "features", "classes")}
    strewn.export(model, as_field(tile).sparse(), arguments.out / "model.safetensors", **task)
    with torch.inference_mode():
        guess = point_scores(model.eval(), tile).argmax(1).numpy()
    names = list(arguments.classes)
    ious = class_ious(tile.labels.numpy(), guess, names)
    miou = float(np.mean(list(ious.values())))
    for name in names:
        print(f"{name:12} IoU {ious[name]:.3f}" if name in ious else f"{name:12} absent")
    print(f"mean IoU {miou:.3f} after {seconds:.0f} s of training; results are in {arguments.out}")
    metrics = {"miou": miou, "train_seconds": seconds, "iou": ious, "generated": not arguments.test}
    (arguments.out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    source = arguments.test.name if arguments.test else "generated town"
    draw(tile, guess, names, f"{source}: mean IoU {miou:.3f}", arguments.out / "prediction.png")


def main() -> None:
    arguments = parse_arguments()
    rank, is_shared = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)) > 1
    if not arguments.train and rank == 0:
        print("No files were given, so the data is generated: a made-up town, not a real scan.")
    torch.manual_seed(arguments.seed)
    try:
        tiles = [load_tile(source, arguments) for source in arguments.train or range(1, 5)]
        test = load_tile(arguments.test or 0, arguments)
        model: nn.Module = MinkUNet(
            len(arguments.features), len(arguments.classes), 18, arguments.width
        )
        arguments.out.mkdir(parents=True, exist_ok=True)
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"error: {error}")

    trained = model
    if is_shared:
        dist.init_process_group("gloo")
        synced = me.MinkowskiSyncBatchNorm.convert_sync_batchnorm(model)
        trained = nn.parallel.DistributedDataParallel(synced)
    start = time.perf_counter()
    train(trained, tiles, arguments.steps, arguments.seed, rank)
    seconds = time.perf_counter() - start
    if is_shared:
        dist.destroy_process_group()
    if rank == 0:
        report(model, test, seconds, arguments)


if __name__ == "__main__":
    main()
