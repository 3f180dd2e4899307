"""Which back end serves which device, and what is said about it."""

import runpy

import pytest
import torch

import sparse_reference as ref
import strewn.minkowski as me
from strewn import backends


@pytest.fixture
def machine(monkeypatch):
    def pretend(has_gpu=True, has_triton=True, interprets=False):
        monkeypatch.setattr(backends, "_has_gpu", lambda: has_gpu)
        monkeypatch.setattr(backends, "_has_triton", lambda: has_triton)
        monkeypatch.setenv("TRITON_INTERPRET", str(int(interprets)))

    return pretend


@pytest.mark.parametrize(
    ("setting", "interprets", "expected"),
    [
        (None, False, ["cpu", "portable", "portable"]),
        ("portable", False, ["portable", "portable", "portable"]),
        ("triton", False, ["cpu", "triton", "portable"]),
        ("triton", True, ["triton", "triton", "portable"]),
    ],
)
def test_each_device_gets_its_back_end(machine, setting, interprets, expected):
    machine(interprets=interprets)
    with backends.forced(setting):
        assert [backends.name_for(torch.device(k)) for k in ("cpu", "cuda", "xpu")] == expected


@pytest.mark.parametrize(
    ("setting", "kind", "facts", "advice"),
    [
        ("cpu", "cuda", {}, "the data is on cuda"),
        ("triton", "cuda", {"has_triton": False}, "not installed"),
        ("triton", "cpu", {"has_gpu": False}, "TRITON_INTERPRET=1"),
    ],
)
def test_a_back_end_that_cannot_run_says_why(machine, capsys, setting, kind, facts, advice):
    machine(**facts)
    with backends.forced(setting):
        with pytest.raises(RuntimeError, match=advice):
            backends.select("segments", torch.device(kind))
        me.print_diagnostics()
    assert f"{kind.upper()} tensors: none (STREWN_BACKEND is {setting}" in capsys.readouterr().out


def test_diagnostics_give_the_defaults_and_the_way_to_triton(capsys):
    with backends.forced(None):
        me.print_diagnostics()
    text = capsys.readouterr().out
    assert "CPU tensors: cpu (the default)" in text
    assert "CUDA tensors: portable (the default; STREWN_BACKEND=triton" in text


def test_a_forced_back_end_takes_cpu_tensors_until_the_block_ends():
    def owner():
        x = ref.cloud(0)
        return type(x.coordinate_manager.store[x.coordinate_key.name]).__module__

    with backends.forced(None):
        with backends.forced("portable"):
            assert owner() == "strewn.backends.portable.coordinates"
        assert owner() == "strewn.backends.cpu.coordinates"


def test_the_environment_forces_a_back_end(monkeypatch):
    monkeypatch.setenv("STREWN_BACKEND", " Portable")
    choose = runpy.run_path(backends.__file__)["choose"]
    assert choose("cpu") == ("portable", "set by STREWN_BACKEND")
    monkeypatch.setenv("STREWN_BACKEND", "cuda")
    with pytest.raises(ValueError, match="one of: cpu, portable, triton"):
        runpy.run_path(backends.__file__)


def test_tf32_follows_torchs_setting(triton):
    from strewn.backends.triton.launch import dot_precision

    assert dot_precision() == "ieee"
    torch.set_float32_matmul_precision("high")
    try:
        assert dot_precision() == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("capability", "advice"),
    [((7, 5), "Tesla T4 has compute capability 7.5, but .* need 8.0"), ((8, 6), "install gcc")],
)
def test_an_old_card_or_a_missing_compiler_is_named(triton, monkeypatch, capability, advice):
    from strewn.backends.triton.launch import check_card

    class Driver:
        @property
        def active(self):
            raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla T4")
    monkeypatch.setattr("triton.runtime.driver", Driver())
    with pytest.raises(RuntimeError, match=f"{advice}.*STREWN_BACKEND"):
        check_card.__wrapped__(torch.device("cuda"))


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="this torch has no such tag")
def test_operators_that_read_their_index_stay_out_of_cuda_graphs():
    from strewn import disco, scatter  # noqa: F401

    for name in ("scatter_reduce", "scatter_extreme", "scatter_gather", "sphere_convolve"):
        assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.strewn, name).default.tags
