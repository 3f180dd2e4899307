"""Networks for `torch.export` and ONNX, each with a function that makes its input at any size."""

import numpy as np
import torch
from torch import nn

import strewn.minkowski as me
import strewn.torchsparse as ts
from strewn import boxes, points, scatter, spconv
from strewn._extensions import iou3d_nms
from strewn.spconv.functional import sparse_add
from strewn.spconv.utils import PointToVoxel

F = ts.nn.functional


def trained(network):
    """In evaluation mode, with norms that do something."""
    generator = torch.Generator().manual_seed(0)
    for norm in network.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            for values in (norm.running_var, norm.weight):
                values.data.uniform_(0.5, 1.5, generator=generator)
            for values in (norm.running_mean, norm.bias):
                values.data.uniform_(-0.2, 0.2, generator=generator)
    return network.eval()


def voxels(count, seed=0, channels=3, clouds=2):
    """Features, and cells in order of cloud of which some repeat."""
    generator = torch.Generator().manual_seed(seed)
    side = int((2 * count) ** (1 / 3)) + 1
    cells = torch.randint(side, (count, 3), generator=generator)
    batch = torch.arange(count)[:, None] * clouds // max(count, 1)
    return torch.randn(count, channels, generator=generator), torch.cat([batch, cells], 1).int()


def cloud(count, seed=0, clouds=2):
    """Points, their features and the clouds' bounds."""
    generator = torch.Generator().manual_seed(seed)
    xyz = torch.rand(count, 3, generator=generator) * 4
    return (
        xyz,
        torch.randn(count, 8, generator=generator),
        torch.arange(clouds + 1) * count // clouds,
    )


class MinkowskiLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = me.MinkowskiConvolution(3, 8, 3, bias=True, dimension=3)
        self.norm = me.MinkowskiInstanceNorm(8)
        cross = me.KernelGenerator(3, axis_types=[0, 0, 1], dimension=3)
        self.cross = me.MinkowskiConvolution(8, 8, kernel_generator=cross, dimension=3, groups=2)
        self.cells = me.MinkowskiMaxPooling(2, 2, dimension=3)
        self.windows = me.MinkowskiAvgPooling(3, 2, dimension=3)
        self.channelwise = me.MinkowskiChannelwiseConvolution(8, 3, bias=True, dimension=3)
        self.up = me.MinkowskiPoolingTranspose(2, 2, dimension=3)
        self.grow = me.MinkowskiGenerativeConvolutionTranspose(8, 8, 2, 2, dimension=3)
        self.linear = me.MinkowskiLinear(16, 8)

    def forward(self, features, coordinates):
        field = me.TensorField(features, coordinates * torch.tensor([1, 0.7, 0.7, 0.7]))
        x = self.cross(self.norm(self.stem(field.sparse())))
        coarse = self.channelwise(self.cells(x) + self.windows(x))
        pooled = me.cat(me.MinkowskiGlobalMaxPooling()(x), me.MinkowskiGlobalAvgPooling()(coarse))
        x = me.MinkowskiBroadcastMultiplication()(self.up(coarse), self.linear(pooled))
        grown = self.grow(coarse)
        kept = me.MinkowskiPruning()(grown, grown.C[:, 1] % 3 > 0)
        both, spread = me.MinkowskiUnion()(x, kept) - kept, field.splat()
        grid = coarse.dense(torch.Size([2, 8, 9, 9, 9]), torch.zeros(3, dtype=torch.int32))[0]
        sampled = x.slice(field).F + coarse.interpolate(field).F
        return both.F, both.C, sampled, spread.F, spread.C, grid


class Block(spconv.SparseModule):
    def __init__(self, width, key):
        super().__init__()
        self.conv = spconv.SubMConv3d(width, width, 3, indice_key=key)
        self.norm, self.relu = nn.BatchNorm1d(width), nn.ReLU()

    def forward(self, x):
        out = self.conv(x)
        out = out.replace_feature(self.norm(out.features))
        return out.replace_feature(self.relu(out.features + x.features))


def _unit(conv):
    return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels), nn.ReLU())


