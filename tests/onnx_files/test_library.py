"""The operator library on stored files: old results, threads, memory, and bad input."""

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import onnx_runner
import strewn.onnx

ROOT = Path(__file__).parents[2]
STORED = sorted((ROOT / "tests/release/fixtures/onnx-1").glob("*.onnx"))
MINKOWSKI = next(path for path in STORED if path.stem == "minkowski")
ERRORS = tuple(
    getattr(onnxruntime.capi.onnxruntime_pybind11_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException")
)


def load(model, **settings):
    return onnx_runner.load(strewn.onnx.library_path(), model, **settings)


def stored(path, stem):
    """What PyTorch was given or gave when the file was written."""
    return [each for name, each in np.load(path.with_suffix(".npz")).items() if stem in name]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_file_of_version_1_gives_its_results(path):
    found = onnx_runner.run(load(path), stored(path, "input"))
    for given, wanted in zip(found, stored(path, "output"), strict=True):
        np.testing.assert_allclose(given, wanted, rtol=1e-4, atol=1e-5)


def voxels(count, seed):
    random = np.random.default_rng(seed)
    cells = np.c_[np.arange(count) % 2, random.integers(16, size=(count, 3))]
    return random.standard_normal((count, 3), np.float32), cells.astype(np.int32)


@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_threads_share_one_session(mode):
    clouds, alone = [voxels(200 + 150 * (seed % 9), seed) for seed in range(32)], load(MINKOWSKI)
    shared = load(MINKOWSKI, threads=2, execution_mode=getattr(onnxruntime.ExecutionMode, mode))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(functools.partial(onnx_runner.run, shared), clouds))
    for cloud, found in zip(clouds, results, strict=True):
        for given, wanted in zip(found, onnx_runner.run(alone, cloud), strict=True):
            np.testing.assert_array_equal(given, wanted)


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads Linux's figures")
def test_memory_is_flat_over_a_thousand_clouds_of_which_some_fail():
    session, sizes = load(MINKOWSKI, enable_mem_pattern=False), []
    for seed in range(1000):
        features, cells = voxels(400 - seed * 37 % 300, seed)
        if seed % 5:
            onnx_runner.run(session, (features, cells))
        else:
            cells[0, 1] = 99
            with pytest.raises(ERRORS, match="outside the dense grid"):
                onnx_runner.run(session, (features, cells))
        sizes.append(
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        )
    # The maps of one run are over 100 kB, so keeping them would show as 90 MB.
    assert sizes[-1] - sizes[100] < 4e6


@functools.cache
def stored_nodes():
    """For each operator, the node with the most inputs, and their values."""
    cases = {}
    for path in STORED:
        model = onnx.load(path)
        nodes = [node for node in model.graph.node if node.domain == "strewn"]
        names = sorted({name for node in nodes for name in node.input if name})
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        found = onnx_runner.run(load(model.SerializeToString()), stored(path, "input"))
        values = dict(zip(names, found, strict=True))
        for node in nodes:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            case = [values.get(name) for name in node.input], attributes, len(node.output)
            if len(case[0]) >= len(cases.get(node.op_type, case)[0]):
                cases[node.op_type] = case
    return cases


