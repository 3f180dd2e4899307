"""Networks whose exports hold every operation of the model format's first version."""

import torch
import torch.nn.functional as F
from torch import nn

import strewn
import strewn.minkowski as me
from deploy_networks import Net, as_field, as_sparse, like
from release.arrays import WIDTH, points
from release.stored import conv, pool
from release.tensors import filled
from strewn.minkowski.modules.resnet_block import BasicBlock

Mode = me.SparseTensorQuantizationMode


def rows(m, x):
    f, g = x.F, m.linear(x).F
    unary = [F.relu, F.leaky_relu, F.elu, F.gelu, torch.sigmoid, F.silu, torch.tanh, F.softplus]
    unary += [torch.exp, torch.sin, torch.cos, lambda v: F.gelu(v, approximate="tanh")]
    unary += [lambda v: v.clamp(-0.5, 0.3), lambda v: (v.abs() + 1).log(), lambda v: v**3]
    a, b = f[:, :1], f[:, 1:2]
    binary = [a + b, a - b, a * b, a / b.exp(), torch.maximum(a, b), torch.minimum(a, b)]
    binary += [(a > b).float(), (a >= b).float(), torch.where(a > b, f, g)]
    across = [g.sum(1, True), g.mean(1, True), g.amax(1, True), g.softmax(1), g.log_softmax(1)]
    across += [F.layer_norm(g, [WIDTH]), m.norm(x).F, m.grouped(x).F, f[:, [2, 0]]]
    return {
        "unary": torch.cat([function(a) for function in unary], 1),
        "binary": torch.cat(binary, 1),
        "across": torch.cat(across, 1),
    }


def voxels(m, x):
    pruned, coarse = m.prune(x, x.F[:, 0] > 0), m.down(x)
    results = {name: layer(x) for name, layer in m.branches.items()}
    return results | {
        "pruned": m.conv(pruned),
        "union": m.union(pruned, m.grow(pruned)),
        "generated": m.generate(m.down(coarse)),
        "transposed": me.cat(m.up(coarse), m.unpool(coarse), x),
        "occupancy": m.conv(like(x, torch.ones(len(x), WIDTH))),
        "broadcast": m.broadcast(x, results["batches"]),
    }


def voxel_network():
    branches = {
        "grouped": conv(groups=WIDTH, bias=True),
        "channelwise": me.MinkowskiChannelwiseConvolution(WIDTH, 3, 2, bias=True, dimension=3),
        "windows": me.MinkowskiStackCat(
            *(pool(f"{k}Pooling", 3, 1) for k in ("Sum", "Avg", "Max"))
        ),
        "cells": me.MinkowskiStackCat(*(pool(f"{k}Pooling") for k in ("Sum", "Avg", "Max"))),
        "empty windows": pool("MaxPooling", 1),
        "batches": me.MinkowskiGlobalMaxPooling(),
        "instances": me.MinkowskiInstanceNorm(WIDTH),
    }
    return Net(
        voxels,
        branches=nn.ModuleDict(branches),
        conv=conv(),
        down=conv(2, 2),
        up=conv(2, 2, me.MinkowskiConvolutionTranspose),
        unpool=pool("PoolingTranspose"),
        grow=conv((2, 1, 1), expand_coordinates=True),
        generate=conv(2, 2, me.MinkowskiGenerativeConvolutionTranspose),
        prune=me.MinkowskiPruning(),
        union=me.MinkowskiUnion(),
        broadcast=me.MinkowskiBroadcastMultiplication(),
    )


def fields(m, x):
    return {mode.name: x.sparse(2, quantization_mode=mode) for mode in FIELD_MODES} | {
        "slice": m.conv(x.sparse()).cat_slice(x),
        "splat": m.conv(x.splat()).interpolate(x),
    }


def labeller(m, x):
    y = m.block(m.stem(x.sparse()))
    return m.head(me.cat(m.up(m.down(y)), y)).slice(x)


def labelling_network():
    return Net(
        labeller,
        stem=nn.Sequential(conv(), me.MinkowskiBatchNorm(WIDTH), me.MinkowskiReLU()),
        block=BasicBlock(WIDTH, WIDTH, dimension=3),
        down=conv(2, 2),
        up=conv(2, 2, me.MinkowskiConvolutionTranspose),
        head=me.MinkowskiLinear(2 * WIDTH, 3, bias=False),
    )


def row_network():
    linear, grouped = me.MinkowskiLinear(WIDTH, WIDTH), conv(1, groups=WIDTH)
    return Net(rows, linear=linear, grouped=grouped, norm=me.MinkowskiBatchNorm(WIDTH))


FIELD_MODES = [Mode.UNWEIGHTED_AVERAGE, Mode.UNWEIGHTED_SUM, Mode.MAX_POOL, Mode.RANDOM_SUBSAMPLE]
TASK = {
    "voxel_size": 0.5,
    "features": ["height:5", "intensity:0.02", "constant"],
    "classes": {"ground": 2, "vegetation": 5, "building": 6},
}
# How each is made, its kind of input, and its task.
NETWORKS = {
    "rows": (row_network, as_sparse, {}),
    "voxels": (voxel_network, as_sparse, {}),
    "fields": (lambda: Net(fields, conv=conv()), as_field, {}),
    "labeller": (labelling_network, as_field, TASK),
}


def export(name, path):
    build, as_input, task = NETWORKS[name]
    strewn.export(filled(build()).eval(), as_input(*points(0)), path, **task)
