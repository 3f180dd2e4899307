"""Exported networks in ONNX Runtime, beside strewn's own runtime and PyTorch."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

import scenes
import strewn
import strewn.minkowski as me
import strewn.onnx
from case import Builder, Call, Case
from convolution_cases import U_NET, useful_flops
from runtime_cases import in_runtime
from sparse_engines import engine

sys.path.append(str(Path(__file__).parents[1] / "examples"))


def _exported(network: nn.Module, example: Any, *inputs: torch.Tensor) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = strewn.get_num_threads()
    # Its threads would otherwise spin on while the next engine is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.register_custom_ops_library(strewn.onnx.library_path())
    with tempfile.TemporaryDirectory() as folder:
        strewn.onnx.export(network, example, path := Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path, options)
    feeds = {f"input_{at}": each.numpy() for at, each in enumerate(inputs)}
    return partial(session.run, ["output_0"], feeds)


def _u_net(voxels: torch.Tensor) -> Call:
    values = torch.randn(len(voxels), 4)
    example = me.SparseTensor(values[:1000], voxels[:1000])
    return _exported(U_NET(engine("strewn")), example, values, voxels)


def _example(name: str, make: Callable[[], nn.Module], points: torch.Tensor) -> Case:
    network = make().eval().requires_grad_(False)
    engines: dict[str, Builder] = {
        "strewn": partial(_exported, network, points[:2000], points),
        "strewn in PyTorch": lambda: partial(network, points),
    }
    return Case(f"{name}, {len(points):,} points", engines)


def cases(scan: Path | None) -> Iterator[Case]:
    """The first engine is ONNX Runtime. Every call builds its maps."""
    from generated_street import generate_street
    from onnx_detector import Detector
    from onnx_transformer import Transformer

    voxels = scenes.scanned(scan) if scan else scenes.sweep()
    engines = {
        "strewn": partial(_u_net, voxels),
        "strewn's runtime": partial(in_runtime, U_NET, 4, voxels),
    }
    yield Case("U-Net in ONNX Runtime", {**engines}, useful_flops(U_NET, 4, voxels))
    points = torch.from_numpy(generate_street(0).points)
    yield _example("detector", Detector, points)
    yield _example("point transformer", Transformer, points)