def run_alone(operator, inputs=None, **changes):
    """One stored node, with other inputs or attributes. An attribute of None is left out."""
    given, attributes, outputs = stored_nodes()[operator]
    given = [(inputs or {}).get(at, each) for at, each in enumerate(given)]
    feeds = {f"in{at}": np.asarray(each) for at, each in enumerate(given) if each is not None}
    names = [f"in{at}" * (each is not None) for at, each in enumerate(given)]
    results = [f"out{at}" for at in range(outputs)]
    node = helper.make_node(operator, names, results, domain="strewn", **attributes | changes)
    kinds = {name: helper.np_dtype_to_tensor_dtype(each.dtype) for name, each in feeds.items()}
    declared = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    graph = helper.make_graph(
        [node], "alone", declared, map(helper.make_empty_tensor_value_info, results)
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("strewn", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return load(model.SerializeToString()).run(None, feeds)


SPECIFIED = re.findall(
    r"^\| `(\w+)` \|", (ROOT / "docs/onnx-operators.md").read_text("utf-8"), re.M
)


def test_the_stored_files_hold_every_operator_of_the_manual_and_none_is_a_standard_one():
    assert sorted(stored_nodes()) == sorted(SPECIFIED)
    assert not set(SPECIFIED) & {
        each.name for each in onnx.defs.get_all_schemas() if not each.domain
    }


def spoilt(values):
    """Arrays of the same type with other shapes, and with extreme values."""
    yield from (values[None], values.ravel()[:0])
    if values.ndim:
        yield from (values[1:], values[..., 1:], values[:0], values[..., :0], values[::-1].copy())
    if values.dtype.kind == "f":
        yield from (np.full_like(values, each) for each in (np.nan, np.inf, -3e38))
    elif values.dtype.kind == "i":
        limits = np.iinfo(values.dtype)
        yield from (np.full_like(values, each) for each in (-1, limits.min, limits.max))


def absurd(value):
    yield from (None, "text", 1.5)
    if isinstance(value, int):
        yield from (-1, 0, 7, 2**31 - 1, 2**62)
    elif isinstance(value, list):
        extremes = (0, -(2**31), 2**31 - 1, 2**62) if isinstance(value[0], int) else (0.0, np.nan)
        yield from ([each] * len(value) for each in extremes)
        yield from (value[:1], value + value[:1])


@pytest.mark.parametrize("operator", SPECIFIED)
def test_any_spoilt_input_or_attribute_gives_a_result_or_a_reason(operator):
    inputs, attributes, _ = stored_nodes()[operator]
    run_alone(operator)
    trials = [{name: each} for name, value in attributes.items() for each in absurd(value)]
    for at, values in enumerate(inputs):
        if values is not None:
            trials += [{"inputs": {at: each}} for each in (None, *spoilt(values))]
            with pytest.raises(ERRORS, match=r"(?i)type|implementation"):
                run_alone(operator, {at: np.zeros(values.shape, np.uint16)})
    reasons = []
    for trial in trials:
        try:
            run_alone(operator, **trial)
        except ERRORS as error:
            reasons.append(str(error))
    assert reasons
    assert [each for each in reasons if "internal error" in each] == []


def given(operator, at):
    return stored_nodes()[operator][0][at]


@pytest.mark.parametrize(
    ("operator", "at", "change", "cause"),
    [
        ("Convolution", 0, lambda x: x[1:], r"the features have \d+ rows, but their coordinates"),
        ("Convolution", 0, lambda x: x[:, 1:], "channels"),
        ("Convolution", 2, lambda x: x[:, 1:], "dimension"),
        ("Dense", 0, lambda x: x[1:], r"the features have \d+ rows, but the cells"),
        ("GroupGather", 1, lambda x: x - 10**6, "must be in 0"),
        ("WindowAttention", 3, lambda x: x + 1, "ptr"),
        ("Cells", 0, lambda x: x * np.nan, r"coordinates\[0, 0\] is NaN"),
        ("Cells", 0, lambda x: x + 1e12, "overflows int32"),
        ("Nearest", 1, lambda x: x * np.nan, r"queries\[0, 0\] is NaN"),
        ("Farthest", 0, lambda x: x * np.nan, r"points\[0, 0\] is NaN"),
        ("PointsToVoxels", 0, lambda x: x * np.nan, r"points\[0\] has a coordinate that is NaN"),
        ("Suppress", 2, lambda x: x * np.nan, r"scores\[0\] is NaN"),
    ],
)
def test_bad_input_names_its_cause(operator, at, change, cause):
    with pytest.raises(ERRORS, match=cause):
        run_alone(operator, {at: change(given(operator, at))})


@pytest.mark.parametrize(
    ("operator", "change", "cause"),
    [
        ("Convolution", {"groups": -3}, '"groups" is -3'),
        ("Convolution", {"offsets": [0] * 3 * 70_000}, "the kernel volume is 70000"),
        ("Convolution", {"offsets": [2**40, 0, 0]}, "overflows int32"),
        ("Convolution", {"relu": None}, 'needs the attribute "relu"'),
        ("Voxels", {"stride": [0, 1, 1]}, "must be positive"),
        ("Pool", {"reduction": "median"}, "must be one of: sum, mean, max"),
        ("PointsToVoxels", {"capacity": 10**9}, '"capacity" is 1000000000'),
    ],
)
def test_an_absurd_attribute_names_its_cause(operator, change, cause):
    with pytest.raises(ERRORS, match=cause):
        run_alone(operator, **change)
