"""Networks in the manner of published ones, for `spconv.pytorch` or `strewn.spconv` as `sp`."""

import numpy as np
import torch
from torch import nn

from release.arrays import integers, normal

SHAPE = [17, 22, 19]


def scene(sp, seed=0, rows=500, shape=SHAPE, batches=2, width=3):
    """Distinct sites, grouped by batch."""
    columns = [integers(seed + axis, side, rows) for axis, side in enumerate([batches, *shape])]
    cells = np.unique(np.column_stack(columns), axis=0)
    cells = cells[np.lexsort([normal(seed, len(cells)), cells[:, 0]])]
    features = torch.from_numpy(normal(seed + 9, len(cells), width))
    return sp.SparseConvTensor(features, torch.from_numpy(cells).int(), shape, batches)


def unit(sp, conv):
    return sp.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, 1e-3), nn.ReLU())


def residual(sp, width, key):
    class Residual(sp.SparseModule):
        def __init__(self):
            super().__init__()
            self.first = unit(sp, sp.SubMConv3d(width, width, 3, bias=False, indice_key=key))
            self.conv = sp.SubMConv3d(width, width, 3, padding=1, indice_key=key)
            self.norm = nn.BatchNorm1d(width)

        def forward(self, x):
            out = self.conv(self.first(x))
            return out.replace_feature(torch.relu(self.norm(out.features) + x.features))

    return Residual()


def joined(x, y):
    return x.replace_feature(torch.cat([x.features, y.features], 1))


class Second(nn.Module):
    """It makes its own tensor, as a detector's backbone does, and ends on a dense grid."""

    def __init__(self, sp):
        super().__init__()
        self.tensor = sp.SparseConvTensor
        self.layers = sp.SparseSequential(
            unit(sp, sp.SubMConv3d(3, 4, 3, bias=False, indice_key="subm1")),
            unit(sp, sp.SparseConv3d(4, 6, 3, 2, 1, bias=False, indice_key="down2")),
            unit(sp, sp.SubMConv3d(6, 6, 3, bias=False, indice_key="subm2")),
            unit(sp, sp.SparseConv3d(6, 8, 3, 2, (0, 1, 1), bias=False)),
            unit(sp, sp.SparseConv3d(8, 5, (3, 1, 1), (2, 1, 1), bias=False)),
        )

    def forward(self, x):
        return self.layers(self.tensor(x.features, x.indices.int(), SHAPE, x.batch_size)).dense()


class PartA2(nn.Module):
    def __init__(self, sp):
        super().__init__()
        self.stem = unit(sp, sp.SubMConv3d(3, 4, 3, bias=False, indice_key="subm0"))
        self.downs, self.laterals, self.merges, self.ups = (nn.ModuleList() for _ in range(4))
        for level, padding in enumerate([1, (0, 1, 1)], 1):
            same, down = f"subm{level}", f"down{level}"
            self.downs.append(
                unit(sp, sp.SparseConv3d(4, 4, 3, 2, padding, bias=False, indice_key=down))
            )
            self.laterals.append(residual(sp, 4, same))
            self.merges.append(unit(sp, sp.SubMConv3d(8, 4, 3, bias=False, indice_key=same)))
            self.ups.append(unit(sp, sp.SparseInverseConv3d(4, 4, 3, down, bias=False)))

    def forward(self, x):
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x := down(x))
        for level in (1, 0):
            both = joined(x, self.laterals[level](skips[level]))
            merged = self.merges[level](both)
            halves = both.features.view(len(both.features), 4, -1).sum(2)
            x = self.ups[level](merged.replace_feature(merged.features + halves))
        return x


class VoxelNeXt(nn.Module):
    """It scales a coarse level's indices in place, and flattens two levels into one plane."""

    def __init__(self, sp):
        super().__init__()
        self.tensor = sp.SparseConvTensor
        self.fine = sp.SparseSequential(
            unit(sp, sp.SparseConv3d(3, 4, 3, 2, 1)), residual(sp, 4, "a")
        )
        self.coarse = sp.SparseSequential(sp.SparseMaxPool3d(3, 2, 1), residual(sp, 4, "b"))
        self.plane = sp.SparseSequential(
            unit(sp, sp.SparseConv2d(4, 5, 3, padding=1)), sp.SubMConv2d(5, 2, 1)
        )

    def forward(self, x):
        fine = self.fine(x)
        coarse = self.coarse(fine)
        coarse.indices[:, 1:] *= 2
        both = fine.replace_feature(torch.cat([fine.features, coarse.features]))
        both.indices = torch.cat([fine.indices, coarse.indices])
        cells, owners = both.indices[:, [0, 2, 3]].unique(dim=0, return_inverse=True)
        sums = both.features.new_zeros(len(cells), 4).index_add(0, owners, both.features)
        return self.plane(self.tensor(sums, cells, both.spatial_shape[1:], both.batch_size))


class SpUNet(nn.Module):
    def __init__(self, sp):
        super().__init__()
        self.stem = unit(sp, sp.SubMConv3d(3, 4, 5, padding=1, bias=False, indice_key="stem"))
        self.downs, self.ups, self.decoders = (nn.ModuleList() for _ in range(3))
        for level in range(2):
            down = sp.SparseConv3d(4, 4, 2, 2, bias=False, indice_key=f"down{level}")
            self.downs.append(
                sp.SparseSequential(unit(sp, down), residual(sp, 4, f"subm{level + 1}"))
            )
            self.ups.append(unit(sp, sp.SparseInverseConv3d(4, 4, 2, f"down{level}", bias=False)))
            narrow = unit(sp, sp.SubMConv3d(8, 4, 1, bias=False))
            self.decoders.append(sp.SparseSequential(narrow, residual(sp, 4, f"subm{level}")))
        self.head = sp.SubMConv3d(4, 3, 1, padding=1)

    def forward(self, x):
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for level in (1, 0):
            x = self.decoders[level](joined(self.ups[level](x), skips[level]))
        return self.head(x)


class Generator(nn.Module):
    """Transposed layers, the second to a grid that is finer than the input's."""

    def __init__(self, sp):
        super().__init__()
        self.layers = sp.SparseSequential(
            sp.SparseConv3d(3, 4, (4, 3, 2), (4, 2, 2), dilation=(1, 2, 1)),
            sp.SparseConvTranspose3d(4, 3, 2, 2),
            sp.SparseConvTranspose3d(3, 2, (3, 1, 2), (2, 1, 2), (1, 0, 0)),
        )

    def forward(self, x):
        return self.layers(x)


NETWORKS = {kind.__name__: kind for kind in (Second, PartA2, VoxelNeXt, SpUNet, Generator)}
