"""What strewn does where spconv crashes, refuses or is wrong, and what it refuses itself."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import strewn.spconv as sp
from spconv_networks import NETWORKS, SHAPE, PartA2, scene


def line(cells, values, side=8, batches=1):
    indices = torch.tensor([[0, cell] for cell in cells], dtype=torch.int32).view(-1, 2)
    features = torch.tensor(values, dtype=torch.float32).view(len(cells), 1).requires_grad_()
    return sp.SparseConvTensor(features, indices, [side], batches)


def summing(kind, *arguments, **options):
    layer = kind(1, 1, *arguments, bias=False, **options)
    nn.init.ones_(layer.weight)
    return layer


def rows(out):
    return out if isinstance(out, torch.Tensor) else out.features


@pytest.mark.rust_only
def test_the_bits_are_the_same_at_any_thread_count(at_thread_counts):
    network, x = PartA2(sp), scene(sp, rows=6000)

    def step():
        out = network(x).features
        return out, torch.autograd.grad(out.square().sum(), network.stem[0].weight)

    first, *others = at_thread_counts(step)
    for other in others:
        torch.testing.assert_close(first, other, rtol=0, atol=0)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("autocast", [False, True])
def test_networks_train_on_repeated_sites(name, autocast):
    torch.manual_seed(0)
    network, x = NETWORKS[name](sp), scene(sp, rows=150)
    x = x.select_by_index(torch.arange(200) % len(x.features))
    optimizer, losses = torch.optim.Adam(network.parameters(), 0.02), []
    for _ in range(6):
        with torch.autocast("cpu", enabled=autocast):
            out = rows(network(x))
        assert out.dtype == (torch.bfloat16 if autocast else torch.float32)
        losses.append((out.float() - 0.3).square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_a_bias_works_in_evaluation_and_layers_of_any_algo_share_a_key():
    first, second = (
        sp.SubMConv3d(3, 3, 3, indice_key="a", algo=algo) for algo in list(sp.ConvAlgo)[1:]
    )
    network, x = sp.SparseSequential(first, second), scene(sp)
    torch.testing.assert_close(network(x).features, network.eval()(x).features)
    assert network.bfloat16()(x.replace_feature(x.features.bfloat16())).features.isfinite().all()


@pytest.mark.parametrize("name", ["Second", "SpUNet", "Generator"])
def test_no_rows_give_no_rows_of_the_right_width(name):
    network, full = NETWORKS[name](sp), scene(sp)
    out = rows(network(full.select_by_index(torch.arange(0))))
    assert out.shape[1:] == rows(network(full)).shape[1:] and not out.any()
    out.sum().backward()
    assert not any(each.grad.any() for each in network.parameters())


def test_indices_are_taken_as_they_are_when_a_layer_is_called():
    layer, x = summing(sp.SubMConv1d, 3), line([0, 2], [1, 10])
    assert layer(x).features.flatten().tolist() == [1, 10]
    x.indices.numpy()[1, 1] = 1
    assert layer(x).features.flatten().tolist() == [11, 11]
    x.indices = torch.tensor([[0, 0], [5, 4]], dtype=torch.int32).T
    assert not x.indices.is_contiguous() and layer(x).features.flatten().tolist() == [11, 11]
    with torch.inference_mode():
        coarse = summing(sp.SparseConv1d, 2, 2)(line([0, 2], [1, 10]))
        coarse.indices[:, 1] *= 3
        assert layer(coarse).features.flatten().tolist() == [1, 10]


def test_a_grid_of_over_2_to_the_32_cells_is_exact():
    indices = torch.tensor([[0, 0, 0], [0, 2**16, 1], [3, 2**31 - 2, 2**16 - 1]], dtype=torch.int32)
    x = sp.SparseConvTensor(torch.tensor([[1.0], [10], [100]]), indices, [2**31 - 1, 2**16], 4)
    assert summing(sp.SubMConv2d, 3)(x).features.equal(x.features)
    coarse = summing(sp.SparseConv2d, 3, 2, 1)(x)
    assert coarse.indices[:, 1].tolist() == [0, 2**15, 2**15, 2**30 - 1]


def test_sites_outside_the_grid_are_ordinary_but_make_no_new_ones_and_are_not_dense():
    x = line([-1, 0, 9], [1, 10, 100])
    assert summing(sp.SubMConv1d, 3)(x).features.flatten().tolist() == [11, 11, 100]
    out = summing(sp.SparseConv1d, 3, 1, 1)(x)
    assert out.indices[:, 1].tolist() == [0, 1] and out.features.flatten().tolist() == [11, 10]
    with pytest.raises(ValueError, match=r"row 0 is at \[0, -1\], outside"):
        x.dense()


def test_pooling_gradients_ties_and_nan():
    for layer, expected in ((sp.SparseMaxPool1d(2), [1, 0]), (sp.SparseAvgPool1d(2), [0.5, 0.5])):
        x = line([1, 0], [2, 2])
        layer(x).features.sum().backward()
        assert x.features.grad.flatten().tolist() == expected
    out = sp.SparseMaxPool1d(2)(line([0, 1, 2], [1, np.nan, -3])).features
    assert out[0].isnan() and out[1] == 0


def test_sums_selections_and_tables():
    x = y = scene(sp)
    y += x
    assert y.features.equal(2 * x.features) and (x + x.minus()).features.abs().max() == 0
    branches = sp.ConcatTable().add(sp.SparseIdentity()).add(sp.SubMConv3d(3, 5, 3, indice_key="a"))
    assert sp.JoinTable()(branches(x)).features.shape[1] == 8
    assert sp.AddTable()([x, x, y]).features.equal(4 * x.features)
    some = branches(x)[1].select_by_index(x.indices[:, 0] == 1)
    assert (
        some.indices[:, 0].all()
        and len(some.features) == len(some.indices)
        and not some.indice_dict
    )
    with pytest.raises(ValueError, match="AddTable works row by row"):
        sp.AddTable()([x, some])


@pytest.mark.parametrize(
    ("layout", "order"), [("RSCK", (1, 2, 3, 4, 0)), ("RSKC", (1, 2, 3, 0, 4))]
)
def test_old_layouts_load(monkeypatch, layout, order):
    def network():
        return sp.SparseSequential(sp.SubMConv3d(3, 5, (3, 1, 5)), sp.SubMConv3d(5, 2, 1))

    saved, loaded = network().state_dict(), network()
    old = saved | {
        "0.weight": saved["0.weight"].permute(order),
        "1.weight": saved["1.weight"].view(1, 1, 1, 5, 2),
    }
    monkeypatch.setattr(sp.constants, "SAVED_WEIGHT_LAYOUT", layout)
    loaded.load_state_dict(old)
    torch.testing.assert_close(loaded.state_dict(), saved)


def test_the_count_of_voxels_is_recorded_and_optional():
    layer = sp.SparseConv3d(3, 2, 3, 2, record_voxel_count=True)
    count = len(layer(scene(sp)).features)
    layer(scene(sp, rows=3))
    assert layer.state_dict()["max_num_voxels_during_training"].tolist() == [count]
    layer.load_state_dict(sp.SparseConv3d(3, 2, 3, 2).state_dict())


def test_weights_written_through_data_take_effect():
    layer, x = summing(sp.SubMConv1d, 3).eval(), line([0], [1])
    with torch.no_grad():
        before = layer(x)
        layer.weight.data.mul_(2)
        assert (before.features.item(), layer(x).features.item()) == (1, 2)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("kind", [sp.SparseConv3d, sp.SparseConvTranspose3d])
def test_layers_and_tensors_are_copied_with_their_keys(clone, kind):
    first = sp.SparseSequential(
        kind(3, 4, 3, 2, 1, indice_key="a"), sp.SubMConv3d(4, 4, 3, indice_key="b")
    )
    rest = sp.SparseSequential(
        sp.SubMConv3d(4, 4, 3, indice_key="b"), sp.SparseInverseConv3d(4, 2, 3, "a")
    )
    with torch.no_grad():
        between = first(scene(sp, rows=60))
        torch.testing.assert_close(clone(rest)(clone(between)).features, rest(between).features)


def test_a_compiled_network_gives_the_same():
    network, x = NETWORKS["SpUNet"](sp), scene(sp)
    torch.testing.assert_close(
        torch.compile(network, backend="eager")(x).features, network(x).features
    )


@pytest.mark.parametrize(
    ("layer", "change", "message"),
    [
        (sp.SubMConv3d(3, 3, 5, indice_key="same"), {}, r"kernel size is \[5, 5, 5\], but"),
        (sp.SubMConv3d(3, 3, 3, dilation=2, indice_key="same"), {}, "dilation"),
        (sp.SubMConv3d(3, 3, 3, indice_key="same"), {"spatial_shape": SHAPE}, "spatial shape"),
        (sp.SubMConv3d(3, 3, 3, indice_key="down"), {}, "belongs to a regular layer"),
        (sp.SparseConv3d(3, 3, 3, indice_key="same"), {}, "in use"),
        (sp.SparseMaxPool3d(2, indice_key="down"), {}, "in use"),
        (sp.SparseInverseConv3d(3, 3, 2, "other"), {}, r"no layer to undo.*\['down'\]"),
        (sp.SparseInverseConv3d(3, 3, 3, "same"), {}, "no layer to undo"),
        (sp.SparseInverseConv3d(3, 3, 3, "down"), {}, "kernel size"),
        (sp.SparseInverseConv3d(3, 3, 2, "down"), {"_features": torch.ones(2, 3)}, "have 2 rows"),
        (
            sp.SubMConv3d(3, 3, 3, name="neck"),
            {"_features": torch.ones(2, 3)},
            "'neck'.*have 2 rows",
        ),
        (sp.SubMConv3d(3, 3, 1), {"_features": torch.ones(2, 3)}, "have 2 rows"),
        (sp.SubMConv3d(3, 3, 3), {"indices": torch.ones(2, 4).long()}, "int64, but must be int32"),
        (sp.SubMConv3d(3, 3, 2), {}, "must be odd"),
        (sp.SubMConv3d(4, 3, 3), {}, "takes 4 channels"),
        (sp.SubMConv2d(3, 3, 3), {}, "has 2 axes"),
        (sp.SparseConv3d(3, 3, (9, 1, 1)), {}, "has no cells"),
    ],
)
def test_an_error_names_the_layer_and_the_cause(layer, change, message):
    x = sp.SparseConv3d(3, 3, 2, 2, indice_key="down")(scene(sp))
    x = sp.SubMConv3d(3, 3, 3, indice_key="same")(x)
    for name, value in change.items():
        setattr(x, name, value)
    with pytest.raises((ValueError, TypeError), match=f"^{type(layer).__name__}.*{message}"):
        layer(x)


def test_a_tensor_refuses_other_indices_and_assigned_features():
    with pytest.raises(TypeError, match="must be int32"):
        sp.SparseConvTensor(torch.ones(1, 1), torch.zeros(1, 2).long(), [3], 1)
    with pytest.raises(ValueError, match="replace_feature"):
        scene(sp).features = None
