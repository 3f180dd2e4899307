"""What cannot be exported is refused with its layer and line, and nothing is written."""

import argparse
import builtins
import itertools
import re

import numpy as np
import pytest
import torch
from torch import nn

import onnx_runner
import strewn
import strewn.onnx
from strewn import scatter


def branches_on_a_value(x):
    return x * 2 if x.sum() > 0 else x


def branches_on_a_size(x):
    return x * 2 if len(x) > 30 else x


def loops_over_rows(x):
    return torch.stack([x[row] for row in range(len(x))])


def goes_through_numpy(x):
    return torch.from_numpy(np.sqrt(x.numpy()))


def shuffles(x):
    return x[torch.randperm(len(x))]


def counts_bits(x):
    return x * (x * 1000).long().max().item().bit_length()


def has_no_translation(x):
    return torch.special.i0(x)


def needs_float64(x):
    return scatter.scatter_sum(x.double(), (x[:, 0] * 3).long(), 0)


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def export(function, path, **options):
    network = nn.Sequential(nn.Identity(), Layer(function))
    strewn.onnx.export(network, torch.rand(40, 3, generator=torch.Generator()), path, **options)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (branches_on_a_value, "branches on the data"),
        (branches_on_a_size, "branches on a size"),
        (loops_over_rows, "freezes args.0. at the example's 40 rows"),
        (goes_through_numpy, "numpy"),
        (shuffles, "random"),
        (counts_bits, "depends on the data|bit_length"),
        (has_no_translation, "i0"),
        (needs_float64, "float32"),
    ],
)
def test_a_refusal_names_the_layer_and_the_line(function, reason, tmp_path):
    (path := tmp_path / "kept.onnx").write_text("the earlier file")
    plain = builtins.len, torch.LongTensor, torch.SymInt.__index__
    with pytest.raises(strewn.ExportError, match=reason) as refusal:
        export(function, path)
    line = function.__code__.co_firstlineno + 1
    assert f"the layer '1' (Layer), at test_refusals.py:{line}" in str(refusal.value)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["the earlier file"]
    assert plain == (builtins.len, torch.LongTensor, torch.SymInt.__index__)
    assert "int" not in globals()


def test_what_the_trace_cannot_see_fails_the_check(tmp_path):
    calls = itertools.count(1)
    with pytest.raises(strewn.ExportError, match="on the example, result differs"):
        export(lambda x: x * next(calls), tmp_path / "state.onnx")
    with pytest.raises(strewn.ExportError, match="on a second input of another size"):
        export(lambda x: x * (isinstance(x.shape[0], int) and x.shape[0] < 40), tmp_path / "a.onnx")
    with pytest.raises(strewn.ExportError, match="on an empty cloud"):
        export(lambda x: x.sum(0) if len(x) else x.new_ones(3), tmp_path / "empty.onnx")
    assert not list(tmp_path.iterdir())


def with_checks(x):
    assert (x >= 0).all()
    if x.shape[0] > 100:
        raise ValueError("too many")
    for _ in range(int(x[:, 0].max().ceil())):
        x = x * 2
    return x


def test_what_was_assumed_is_checked_in_each_run(tmp_path):
    with pytest.warns(UserWarning, match="will run only where .* finds 1"):
        export(with_checks, path := tmp_path / "checks.onnx")
    session, ones = onnx_runner.load(strewn.onnx.library_path(), path), np.ones((7, 3), np.float32)
    assert onnx_runner.run(session, [ones])[0].tolist() == (2 * ones).tolist()
    for given, text in (
        (ones * np.float32([1, -1, 1]), "assert (x >= 0).all()"),
        (ones.repeat(20, 0), "if x.shape[0] > 100:"),
        (ones * 3, "for _ in range("),
    ):
        with pytest.raises(Exception, match=re.escape(text)):
            onnx_runner.run(session, [given])


class Ties(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 64), nn.Linear(64, 1)

    def forward(self, x):
        scores = self.second(self.first(x * 3e-6))[:, 0]
        return (x[:, 0] * 0).topk(5).indices, scores.argsort()


def test_ties_are_no_cause_to_refuse(tmp_path):
    torch.manual_seed(0)
    with pytest.warns(UserWarning, match=r", result\[1\] could not be checked"):
        strewn.onnx.export(Ties(), torch.rand(300, 3), tmp_path / "ties.onnx")


def test_arguments_that_cannot_serve(tmp_path):
    with pytest.raises(strewn.ExportError, match="no rows"):
        strewn.onnx.export(nn.ReLU(), torch.rand(0, 3), tmp_path / "a.onnx")
    with pytest.raises(strewn.ExportError, match=r"args\[1\] is a Namespace"):
        given = torch.rand(9, 3), argparse.Namespace(cloud=[torch.rand(9, 3)])
        strewn.onnx.export(nn.ReLU(), given, tmp_path / "a.onnx")
    with pytest.raises(strewn.ExportError, match="no tensor"):
        export(lambda x: None, tmp_path / "a.onnx")
    with pytest.raises(FileNotFoundError, match="no folder"):
        export(torch.relu, tmp_path / "absent" / "a.onnx")
