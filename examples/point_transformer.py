"""Train a small point transformer to label LiDAR, and score it on a file that it has not seen.

Its neighbours, sampling, curves and attention are `strewn.points`. With no files it runs on a
generated town.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from generated_town import generate_town
from strewn import features, io, points
from strewn.survey.scores import score

CLASSES = {"ground": [2], "vegetation": [3, 4, 5], "building": [6]}
FEATURES = [
    "height:0.4:1.67:max=1",
    "height:1.5:0.667:max=1",
    "height:15:0.1",
    "return_number:0.5",
    "number_of_returns:0.5",
]
SPACING = 0.4
"""In metres. The network sees one point for each cell of this size."""
CROP, CROPS, NEIGHBOURS, WINDOW, HEAD = 2048, 4, 12, 128, 16


class Scan(NamedTuple):
    """Points about their own corner, their features, and each one's class or -1."""

    positions: Tensor
    features: Tensor
    labels: Tensor

    @staticmethod
    def of(cloud: dict[str, np.ndarray], name: object) -> "Scan":
        codes, labels = cloud.get("classification", ()), np.full(len(cloud["positions"]), -1)
        for number, each in enumerate(CLASSES.values()):
            labels[np.flatnonzero(np.isin(codes, each))] = number
        values = features.compute(FEATURES, cloud)
        is_finite = np.isfinite(cloud["positions"]).all(1) & np.isfinite(values).all(1)
        if not (labels[is_finite] >= 0).any():
            raise ValueError(f"{name} has no point classified as one of: {', '.join(CLASSES)}")
        positions = cloud["positions"][is_finite]
        local = (positions - positions.min(0)).astype(np.float32)
        return Scan(*map(torch.from_numpy, (local, values[is_finite], labels[is_finite])))

    def rows(self, rows: Tensor) -> "Scan":
        return Scan(*(each[rows] for each in self))

    def thinned(self) -> tuple["Scan", Tensor]:
        """Each cell's first point, and each point's cell."""
        cells = points.grid_cluster(self.positions, SPACING).numpy()
        _, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
        return self.rows(torch.from_numpy(firsts)), torch.from_numpy(inverse)


class Level(NamedTuple):
    """Clouds whose rows follow a Hilbert curve, so that consecutive rows make a compact window."""

    positions: Tensor
    ptr: Tensor

    @staticmethod
    def ordered(positions: Tensor, ptr: Tensor) -> tuple["Level", Tensor]:
        """The level, and the given row that each of its rows is."""
        cells = ((positions - positions.amin(0)) / SPACING).long()
        batch = torch.repeat_interleave(ptr.diff())
        order = points.curve_codes(cells, "hilbert", 18, batch).argsort(stable=True)
        return Level(positions[order], ptr), order

    def windows(self, shift: int) -> Tensor:
        rows = int(self.ptr[-1])
        return torch.cat(
            [torch.arange(shift, rows + shift, WINDOW).clamp(max=rows), self.ptr]
        ).unique()


class Neighbourhood(nn.Module):
    """The maximum, over a query's nearest points, of their features and their places around it."""

    def __init__(self, inputs: int, outputs: int, reach: float) -> None:
        super().__init__()
        self.reach, self.content = reach, nn.Linear(inputs, outputs)
        self.place = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, outputs))

    def forward(self, x: Tensor, source: Level, target: Level) -> Tensor:
        rows, _ = points.knn(source.positions, target.positions, NEIGHBOURS, source.ptr, target.ptr)
        rows = rows.where(rows >= 0, rows[:, :1])
        gaps = (points.group(source.positions, rows) - target.positions[:, None]) / self.reach
        return (points.group(self.content(x), rows) + self.place(gaps)).amax(1)


class Block(nn.Module):
    """Attention within windows, then a layer on each point."""

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.shift, self.out = shift, nn.Linear(width, width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, level: Level) -> Tensor:
        q, k, v = self.qkv(x).unflatten(1, (3, -1, HEAD)).unbind(1)
        x = x + self.out(points.window_attention(q, k, v, level.windows(self.shift)).flatten(1))
        return x + self.mix(x)


