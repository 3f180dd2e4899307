"""Writes the fixtures. What is already kept is a promise, so run this only to add to it.

    PYTHONPATH=tests:RELEASE/python python -m release.record COMMIT
    PYTHONPATH=tests:python python -m release.record ORIGINAL...

RELEASE is a built checkout of COMMIT, 8cad646 or 885ba02. An ORIGINAL is MinkowskiEngine, spconv,
torch_scatter or torch_harmonics, and must be installed.
"""

import collections.abc
import importlib
import os
import sys
from tempfile import TemporaryDirectory
from unittest import mock

import torch

from release.arrays import FIXTURES, keep, outputs


def record_first():
    import strewn
    from release import networks, stored

    results = {}
    for name, (build, use) in stored.STORED.items():
        # An object that has been used holds its caches too.
        results[name] = use(value := build())
        torch.save(value, FIXTURES / f"{name}.pt")
        if name in stored.MODULES:
            torch.save(value.state_dict(), FIXTURES / f"{name}-checkpoint.pt")
    keep("stored", results)

    paths = {name: FIXTURES / f"{name}.safetensors" for name in networks.NETWORKS}
    for name, path in paths.items():
        networks.export(name, path)
    keep("exported", {name: outputs(strewn.load(path)) for name, path in paths.items()})


def record_second():
    import strewn
    from release import second
    from strewn.survey import checkpoint

    second.FOLDER.mkdir(exist_ok=True)
    strewn.io.write(second.FOLDER / "town.laz", second.town())
    results = {}
    for name, (build, use) in second.STORED.items():
        results[name] = use(value := build())
        torch.save(value, second.FOLDER / f"{name}.pt")

    second.export_models()
    for path in second.FOLDER.glob("*.safetensors"):
        results[path.stem] = second.outputs(strewn.load(path))

    def save(_, state, write=checkpoint.save_checkpoint):
        if state["step"] == second.STOPPED_AT:
            write(second.FOLDER, state)

    os.chdir(second.FOLDER)
    features = ["height:5", "intensity:0.001", "constant"]
    with TemporaryDirectory() as folder, mock.patch.object(checkpoint, "save_checkpoint", save):
        run = second.train(folder, classes=second.CLASSES, steps=second.STEPS, features=features)
    results["training"] = {key: run[key] for key in ("loss", "set_aside")}
    keep("885ba02", results)


def record_original(name):
    from release import original_disco, original_minkowski, original_scatter, original_spconv

    if name == "MinkowskiEngine":
        # Its build from PyPI looks for this where Python had it before 3.10.
        collections.Sequence = collections.abc.Sequence
        importlib.import_module("MinkowskiEngine.modules.resnet_block")
    package = importlib.import_module(name)
    if name == "spconv":
        package = importlib.import_module("spconv.pytorch")
        importlib.import_module("spconv.pytorch.utils")
        importlib.import_module("torch").set_num_threads(1)
        package.ops.get_current_stream = lambda: 0  # Its backward pass asks for one even on a CPU.
    assert "strewn._dropin" not in sys.modules, f"{name} is the drop-in"
    family = {
        "MinkowskiEngine": original_minkowski,
        "spconv": original_spconv,
        "torch_harmonics": original_disco,
        "torch_scatter": original_scatter,
    }[name]
    keep(name, {case: family.results(package, case) for case in family.CASES})


if __name__ == "__main__":
    for name in sys.argv[1:]:
        releases = {"8cad646": record_first, "885ba02": record_second}
        releases[name]() if name in releases else record_original(name)
