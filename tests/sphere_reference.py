"""DISCO convolution from its definition: dense, slow, and sharing no code with the library."""

import math

import numpy as np
import torch

# From Abramowitz and Stegun, table 9.5: the zeros of J0 to J3 up to the third of J0.
BESSEL_ZEROS = [
    [2.4048255577, 5.5200781103, 8.6537279129],
    [3.8317059702, 7.0155866698],
    [5.1356223018, 8.4172441404],
    [6.3801618959],
]


def latitudes(count, grid):
    """Colatitudes, and the weights that integrate polynomials through them."""
    legendre = np.polynomial.legendre
    if grid == "equiangular-trapezoidal":
        weights = np.r_[1, np.full(count - 2, 2), 1] / (count - 1)
        return np.arccos(np.linspace(1, -1, count)), weights
    if grid == "equiangular":
        angles = np.linspace(0, np.pi, count)
    elif grid == "legendre-gauss":
        angles = np.arccos(legendre.leggauss(count)[0][::-1])
    else:
        angles = np.arccos(np.r_[1, legendre.Legendre.basis(count - 1).deriv().roots()[::-1], -1])
    moments = np.r_[2, np.zeros(count - 1)]
    return angles, np.linalg.solve(legendre.legvander(np.cos(angles), count - 1).T, moments)


