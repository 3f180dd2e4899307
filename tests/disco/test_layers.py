import copy
import math
import pickle

import pytest

torch = pytest.importorskip("torch")

from sphere_reference import distance, make_layer, random_input, value_and_gradients  # noqa: E402
from strewn import disco  # noqa: E402
from strewn.disco import DiscreteContinuousConvS2, DiscreteContinuousConvTransposeS2  # noqa: E402
from unaligned_tensors import unaligned  # noqa: E402


@pytest.fixture(params=[False, True], ids=["forward", "transposed"])
def layer(request):
    return make_layer((4, 6), (9, 16), (5, 8), request.param, groups=2)


@pytest.mark.parametrize("kind", [DiscreteContinuousConvS2, DiscreteContinuousConvTransposeS2])
def test_the_state_is_a_normal_weight_and_a_zero_bias(kind):
    torch.manual_seed(0)
    state = kind(8, 6, (5, 8), (5, 8), (3, 4), groups=2).state_dict()
    torch.manual_seed(0)
    assert list(state) == ["weight", "bias"]
    torch.testing.assert_close(state["weight"], torch.randn(6, 4, 5) / math.sqrt(20))
    assert state["bias"].tolist() == [0] * 6


def test_the_default_cutoff_follows_the_coarse_side():
    down = DiscreteContinuousConvS2(1, 1, (9, 16), (5, 8), 3)
    up = DiscreteContinuousConvTransposeS2(1, 1, (5, 8), (9, 16), 3)
    assert down.theta_cutoff == up.theta_cutoff == pytest.approx(math.pi / 4)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_and_independent(layer, duplicate):
    x, other = random_input(layer), duplicate(layer)
    expected = layer(x)
    layer.psi_vals.zero_()
    assert torch.equal(other(x), expected)
    assert not torch.equal(layer(x), expected)
    assert repr(other) == repr(layer)


def test_autocast_narrows_the_fields_but_not_the_parameters(layer):
    x = random_input(layer)
    found = value_and_gradients(torch.autocast("cpu", torch.bfloat16)(layer), x, layer)
    assert [each.dtype for each in found] == [torch.bfloat16, *[torch.float32] * 3]
    assert max(map(distance, found, value_and_gradients(layer, x, layer))) < 1e-2


def test_half_precision_leaves_psi_in_single(layer):
    expected = layer.psi_vals.float()
    assert torch.equal(layer.half().psi_vals, expected)


def test_a_layer_built_on_the_meta_device_keeps_its_psi(layer):
    x = random_input(layer)
    with torch.device("meta"):
        late = make_layer((4, 6), (9, 16), (5, 8), layer.nlat_in == 5, groups=2)
    assert late(x.to("meta")).shape == layer(x).shape
    late.to_empty(device="cpu").load_state_dict(layer.state_dict())
    assert torch.equal(late(x), layer(x))


def test_a_frozen_weight_or_input_gets_no_gradient(layer):
    x = random_input(layer)
    _, of_x, of_weight, _ = value_and_gradients(layer, x, layer)
    found = value_and_gradients(lambda x: layer(x.detach()) + 0 * x.sum(), x, layer)[2]
    torch.testing.assert_close(found, of_weight)
    layer.requires_grad_(False)
    torch.testing.assert_close(value_and_gradients(layer, x, torch.nn.Identity())[1], of_x)


@pytest.mark.rust_only
def test_a_model_compiles_into_one_graph_for_any_batch_size():
    down, up = (
        make_layer((4, 4), (9, 16), (5, 8), way, bias=way, groups=2) for way in (False, True)
    )
    model = torch.nn.Sequential(down, torch.nn.ReLU(inplace=True), up)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager", dynamic=True)
    for batch in (2, 3):
        x = random_input(down, batch)
        torch.testing.assert_close(*(value_and_gradients(f, x, model) for f in (compiled, model)))


