import pytest

from triton_checks import DEVICE, FLOAT_TYPES, compile_launches, torch

# isort: split
from sphere_reference import distance, make_layer, random_input
from strewn.backends.cpu import sphere as rust
from strewn.backends.plans import Stencil
from strewn.backends.portable import sphere as portable
from strewn.backends.triton import sphere as kernels

CASES = {
    "a ragged last block": ((3, 3), (4, 50), (3, 25), {"theta_cutoff": 0.9}),
    "widths of 100 and 3": ((100, 3), (3, 3), (2, 1), {"theta_cutoff": 1.7}),
    "two blocks of functions": ((2, 4), (4, 6), (4, 6), {"kernel_shape": (3, 6), "groups": 2}),
    "lines with no taps": ((2, 2), (6, 8), (3, 2), {"theta_cutoff": 0.1, "groups": 2}),
    "absent entries": ((1, 2), (5, 6), (5, 6), {"kernel_shape": 5, "basis": "piecewise linear"}),
}
TOLERANCES = {torch.float64: 1e-14, torch.float32: 3e-6, torch.float16: 2e-4, torch.bfloat16: 2e-3}


def stencil_of(layer, device):
    taps = (getattr(layer, f"_forward_{name}") for name in Stencil._fields[1:])
    return Stencil(*(each.to(device) for each in (layer.psi_vals, *taps)))


def results(backend, layer, x, device):
    """The output, the weight's gradient for a gradient of cosines, and both at once."""
    stencil = stencil_of(layer, device)
    x, weight, bias = (each.detach().to(device) for each in (x, layer.weight, layer.bias))
    y = backend.convolve(x, weight, bias, stencil, (layer.nlat_out, layer.nlon_out))
    gradient = torch.arange(y.numel()).cos().view(y.shape).to(y)
    of_weight = backend.weight_gradient(x, gradient, stencil, layer.groups)
    both = backend.convolve_and_weight_gradient(x, weight, gradient, stencil)
    return [each.cpu() for each in (y, of_weight, *both)]


def check(backend, name, transposed, dtype=torch.float32):
    *sizes, settings = CASES[name]
    layer = make_layer(*sizes, transposed, **settings).to(dtype)
    x = random_input(layer)
    pairs = zip(results(backend, layer, x, DEVICE), results(rust, layer, x, "cpu"), strict=True)
    for ours, expected in pairs:
        assert ours.dtype == expected.dtype
        assert distance(ours, expected) < TOLERANCES[ours.dtype]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("triton")
def test_both_kernels_agree_with_rust(name, transposed):
    check(kernels, name, transposed)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [*FLOAT_TYPES[1:], torch.float64])
@pytest.mark.usefixtures("triton")
def test_other_types_agree_with_rust(dtype, transposed):
    check(kernels, "lines with no taps", transposed, dtype)


@pytest.mark.parametrize("backend", [portable, kernels])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.usefixtures("triton")
def test_operands_too_large_for_one_pass_are_cut_up(backend, transposed, monkeypatch):
    monkeypatch.setattr(portable, "WIDENED_VALUES", 1)
    monkeypatch.setattr(portable, "GATHERED_VALUES", 30)
    check(backend, "two blocks of functions", transposed)


@pytest.mark.parametrize("transposed", [False, True])
def test_an_empty_batch_launches_nothing(transposed):
    layer = make_layer((2, 3), (5, 8), (3, 4), transposed)
    y, of_weight, *_ = results(kernels, layer, random_input(layer, 0), DEVICE)
    assert y.shape == (0, 3, layer.nlat_out, layer.nlon_out)
    assert torch.equal(of_weight, torch.zeros_like(layer.weight))


def launches():
    down, up = (make_layer((2, 2), (9, 20), (5, 10), transposed) for transposed in (False, True))
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        results(kernels, down, random_input(down).to(dtype), "cpu")
    kernels.convolve(random_input(up), up.weight, None, stencil_of(up, "cpu"), (9, 20))
    torch.set_float32_matmul_precision("high")
    results(kernels, down, random_input(down), "cpu")


def test_kernels_compile_and_use_tensor_cores_only_where_tf32_is_allowed():
    compiled = compile_launches(launches)
    assert {kernel.name for kernel in compiled} == {"_contract", "_contract_transposed"}
    assert any(kernel.uses_tensor_cores for kernel in compiled)
    for kernel in compiled:
        is_tf32 = kernel.constants.get("PRECISION") == "tf32"
        assert kernel.uses_tensor_cores == is_tf32, kernel[:-1]
        assert kernel.spilled_bytes == 0, kernel[:-1]