class OffsetUNet(nn.Module):
    """Reads its grid and its number of clouds from the data, as Pointcept's networks do."""

    def __init__(self):
        super().__init__()
        self.stem, self.fine = (
            _unit(spconv.SubMConv3d(3, 8, 5, indice_key="stem")),
            Block(8, "fine"),
        )
        self.down = _unit(spconv.SparseConv3d(8, 16, 2, 2, indice_key="down"))
        self.coarse = Block(16, "coarse")
        self.up = _unit(spconv.SparseInverseConv3d(16, 8, 2, indice_key="down"))
        self.last = spconv.SubMConv3d(16, 5, 1)

    def forward(self, data):
        counts = torch.diff(data["offset"], prepend=torch.tensor([0]))
        batch = torch.arange(len(counts)).repeat_interleave(counts)
        extent = (torch.max(data["cells"], dim=0).values + 96).tolist()
        indices = torch.cat([batch[:, None].int(), data["cells"].int()], 1)
        x = spconv.SparseConvTensor(data["features"], indices, extent, batch[-1].tolist() + 1)
        skip = self.fine(self.stem(x))
        x = self.up(self.coarse(self.down(skip)))
        x = self.last(x.replace_feature(torch.cat([x.features, skip.features], 1)))
        return x.features


def with_offsets(count, seed=0, clouds=1):
    features, cells = voxels(count, seed)
    offset = torch.arange(1, clouds + 1) * count // clouds
    return ({"cells": cells[:, 1:].long(), "features": features, "offset": offset},)


class FlatteningBackbone(nn.Module):
    """Edits indices in place, merges levels with `unique`, and hands on a dictionary."""

    def __init__(self):
        super().__init__()
        self.extent = np.array([20, 20, 21])[::-1] + np.array([1, 0, 0])
        self.first = _unit(spconv.SparseConv3d(3, 8, 3, 2, 1))
        self.second = spconv.SparseSequential(spconv.SparseMaxPool3d(3, 2, 1), Block(8, "second"))
        self.back = spconv.SparseConvTranspose3d(8, 8, 3, 2, 1)
        self.plane = spconv.SparseConv2d(8, 16, 3, padding=1)
        self.kept, self.library = {}, np

    def forward(self, batch):
        x = spconv.SparseConvTensor(
            batch["features"], batch["cells"].int(), self.extent, batch["size"]
        )
        fine = self.first(x)
        coarse = self.second(fine)
        back = self.back(coarse)
        back.spatial_shape = fine.spatial_shape = [12, 12, 12]
        batch["sum"] = sparse_add(fine, back)
        coarse.indices[:, 1:] *= 2
        cells = torch.cat([fine.indices, coarse.indices])[:, [0, 2, 3]]
        cells, rows = torch.unique(cells, dim=0, return_inverse=True)
        features = fine.features.new_zeros((cells.shape[0], 8))
        features.index_add_(0, rows, torch.cat([fine.features, coarse.features]))
        flat = self.plane(spconv.SparseConvTensor(features, cells, [12, 12], x.batch_size))
        self.kept["features"] = flat.features
        batch.update(grid=flat.dense(), last=flat.dense(False), stride=2)
        batch["pooled"] = spconv.SparseGlobalMaxPool()(flat)
        return batch


def as_batch(count, seed=0):
    features, cells = voxels(count, seed)
    return ({"features": features, "cells": cells.float(), "size": 2},)


class Pillars(nn.Module):
    """Loops over its clouds, skips an empty selection and calls a compiled suppression."""

    def __init__(self):
        super().__init__()
        self.voxelize = PointToVoxel([0.5, 0.5, 4], [0, 0, 0, 4, 4, 4], 3, 100, 4)
        self.linear, self.norm = nn.Linear(3, 8), nn.BatchNorm1d(8)
        self.head = nn.Conv2d(8, 8, 3, padding=1)

    def forward(self, xyz):
        held, cells, _ = self.voxelize(xyz, empty_mean=True)
        assert len(cells) == len(held)
        pillars = torch.max(self.norm(self.linear(held).permute(0, 2, 1)), dim=2)[0]
        planes = []
        for cloud in range(cells[:, 0].max().int().item() + 1):
            plane, mask = torch.zeros(8, 64), cells[:, 0] == cloud
            own = cells[mask, :]
            plane[:, (own[:, 1] * 8 + own[:, 2]).type(torch.long)] = pillars[mask, :].t()
            planes.append(plane)
        values = self.head(torch.stack(planes).view(-1, 8, 8, 8))[0].flatten(1).T
        scores, found = values[:, 7], torch.cat([values[:, :3], values[:, 3:7].exp()], 1)
        mask = scores >= scores.mean()
        selected = []
        if scores[mask].shape[0] > 0:
            best, rows = torch.topk(scores[mask], k=min(24, scores[mask].shape[0]))
            order = best.sort(0, descending=True)[1]
            keep = torch.LongTensor(order.size(0))
            count = iou3d_nms.nms_gpu(found[mask][rows][order].contiguous(), keep, 0.5)
            selected = rows[order[keep[:count]][:10]]
        selected = mask.nonzero().view(-1)[selected]
        return [{"boxes": found[selected], "scores": scores[selected]}], {}


