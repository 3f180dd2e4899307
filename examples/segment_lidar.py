"""Train a plain MinkUNet to label LiDAR points, and score it on a file that it has not seen.

It shows `strewn.survey.train` with a network of your own; `strewn train` has a better one. With no
files it runs on a generated town. Under torchrun, each process trains on its own crops.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import strewn
import strewn.minkowski as me
from generated_town import generate_town
from strewn import features, io, survey
from strewn.models import MinkUNet
from strewn.survey.pictures import class_colours
from strewn.survey.scores import score

CLASSES = ["ground=2", "vegetation=3,4,5", "building=6"]
FEATURES = [
    # Clamped, so that a stray low point or a tall tree does little.
    "height:0.4:1.67:max=1",
    "height:1.5:0.667:max=1",
    "height:5:0.333:max=1",
    "height:15:0.25:max=1",
    "return_number:0.5",
    "number_of_returns:0.5",
]


class AtPoints(torch.nn.Sequential):
    """Averages the points of each voxel, runs a network, and gives each point its voxel's row."""

    def forward(self, field: me.TensorField) -> me.TensorField:
        return super().forward(field.sparse()).slice(field)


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
    add("--steps", type=int, help="default 400, or 120 on the generated town")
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
        arguments.steps = 400 if arguments.train else 120
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    return arguments


def load_test(arguments: argparse.Namespace) -> tuple[me.TensorField, np.ndarray]:
    """The test file as the network takes it, and each point's class, or -1."""
    cloud = io.read(arguments.test) if arguments.test else generate_town(0)
    truth, found = np.full(len(cloud["positions"]), -1), cloud.get("classification", np.zeros(0))
    for number, codes in enumerate(arguments.classes.values()):
        truth[np.flatnonzero(np.isin(found, codes))] = number
    if (truth < 0).all():
        raise ValueError(
            f"{arguments.test}: no point has one of the --classes; its codes are "
            f"{np.unique(found).tolist()}"
        )
    inputs = torch.from_numpy(features.compute(arguments.features, cloud))
    voxels = features.voxel_coordinates(cloud["positions"], arguments.voxel_size)
    return me.TensorField(
        inputs, me.utils.batched_coordinates([voxels], dtype=torch.float64)
    ), truth


def train(model: MinkUNet, arguments: argparse.Namespace) -> float | None:
    """The seconds that training took, or None in all but the first of torchrun's processes."""
    with tempfile.TemporaryDirectory() as folder:
        towns = [] if arguments.train else [Path(folder, f"town{seed}.las") for seed in range(4)]
        for seed, path in enumerate(towns, 1):
            io.write(path, generate_town(seed))
        names = "classes", "features", "voxel_size", "steps", "seed"
        metrics = survey.train(
            arguments.train or towns,
            Path(folder, "run"),
            **{name: vars(arguments)[name] for name in names},
            network=AtPoints(model),
            units="metre",  # That converts nothing, so lengths stay in the files' units.
            allow_empty=True,
        )
    return metrics["train_seconds"] if metrics else None


def draw(
    voxels: np.ndarray, panels: dict[str, np.ndarray], names: list[str], title: str, path: Path
) -> None:
    """The prediction beside the truth, seen obliquely from above."""
    order = np.argsort(voxels[:, 2])
    x, y, z = voxels[order].T
    palette = np.array([*class_colours(names), "#d8d8d8"])
    figure = Figure(figsize=(11, 5), layout="constrained")
    for axes, (heading, labels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.scatter(x + 0.25 * y, 0.7 * y + 0.6 * z, c=palette[labels[order]], s=1.5, linewidths=0)
        axes.set(title=heading, aspect="equal")
        axes.set_axis_off()
    legend = [Patch(color=c, label=n) for c, n in zip(palette, [*names, "other"], strict=True)]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parse_arguments()
    names, out = list(arguments.classes), arguments.out
    if not arguments.train and os.environ.get("RANK", "0") == "0":
        print("No files were given, so the data is generated: a made-up town, not a real scan.")
    torch.manual_seed(arguments.seed)
    try:
        field, truth = load_test(arguments)
        model = MinkUNet(len(arguments.features), len(names), 18, arguments.width)
        out.mkdir(parents=True, exist_ok=True)
        if (seconds := train(model, arguments)) is None:
            return
    except (OSError, ArithmeticError, ValueError) as error:
        sys.exit(f"error: {error}")

    torch.save(model.state_dict(), out / "weights.pt")
    # `strewn segment model.safetensors FILE -o OUT` labels any file with this, without Python.
    task = {name: vars(arguments)[name] for name in ("voxel_size", "features", "classes")}
    strewn.export(model, field.sparse(), out / "model.safetensors", **task)
    with torch.no_grad():
        guess = AtPoints(model).eval()(field).F.argmax(1).numpy()
    scores = score(truth, guess, names)
    miou, ious = scores["miou"], {k: iou for k, iou in scores["iou"].items() if iou is not None}
    for name in names:
        print(f"{name:12} IoU {ious[name]:.3f}" if name in ious else f"{name:12} absent")
    print(f"mean IoU {miou:.3f} after {seconds:.0f} s of training; results are in {out}")
    metrics = {"miou": miou, "train_seconds": seconds, "iou": ious, "generated": not arguments.test}
    (out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    title = f"{arguments.test.name if arguments.test else 'generated town'}: mean IoU {miou:.3f}"
    panels = {"prediction": guess, "truth": truth}
    draw(field.C[:, 1:].numpy(), panels, names, title, out / "prediction.png")


if __name__ == "__main__":
    main()
