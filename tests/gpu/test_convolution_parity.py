"""Gather-GEMM and the steps of batch norm against Rust in float64, at awkward sizes."""

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me
from strewn import backends
from strewn._native import Region

ERRORS = {torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
"""Of a result's norm. TF32 would miss the first by a factor of a hundred."""


def assert_near(ours, exact, dtype):
    assert ours.shape == exact.shape
    assert (ours.cpu().double() - exact).norm() <= ERRORS[dtype] * exact.norm()


def pairs_of(families, kind, count):
    """A kernel map of each kind that layers make."""
    coordinates = ref.voxels(0, count, side=round(count ** (1 / 3)) + 3).to(families.device)
    fine = families.coordinates.insert(coordinates, (1, 1, 1)).map
    if kind == "pointwise":
        return families.coordinates.identity_map(len(fine), fine.device)
    if kind == "strided":
        return fine.kernel_map(fine.stride((2, 2, 2)).map, Region.cube([2] * 3, [1] * 3))
    size = {"centred": [3, 1, 3], "cube": [3, 3, 3], "large": [5, 3, 3], "cross": [3, 3, 1]}[kind]
    return fine.kernel_map(fine, (Region.cross if kind == "cross" else Region.cube)(size, [1] * 3))


def random(*shape, dtype):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype)