def hats(a, b, rho, phi):
    width, functions = 2 / (a + 1), []

    def hat(rho, phi, ring, m):
        radial = 1 - np.abs(rho - ring) / width
        if b == 1:
            return np.maximum(radial, 0), radial >= -1e-12
        angular = 1 - np.abs(np.angle(np.exp(1j * (phi + np.pi - math.tau * m / b)))) * b / math.tau
        inside = (radial >= -1e-12) & (angular >= -1e-12)
        return radial * angular * inside, inside

    if a % 2:
        functions.append((np.maximum(1 - rho / width, 0), rho <= width, True))
    for ring, m in np.ndindex(a // 2, b):
        centre = (ring + (1 if a % 2 else 0.5)) * width
        value, inside = hat(rho, phi, centre, m)
        if a % 2 == 0 and b > 1:
            other, also = hat(-rho, phi - np.pi, centre, m)
            value, inside = value + other, inside | also
        functions.append((value, inside, b == 1))
    return functions


def windowed_waves(a, b, rho, phi):
    def wave(n, x):
        return (np.sin if n % 2 else np.cos)(math.ceil(n / 2) * np.pi * x)

    window, x, y = np.cos(np.pi * rho / 2) ** 2, rho * np.sin(phi), rho * np.cos(phi)
    return [(window * wave(k % b, x) * wave(k // b, y), True, k == 0) for k in range(a * b)]


def harmonics(a, b, rho, phi):
    radii, angles = np.meshgrid((np.arange(50) + 0.5) / 50, np.arange(200) * math.tau / 200)
    squares = [(f**2 * radii).mean() * math.tau for f, *_ in windowed_waves(a, b, radii, angles)]
    waves = windowed_waves(a, b, rho, phi)
    return [(f / square**0.5, *rest) for (f, *rest), square in zip(waves, squares, strict=True)]


def zernikes(a, _, rho, phi):
    functions = []
    for n, m in ((i, j) for i in range(a) for j in range(-i, i + 1, 2)):
        half = (n - abs(m)) // 2
        radial = sum(
            (-1) ** s * math.comb(n - s, s) * math.comb(n - 2 * s, half - s) * rho ** (n - 2 * s)
            for s in range(half + 1)
        )
        angular = np.sin(m * phi) if m < 0 else np.cos(m * phi)
        functions.append(
            (radial * angular * ((n + 1) * (1 + (m != 0)) / np.pi) ** 0.5, True, m == 0)
        )
    return functions


def drum_modes(a, b, rho, phi):
    def bessel(m, x):
        turns = np.arange(48) * math.tau / 48
        return np.cos(m * turns - np.multiply.outer(x, np.sin(turns))).mean(-1)

    zeros = sorted((zero, m) for m, each in enumerate(BESSEL_ZEROS[: b + 1]) for zero in each)
    functions = []
    for zero, m in (pair for pair in zeros if pair[0] <= BESSEL_ZEROS[0][a - 1]):
        norm = abs(bessel(m + 1, zero)) * (np.pi / (1 + (m > 0))) ** 0.5
        radial = bessel(m, zero * np.minimum(rho, 1)) / norm
        functions += [(radial * f(m * phi), True, m == 0) for f in (np.cos, np.sin)[: 1 + (m > 0)]]
    return functions


BASES = {
    "piecewise linear": hats,
    "morlet": windowed_waves,
    "harmonic": harmonics,
    "zernike": zernikes,
    "fourier-bessel": drum_modes,
}


def dense_psi(
    in_shape, out_shape, kernel_shape, basis, mode, grids, cutoff, transposed, stored=None
):
    """(functions, coarse latitudes, fine latitudes, fine longitudes).

    Rounding decides whether a point on the edge of a hat counts, so `stored` may say.
    """
    (inputs, weights), (outputs, _) = map(latitudes, (in_shape[0], out_shape[0]), grids)
    centres, thetas = (inputs, outputs) if transposed else (outputs, inputs)
    count = max(in_shape[1], out_shape[1])
    centre, theta, turn = np.meshgrid(
        centres, thetas, np.arange(count) * math.tau / count, indexing="ij"
    )
    x = np.cos(centre) * np.sin(theta) * np.cos(turn) - np.sin(centre) * np.cos(theta)
    y = np.sin(theta) * np.sin(turn)
    z = np.sin(centre) * np.sin(theta) * np.cos(turn) + np.cos(centre) * np.cos(theta)
    rho, phi = np.arctan2(np.hypot(x, y), z) / (1.001 * cutoff), np.arctan2(y, x) % math.tau
    areas = (weights[:, None, None] if transposed else weights[:, None]) / (2 * count)

    def integral(values):
        return (areas * values).sum((0, 2) if transposed else (1, 2), keepdims=True)

    psi = []
    for values, support, is_isotropic in BASES[basis](*kernel_shape, rho, phi):
        support = support & (rho <= 1)
        if stored is not None:
            support &= stored[len(psi)] | (np.abs(values) > 1e-12)
        if mode == "modal" and not is_isotropic:
            values = values - integral(values * support) / np.maximum(integral(support), 1e-9)
        size = integral(np.abs(values * support))
        divisor = {
            "mean": size.mean(),
            "support": integral(support),
            "geometric": (1 - math.cos(cutoff)) / 4,
            "none": 1,
        }.get(mode, size)
        psi.append(values * support * areas / np.maximum(divisor, 1e-9))
    return torch.from_numpy(np.stack(psi) * (count / in_shape[1]))


def stored_psi(layer, values=None):
    """A layer's own psi, or other values in its places, in the layout of `dense_psi`."""
    coarse, fine = (layer.nlat_out, layer.nlat_in)[:: -1 if is_transposed(layer) else 1]
    psi = torch.zeros(
        layer.weight.shape[2], coarse, fine * max(layer.nlon_in, layer.nlon_out)
    ).double()
    places = layer.psi_ker_idx, layer.psi_row_idx, layer.psi_col_idx
    psi[places] = layer.psi_vals.double() if values is None else values
    return psi.unflatten(2, (fine, -1))


def is_transposed(layer):
    return "Transpose" in type(layer).__name__


def dense_convolution(layer, x):
    """What `layer` should make of `x`, in float64 and with gradients."""
    psi, steps = stored_psi(layer), min(layer.nlon_in, layer.nlon_out)
    shifted = torch.stack([psi.roll(p * psi.shape[3] // steps, 3) for p in range(steps)], 2)
    x = x.double().unflatten(1, (layer.groups, -1))
    weight = layer.weight.double().unflatten(0, (layer.groups, -1))
    if is_transposed(layer):
        y = torch.einsum(
            "ktpij,bgoktp->bgoij", shifted, torch.einsum("gock,bgctp->bgoktp", weight, x)
        )
    else:
        y = torch.einsum(
            "gock,bgcktp->bgotp", weight, torch.einsum("ktpij,bgcij->bgcktp", shifted, x)
        )
    return y.flatten(1, 2) + (0 if layer.bias is None else layer.bias.double()[:, None, None])


def distance(ours, reference):
    """The relative error in the Euclidean norm."""
    assert ours.shape == reference.shape
    return ((ours.double() - reference.double()).norm() / reference.double().norm()).item()


def make_layer(
    channels, fine, coarse, transposed, kernel_shape=(2, 2), basis="harmonic", **settings
):
    """A seeded layer with a bias that is not zero, from `fine` to `coarse` or back."""
    from strewn import disco

    torch.manual_seed(0)
    kind = disco.DiscreteContinuousConvTransposeS2 if transposed else disco.DiscreteContinuousConvS2
    shapes = (coarse, fine) if transposed else (fine, coarse)
    layer = kind(*channels, *shapes, kernel_shape, basis, **{"theta_cutoff": 0.6} | settings)
    if layer.bias is not None:
        torch.nn.init.normal_(layer.bias, std=0.1)
    return layer


def random_input(layer, batch=2):
    shape = (batch, layer.groups * layer.groupsize, layer.nlat_in, layer.nlon_in)
    return torch.randn(shape).to(layer.weight).requires_grad_()


def value_and_gradients(function, x, layer):
    """The output, then its gradients in the input and the parameters, for fixed random weights."""
    y = function(x)
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    return y.detach(), *torch.autograd.grad(y, [x, *layer.parameters()], weights.to(y))
