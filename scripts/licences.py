"""Writes LICENSE-THIRD-PARTY from Cargo.lock. With --check, fails if that file is out of date."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "LICENSE-THIRD-PARTY"
TARGETS = [
    f"{architecture}-{system}"
    for architecture in ("x86_64", "aarch64")
    for system in ("unknown-linux-gnu", "apple-darwin", "pc-windows-msvc")
]
HEADING = """\
strewn's extension module, command and ONNX library link the crates below, whose licences follow.
They also link Rust's standard library, under the Apache License 2.0, given below as well.

Written by scripts/licences.py.
"""


def cargo(*arguments: str) -> str:
    words = [os.environ.get("CARGO", "cargo"), *arguments, "--locked", "--quiet"]
    return subprocess.check_output(words, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    """Others' crates that end up in a build for any target: no macros, build tools or tests."""
    options = ["--workspace", "--edges=normal,no-proc-macro", "--prefix=none"]
    tree = cargo("tree", *options, *(f"--target={target}" for target in TARGETS))
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.M))
    filters = [f"--filter-platform={target}" for target in TARGETS]
    crates = json.loads(cargo("metadata", "--format-version=1", *filters))["packages"]
    return [each for each in crates if each["source"] and (each["name"], each["version"]) in linked]


def licence_files(crates: list[dict[str, Any]]) -> list[Path]:
    """All that the first crate with any ships. If MIT is a choice, only that and the notices."""
    crate = crates[0]
    files = sorted(Path(crate["manifest_path"]).parent.iterdir(), key=lambda path: path.name)
    texts = [file for file in files if re.match(r"(?i)(un)?licen[cs]e|copying", file.name)]
    notices = [file for file in files if re.match(r"(?i)notice|copyright", file.name)]
    if not texts and crates[1:]:
        return licence_files(crates[1:])
    if not texts:
        sys.exit(f"{crate['name']} {crate['version']} ships no licence text")
    mit = [file for file in texts if "MIT" in file.name.upper()]
    return (mit if mit and " AND " not in (crate["license"] or "") else texts) + notices


def contents() -> str:
    users = defaultdict(list)
    crates = sorted(linked_crates(), key=lambda each: (each["name"], each["version"]))
    for crate in crates:
        # A repository may ship its licence with only one of its crates.
        siblings = [each for each in crates if each["repository"] == (crate["repository"] or "")]
        for file in licence_files([crate, *siblings]):
            lines = file.read_text("utf-8").strip("\n").splitlines()
            text = "\n".join(line.rstrip() for line in lines)
            users[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
    sections = ["\n".join(["=" * 80, *names, "-" * 80, text, ""]) for text, names in users.items()]
    return "\n".join([HEADING, *sections])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        OUTPUT.write_text(contents(), "utf-8", newline="\n")
    elif OUTPUT.read_text("utf-8") != contents():
        sys.exit(f"{OUTPUT.name} does not match Cargo.lock: run python scripts/licences.py")
