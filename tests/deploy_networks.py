"""Small networks, and clouds to run them on."""

import numpy as np
import torch
from torch import nn

import strewn
import strewn.minkowski as me

WIDTH = 4


class Net(nn.Module):
    """Calls `forward(self, x)` with the given layers and parameters as attributes."""

    def __init__(self, forward, **members):
        super().__init__()
        self._forward = forward
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self._forward(self, x)


def conv(size=3, stride=1, kind=me.MinkowskiConvolution, inputs=WIDTH, outputs=WIDTH, **options):
    return kind(inputs, outputs, size, stride, dimension=3, **options)


def up(size=2, stride=2, **options):
    return conv(size, stride, me.MinkowskiConvolutionTranspose, **options)


def like(x, features):
    return me.SparseTensor(
        features, coordinate_map_key=x.coordinate_map_key, coordinate_manager=x.coordinate_manager
    )


def settled(model):
    """The model with weights and statistics that keep signals alive and hide no slip."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("kernel"):
                fan = tensor.numel() / tensor.shape[-1]
                tensor.normal_(0, 1.5 / fan**0.5, generator=generator)
            elif name.endswith(("running_var", "bn.weight")):
                tensor.uniform_(0.5, 1.5, generator=generator)
            elif name.endswith(("running_mean", "bias")):
                tensor.normal_(0, 0.1, generator=generator)
    return model.eval()


def cloud(seed, rows=400, batches=2, dimension=3, side=12, width=WIDTH):
    """Features, and float coordinates around the origin of which some share a voxel."""
    random = np.random.default_rng(seed)
    places = random.uniform(-side / 2, side / 2, (rows, dimension))
    coordinates = np.column_stack([random.integers(batches, size=rows), places])
    return random.standard_normal((rows, width), np.float32), coordinates


def as_sparse(features, coordinates, **options):
    voxels = torch.from_numpy(np.floor(coordinates)).int()
    return me.SparseTensor(torch.from_numpy(features), voxels, **options)


def as_field(features, coordinates, **options):
    return me.TensorField(torch.from_numpy(features), torch.from_numpy(coordinates), **options)


def assert_round_trip(model, path, build=as_sparse, **shape):
    """The saved model matches PyTorch on a cloud that the export has not seen."""
    strewn.export(settled(model), build(*cloud(0, **shape)), path)
    unseen = cloud(1, rows=700, batches=4, **shape)
    with torch.no_grad():
        expected = model(build(*unseen))
    (found,) = strewn.load(path).run(*unseen).values()
    if isinstance(expected, me.SparseTensor):
        np.testing.assert_array_equal(found.coordinates, expected.C)
    values = expected if isinstance(expected, torch.Tensor) else expected.F
    assert values.float().std() > 0
    np.testing.assert_allclose(found.features, values.reshape(len(values), -1), 1e-4, 2e-5)
