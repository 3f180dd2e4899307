"""Train a car detector on generated streets, and save it as one ONNX file: points in, boxes out.

Voxels go through a sparse backbone and a dense head that sees them from above. The file also holds
the decoding of the boxes and their suppression. `cpp/run_onnx.cpp` runs it on a scan.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import strewn.onnx
from generated_street import generate_street
from strewn import boxes, spconv
from strewn.spconv.utils import PointToVoxel

RANGE = (0.0, -40.0, -3.0, 70.4, 40.0, 1.0)
VOXEL = (0.1, 0.1, 0.2)
CELL = 4 * VOXEL[0]
"""The side of a cell of the dense head, in metres."""
CANDIDATES = 256
LEAST_SCORE = 0.2
MOST_IOU = 0.1


def _sparse(inputs: int, outputs: int, level: int) -> spconv.SparseSequential:
    """A level of the backbone. All but the first halve the grid."""
    first: nn.Module
    if level:
        first = spconv.SparseConv3d(inputs, outputs, 3, 2, 1, bias=False)
    else:
        first = spconv.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=level)
    second = spconv.SubMConv3d(outputs, outputs, 3, bias=False, indice_key=level)
    steps = ((conv, nn.BatchNorm1d(outputs), nn.ReLU()) for conv in (first, second))
    return spconv.SparseSequential(*(layer for step in steps for layer in step))


def _dense(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class Detector(nn.Module):
    """From points (N, 4) to boxes (M, 7) and their scores, best first."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.voxelize = PointToVoxel(VOXEL, RANGE, 4, 400_000, 5)
        self.backbone = spconv.SparseSequential(
            _sparse(4, width, 0),
            _sparse(width, 2 * width, 1),
            _sparse(2 * width, 4 * width, 2),
            spconv.SparseConv3d(4 * width, 4 * width, (5, 1, 1), bias=False),
            nn.BatchNorm1d(4 * width),
            nn.ReLU(),
        )
        self.near = _dense(4 * width, 2 * width)
        self.far = nn.Sequential(
            _dense(2 * width, 4 * width, 2),
            _dense(4 * width, 4 * width),
            _dense(4 * width, 4 * width),
            nn.ConvTranspose2d(4 * width, 2 * width, 2, 2),
        )
        # A score, the centre from the cell's, the logarithms of the sizes, and twice the heading.
        self.head = nn.Sequential(_dense(2 * width, 2 * width), last := nn.Conv2d(2 * width, 9, 1))
        last.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, -0.9, 1.4, 0.5, 0.4, 0, 0]))
        rows, columns = (side // 4 for side in self.voxelize.grid_size[1:])
        ys, xs = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
        centres = (torch.stack([xs, ys], 2).flatten(0, 1) + 0.5) * CELL + torch.tensor(RANGE[:2])
        self.centres = nn.Buffer(centres, persistent=False)

    def cells(self, points: Tensor) -> Tensor:
        """The head's nine values for each of its cells."""
        held, places, counts = self.voxelize(points)
        means = held.sum(1) / counts[:, None]
        corners = places.flip(1) * means.new_tensor(VOXEL) + means.new_tensor(RANGE[:3])
        features = torch.cat([(means[:, :2] - corners[:, :2]) / VOXEL[0], means[:, 2:]], 1)
        indices = nn.functional.pad(places, (1, 0))
        x = spconv.SparseConvTensor(features, indices, self.voxelize.grid_size, 1)
        above = self.near(self.backbone(x).dense().flatten(1, 2))
        return self.head((above + self.far(above)).relu())[0].flatten(1).T

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        values = self.cells(points)
        scores, rows = values[:, 0].sigmoid().topk(CANDIDATES)
        scores, rows = scores[scores > LEAST_SCORE], rows[scores > LEAST_SCORE]
        _, x, y, z, *sizes, sine, cosine = values[rows].unbind(1)
        across = self.centres[rows] + torch.stack([x, y], 1)
        rest = torch.stack([z, *(each.exp() for each in sizes), sine.atan2(cosine) / 2], 1)
        found = torch.cat([across, rest], 1)
        kept = boxes.nms(found, scores, MOST_IOU)
        return found[kept], scores[kept]


def loss_of(detector: Detector, points: Tensor, cars: Tensor) -> Tensor:
    """The cells within 0.8 m of a car's centre should find it."""
    values = detector.cells(points)
    distances, nearest = torch.cdist(detector.centres, cars[:, :2]).min(1)
    is_near = distances < 0.8
    own = cars[nearest[is_near]]
    turns = 2 * own[:, 6:]
    offsets = own[:, :2] - detector.centres[is_near]
    wanted = torch.cat([offsets, own[:, 2:3], own[:, 3:6].log(), turns.sin(), turns.cos()], 1)
    scores = nn.functional.binary_cross_entropy_with_logits(
        values[:, 0], is_near.float(), reduction="sum"
    )
    return (scores / 4 + (values[is_near, 1:] - wanted).abs().sum()) / len(own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("detector.onnx"))
    parser.add_argument("--steps", type=int, default=150, help="of training; default 150")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    detector = Detector()
    optimizer = torch.optim.AdamW(detector.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.006, arguments.steps + 4)
    for step in range(arguments.steps):
        points, _, cars = map(torch.from_numpy, generate_street(step + 1))
        optimizer.zero_grad()
        loss_of(detector, points, cars).backward()
        optimizer.step()
        schedule.step()

    points, _, cars = map(torch.from_numpy, generate_street(0))
    with torch.no_grad():
        found, _ = detector.eval()(points)
    hits = int((boxes.iou_bev(cars, found) > 0.5).any(1).sum())
    print(f"a new generated street: {len(found)} boxes, which find {hits} of {len(cars)} cars")
    strewn.onnx.export(detector, (points,), arguments.out)
    points.numpy().tofile(scan := arguments.out.with_suffix(".bin"))
    print(f"wrote {arguments.out}, and that street as {scan}")


if __name__ == "__main__":
    main()
