"""The check of Rust's layers sees each way to spell an import."""

import runpy
from pathlib import Path

import pytest

CHECK = runpy.run_path(Path(__file__).parents[1] / "scripts" / "rust_layers.py")
ROOT = "mod base;\nmod high;\nmod low;\npub mod peer;\npub use high::{Lofty, inner::Old as New};\n"


def faults(folder, code, root=ROOT):
    (folder / "low").mkdir()
    (folder / "lib.rs").write_text(root)
    (folder / "high.rs").write_text("#[macro_export]\nmacro_rules! shout {}\n")
    (folder / "low" / "part.rs").write_text(f"use std::fmt;\n{code}\n")
    return list(CHECK["module_faults"](folder, "high > low peer > base"))


@pytest.mark.parametrize(
    "code",
    [
        "use crate::high::Lofty;",
        "use crate::peer;",
        "use crate::Lofty;",
        "use crate::New;",
        "use crate::{\n    base::{A, B},\n    high,\n};",
        "use crate::*;",
        "use super::super::high;",
        "fn f() { crate::shout!() }",
        "fn f() { crate::defined_at_the_root() }",
        "fn f<'a>(x: &'a u8) { g('\"', \"//\", crate::high::X) }",
        "mod nested { use crate::high; }",
    ],
)
def test_an_import_from_above_or_beside_fails(code, tmp_path):
    (fault,) = faults(tmp_path, code)
    assert "part.rs:2: " in fault


@pytest.mark.parametrize(
    "code",
    [
        "use crate::{base::{high, peer}, low};",
        "use super::high;",
        "mod nested {\n    use super::super::high;\n}",
        '/// [`crate::high`]\nconst A: &str = "crate::high";',
        "#[cfg(test)]\nmod tests {\n    use crate::high;\n}",
    ],
)
def test_other_mentions_pass(code, tmp_path):
    assert faults(tmp_path, code) == []


def test_a_module_with_no_layer_fails(tmp_path):
    (fault,) = faults(tmp_path, "", ROOT + "mod stray;\n")
    assert "stray has no layer" in fault
