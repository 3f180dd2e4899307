from functools import partial

import pytest

torch = pytest.importorskip("torch")

from sphere_reference import (  # noqa: E402
    dense_convolution,
    distance,
    make_layer,
    random_input,
    stored_psi,
    value_and_gradients,
)

both_layers = pytest.mark.parametrize("transposed", [False, True])

# Between them these take every order of summation, in the output and in the gradients.
CASES = {
    "same grid": ((5, 19), (9, 20), (9, 20), {}),
    "one channel": ((1, 1), (7, 12), (7, 12), {"bias": False}),
    "depthwise": ((6, 6), (9, 34), (5, 17), {"groups": 6}),
    "groups": ((6, 27), (9, 15), (7, 5), {"groups": 3}),
    "wide": ((41, 37), (9, 24), (4, 6), {"kernel_shape": 3}),
    "few outputs": ((70, 2), (7, 14), (7, 14), {}),
    "long rows": ((9, 17), (4, 202), (3, 101), {"theta_cutoff": 1.1}),
    "one longitude": ((2, 3), (5, 7), (3, 1), {}),
    "more latitudes out": ((3, 3), (4, 8), (13, 8), {}),
    "rows with no taps": ((17, 18), (10, 16), (4, 4), {"theta_cutoff": 0.05}),
    "whole sphere": ((2, 9), (6, 12), (4, 6), {"theta_cutoff": 4.0}),
    "hats": ((4, 17), (9, 16), (9, 16), {"kernel_shape": (5, 4), "basis": "piecewise linear"}),
    "many functions": ((3, 8), (7, 10), (4, 5), {"kernel_shape": 16, "basis": "zernike"}),
}


def case(name, transposed):
    *sizes, settings = CASES[name]
    return make_layer(*sizes, transposed, **settings)


@both_layers
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-13), (torch.float32, 3e-6)])
def test_values_and_gradients_are_those_of_the_dense_operator(name, transposed, dtype, tolerance):
    layer = case(name, transposed).to(dtype)
    x = random_input(layer)
    expected = value_and_gradients(partial(dense_convolution, layer), x, layer)
    for ours, reference in zip(value_and_gradients(layer, x, layer), expected, strict=True):
        assert ours.dtype == dtype
        assert distance(ours, reference) < tolerance


@both_layers
@pytest.mark.parametrize("name", CASES)
def test_gradients_taken_one_at_a_time_are_those_taken_together(name, transposed):
    layer = case(name, transposed).double()
    inputs = random_input(layer), layer.weight
    loss = layer(inputs[0]).square().sum()
    apart = torch.autograd.grad(loss, inputs, create_graph=True)
    assert max(map(distance, apart, torch.autograd.grad(loss, inputs))) < 1e-13


