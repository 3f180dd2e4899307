"""What users pickle, and how they go on to use it. Only strewn's and torch's classes are stored."""

import torch
from torch import nn

import strewn.minkowski as me
from release.arrays import WIDTH, integers, normal, points
from release.tensors import filled, leaf, with_gradients
from strewn import disco, features
from strewn.minkowski.modules import resnet_block, senet_block
from strewn.models import MinkUNet
from strewn.scatter import EdgePlan

AXES = {"dimension": 3}


def field(seed=0):
    values, coordinates = points(seed, rows=40)
    return me.TensorField(leaf(values), torch.from_numpy(coordinates))


def pool(kind, size=2, stride=2):
    return getattr(me, f"Minkowski{kind}")(size, stride, **AXES)


def conv(size=3, stride=1, kind=me.MinkowskiConvolution, **options):
    return kind(WIDTH, WIDTH, size, stride, **options, **AXES)


def tensors():
    """Tensors on each kind of map, with their manager and a key."""
    cloud = field().detach()
    fine = cloud.sparse()
    coarse, pruned = pool("SumPooling")(fine), me.MinkowskiPruning()(fine, fine.F[:, 0] > 0)
    mode = me.SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE
    repeated = me.SparseTensor(cloud.F, cloud.C.floor().int(), quantization_mode=mode)
    return {
        "field": cloud,
        "fine": fine,
        "coarse": coarse,
        "pruned": pruned,
        "merged": me.MinkowskiUnion()(pruned, cloud.splat()),
        "pooled": me.MinkowskiGlobalMaxPooling()(fine),
        "repeated": repeated,
        "manager": fine.coordinate_manager,
        "key": coarse.coordinate_map_key,
    }


def use_tensors(kept):
    cloud, fine, repeated = kept["field"], kept["fine"], kept["repeated"]
    assert kept["manager"] is cloud.coordinate_manager is kept["pruned"].coordinate_manager
    on_key = {"coordinate_map_key": kept["key"], "coordinate_manager": kept["manager"]}
    results = {name: x for name, x in kept.items() if hasattr(x, "F")} | {
        "on key": me.SparseTensor(kept["coarse"].F, **on_key),
        "strided again": me.cat(pool("MaxPooling")(fine), kept["coarse"]),
        "unpooled": me.cat(pool("PoolingTranspose")(kept["coarse"]), fine),
        "convolved": filled(conv())(kept["merged"]),
        "sliced": kept["coarse"].slice(cloud),
        "rows restored": repeated.slice(repeated),
        "quantized again": cloud.sparse(2),
        "broadcast": me.MinkowskiBroadcastAddition()(kept["pruned"], kept["pooled"]),
        "across maps": kept["pruned"] + fine,
    }
    found = {name: (x.C, x.F, torch.tensor(x.tensor_stride)) for name, x in results.items()}
    return found | {"indices": (repeated.unique_index, repeated.inverse_mapping)}


def layers():
    cross = me.KernelGenerator(3, region_type=me.RegionType.HYPER_CROSS, **AXES)
    offsets = torch.tensor([[1, 0, -1], [0, 0, 0]])
    custom = me.KernelGenerator(3, region_type=me.RegionType.CUSTOM, region_offsets=offsets, **AXES)
    chain = nn.Sequential(
        conv(bias=True, dilation=(1, 2, 1)),
        me.MinkowskiBatchNorm(WIDTH),
        me.MinkowskiPReLU(),
        conv(kernel_generator=cross, groups=WIDTH),
        me.MinkowskiSyncBatchNorm(WIDTH),
        conv(kernel_generator=custom),
        me.MinkowskiInstanceNorm(WIDTH),
        me.MinkowskiChannelwiseConvolution(WIDTH, 3, bias=True, **AXES),
        me.MinkowskiStableInstanceNorm(WIDTH),
        me.MinkowskiStackSum(me.MinkowskiLinear(WIDTH, WIDTH), conv(1)),
        me.MinkowskiSinusoidal(WIDTH, WIDTH),
        me.MinkowskiDropout(),
    )
    down = [conv(2, 2), *map(pool, ["MaxPooling", "AvgPooling"]), pool("SumPooling", 3)]
    up = [conv(2, 2, me.MinkowskiConvolutionTranspose), pool("PoolingTranspose")] * 2
    single = {
        "chain": chain,
        "pyramid": me.MinkowskiStackCat(*map(nn.Sequential, down, up)),
        "generative": nn.Sequential(
            conv(4, 4), conv(2, 2, me.MinkowskiGenerativeConvolutionTranspose)
        ),
        "blocks": nn.Sequential(
            resnet_block.BasicBlock(WIDTH, WIDTH, **AXES),
            senet_block.SEBasicBlock(WIDTH, WIDTH, reduction=1, D=3),
        ),
        "global": me.MinkowskiStackCat(
            me.MinkowskiGlobalSumPooling(),
            me.MinkowskiGlobalAvgPooling(),
            me.MinkowskiGlobalMaxPooling(),
        ),
    }
    others = "Pruning Union Interpolation ToSparseTensor ToFeature GlobalPooling Broadcast"
    others += " BroadcastAddition BroadcastMultiplication BroadcastConcatenation"
    named = {name: getattr(me, f"Minkowski{name}")() for name in others.split()}
    return nn.ModuleDict({"single": nn.ModuleDict(single), **named})


