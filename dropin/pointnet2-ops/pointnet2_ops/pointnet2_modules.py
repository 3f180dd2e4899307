"""The layers of PointNet++, with the original's parameter names."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from strewn import points
from strewn._extensions._batches import flat

from . import pointnet2_utils as utils


def build_shared_mlp(mlp_spec: list[int], bn: bool = True) -> nn.Sequential:
    """A 1x1 convolution, a norm if `bn`, and a ReLU for each step between two widths."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(mlp_spec):
        norm = [nn.BatchNorm2d(outputs)] if bn else []
        layers += [nn.Conv2d(inputs, outputs, 1, bias=not bn), *norm, nn.ReLU(True)]
    return nn.Sequential(*layers)


class PointnetSAModuleMSG(nn.Module):
    """Samples `npoint` centres, and pools a ball of each radius; or with None, the whole cloud."""

    def __init__(
        self,
        npoint: int | None,
        radii: list[Any],
        nsamples: list[Any],
        mlps: list[list[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        self.npoint, self.groupers, self.mlps = npoint, nn.ModuleList(), nn.ModuleList()
        for radius, nsample, widths in zip(radii, nsamples, mlps, strict=True):
            self.groupers.append(
                utils.GroupAll(use_xyz)
                if npoint is None
                else utils.QueryAndGroup(radius, nsample, use_xyz)
            )
            # In the caller's own list, as programs written for the original may expect.
            widths[0] += 3 * use_xyz
            self.mlps.append(build_shared_mlp(widths, bn))

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        centres = None
        if self.npoint is not None:
            picks = utils.furthest_point_sample(xyz, self.npoint)
            centres = utils.gather_operation(xyz.mT, picks).mT.contiguous()
        scales = zip(self.groupers, self.mlps, strict=True)
        pooled = [mlp(group(xyz, centres, features)).max(3).values for group, mlp in scales]
        return centres, torch.cat(pooled, 1)


class PointnetSAModule(PointnetSAModuleMSG):
    """The same with one radius."""

    def __init__(
        self,
        mlp: list[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Interpolates features onto other points, appends their own, and applies `mlp`."""

    def __init__(self, mlp: list[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        if known is None:
            spread = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            own, ptr = flat(known)
            queries, query_ptr = flat(unknown)
            rows = points.interpolate(own, queries, known_feats.mT.flatten(0, 1), 3, ptr, query_ptr)
            spread = rows.unflatten(0, unknown.shape[:2]).mT.contiguous()
        joined = spread if unknow_feats is None else torch.cat([spread, unknow_feats], 1)
        return self.mlp(joined[..., None]).squeeze(-1)
