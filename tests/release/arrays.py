"""Generated inputs, and the results that are kept for them."""

from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"
WIDTH = 3

# `RandomState` gives the same numbers in every version of NumPy, so inputs need not be stored.


def normal(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def integers(seed, limit, *shape):
    return np.random.RandomState(seed).randint(0, limit, shape, np.int32).astype(np.int64)


def points(seed, rows=60, batches=2, dimension=3, side=6):
    """Features, and float coordinates around the origin of which some share a voxel."""
    places = np.random.RandomState(seed).uniform(-side / 2, side / 2, (rows, dimension))
    coordinates = np.column_stack([integers(seed + 1, batches, rows), places])
    return normal(seed + 2, rows, WIDTH), coordinates.astype(np.float32)


def survey():
    positions = np.random.RandomState(0).uniform(0, 1, (2000, 3)) * [30, 20, 2]
    intensity = integers(1, 100, 2000).astype(np.uint16)
    return {"positions": positions + np.array([770_500, 6_277_500, 20]), "intensity": intensity}


def outputs(model):
    """What a saved network gives for a cloud that its export did not see."""
    results = model.run(*points(10, batches=3, dimension=model.dimension))
    found = {name: output._asdict() for name, output in results.items()}
    return found | ({"labels": model.segment(survey())} if model.classes else {})


def flattened(results, name):
    """The arrays and tensors in nested dicts and sequences, by path."""
    if isinstance(results, dict | list | tuple):
        items = results.items() if isinstance(results, dict) else enumerate(results)
        parts = [flattened(value, f"{name}/{key}") for key, value in items]
        return {path: array for part in parts for path, array in part.items()}
    if results is None:
        return {}
    return {name: np.asarray(results.detach() if hasattr(results, "detach") else results)}


def keep(family, results):
    np.savez_compressed(FIXTURES / f"{family}.npz", **flattened(results, family))


def assert_as_kept(family, case, results, tolerance=1e-4):
    """Integers are equal, and floats are within `tolerance` times the greatest, or one."""
    found, prefix = flattened({case: results}, family), f"{family}/{case}/"
    with np.load(FIXTURES / f"{family}.npz") as kept:
        expected = {path: kept[path] for path in kept if f"{path}/".startswith(prefix)}
    assert expected and sorted(found) == sorted(expected)
    for path, array in expected.items():
        assert (found[path].shape, found[path].dtype) == (array.shape, array.dtype), path
        scale = np.abs(array[np.abs(array) < 1e30]).max(initial=1)
        margin = tolerance * scale if array.dtype.kind == "f" else 0
        np.testing.assert_allclose(found[path], array, rtol=0, atol=margin, err_msg=path)
