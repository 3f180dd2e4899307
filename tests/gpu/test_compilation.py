"""Each shape of block that the sparse kernels use, compiled for Ampere to Blackwell."""

import pytest
import torch

from strewn import backends, points
from strewn._native import Region
from strewn.backends.plans import Segments
from triton_checks import SHARED_BYTES, compile_launches

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
MATRIX_KERNELS = {"_gather_gemm", "_outer_products"}
OTHER_KERNELS = {"_find_neighbours", "_neighbour_masks", "_fill_tiles", "_add_parts", "_round"}
OTHER_KERNELS |= {"_reduce_pieces", "_reduce_groups", "_dot_rows", "_least_keys", "_sample"}

LAYERS = [
    (F16, "highest", True, 256, 256),
    (BF16, "highest", False, 96, 96),
    (F16, "highest", False, 3, 100),
    (F32, "high", True, 128, 128),
    (F32, "highest", True, 128, 128),
    (F32, "highest", True, 32, 32),
    (F32, "highest", True, 32, 64),
]


def launches():
    from strewn.backends.portable import coordinates as portable
    from strewn.backends.triton import blocks, convolution, coordinates, segments

    rows, region = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32), Region.cube([3], [1])
    voxels = coordinates.insert(rows, (1,)).map
    voxels.kernel_map(voxels, region)
    voxels = portable.insert(rows, (1,)).map
    for dtype, precision, is_large, inputs, outputs in LAYERS:
        torch.set_float32_matmul_precision(precision)
        blocks.ENOUGH_PROGRAMS = 0
        blocks.LARGE_MAP, pairs = 0 if is_large else 3, voxels.kernel_map(voxels, region)
        features, bias = torch.ones(2, inputs, dtype=dtype), torch.ones(outputs)
        out = features.new_ones(2, outputs)
        prepared = convolution.prepare(torch.ones(3, inputs, outputs), bias, 1, dtype)
        convolution.convolve_fused(features, prepared, pairs, torch.ones(3, outputs), out, True)
        convolution.weight_gradient(features, out, pairs, 1)
        if inputs == 256:
            blocks.ENOUGH_PROGRAMS = 128
            convolution.convolve(out, torch.ones(3, inputs, outputs), None, pairs, 1, True)

    def groups(count, length):
        entries = torch.zeros(count * length, dtype=torch.int32)
        return Segments(torch.arange(count + 1, dtype=torch.int32) * length, entries, entries, 1)

    segments.gather_reduce(
        torch.ones(1, 64, dtype=BF16), torch.ones(1, 1), groups(1, 70_000), "max"
    )
    segments.gather_reduce(torch.ones(1, 1), None, groups(1, 70_000), "mean")
    segments.gather_reduce(torch.ones(1, 100, dtype=F16), torch.ones(1, 4), groups(9, 9), "min")
    segments.sum_selected(torch.ones(1, 3), torch.ones(1, 3, dtype=torch.int64), groups(9, 1))
    ends = torch.ones(1, 64, dtype=F16), torch.zeros(5, dtype=torch.int32)
    # Triton makes a constant of an argument that is one: first the runs, then their length.
    for runs in (1, 64):
        segments.edge_products(*ends, *ends, runs)

    backends.choose = lambda _: ("triton", "")
    cloud = torch.ones(8192, 3)
    points.knn(cloud, cloud[:1], 128)
    points.radius(cloud, cloud[:1], 1.0, limit=16)
    points.farthest(cloud, 2)


@pytest.fixture(scope="module")
def kernels():
    return compile_launches(launches)


def test_every_kernel_compiles_for_each_and_keeps_to_its_registers(kernels):
    for architecture in SHARED_BYTES:
        names = {each.name for each in kernels if each.architecture == architecture}
        assert names == MATRIX_KERNELS | OTHER_KERNELS
    assert [each[:-1] for each in kernels if each.spilled_bytes] == []


def test_matrix_kernels_use_tensor_cores_unless_float32_must_be_exact(kernels):
    for each in kernels:
        if each.name in MATRIX_KERNELS:
            is_exact = each.types[0] == str(F32) and each.constants["PRECISION"] == "ieee"
            assert each.uses_tensor_cores != is_exact, each[:-1]


def test_wide_layers_gather_asynchronously_into_hoppers_own_instructions(kernels):
    wide = [each for each in kernels if each.constants.get("DEPTH") in ("96", "256")]
    assert {each.name for each in wide} == MATRIX_KERNELS
    for each in wide:
        assert each.uses("cp.async.cg"), each[:-1]
        assert each.uses("wgmma.mma_async") == (each.architecture == 90), each[:-1]
