"""Programs and scripts that were written for the release still find what they call."""

import json

import pytest

from release import surface
from release.arrays import FIXTURES

NAMES = json.loads((FIXTURES / "names.json").read_text())
FLAGS = json.loads((FIXTURES / "flags.json").read_text())


@pytest.mark.parametrize(
    "group", sorted({path.split(":")[0] for path in NAMES} | {"strewn:export"})
)
def test_public_names_take_the_same_calls(group):
    if group not in surface.NUMPY_MODULES:
        pytest.importorskip("torch")
    paths = [p for p in NAMES if group == (p if p == "strewn:export" else p.split(":")[0])]
    found = {path: surface.parameters(surface.resolve(path)) for path in paths}
    changed = {
        path: (NAMES[path], now)
        for path, now in found.items()
        if NAMES[path] is not None
        and (now is None or not surface.accepts_every_call(now, NAMES[path]))
    }
    assert paths and changed == {}


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 c=2 d=3 **more", True),
        ("b=1 a * c=2", False),
        ("a b=2 * c=2", False),
        ("a b * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_a_breaking_signature_is_told_from_a_wider_one(new, is_compatible):
    assert surface.accepts_every_call(new.split(), ["a", "b=1", "*", "c=2"]) == is_compatible


@pytest.mark.parametrize("command", FLAGS)
def test_the_command_keeps_its_flags(command):
    assert set(FLAGS[command]) <= set(surface.flags(*command.split()))