class PointVoxel(nn.Module):
    """A torchsparse U-Net with a branch on the points."""

    def __init__(self):
        super().__init__()
        layers = ts.nn.Conv3d(3, 8, 3), ts.nn.BatchNorm(8), ts.nn.ReLU(True)
        self.stem = nn.Sequential(*layers)
        self.down = nn.Sequential(ts.nn.Conv3d(8, 8, 2, 2), ts.nn.GroupNorm(2, 8), ts.nn.SiLU())
        self.wide = ts.nn.Conv3d(8, 8, 3, 2, 1, bias=True)
        self.back = ts.nn.Conv3d(8, 8, 3, 2, transposed=True)
        self.up = ts.nn.Conv3d(8, 8, 2, 2, transposed=True)
        self.last = ts.nn.Conv3d(16, 4, 1)

    def forward(self, features, coordinates):
        skip = self.stem(ts.SparseTensor(features, coordinates))
        coarse = self.down(skip)
        x = self.last(ts.cat([self.up(coarse + self.back(self.wide(coarse))), skip]))
        cells = coordinates // torch.tensor([1, 2, 2, 2], dtype=torch.int32)
        known = F.sphash(coarse.C)
        rows = F.sphashquery(F.sphash(cells), known)
        means = F.spvoxelize(x.F, rows, F.spcount(rows.int(), coarse.C.shape[0]))
        around = F.sphashquery(F.sphash(cells, ts.nn.utils.get_kernel_offsets(2)), known).T
        weights = F.calc_ti_weights(coordinates[:, 1:] / 2, around)
        return x.F, F.spdevoxelize(means, around, weights)


class PointOperators(nn.Module):
    def forward(self, xyz, x, ptr):
        batch = torch.repeat_interleave(ptr.diff(), output_size=x.shape[0])
        counts = (ptr.diff() + 3) // 4
        picks, picks_ptr = (
            points.farthest(xyz, counts, ptr),
            nn.functional.pad(counts.cumsum(0), (1, 0)),
        )
        rows, squares = points.knn(xyz, xyz[picks], 12, ptr, picks_ptr)
        coarse = points.group(x, rows).amax(1)
        near, bounds = points.Index(xyz, ptr).radius(None, 0.9, limit=6)
        heads = x.unflatten(1, (-1, 4))
        clusters = points.grid_cluster(xyz, 1.5)
        sizes = xyz[picks].repeat(1, 2)[:, :4] + 0.5
        cuboids = torch.cat([xyz[picks], sizes], 1)
        return (
            squares,
            points.interpolate(xyz[picks], xyz, coarse, 3, picks_ptr, ptr),
            scatter.segment_csr(x[near], bounds, reduce="mean"),
            scatter.gather_csr(scatter.segment_max_csr(x, ptr)[1], ptr),
            scatter.segment_coo(x, batch, reduce="min"),
            scatter.scatter_softmax(x, clusters, 0),
            scatter.scatter_std(x, clusters, 0, dim_size=27),
            scatter.scatter_logsumexp(x.T, clusters, 1),
            scatter.gather_scatter(x, picks, clusters[picks], coarse[:, 0], 27, "mean"),
            torch.bincount(clusters),
            points.window_attention(heads, heads.flip(1), heads * 2, ptr),
            points.curve_codes((xyz * 8).long(), "hilbert-trans", 6, batch),
            boxes.iou_3d(cuboids, cuboids),
            boxes.overlap_bev(cuboids, cuboids + 0.1, paired=True),
            boxes.nms(cuboids, coarse[:, 0], 0.3, bev=False),
            boxes.points_in_boxes(xyz, cuboids),
            boxes.first_box(xyz, cuboids, 0.1),
        )


