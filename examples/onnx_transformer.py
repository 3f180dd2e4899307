"""Train a point transformer on generated streets, and save it as one ONNX file: points to scores.

It is in the manner of Point Transformer V3: attention within windows of a space-filling curve,
sparse convolutions for position, and pooling by the curve's code. Unlike that one it exports, since
the curve's depth is fixed, nothing is shuffled, and a last window is short instead of padded.
`cpp/run_onnx.cpp` runs the file on a scan.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

import strewn.onnx
from generated_street import CLASSES, generate_street
from strewn import points, scatter, spconv

VOXEL = 0.2
DEPTH = 16
"""The grid reaches 6.5 km from the origin each way."""
WINDOW = 128
HEAD = 16
ORDERS = ("hilbert", "z-trans")


class Level(NamedTuple):
    """Distinct cells, with the order and its inverse along each curve, and the windows' bounds."""

    cells: Tensor
    sites: spconv.SparseConvTensor
    orders: list[tuple[Tensor, Tensor]]
    ptr: Tensor

    @staticmethod
    def of(cells: Tensor) -> tuple["Level", Tensor]:
        """The level of some cells that may repeat, and each one's row in it."""
        codes, rows = points.curve_codes(cells, "z", DEPTH).unique(return_inverse=True)
        count = codes.shape[0]
        cells = scatter.scatter_max(cells, rows, 0, dim_size=count)[0]
        orders = [points.curve_codes(cells, each, DEPTH).argsort() for each in ORDERS]
        places = torch.arange(count)
        inverses = [torch.empty_like(order).scatter(0, order, places) for order in orders]
        ptr = (torch.arange((count + WINDOW - 1) // WINDOW + 1) * WINDOW).clamp(max=count)
        indices = nn.functional.pad(cells, (1, 0)).int()
        sites = spconv.SparseConvTensor(indices, indices, [2**DEPTH] * 3, 1)
        return Level(cells, sites, list(zip(orders, inverses, strict=True)), ptr), rows


class Block(nn.Module):
    """A convolution, attention within the windows of one curve, and a layer on each cell."""

    def __init__(self, width: int, curve: int) -> None:
        super().__init__()
        self.curve = curve
        self.position = spconv.SubMConv3d(width, width, 3)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, level: Level) -> Tensor:
        x = x + self.position(level.sites.replace_feature(x)).features
        order, inverse = level.orders[self.curve]
        q, k, v = self.qkv(x[order]).unflatten(1, (3, -1, HEAD)).unbind(1)
        x = x + self.out(points.window_attention(q, k, v, level.ptr).flatten(1))[inverse]
        return x + self.mix(x)


class Transformer(nn.Module):
    """From points (N, 4) to their scores (N, classes). Each level's cells are twice as wide."""

    def __init__(self, widths: tuple[int, ...] = (32, 48, 64)) -> None:
        super().__init__()
        pairs = list(zip((4, *widths), widths, strict=False))
        self.downs = nn.ModuleList(nn.Linear(*pair) for pair in pairs)
        self.encoders = nn.ModuleList(Block(width, 0) for width in widths)
        self.ups = nn.ModuleList(nn.Linear(coarse, fine) for fine, coarse in reversed(pairs[1:]))
        self.decoders = nn.ModuleList(Block(width, 1) for width in reversed(widths[:-1]))
        self.head = nn.Sequential(nn.LayerNorm(widths[0]), nn.Linear(widths[0], len(CLASSES)))

    def forward(self, cloud: Tensor) -> Tensor:
        torch._assert_async(cloud.isfinite().all(), "a point has a value that is NaN or not finite")
        scaled = cloud[:, :3] / VOXEL
        cells = scaled.floor().long() + 2 ** (DEPTH - 1)
        x = torch.cat([scaled[:, :2] - scaled[:, :2].floor(), cloud[:, 2:]], 1)
        skips = []
        for down, encode in zip(self.downs, self.encoders, strict=True):
            level, rows = Level.of(cells)
            x = scatter.scatter(down(x), rows, 0, dim_size=level.cells.shape[0], reduce="max")
            x = encode(x, level)
            cells = level.cells // 2
            skips.append((x, level, rows))
        rows = skips.pop()[2]
        for up, decode in zip(self.ups, self.decoders, strict=True):
            skip, level, finer_rows = skips.pop()
            x = decode(skip + up(x)[rows], level)
            rows = finer_rows
        return self.head(x)[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("transformer.onnx"))
    parser.add_argument("--steps", type=int, default=60, help="of training; default 60")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    transformer = Transformer()
    optimizer = torch.optim.AdamW(transformer.parameters(), 0.002)
    for step in range(arguments.steps):
        cloud, labels, _ = map(torch.from_numpy, generate_street(step + 1))
        optimizer.zero_grad()
        nn.functional.cross_entropy(transformer(cloud), labels).backward()
        optimizer.step()

    cloud, labels, _ = map(torch.from_numpy, generate_street(0))
    with torch.no_grad():
        share = (transformer.eval()(cloud).argmax(1) == labels).float().mean()
    print(f"a new generated street: {share:.1%} of its points get the right class")
    strewn.onnx.export(transformer, (cloud,), arguments.out)
    cloud.numpy().tofile(scan := arguments.out.with_suffix(".bin"))
    print(f"wrote {arguments.out}, and that street as {scan}")


if __name__ == "__main__":
    main()
