"""What the release exported still runs, and exporting it again computes the same."""

import json

import pytest

import strewn
from release.arrays import FIXTURES, assert_as_kept, outputs

MODELS = sorted(FIXTURES.glob("*.safetensors"))
OPERATIONS = """points voxels batches expand union corners prune input constant convolution
channelwise pool:sum pool:mean pool:max reduce:sum reduce:mean reduce:max reduce:first gather
interpolate splat linear affine select concat columns reduce_columns:sum reduce_columns:mean
reduce_columns:max softmax layer_norm binary:add binary:subtract binary:multiply binary:divide
binary:maximum binary:minimum binary:greater binary:greater_equal unary:relu unary:leaky_relu
unary:elu unary:gelu unary:gelu_tanh unary:sigmoid unary:silu unary:tanh unary:softplus unary:clamp
unary:abs unary:exp unary:log unary:sin unary:cos unary:power"""


def metadata(path):
    contents = path.read_bytes()
    return json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])["__metadata__"]


def test_the_models_hold_every_operation_of_version_1():
    nodes = [node for path in MODELS for node in json.loads(metadata(path)["graph"])["nodes"]]
    found = {":".join(n[key] for key in ("op", "function", "reduction") if key in n) for n in nodes}
    assert found == set(OPERATIONS.split())


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_saved_model_computes_the_same(path):
    assert_as_kept("exported", path.stem, outputs(strewn.load(path)))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_new_export_computes_the_same(path, tmp_path):
    pytest.importorskip("torch")
    from release import networks

    networks.export(path.stem, new := tmp_path / path.name)
    assert_as_kept("exported", path.stem, outputs(strewn.load(new)))
