"""Writes the fixtures. What is already kept is a promise, so run this only to add to it.

    PYTHONPATH=tests:RELEASE/python python -m release.record release

RELEASE is a built checkout of 8cad646, version 0.1.0.
"""

import json
import sys

import torch

from release.arrays import FIXTURES, keep, outputs


def write_json(name, table):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_release():
    import strewn
    from release import networks, stored, surface

    write_json("names", surface.public_names())
    commands = ["", "info", "segment", "voxelize"]
    write_json("flags", {each: surface.flags(*each.split()) for each in commands})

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


if __name__ == "__main__":
    {"release": record_release}[sys.argv[1]]()