@both_layers
@pytest.mark.parametrize("name", ["wide", "depthwise", "groups"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_are_rounded_only_once(name, transposed, dtype):
    layer = case(name, transposed).to(dtype)
    x = random_input(layer)
    expected = value_and_gradients(partial(dense_convolution, layer), x, layer)
    for ours, reference in zip(value_and_gradients(layer, x, layer), expected, strict=True):
        assert ours.dtype == dtype
        assert distance(ours, reference.to(dtype)) < torch.finfo(dtype).eps / 10


@pytest.mark.parametrize("ratio", [1, 2, 3])
def test_the_transposed_layer_is_the_adjoint(ratio):
    down, up = (
        make_layer((3, 3), (21, 36), (11, 36 // ratio), transposed, bias=False).double()
        for transposed in (False, True)
    )
    up.psi_vals.copy_(down.psi_vals)
    up.weight.data = down.weight.data.transpose(0, 1)
    x, y = random_input(down), random_input(up)
    assert (down(x) * y).sum().item() == pytest.approx((x * up(y)).sum().item(), rel=1e-12)


@both_layers
def test_first_and_second_derivatives_match_finite_differences(transposed):
    layer = make_layer((2, 4), (4, 6), (3, 3), transposed, groups=2, theta_cutoff=1.2).double()

    def function(x, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)

    inputs = random_input(layer), layer.weight, layer.bias
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


@both_layers
def test_torch_func_agrees_with_the_dense_operator(transposed):
    layer = make_layer((2, 4), (4, 6), (3, 3), transposed, groups=2, theta_cutoff=1.2).double()
    x, state = random_input(layer, 3).detach(), dict(layer.named_parameters())
    dense, func = partial(dense_convolution, layer), torch.func
    torch.testing.assert_close(func.vmap(layer, 1)(x[None])[:, 0], dense(x))
    torch.testing.assert_close(func.functionalize(layer)(x), dense(x))
    torch.testing.assert_close(*(func.jvp(f, (x,), (x.cos(),)) for f in (layer, dense)))

    def loss(state, sample):
        return func.functional_call(layer, state, sample[None]).square().sum()

    each = func.vmap(func.grad(loss), (None, 0))(state, x)
    for at, sample in enumerate(x):
        expected = torch.autograd.grad(dense(sample[None]).square().sum(), list(state.values()))
        torch.testing.assert_close(tuple(found[at] for found in each.values()), expected)

    ensemble = {name: torch.stack([value, -value]) for name, value in state.items()}
    outputs = func.vmap(lambda member: func.functional_call(layer, member, x))(ensemble)
    torch.testing.assert_close(outputs, torch.stack([dense(x), -dense(x)]))


@both_layers
def test_an_output_may_be_changed_in_place(transposed):
    layer = case("groups", transposed)
    x = random_input(layer)
    found = value_and_gradients(lambda x: layer(x).neg_(), x, layer)
    expected = value_and_gradients(lambda x: -dense_convolution(layer, x), x, layer)
    assert max(map(distance, found, expected)) < 1e-5


@both_layers
def test_turning_the_input_in_longitude_turns_the_output(transposed):
    layer = make_layer((3, 4), (13, 60), (7, 20), transposed)
    x = random_input(layer)
    turned = layer(x.roll(7 * layer.nlon_in // 20, 3))
    torch.testing.assert_close(turned, layer(x).roll(7 * layer.nlon_out // 20, 3))


@both_layers
@pytest.mark.parametrize("name", ["wide", "depthwise"])
def test_a_nan_reaches_only_the_outputs_within_the_cutoff(name, transposed):
    layer = case(name, transposed)
    x = torch.zeros_like(random_input(layer))
    x[0, 0, 2, 1] = 1
    with torch.no_grad():
        for each in (layer.psi_vals, layer.weight):
            each.fill_(1)
        layer.bias.zero_()
        is_reached = dense_convolution(layer, x) > 0
    assert torch.equal(layer(x.where(x == 0, torch.nan)).isnan(), is_reached)


@pytest.mark.rust_only
@both_layers
@pytest.mark.parametrize(("channels", "groups"), [((20, 24), 1), ((1, 1), 1), ((4, 4), 4)])
def test_the_bits_do_not_depend_on_the_thread_count(channels, groups, transposed, at_thread_counts):
    def run():
        layer = make_layer(
            channels, (41, 400), (21, 200), transposed, groups=groups, theta_cutoff=0.2
        )
        return layer.psi_vals, *value_and_gradients(layer, random_input(layer, 1), layer)

    first, *others = at_thread_counts(run)
    for other in others:
        assert all(map(torch.equal, first, other))


@both_layers
@pytest.mark.parametrize(("channels", "groups"), [((17, 17), 1), ((2, 2), 2)])
def test_a_grid_cut_into_many_pieces_agrees_with_fourier_products(channels, groups, transposed):
    layer = make_layer(channels, (25, 600), (25, 600), transposed, groups=groups, theta_cutoff=0.2)
    spectrum = torch.fft.rfft(stored_psi(layer))
    spectrum = spectrum.transpose(1, 2) if transposed else spectrum.conj()

    def reference(x):
        filtered = torch.fft.irfft(
            torch.einsum("ktif,bcif->bcktf", spectrum, torch.fft.rfft(x.double()))
        )
        weight = layer.weight.double().unflatten(0, (groups, -1))
        y = torch.einsum("gock,bgcktp->bgotp", weight, filtered.unflatten(1, (groups, -1)))
        return y.flatten(1, 2) + layer.bias[:, None, None]

    x = random_input(layer, 1)
    results = (value_and_gradients(function, x, layer) for function in (layer, reference))
    assert max(map(distance, *results)) < 1e-5


@both_layers
def test_any_memory_layout_and_batch_size_works(transposed):
    layer = case("groups", transposed)
    x = random_input(layer, 70)
    expected = value_and_gradients(partial(dense_convolution, layer), x, layer)
    found = value_and_gradients(
        lambda x: layer(x.contiguous(memory_format=torch.channels_last)), x, layer
    )
    assert max(map(distance, found, expected)) < 1e-5

    y, of_x, of_weight, of_bias = value_and_gradients(layer, x[:0], layer)
    assert (y.shape, of_x.shape) == ((0, *expected[0].shape[1:]), x[:0].shape)
    assert not of_weight.any()
    assert not of_bias.any()
