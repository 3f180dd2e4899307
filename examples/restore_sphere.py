"""Train a small spherical network to restore a coarsened global field, and draw the maps.

It learns on three quarters of the longitudes and is scored on the rest, against bilinear
interpolation. With no file it runs on a generated field.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad
from tqdm import trange

from strewn import disco

WIDTH = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    layout = "([channels,] latitudes, longitudes), equally spaced from the north pole to the south"
    add("--field", type=Path, metavar="FILE", help=f"a .npy array of {layout}")
    add("--factor", type=int, default=4, help="how much coarser the input is (default 4)")
    add("--steps", type=int, default=200, help="default 200")
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("runs/sphere"), metavar="DIR", help="default runs/sphere")
    arguments = parser.parse_args()
    if arguments.steps < 1 or arguments.factor < 2:
        parser.error("--steps must be at least 1, and --factor at least 2")
    return arguments


def generate_field(seed: int) -> np.ndarray:
    """Random waves through space, seen on the sphere, and sharpened into fronts."""
    random = np.random.default_rng(seed)
    theta, phi = np.meshgrid(
        np.linspace(0, np.pi, 121), np.radians(np.arange(240) * 1.5), indexing="ij"
    )
    points = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)
    waves = random.normal(size=(3, 120)) * random.uniform(1, 8, 120)
    heights = np.sin(points @ waves + random.uniform(0, 2 * np.pi, 120))
    field = heights @ (1 / (2 + np.linalg.norm(waves, axis=0)))
    return np.tanh(field / field.std())


def load_field(arguments: argparse.Namespace) -> Tensor:
    """The field as one sample, of shape (1, channels, latitudes, longitudes)."""
    path, factor = arguments.field, arguments.factor
    try:
        field = np.load(path) if path else generate_field(arguments.seed)
    except (EOFError, ValueError):
        raise ValueError(f"{path} is not a whole .npy array of numbers") from None
    if (
        not isinstance(field, np.ndarray)
        or field.ndim not in (2, 3)
        or field.dtype.kind not in "fiu"
    ):
        raise ValueError(f"{path} must be one real array of ([channels,] latitudes, longitudes)")
    if not field.size or field.shape[-1] % factor or min(field.shape[-2:]) <= 2 * factor:
        raise ValueError(
            f"the field has shape {field.shape}: --factor {factor} must divide its longitudes, "
            f"and leave at least 3 x 3 points"
        )
    if not np.isfinite(field).all():
        raise ValueError(f"{path} has NaN or infinite values: fill them first")
    return torch.from_numpy(field.astype(np.float32)).reshape(1, -1, *field.shape[-2:])


def coarsen(field: Tensor, factor: int) -> Tensor:
    shape = ((field.shape[2] - 1) // factor + 1, field.shape[3] // factor)
    return interpolate(field[..., ::factor], shape, mode="bilinear", align_corners=True)


def bilinear(coarse: Tensor, shape: tuple[int, ...]) -> Tensor:
    closed = torch.cat([coarse, coarse[..., :1]], 3)
    return interpolate(closed, (shape[0], shape[1] + 1), mode="bilinear", align_corners=True)[
        ..., :-1
    ]


def curvatures(coarse: Tensor) -> Tensor:
    """Second differences along both axes: what interpolation misses is proportional to them."""
    eastward = coarse.roll(1, 3) - 2 * coarse + coarse.roll(-1, 3)
    return torch.cat([eastward, pad(coarse.diff(2, 2), (0, 0, 1, 1))], 1)


class Restorer(nn.Module):
    """Corrects bilinear interpolation, by two layers on the coarse grid and one to the fine."""

    scales: Tensor

    def __init__(self, example: Tensor, shape: tuple[int, ...]) -> None:
        super().__init__()
        channels, coarse = example.shape[1], example.shape[2:]
        self.shape = shape
        self.register_buffer("scales", curvatures(example).std((0, 2, 3), keepdim=True) + 1e-12)
        cutoff = 2 * disco.quadrature.compute_latitude_spacing(coarse[0])
        same, up = disco.DiscreteContinuousConvS2, disco.DiscreteContinuousConvTransposeS2
        self.layers = nn.Sequential(
            same(2 * channels, WIDTH, coarse, coarse, 3, "harmonic", theta_cutoff=cutoff),
            nn.GELU(),
            same(WIDTH, WIDTH, coarse, coarse, 3, "harmonic", theta_cutoff=cutoff),
            nn.GELU(),
            up(WIDTH, channels, coarse, shape, 4, "harmonic", theta_cutoff=cutoff),
        )

    def forward(self, coarse: Tensor) -> Tensor:
        correction = self.layers(curvatures(coarse) / self.scales)
        return bilinear(coarse, self.shape) + correction * self.scales[:, : coarse.shape[1]] / 4


def mean_squares(errors: Tensor, longitudes: Tensor) -> Tensor:
    """Each channel's mean square by area, over the chosen longitudes."""
    weights = disco.precompute_latitudes(errors.shape[2])[1].float() / 2
    return errors.square()[0].matmul(longitudes / longitudes.sum()) @ weights