def compare(rust, backend, kind, count, inputs, outputs, groups, dtype):
    exact_pairs, pairs = pairs_of(rust, kind, count), pairs_of(backend, kind, count)
    # Slices of wider matrices, which are neither contiguous nor aligned.
    operands = (
        random(pairs.sources, inputs + 1, dtype=dtype)[:, 1:],
        random(pairs.volume, inputs // groups, outputs, dtype=dtype),
        random(outputs, 2, dtype=dtype)[:, 0],
        random(pairs.targets, outputs + 1, dtype=dtype)[:, 1:],
    )

    def results(family, pairs, features, kernel, bias, gradient):
        return (
            family.convolve(features, kernel, bias, pairs, groups, False),
            family.convolve(gradient, kernel, None, pairs.transposed(), groups, True),
            family.weight_gradient(features, gradient, pairs, groups),
        )

    exact = results(rust.convolution, exact_pairs, *(each.double() for each in operands))
    ours = results(backend.convolution, pairs, *(each.to(backend.device) for each in operands))
    assert [each.dtype for each in ours] == [dtype, dtype, torch.float32]
    for result, expected in zip(ours, exact, strict=True):
        assert_near(result, expected, dtype)


@pytest.mark.parametrize(
    ("kind", "count", "inputs", "outputs", "groups"),
    [
        ("cube", 0, 3, 5, 1),
        ("cube", 1, 3, 5, 1),
        ("centred", 70, 16, 16, 1),
        ("centred", 20, 3, 100, 1),
        ("centred", 20, 100, 3, 1),
        ("centred", 20, 6, 9, 3),
        ("large", 20, 1, 1, 1),
        ("cross", 80, 40, 8, 2),
        ("strided", 90, 33, 20, 1),
        ("strided", 20, 0, 4, 1),
        ("pointwise", 0, 3, 4, 1),
        ("pointwise", 1300, 100, 3, 1),
        ("pointwise", 70, 4, 6, 2),
    ],
)
def test_convolution_and_its_gradients(rust, backend, kind, count, inputs, outputs, groups):
    for dtype in backend.float_types:
        compare(rust, backend, kind, count, inputs, outputs, groups, dtype)


def test_an_in_place_layer_may_follow_a_grouped_convolution_of_one_row(portable):
    layer = me.MinkowskiConvolution(4, 6, 3, groups=2, dimension=3).to(portable.device)
    with backends.forced("portable"):
        x = me.SparseTensor(torch.ones(1, 4), ref.voxels(0, 1), device=portable.device)
        layer(x).F.mul_(2).sum().backward()
    assert layer.kernel.grad.sum() == 2 * 2 * 6


def test_the_larger_tiles_and_several_pieces_to_an_offset(rust, triton, monkeypatch):
    monkeypatch.setattr("strewn.backends.triton.blocks.LARGE_MAP", 100)
    monkeypatch.setattr("strewn.backends.triton.convolution._LEAST_PIECE", 64)
    compare(rust, triton, "cross", 150, 64, 130, 1, torch.float16)


@pytest.mark.parametrize(("kind", "parts"), [("centred", 1), ("centred", 2), ("strided", 8)])
def test_offsets_in_parts_and_the_fused_steps(rust, triton, monkeypatch, kind, parts):
    from strewn.backends.triton.blocks import Block

    block = Block(64, 16, 16, 5, parts)
    monkeypatch.setattr("strewn.backends.triton.blocks.for_product", lambda *_: block)
    compare(rust, triton, kind, 70, 6, 20, 1, torch.float32)

    def fused(families, dtype, steps):
        pairs, wide = pairs_of(families, kind, 70), torch.promote_types(dtype, torch.float32)
        shapes = (pairs.sources, 6), (pairs.volume, 3, 10), (10,), (3, 10), (pairs.targets, 10)
        given = (random(*each, dtype=torch.float16).to(families.device, dtype) for each in shapes)
        features, kernel, bias, map, residual = given
        prepared = families.convolution.prepare(kernel, bias, 2, dtype)
        last = (map.to(wide), residual, True) if steps == "all" else (None, None, True)
        return families.convolution.convolve_fused(features, prepared, pairs, *last)

    for dtype, steps in ((torch.float16, "all"), (torch.float32, "relu")):
        assert_near(fused(triton, dtype, steps), fused(rust, torch.float64, steps), dtype)


def test_small_maps_and_deep_sums_are_split(triton):
    from strewn.backends.triton.blocks import for_product

    def parts(targets, channels):
        return for_product("half", targets, 27, 1, channels, channels).parts

    assert [parts(200, 256), parts(100_000, 256), parts(100_000, 32)] == [8, 2, 1]


def test_split_masks_leave_fewer_empty_rows(triton):
    from strewn.backends.triton.tiles import tiles_of

    pairs = pairs_of(triton, "centred", 600)
    assert tiles_of(pairs, 64, 2).counts.sum() < 0.8 * tiles_of(pairs, 64, 1).counts.sum()


def test_tf32_operands_are_rounded_to_the_nearest(triton):
    from strewn.backends.triton.precision import operand

    unit, special = 2.0**-10, [torch.inf, -torch.inf, 0, torch.nan]
    values = torch.tensor([1 + 0.4 * unit, 1 + 0.6 * unit, -2 + 0.3 * unit, *special])
    values[-1:].view(torch.int32).fill_(0x7FFF_FFFF)  # Rounding would carry out of this NaN.
    rounded, expected = operand(values.to(triton.device), "tf32"), [1, 1 + unit, -2, *special]
    torch.testing.assert_close(
        rounded.cpu(), torch.tensor(expected), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("groups", [1, 2])
def test_the_portable_product_gathers_in_bounded_runs(rust, portable, monkeypatch, groups):
    monkeypatch.setattr(portable.convolution, "GATHERED_VALUES", 1000)
    compare(rust, portable, "centred", 70, 6, 4, groups, torch.float32)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="too large for the interpreter")
@pytest.mark.parametrize(("inputs", "outputs"), [(4, 32), (96, 96), (128, 256)])
def test_a_layer_that_fills_a_gpu(rust, backend, inputs, outputs):
    for dtype in backend.float_types:
        compare(rust, backend, "cube", 60_000, inputs, outputs, 1, dtype)


def test_sorting_by_mask_leaves_tiles_few_offsets(triton):
    from strewn.backends.triton.tiles import tiles_of

    # Going up a level, each target has one of eight offsets: only seven tiles can straddle two.
    counts = tiles_of(pairs_of(triton, "strided", 1200).transposed(), 64, 1).counts
    assert len(counts) > 8
    assert counts.sum() <= len(counts) + 7


def test_rows_more_than_two_billion_values_apart(triton):
    from strewn.backends.plans import Segments
    from strewn.backends.portable.kernel_map import Searched, Table

    def numbers(*values):
        return torch.tensor(values, dtype=torch.int32, device=triton.device)

    # Of these four gigabytes only the last row is ever touched, so a CPU maps no more.
    storage, far = torch.UntypedStorage(2**32 + 32, device=triton.device), 2**27
    features = torch.empty(0, dtype=torch.float16, device=triton.device).set_(storage).view(-1, 16)
    features[far] = row = torch.arange(16).to(features)
    pairs = Searched(Table(numbers(far)[None], numbers(0)), far + 1, False, False)
    kernel = torch.eye(16).to(row)[None]
    segments = Segments(numbers(0, 1), numbers(far), numbers(0), 1)
    results = [
        triton.convolution.convolve(features, kernel, None, pairs, 1, False),
        triton.convolution.weight_gradient(features, row.new_ones(1, 1), pairs, 1),
        triton.segments.gather_reduce(features, None, segments, "sum")[0],
    ]
    assert [each.flatten().tolist() for each in results] == [row.tolist()] * 3
    assert triton.segments.edge_products(features, numbers(far), row[None], numbers(0), 1) == 1240


@pytest.mark.parametrize(("count", "width"), [(0, 3), (1, 3), (5, 0), (777, 100)])
def test_the_steps_of_batch_norm(rust, portable, count, width):
    def results(family, features, gradient, map, slopes):
        return (
            *family.moments(features),
            family.column_sums(features),
            family.gradient_sums(features, gradient, map, True, None)[0],
            family.normalize(features, map, gradient, True),
            family.input_gradient(features, gradient, map, slopes, True),
        )

    for dtype in portable.float_types:
        features, gradient = random(2, count, width, dtype=dtype)
        operands = features + 1, gradient, *random(2, 3, width, dtype=torch.float32)
        exact = results(rust.normalization, *(each.double() for each in operands))
        ours = results(portable.normalization, *(each.to(portable.device) for each in operands))
        assert [each.dtype for each in ours] == [torch.float64] * 4 + [dtype] * 2
        for result, expected in zip(ours, exact, strict=True):
            assert_near(result, expected, dtype)


@pytest.mark.parametrize(
    ("features", "kernel", "bias", "groups"),
    [
        ((2, 4), (9, 4, 6), 6, 1),
        ((1, 5), (9, 4, 6), 6, 1),
        ((1, 4), (8, 4, 6), 6, 1),
        ((1, 4), (9, 4, 6), 5, 1),
        ((1, 4), (9, 1, 6), 6, 4),
    ],
)
def test_a_bad_shape_gets_the_same_error(assert_same_error, features, kernel, bias, groups):
    def mistake(families, place):
        operands = (place(torch.ones(shape)) for shape in (features, kernel, bias))
        families.convolution.convolve(*operands, pairs_of(families, "centred", 1), groups, False)

    assert_same_error(mistake)


def test_a_gradient_of_other_rows_gets_the_same_error(assert_same_error):
    def mistake(families, place):
        operands = place(torch.ones(1, 4)), place(torch.ones(2, 4))
        families.convolution.weight_gradient(*operands, pairs_of(families, "centred", 1), 1)

    assert_same_error(mistake)


@pytest.mark.parametrize("kind", [me.MinkowskiConvolution, me.MinkowskiConvolutionTranspose])
def test_a_convolution_trains_on_repeated_sites(backend, kind):
    sites = ref.voxels(0, 30, side=3).repeat(2, 1)[5:]
    mode = me.SparseTensorQuantizationMode.NO_QUANTIZATION
    layer = kind(3, 2, [3, 3, 1], dimension=3)

    def step(name, device, dtype):
        features = random(len(sites), 3, dtype=dtype).to(device).requires_grad_()
        with backends.forced(name):
            y = layer.to(device, dtype)(me.SparseTensor(features, sites, quantization_mode=mode)).F
            return y, *torch.autograd.grad(y.sin().sum(), [features, layer.kernel])

    expected = step("cpu", "cpu", torch.float64)
    for ours, exact in zip(
        step(backend.name, backend.device, torch.float32), expected, strict=True
    ):
        assert_near(ours, exact, torch.float32)
