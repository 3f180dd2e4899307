"""`torch.export` records the sparse layers and the point operators, at sizes that the data sets."""

import pytest

torch = pytest.importorskip("torch", minversion="2.10")

import onnx_networks as networks  # noqa: E402


class Plain(torch.nn.Module):
    """A network of spconv's layers that leaves no question to the data."""

    def __init__(self):
        super().__init__()
        self.layers = networks.OffsetUNet()

    def forward(self, features, cells):
        layers = self.layers
        x = networks.spconv.SparseConvTensor(features, cells, (cells.amax(0)[1:] + 9).tolist(), 2)
        x = layers.up(layers.coarse(layers.down(layers.fine(layers.stem(x)))))
        return x.features, x.indices


@pytest.mark.parametrize(
    ("kind", "make_input"),
    [
        (networks.MinkowskiLayers, networks.voxels),
        (Plain, networks.voxels),
        (networks.PointVoxel, networks.voxels),
        (networks.PointOperators, networks.cloud),
    ],
)
def test_a_saved_program_matches_on_other_sizes(kind, make_input, tmp_path):
    torch.manual_seed(0)
    network, example = networks.trained(kind()), make_input(200)
    axes = [{0: torch.export.Dim.DYNAMIC}] * len(example)
    program = torch.export.export(network, example, dynamic_shapes=axes)
    torch.export.save(program, tmp_path / "program.pt2")
    loaded = torch.export.load(tmp_path / "program.pt2").module()
    for count in (30, 900):
        given = make_input(count, seed=1)
        with torch.no_grad():
            torch.testing.assert_close(loaded(*given), network(*given), atol=1e-5, rtol=1e-4)


def test_every_exportable_function_has_a_stand_in():
    import gc

    import strewn.operators  # noqa: F401
    from strewn import _eager

    code = _eager.exportable(print).__code__
    marked = {
        each.__wrapped__
        for each in gc.get_objects()
        if type(each) is type(_eager.exportable) and each.__code__ is code
    }
    assert marked - {print} == set(_eager.STAND_INS)
