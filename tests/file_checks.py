"""What the tests of every file format share."""

import numpy as np
import pytest

from strewn import io


def survey(points=300, seed=0):
    """Millimetre coordinates far from the origin, with an attribute of every type."""
    rng = np.random.default_rng(seed)
    corner = np.array([770_500_000, 6_277_500_000, -20_000])
    cloud = {"positions": (corner + rng.integers(0, 50_000, (points, 3))) / 1000}
    cloud["intensity"] = rng.integers(0, 2**16, points, np.uint16)
    cloud["classification"] = rng.integers(0, 32, points, np.uint8)
    for name in ("red", "green", "blue"):
        cloud[name] = rng.integers(0, 256, points, np.uint8)
    for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"):
        limits = np.iinfo(dtype)
        cloud[f"as_{dtype}"] = rng.integers(limits.min, limits.max, points, dtype, endpoint=True)
    for dtype in ("f2", "f4", "f8"):
        cloud[f"as_{dtype}"] = np.where(
            rng.random(points) < 0.1, np.nan, rng.normal(size=points)
        ).astype(dtype)
    cloud["flag"] = rng.random(points) < 0.5
    cloud["histogram"] = rng.random((points, 5), np.float32)
    return cloud


def assert_holds(cloud, expected, tolerance=0.0):
    """Every expected column is in the cloud with exactly its values."""
    np.testing.assert_allclose(cloud["positions"], expected["positions"], rtol=0, atol=tolerance)
    assert cloud["positions"].dtype == np.float64
    for name in expected.keys() - {"positions"}:
        values = np.asarray(expected[name])
        # NumPy would compare integers of mixed signedness as floats.
        if values.dtype.kind in "iu":
            assert cloud[name].tolist() == values.tolist(), name
        else:
            np.testing.assert_array_equal(cloud[name], values, err_msg=name)


def saved(folder, name, contents):
    path = folder / name
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def assert_refused(path, cause, **options):
    """Reading ends in one line that names the file and the cause."""
    with pytest.raises(ValueError, match=cause) as refusal:
        io.read(path, **options)
    assert str(refusal.value).startswith(f"{path}: ")
    assert len(str(refusal.value).splitlines()) == 1
