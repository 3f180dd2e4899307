import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import strewn
import strewn.minkowski as me
from deploy_networks import WIDTH, Net, as_sparse, cloud, conv, like

STRAY = torch.arange(float(WIDTH))
TASK = {"voxel_size": 0.5, "features": ["constant"] * WIDTH, "classes": list("abcd")}


def through_a_view(m, x):
    x.F[:, :2].mul_(2)
    return x


def refused(model, tmp_path, **options):
    """The message, once it is seen that the file at the path was left alone."""
    path = tmp_path / "model.safetensors"
    path.write_text("earlier")
    with pytest.raises(strewn.ExportError) as caught:
        strewn.export(model, as_sparse(*cloud(0)), path, **options)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
    return str(caught.value)


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda m, x: like(x, x.F.cumsum(0)), "`cumsum` cannot be recorded"),
        (lambda m, x: like(x, x.F - x.F.mean(0)), "across rows"),
        (lambda m, x: like(x, x.F.softmax(0)), "across rows"),
        (lambda m, x: like(x, x.F[torch.arange(len(x)).flip(0)]), "picks rows"),
        (lambda m, x: like(x, x.F.long().float()), "`long`"),
        (lambda m, x: like(x, x.F.to(torch.int32).float()), "not features"),
        (lambda m, x: like(x, x.F * x.F.max(1, True).indices), "not features"),
        (lambda m, x: like(x, x.F * STRAY), "unknown origin"),
        (lambda m, x: like(x, x.F * m.attribute), "register_buffer"),
        (lambda m, x: like(x, x.F + torch.from_numpy(np.ones(WIDTH, "f"))), "unknown origin"),
        (lambda m, x: like(x, x.F + torch.randn(WIDTH)), "random"),
        (lambda m, x: like(x, x.F + torch.arange(len(x))[:, None]), "differs from row to row"),
        (lambda m, x: like(x, x.F + x.C), "computes with coordinates"),
        (lambda m, x: like(x, F.dropout(x.F)), "at random"),
        (lambda m, x: like(x, torch.tensor(x.F.numpy())), "`numpy` hands"),
        (lambda m, x: x if x.F.sum() > 0 else x + x, "`bool` hands"),
        (lambda m, x: like(x, x.decomposed_features[0].new_ones(x.shape)), "decomposed_features"),
        (lambda m, x: me.SparseTensor(x.F, x.C + 1), "coordinates"),
        (lambda m, x: me.SparseTensor(x.F, x.C, tensor_stride=2), "tensor stride"),
        (lambda m, x: m.norm(x), "statistics of the whole batch"),
        (through_a_view, "through another view"),
    ],
)
def test_what_cannot_be_recorded_names_its_layer_and_cause(forward, cause, tmp_path):
    norm = me.MinkowskiBatchNorm(WIDTH, track_running_stats=False)
    odd = Net(forward, attribute=STRAY, norm=norm)
    model = Net(lambda m, x: m.last(m.blocks(x)), blocks=nn.Sequential(conv(), odd), last=conv())
    message = refused(model, tmp_path)
    assert "'blocks.1" in message and cause in message


def test_a_message_points_at_the_users_line(tmp_path):
    assert "test_refusals.py:" in refused(Net(lambda m, x: x.F.flip(0)), tmp_path)


def test_a_dense_output_is_refused(tmp_path):
    model = Net(lambda m, x: x.dense(min_coordinate=torch.tensor([-8] * 3))[0])
    assert "`dense`" in refused(model, tmp_path)


@pytest.mark.parametrize(
    "factor",
    [lambda m, x: len(x), lambda m, x: len(m.pooling(x))],
    ids=["rows", "batches"],
)
def test_a_number_that_follows_the_cloud_fails_on_the_second_one(factor, tmp_path):
    model = Net(lambda m, x: x.F * factor(m, x), pooling=me.MinkowskiGlobalPooling())
    assert "a second cloud" in refused(model, tmp_path)


def test_a_model_that_changes_between_calls_fails_on_the_example(tmp_path):
    calls = iter(range(1, 9))
    assert "on the example" in refused(Net(lambda m, x: x.F * next(calls)), tmp_path)


@pytest.mark.parametrize(
    ("result", "cause"), [(None, "no tensor"), (3, "not a tensor"), (STRAY, "unknown origin")]
)
def test_a_result_must_be_features(result, cause, tmp_path):
    assert cause in refused(Net(lambda m, x: result), tmp_path)


def test_a_task_must_fit_the_network(tmp_path):
    assert "1 features are named" in refused(conv(), tmp_path, **TASK | {"features": ["z"]})
    assert "4 classes are named" in refused(conv(outputs=3), tmp_path, **TASK)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"classes": None}, "also needs classes"),
        ({"voxel_size": float("nan")}, "positive and finite"),
        ({"features": ["height"] * WIDTH}, "height:DISTANCE"),
        ({"classes": {"a": 1, "b": 2, "c": 3, "d": 70_000}}, "'d' has the code"),
        ({"classes": list("aabc")}, "repeat a name"),
    ],
)
def test_a_bad_task_is_refused(change, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        strewn.export(conv(), as_sparse(*cloud(0)), tmp_path / "m", **TASK | change)


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(TypeError, match="SparseTensor or TensorField"):
        strewn.export(conv(), torch.ones(3, WIDTH), tmp_path / "m")
    with pytest.raises(ValueError, match="at least one row"):
        strewn.export(conv(), as_sparse(*cloud(0, rows=0)), tmp_path / "m")
    with pytest.raises(FileNotFoundError, match="missing"):
        strewn.export(conv(), as_sparse(*cloud(0)), tmp_path / "missing" / "m")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["0.kernel", "0.bias", "1.bn.running_mean", "2.linear.weight"])
def test_weights_that_are_not_finite_are_named(name, value, tmp_path):
    model = nn.Sequential(
        conv(bias=True), me.MinkowskiBatchNorm(WIDTH), me.MinkowskiLinear(WIDTH, WIDTH)
    )
    model.state_dict()[name].view(-1)[1] = value
    message = refused(model, tmp_path)
    assert f"in layer '{name[0]}" in message and "1 of the" in message and "not finite" in message


def test_a_mask_of_infinities_exports(tmp_path):
    model = Net(lambda m, x: like(x, x.F + m.mask))
    model.register_buffer("mask", torch.tensor([0, -np.inf, 0, 0]))
    strewn.export(model, as_sparse(*cloud(0)), tmp_path / "model")
    assert strewn.load(tmp_path / "model")([[1] * 4], [[0] * 4]).tolist() == [[1, -np.inf, 1, 1]]
