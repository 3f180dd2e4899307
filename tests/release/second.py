"""What the second release, 885ba02, added to the things that users store."""

import tempfile

import numpy as np
import torch

import strewn
import strewn.spconv as sp
from deploy_networks import as_field
from release.arrays import FIXTURES, WIDTH, normal, points, survey
from release.networks import TASK, labelling_network
from release.tensors import filled, leaf, with_gradients
from spconv_networks import Second, SpUNet, scene, unit
from strewn import io, models
from strewn import points as point_operators

FOLDER = FIXTURES / "885ba02"
CLASSES = {"ground": [2], "vegetation": [5, 3], "building": [6]}
STEPS, STOPPED_AT = 14, 10


def spconv_layers():
    layers = sp.SparseSequential(
        unit(sp, sp.SubMConv3d(WIDTH, 4, 3, indice_key="same")),
        sp.SparseConv3d(4, 4, 3, 2, 1, indice_key="down", record_voxel_count=True),
        sp.SparseBatchNorm(4),
        sp.SparseReLU(),
        sp.SparseMaxPool3d(2, indice_key="pool"),
        sp.SparseInverseConv3d(4, 4, 2, "pool"),
        sp.SparseInverseConv3d(4, 3, 3, "down"),
        sp.SparseAvgPool3d(3, 2),
        sp.SparseConvTranspose3d(3, 3, 2, 2),
        sp.ConcatTable().add(sp.SubMConv3d(3, 3, 1)).add(sp.Identity()),
        sp.AddTable(),
        sp.SparseGlobalAvgPool(),
    )
    return filled(layers).eval()


def use_spconv_layers(kept):
    x = scene(sp, rows=80)
    features = leaf(x.features.numpy())
    kept.load_state_dict(kept.state_dict())
    return with_gradients(kept(x.replace_feature(features)), kept, input=features)


@torch.no_grad()
def spconv_tensor():
    return filled(sp.SparseConv3d(WIDTH, 2, 3, 2, indice_key="down"))(scene(sp, rows=40))


def use_spconv_tensor(kept):
    back = filled(sp.SparseInverseConv3d(2, 2, 3, "down"))(kept)
    return [kept.features, kept.indices, back.features, back.indices]


def indices():
    xyz = normal(0, 50, 3)
    return [point_operators.Index(each, [0, 20, 50]) for each in (xyz, torch.from_numpy(xyz))]


def use_indices(kept):
    return [[each.knn(None, 3), each.radius(None, 1.0), each.farthest(4)] for each in kept]


def cloud():
    return io.read(FOLDER / "town.laz").select(slice(30))


def use_cloud(kept):
    """Its columns, and the grid that only its metadata knows."""
    with tempfile.TemporaryDirectory() as folder:
        io.write(f"{folder}/copy.las", kept)
        scales_and_offsets = np.fromfile(f"{folder}/copy.las", "<f8", 6, offset=131)
    return dict(kept) | {"grid": scales_and_offsets}


STORED = {
    "spconv-layers": (spconv_layers, use_spconv_layers),
    "spconv-tensor": (spconv_tensor, use_spconv_tensor),
    "indices": (indices, use_indices),
    "cloud": (cloud, use_cloud),
}


def town(count=2500):
    """Flat ground, with roofs and trees on alternate squares."""
    random = np.random.RandomState(0)
    xy = random.uniform(0, 40, (count, 2))
    is_built = (xy // 10).sum(1) % 2 == 0
    is_roof = is_built & (xy % 10 < 7).all(1)
    is_tree = ~is_built & (xy % 10 < 6).all(1)
    z = np.select([is_roof, is_tree], [6, random.uniform(1, 9, count)], 0)
    return {
        "positions": np.column_stack([xy, z]).round(2) + np.array([7e5, 6e6, 50]),
        "classification": np.select([is_roof, is_tree], [6, 5], 2).astype(np.uint8),
        "intensity": random.randint(100, 2000, count).astype(np.uint16),
    }


def train(folder, **options):
    """Train a narrow network, whose checkpoint is small. Run it in `FOLDER`."""
    network = filled(models.PointUNet(3, len(CLASSES), planes=(4, 6)))
    return strewn.survey.train("town.laz", folder, network=network, quiet=True, **options)


def outputs(model):
    """What a saved network gives for a cloud within its grid."""
    features, coordinates = points(10, rows=200, batches=3, side=12)
    results = model.run(features, np.abs(coordinates))
    found = {name: output._asdict() for name, output in results.items()}
    return found | ({"labels": model.segment(survey())} if model.classes else {})


def export_models():
    for name, network in (("second", Second), ("u-net", SpUNet)):
        strewn.export(filled(network(sp)).eval(), scene(sp), FOLDER / f"{name}.safetensors")
    task = TASK | {"classes": CLASSES, "unit": "metre", "keep_codes": True}
    task |= {"density": 3.0, "ranges": [[0, 1], [0, 2], [1, 1]]}
    path = FOLDER / "labeller.safetensors"
    strewn.export(filled(labelling_network()).eval(), as_field(*points(0)), path, **task)
    strewn.quantize(path, [points(seed) for seed in range(4)], FOLDER / "int8.safetensors")
