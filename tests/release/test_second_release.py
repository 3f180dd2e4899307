"""What 885ba02 stored opens with the same values, and its unfinished run goes on."""

import shutil

import pytest

torch = pytest.importorskip("torch")

import strewn  # noqa: E402
from release import second  # noqa: E402
from release.arrays import assert_as_kept  # noqa: E402


@pytest.mark.parametrize("name", ["second", "u-net", "labeller", "int8"])
def test_a_model_of_format_2_computes_the_same(name):
    model = strewn.load(second.FOLDER / f"{name}.safetensors")
    assert_as_kept("885ba02", name, second.outputs(model))


@pytest.mark.parametrize("name", second.STORED)
def test_a_pickle_computes_the_same_also_when_saved_again(name, tmp_path):
    _, use = second.STORED[name]
    kept = torch.load(second.FOLDER / f"{name}.pt", weights_only=False)
    assert_as_kept("885ba02", name, use(kept))
    torch.save(kept, tmp_path / "again.pt")
    assert_as_kept("885ba02", name, use(torch.load(tmp_path / "again.pt", weights_only=False)))


def test_an_unfinished_run_goes_on_with_the_same_losses_and_areas(tmp_path, monkeypatch):
    shutil.copy(second.FOLDER / "checkpoint.pt", tmp_path)
    monkeypatch.chdir(second.FOLDER)
    run = second.train(tmp_path, resume=True)
    assert_as_kept("885ba02", "training", {key: run[key] for key in ("loss", "set_aside")}, 1e-2)
    assert strewn.load(tmp_path / "model.safetensors").codes == second.CLASSES
