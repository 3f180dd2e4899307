"""The portable back end keeps within what torch's CUDA code takes."""

import torch

from strewn import backends, points
from strewn.backends.portable import attention, convolution


def test_a_card_before_ampere_is_not_asked_for_wide_sums_of_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setattr(convolution, "_HAS_WIDE_RESULTS", True)
    monkeypatch.setattr(torch, "mm", lambda left, right: left @ right)
    ones = torch.ones(1, 257, dtype=torch.bfloat16)
    assert convolution._wide_product(ones, ones.T).item() == 257


def test_many_windows_are_cut_into_batches_that_fit_a_launch_grid(monkeypatch):
    batches = []

    def attend(queries, keys, values, *_, **__):
        batches.append(len(queries))
        return values

    monkeypatch.setattr(attention, "scaled_dot_product_attention", attend)
    rows = torch.randn(70_000, 1, 1)
    with backends.forced("portable"):
        assert points.window_attention(rows, rows, rows, torch.arange(70_001)).equal(rows)
    assert batches == [35_000, 35_000]