def through(layer):
    cloud = field()
    y = layer(cloud.sparse())
    return with_gradients(y.F, layer, input=cloud.F) | {"coordinates": y.C}


def use_layers(kept):
    cloud = field()
    x = kept["ToSparseTensor"](cloud)
    pooled, pruned = kept["GlobalPooling"](x), kept["Pruning"](x, x.F[:, 0] > 0)
    joined = [layer(x, pooled).F for name, layer in kept.items() if "Broadcast" in name]
    joined.append(kept["ToFeature"](kept["Union"](x, pruned)))
    return {name: through(layer) for name, layer in kept["single"].items()} | {
        "joined": torch.cat(joined, 1),
        "interpolated": kept["Interpolation"](x, cloud.C),
    }


def use_u_net(kept):
    cloud = field()
    return with_gradients(kept(cloud.sparse()).F, input=cloud.F)


def spheres():
    fine, coarse = (7, 8), (4, 4)
    return nn.Sequential(
        disco.DiscreteContinuousConvS2(2, 2, fine, coarse, (3, 2)),
        disco.DiscreteContinuousConvS2(2, 2, coarse, coarse, 2, "zernike", groups=2),
        disco.DiscreteContinuousConvS2(2, 2, coarse, coarse, (2, 2), "fourier-bessel", bias=False),
        disco.DiscreteContinuousConvTransposeS2(2, 2, coarse, fine, (2, 2), "harmonic"),
    )


def use_spheres(kept):
    x, polar = leaf(normal(0, 1, 2, 7, 8)), torch.from_numpy(normal(1, 2, 3, 3)).abs().double()
    supports = [layer.filter_basis.compute_support_vals(*polar, 0.9) for layer in kept]
    return with_gradients(kept(x), kept, input=x) | {"supports": supports}


def plans():
    plan = EdgePlan(*(torch.from_numpy(integers(n, n, 30)) for n in (8, 6)), 8, 6)
    return {"plan": plan, "reversed": plan.reversed()}


def use_plans(kept):
    results = {}
    for name, plan in kept.items():
        x, weight = leaf(normal(0, plan.src_size, 2)), leaf(normal(1, plan.num_edges))
        messages = leaf(normal(2, plan.num_edges, 2))
        for how in ("mean", "max"):
            results[f"{name} {how}"] = [
                with_gradients(plan.gather_scatter(x, weight, how), x=x, weight=weight),
                with_gradients(plan.scatter(messages, how), messages=messages),
            ]
    return results


def feature_list():
    return [features.Attribute("x", 0.5), features.Constant(2.0), features.Height(4.0)]


def use_features(kept):
    return features.compute(kept, {"positions": points(0)[1][:, 1:]})


def _ready(build):
    return lambda: filled(build()).eval()


# How each is made, and what is computed from it.
STORED = {
    "tensors": (tensors, use_tensors),
    "layers": (_ready(layers), use_layers),
    "u-net": (_ready(lambda: MinkUNet(WIDTH, 2, 14, 1 / 16, planes=[32] * 8)), use_u_net),
    "spheres": (_ready(spheres), use_spheres),
    "plans": (plans, use_plans),
    "features": (feature_list, use_features),
}
MODULES = ["layers", "u-net", "spheres"]
