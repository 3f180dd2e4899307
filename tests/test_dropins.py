"""The drop-in distributions, installed, and each under a program written for its original."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytest.importorskip("torch")
pytest.importorskip("setuptools", minversion="77")

TESTS = Path(__file__).parent
# Each original's package: its program, what that prints, and requirements that projects have on it.
ORIGINALS = {
    "MinkowskiEngine": (
        "minkowski",
        "voxels in",
        ["MinkowskiEngine==0.5.4", "minkowskiengine>=0.5"],
    ),
    "spconv": ("spconv", "a loss of", ["spconv>=2.1"]),
    "torchsparse": ("torchsparse", "ran on 2.1.0", ["torchsparse==2.1.0"]),
    "torch_scatter": ("scatter", "ran on 2.1.2 -1", ["torch-scatter==2.1.2", "torch_scatter~=2.0"]),
}
POINT_PACKAGES = ["torch_cluster", "pyg_lib", "pointops", "pointnet2_ops", "flash_attn"]

for_each_original = pytest.mark.parametrize("package", ORIGINALS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which every drop-in is installed."""
    folder = tmp_path_factory.mktemp("dropins")
    sources = shutil.copytree(TESTS.parent / "dropin", folder / "sources")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    projects = [path.parent for path in sources.glob("*/pyproject.toml")]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, *projects], check=True)
    return folder / "site"


def python(arguments, *folders):
    search = os.pathsep.join(map(str, [*folders, os.environ.get("PYTHONPATH", "")]))
    environment = os.environ | {"PYTHONPATH": search}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def with_original(folder, package, code=None):
    """The folder, with the record of an original and, if it is given, its package's code."""
    (record := folder / f"{package}-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {package.replace('_', '-')}\nVersion: 1.0\n")
    if code is not None:
        (folder / package).mkdir()
        (folder / package / "__init__.py").write_text(code)
    return folder


@for_each_original
def test_an_unedited_program_runs_in_front_of_the_original(package, site, tmp_path):
    program, expected, _ = ORIGINALS[package]
    system = with_original(tmp_path, package, "raise SystemExit('the original')")
    result = python([TESTS / "programs" / f"{program}_program.py"], site, system)
    assert expected in result.stdout, result.stderr


@pytest.mark.parametrize("package", [*ORIGINALS, *POINT_PACKAGES])
def test_an_original_in_the_same_folder_is_explained(package, site, tmp_path):
    mixed = with_original(shutil.copytree(site, tmp_path / "site"), package)
    assert f"pip uninstall {package}" in python(["-c", f"import {package}"], mixed).stderr


def test_a_cuda_build_in_the_same_folder_is_explained(site, tmp_path):
    mixed = with_original(shutil.copytree(site, tmp_path / "site"), "cumm_cu120")
    assert "pip uninstall cumm_cu120" in python(["-c", "import spconv.utils"], mixed).stderr


def test_an_original_in_front_does_not_get_the_drop_ins_compiled_module(site, tmp_path):
    """The original's has no `__init__.py`, so the drop-in's wins wherever it is on the path."""
    front = with_original(tmp_path, "MinkowskiEngine", "import MinkowskiEngineBackend")
    assert "pip uninstall" in python(["-c", "import MinkowskiEngine"], front, site).stderr


@for_each_original
def test_requirements_on_the_original_are_met_by_a_distribution_with_the_files(package, site):
    sources = {path.relative_to(site).as_posix() for path in (site / package).rglob("*.py")}
    for required in map(Requirement, ORIGINALS[package][2]):
        (found,) = importlib.metadata.distributions(name=required.name, path=[str(site)])
        assert found.version in required.specifier
        assert sources <= {file.as_posix() for file in found.files}


def test_versions_name_strewn_and_pip_is_asked_only_for_published_names(site):
    for found in importlib.metadata.distributions(path=[str(site)]):
        assert found.version.endswith("+strewn")
        assert {Requirement(each).name for each in found.requires} <= {"numpy", "torch"}


@pytest.mark.parametrize("package", [*ORIGINALS, *POINT_PACKAGES])
def test_a_drop_in_without_strewn_says_how_to_get_it(package, site):
    result = python(["-c", f"import sys; sys.modules['strewn'] = None; import {package}"], site)
    assert "'pip install .'" in result.stderr


def test_the_point_drop_ins_load_together_and_flash_attn_claims_no_more_than_it_has(site):
    program = f"""
import importlib.metadata, importlib.util, {", ".join(POINT_PACKAGES)}
import flash_attn.bert_padding, flash_attn.modules.mha, pointnet2._ext, pointnet2_batch_cuda
assert pointnet2._ext.three_nn is pointnet2_ops._ext.three_nn
print(importlib.metadata.packages_distributions()["flash_attn"])
print(importlib.util.find_spec("flash_attn.layers"))
"""
    result = python(["-c", program], site)
    assert result.stdout.split() == ["['strewn-flash-attn']", "None"], result.stderr


def test_one_command_installs_those_that_are_named(tmp_path):
    script = shutil.copytree(TESTS.parent / "dropin", tmp_path / "dropin") / "install.py"
    options = ["--", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--target"]
    wanted = ["Torch-Cluster==1.6.1", "spconv-cu120==2.1.21", "cumm_cu120"]
    result = python([script, *wanted, *options, site := tmp_path / "site"])
    assert result.returncode == 0, result.stderr
    for required in map(Requirement, wanted):
        (found,) = importlib.metadata.distributions(name=required.name, path=[str(site)])
        assert found.version in required.specifier
    assert python(["-c", "import spconv, cumm"], site).returncode == 0
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {
        "torch_cluster",
        "spconv",
        "cumm",
    }

    system = with_original(tmp_path / "system", "pointops", "")
    (system / "pointops-1.0.dist-info" / "top_level.txt").write_text("pointops\n")
    assert "pip uninstall pointops" in python([script, "pointops"], system).stderr
    assert "pointnet2_ops" in python([script, "pointops-cu120"]).stderr