class DropIns(nn.Module):
    """Counts its samples in Python for each cloud, as Point Transformer V1 does."""

    def forward(self, xyz, x, ptr):
        import flash_attn
        import pointops
        import torch_cluster
        from pointnet2_ops import pointnet2_utils

        offset, ends, total = ptr[1:].int(), [], 0
        for at in range(offset.shape[0]):
            total += (ptr[at + 1].item() - ptr[at].item()) // 4
            ends.append(total)
        new_offset = torch.IntTensor(ends)
        centres = xyz[pointops.farthest_point_sampling(xyz, offset, new_offset).long()]
        grouped, _ = pointops.knn_query_and_group(
            x, xyz, offset, centres, new_offset, None, 4, True
        )
        back = pointops.interpolation(centres, xyz, grouped.amax(1), new_offset, offset)
        means = torch.cat(
            [
                x[ptr[at] : ptr[at + 1]].sum(0, True).repeat(ptr[at + 1] - ptr[at], 1)
                for at in range(2)
            ]
        )
        batch = pointops.offset2batch(offset)
        picks = torch_cluster.fps(xyz, batch, 0.3, random_start=False)
        qkv = x.repeat(1, 3).reshape(-1, 3, 2, 4).half()
        whole = xyz[None, :16]
        balls = pointnet2_utils.ball_query(2.0, 3, whole, whole)
        return (
            torch.cat([back, means], 1),
            torch_cluster.knn_graph(xyz, 3, batch),
            torch_cluster.radius_graph(xyz, 1.0, batch, max_num_neighbors=4),
            torch_cluster.nearest(xyz, xyz[picks], batch, batch[picks]),
            torch_cluster.grid_cluster(xyz, torch.ones(3)),
            flash_attn.flash_attn_varlen_qkvpacked_func(qkv, ptr.int(), 1024).float(),
            pointnet2_utils.grouping_operation(whole.mT, balls),
        )


@torch.inference_mode()
def _batch_of(offset):
    counts = torch.diff(offset, prepend=offset.new_zeros(1))
    return torch.arange(len(counts)).repeat_interleave(counts)


class Centres(nn.Module):
    """Makes pillars with `unique`, and decodes the peaks of a dense and of a sparse head."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(6, 8), nn.BatchNorm1d(8)
        self.sparse = spconv.SubMConv2d(8, 2, 3)
        self.head = nn.Sequential(nn.Conv2d(8, 9, 3, padding=1), nn.BatchNorm2d(9))
        self.codes, self.limits = [torch.tensor([3, 5])], [-9, -9, -9, 9, 9, 0.4]

    def forward(self, xyz, offset):
        cells = torch.floor(xyz[:, :2] / 0.5).int()
        is_inside = ((cells >= 0) & (cells < 7)).all(dim=1)
        keys = (_batch_of(offset).int() * 64 + cells[:, 0] * 8 + cells[:, 1])[is_inside]
        keys, rows, _ = torch.unique(keys, return_inverse=True, return_counts=True, dim=0)
        xyz = xyz[is_inside]
        centred = xyz - scatter.scatter_mean(xyz, rows, dim=0)[rows, :]
        if xyz.shape[0] > 50_000:
            parts = [self.linear(each) for each in torch.cat([xyz, centred], 1).split(50_000)]
            x = torch.cat(parts)
        else:
            x = self.linear(torch.cat([xyz, centred], 1))
        count = int(rows.max()) + 1 if rows.numel() > 0 else 0
        spread = rows[:, None].expand(-1, 8)
        x = x.new_zeros(count, 8).scatter_add_(0, spread, self.norm(x).relu())[:, None].squeeze()
        indices = torch.stack([keys // 64, keys % 64 // 8, keys % 8], 1)
        pillars = spconv.SparseConvTensor(x, indices, [8, 8], 2)
        own = self.sparse(pillars).features[indices[:, 0] == 0].permute(1, 0)
        best, _ = torch.topk(own, min(5, own.shape[-1]))
        best, _ = torch.topk(best.view(-1), min(5, best.view(-1).shape[-1]))

        with torch.autocast("cpu", enabled=False):
            grid = self.head(pillars.dense())
        scores, places = torch.topk(grid[:, :2].sigmoid().flatten(1), 12)
        picked = (places % 64).unsqueeze(2).expand(2, 12, 7)
        found = grid[:, 2:].permute(0, 2, 3, 1).contiguous().view(2, -1, 7).gather(1, picked)
        found[..., 6] = torch.atan2(found[..., 6], found[..., 5])
        limits = torch.tensor(self.limits).float()
        mask = (found[..., :3] >= limits[:3]).all(2)
        mask &= (found[..., :3] <= limits[3:]).all(2)
        labels = self.codes[0][(places // 64)[0, mask[0]].long()]
        return best, found[0, mask[0]], scores[0, mask[0]], labels + 1


def with_ends(count, seed=0):
    xyz, _, ptr = cloud(count, seed)
    return xyz, ptr[1:]


def street(count, seed=0):
    from generated_street import generate_street

    return (torch.from_numpy(generate_street(seed, count).points),)


def detector():
    """The example's, untrained, but with scores that differ and pass its threshold near points."""
    from onnx_detector import Detector

    network = Detector(8)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | spconv.SubMConv3d | spconv.SparseConv3d):
            layer.weight.data *= 3
    network.head[-1].weight.data[1:] /= 30
    network.head[-1].weight.data[0].abs_()
    return network


def transformer():
    from onnx_transformer import Transformer

    return Transformer((16, 32))