BAD_ARGUMENTS = [
    ({"out_shape": (5, 6)}, ValueError, "input has 8 longitudes, which is not a multiple .* 6"),
    ({"out_shape": (5, 16)}, ValueError, "input has 8 longitudes, which is not a multiple .* 16"),
    *(({"theta_cutoff": bad}, ValueError, "positive") for bad in (0, -0.1, math.nan, math.inf)),
    ({"basis_type": "spline"}, ValueError, "'spline'.*'harmonic'.*'zernike'"),
    ({"grid_in": "healpix"}, ValueError, "'healpix'.*'equiangular'.*'lobatto'"),
    ({"grid_out": "healpix"}, ValueError, "'healpix'.*'legendre-gauss'"),
    ({"basis_norm_mode": "unit"}, ValueError, "'unit'.*'nodal'.*'support'"),
    ({"groups": 3}, ValueError, "in_channels is 4, which 3 groups do not divide"),
    ({"groups": 4}, ValueError, "out_channels is 6, which 4 groups do not divide"),
    ({"groups": 0}, ValueError, "groups is 0"),
    ({"in_channels": 4.0}, TypeError, "in_channels is 4.0"),
    ({"in_shape": (5, 8, 2)}, ValueError, r"in_shape is \(5, 8, 2\)"),
    ({"in_shape": (5, -8)}, ValueError, r"in_shape\[1\] is -8"),
    ({"in_shape": (1, 8)}, ValueError, "at least 2 latitudes"),
    ({"out_shape": (1, 8), "grid_out": "legendre-gauss"}, ValueError, "pass theta_cutoff"),
    ({"in_shape": (10**6, 8)}, OverflowError, "more than the limit of 32768"),
    ({"in_shape": (9, 2**30)}, OverflowError, "more points than the limit"),
    ({"kernel_shape": 0}, ValueError, "no basis functions"),
    ({"kernel_shape": (3, 0)}, ValueError, "no basis functions"),
    ({"kernel_shape": (1, 2, 3)}, ValueError, "one or two integers"),
    *(
        ({"kernel_shape": (size, 10**9), "basis_type": name}, OverflowError, "more than 4096")
        for name in ("piecewise linear", "harmonic", "zernike", "fourier-bessel")
        for size in (200, 10**9)
    ),
]


@pytest.mark.rust_only
@pytest.mark.parametrize(("arguments", "error", "message"), BAD_ARGUMENTS)
def test_bad_arguments_are_named(arguments, error, message):
    good = {"in_channels": 4, "out_channels": 6, "in_shape": (5, 8), "out_shape": (5, 8)}
    with pytest.raises(error, match=message):
        DiscreteContinuousConvS2(**good | {"kernel_shape": 3} | arguments)


def test_the_base_classes_say_what_to_use_instead():
    with pytest.raises(TypeError, match="derive from DiscreteContinuousConvS2"):
        disco.DiscreteContinuousConv(1, 1, (5, 8), (5, 8), 3)
    with pytest.raises(TypeError, match="call get_filter_basis"):
        disco.FilterBasis(3)


def test_a_transposed_layer_cannot_lose_longitudes():
    with pytest.raises(ValueError, match="output has 4 longitudes, which is not a multiple"):
        DiscreteContinuousConvTransposeS2(1, 1, (5, 8), (5, 4), 3)


def test_a_psi_beyond_all_memory_is_refused_before_it_is_built():
    shape = (1441, 288_000)
    with pytest.raises((MemoryError, OverflowError), match=r"psi would .* smaller cutoff"):
        DiscreteContinuousConvS2(1, 1, shape, shape, 5, "harmonic", theta_cutoff=3)


def test_a_bad_input_is_named(layer):
    x = random_input(layer)
    for bad in (x[0], x[None], x[:, :2], x[:, :, 1:], x[..., ::2], x.mT, x.sum()):
        with pytest.raises(ValueError, match=rf"takes \(batch, 4, {x.shape[2]}, {x.shape[3]}\)"):
            layer(bad)
    with pytest.raises(TypeError, match=r"torch\.float64, but the weights torch\.float32"):
        layer(x.double())
    with pytest.raises(TypeError, match="floating-point"):
        layer(x.long())
    with pytest.raises(RuntimeError, match="input is on meta"):
        layer(x.to("meta"))


@pytest.mark.parametrize("name", ["weight", "bias", "psi_vals"])
def test_a_replaced_tensor_of_the_wrong_shape_is_refused(layer, name):
    x = random_input(layer)
    getattr(layer, name).data = getattr(layer, name).data[..., :1]
    with pytest.raises(ValueError, match=f"{name} has shape"):
        layer(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_unaligned_fields_weights_and_gradients_give_the_same_values(layer, dtype):
    layer = layer.to(dtype)
    fields = torch.randn(2, 4, layer.nlat_in, layer.nlon_in).to(dtype)

    def results(place):
        for parameter in layer.parameters():
            parameter.data = place(parameter)
        y = layer(x := place(fields).requires_grad_())
        return y, torch.autograd.grad(y, [x, *layer.parameters()], place(y.detach()))

    torch.testing.assert_close(results(unaligned), results(torch.clone))