class PointTransformer(nn.Module):
    """Attention among the points and among an eighth of them, whose result is interpolated back."""

    def __init__(self, inputs: int, classes: int, width: int = 32) -> None:
        super().__init__()
        self.own, self.stem = nn.Linear(inputs, width), Neighbourhood(inputs, width, SPACING)
        self.down = Neighbourhood(width, 2 * width, 2 * SPACING)
        self.fine = Block(width, 0)
        self.coarse = nn.ModuleList(Block(2 * width, shift) for shift in (0, WINDOW // 2))
        self.up, self.last = nn.Linear(2 * width, width), Block(width, WINDOW // 2)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, positions: Tensor, values: Tensor, ptr: Tensor) -> Tensor:
        fine, order = Level.ordered(positions, ptr)
        counts = (ptr.diff() + 7) // 8
        # Ascending rows keep the curve's order.
        picks = points.farthest(fine.positions, counts, ptr).sort().values
        coarse = Level(fine.positions[picks], nn.functional.pad(counts.cumsum(0), (1, 0)))

        x = self.fine(self.own(values[order]) + self.stem(values[order], fine, fine), fine)
        y = self.down(x, fine, coarse)
        for block in self.coarse:
            y = block(y, coarse)
        x = x + points.interpolate(coarse.positions, fine.positions, self.up(y), 3, coarse.ptr, ptr)
        return self.head(self.last(x, fine))[order.argsort()]


def train(model: PointTransformer, scans: list[Scan], steps: int) -> None:
    """On crops of the points that are nearest to a labelled one, as seen from above."""
    maps = [points.Index(scan.positions[:, :2]) for scan in scans]
    labelled = [(scan.labels >= 0).nonzero()[:, 0] for scan in scans]
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.006, steps + 4)

    def crop(number: int) -> Scan:
        scan, centres = scans[number], labelled[number]
        centre = scan.positions[centres[torch.randint(len(centres), (1,))]]
        rows = maps[number].knn(centre[:, :2], min(CROP, len(scan.positions)))[0][0]
        part, turn = scan.rows(rows), torch.eye(3)
        turn[:2, :2] = torch.linalg.qr(torch.randn(2, 2)).Q
        return part._replace(positions=(part.positions - centre) @ turn)

    for _ in range(steps):
        crops = [crop(number) for number in torch.randint(len(scans), (CROPS,)).tolist()]
        positions, values, labels = map(torch.cat, zip(*crops, strict=True))
        ptr = torch.tensor([0, *(len(each.labels) for each in crops)]).cumsum(0)
        loss = nn.functional.cross_entropy(model(positions, values, ptr), labels, ignore_index=-1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="+", type=Path, metavar="FILE", help="tiles in metres")
    parser.add_argument("--test", type=Path, metavar="FILE", help="a classified tile to score")
    parser.add_argument("--steps", type=int, default=600, help="default 600")
    arguments = parser.parse_args()
    if bool(arguments.train) != bool(arguments.test):
        parser.error("give both --train and --test, or neither")
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        if arguments.test:
            test, *scans = (
                Scan.of(io.read(each), each) for each in (arguments.test, *arguments.train)
            )
        else:
            print("No files were given, so the data is generated: a made-up town, not a real scan.")
            test, *scans = (Scan.of(generate_town(seed), "the town") for seed in range(4))
    except (OSError, ArithmeticError, ValueError) as error:
        sys.exit(f"error: {error}")

    torch.manual_seed(0)
    model, start = PointTransformer(len(FEATURES), len(CLASSES)), time.perf_counter()
    train(model, [scan.thinned()[0] for scan in scans], arguments.steps)
    seconds, (thin, cells) = time.perf_counter() - start, test.thinned()
    with torch.no_grad():
        guess = model(thin.positions, thin.features, torch.tensor([0, len(thin.labels)])).argmax(1)
    scores = score(test.labels.numpy(), guess[cells].numpy(), list(CLASSES))
    for name, iou in scores["iou"].items():
        print(f"{name:12} absent" if iou is None else f"{name:12} IoU {iou:.3f}")
    print(f"mean IoU {scores['miou']:.3f} after {seconds:.0f} s of training")


if __name__ == "__main__":
    main()