def train(model: Restorer, field: Tensor, is_seen: Tensor, factor: int, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, total_steps=max(steps, 10))
    baseline = mean_squares(bilinear(coarsen(field, factor), model.shape) - field, is_seen) + 1e-24
    progress = trange(steps, desc="training", unit="step", mininterval=1)
    for step in progress:
        # Each turn of the globe puts the coarse grid on other points.
        turned, seen = field.roll(step % factor, 3), is_seen.roll(step % factor)
        # One field is soon learnt by heart, unless it also comes negated and upside down.
        turned = turned * (2 * torch.randint(2, (field.shape[1], 1, 1)) - 1)
        turned = turned.flip(2) if torch.rand(()) < 0.5 else turned
        loss = (mean_squares(model(coarsen(turned, factor)) - turned, seen) / baseline).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


def draw(field: Tensor, coarse: Tensor, errors: dict[str, Tensor], title: str, path: Path) -> None:
    """For each of the first channels: the input, the restored field, and the two errors."""
    channels = min(field.shape[1], 4)
    figure = Figure(figsize=(14, 0.6 + 2 * channels), layout="constrained")
    for channel, row in enumerate(figure.subplots(channels, 4, squeeze=False)):
        limit = float(np.quantile(errors["bilinear"][0, channel].abs().numpy(), 0.995))
        values = ("viridis", field[0, channel].min().item(), field[0, channel].max().item())
        panels = {"coarse input": (coarse, values), "restored": (field + errors["network"], values)}
        panels |= {f"{name} error": (e, ("RdBu_r", -limit, limit)) for name, e in errors.items()}
        for axes, (heading, (image, (colours, low, high))) in zip(row, panels.items(), strict=True):
            axes.imshow(
                image[0, channel].numpy(), colours, vmin=low, vmax=high, extent=(0, 360, -90, 90)
            )
            axes.axvline(270, color="black", linestyle=":")
            axes.set(title=f"channel {channel}: {heading}", xticks=[], yticks=[])
    figure.suptitle(f"{title}; right of the dotted line was not trained on")
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parse_arguments()
    if not arguments.field:
        print("No file was given, so the data is generated: random waves, not real weather.")
    torch.manual_seed(arguments.seed)
    try:
        field = load_field(arguments)
        coarse = coarsen(field, arguments.factor)
        model = Restorer(coarse, field.shape[2:])
        arguments.out.mkdir(parents=True, exist_ok=True)
    except (MemoryError, OSError, OverflowError, ValueError) as error:
        sys.exit(f"error: {error}")

    is_seen = torch.arange(field.shape[3]) < 0.75 * field.shape[3]
    start = time.perf_counter()
    train(model, field, is_seen, arguments.factor, arguments.steps)
    seconds = time.perf_counter() - start

    with torch.no_grad():
        errors = {
            "bilinear": bilinear(coarse, model.shape) - field,
            "network": model(coarse) - field,
        }
    rmse = {name: mean_squares(e, ~is_seen).sqrt().tolist() for name, e in errors.items()}
    for channel, (before, after) in enumerate(zip(*rmse.values(), strict=True)):
        print(f"channel {channel}: held-out RMSE {after:.4g}, against {before:.4g} for bilinear")
    print(f"trained for {seconds:.0f} s; results are in {arguments.out}")
    metrics = {"rmse": rmse, "train_seconds": seconds, "generated": not arguments.field}
    (arguments.out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    torch.save(model.state_dict(), arguments.out / "weights.pt")
    source = arguments.field.name if arguments.field else "generated field"
    draw(field, coarse, errors, source, arguments.out / "maps.png")


if __name__ == "__main__":
    main()
