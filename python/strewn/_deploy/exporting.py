"""Saves a network for the Rust runtime, once the saved form is seen to compute the same."""

from strewn._torch import torch  # isort: skip

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from strewn import _native
from strewn._deploy.errors import ExportError
from strewn._deploy.model import Model, Output
from strewn._deploy.recording import named_outputs, record
from strewn._deploy.samples import Sample
from strewn._deploy.task import Classes, Unit, describe_task
from strewn._deploy.weights import check_weights
from strewn._sparse.sites import Carrier
from strewn._sparse.trace import as_array
from strewn.features import Feature

_TERRAIN = "terrain network"


def export(
    model: torch.nn.Module,
    example: Carrier,
    path: str | os.PathLike[str],
    *,
    voxel_size: float | None = None,
    features: Sequence[Feature | str] | None = None,
    classes: Classes | None = None,
    unit: Unit | None = None,
    density: float | None = None,
    density_range: tuple[float, float] | None = None,
    ranges: ArrayLike | None = None,
    terrain: str | os.PathLike[str] | bytes | None = None,
    vegetation_heights: tuple[float, float] | None = None,
    keep_codes: bool = True,
    quantization_mode: int | None = None,
) -> None:
    """Record `model(example)` in evaluation mode, and save it as one safetensors file.

    The file runs on any cloud with the example's dimension and channels, through `strewn.load`,
    the `strewn-model` crate, or `strewn segment`. To label point clouds it needs all three of:

    - `voxel_size`: the side of a voxel, in the clouds' units;
    - `features`: what each input channel holds, from `strewn.features` or as text ("red:0.01");
    - `classes`: the channels of the first output, as names, whose codes count from zero, or as a
      mapping from name to code. Of several codes for a name, the first is written.

    These are optional:

    - `unit`: the clouds' unit, as the command's `--units` names it, or `(name, metres)`;
    - `density` and `ranges`: the training data's points on a square metre, and the `(low, high)`
      of each feature, with which a cloud is compared before it is labelled;
    - `density_range`: the densities of the sparsest and the densest training file;
    - `terrain`: a model, such as "airborne", or its bytes. Its terrain network is saved with this
      one, takes out noise, and supplies features such as "terrain_height";
    - `vegetation_heights`: the metres above that terrain at which class 5 is split into 3, 4 and 5;
    - `keep_codes` has no effect: every code is stored.

    Rows in one voxel are merged as the example's were; the voxels of a field count as averaged.
    `quantization_mode` overrides that.

    Raises `strewn.ExportError`, and writes nothing, if a layer does what the format cannot express
    or uses a tensor of unknown origin, if a weight is not finite, or if the saved model's output
    differs from PyTorch's on the example or on a second cloud of another size and batch count.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(example, Carrier):
        raise TypeError(
            "the example must be a SparseTensor or TensorField, or a SparseConvTensor, not "
            f"{type(example).__name__}"
        )
    sites = example._parts()[1]
    if not len(sites) or not all(sites.stride):
        raise ValueError("the example needs at least one row, and a positive tensor stride")
    task = describe_task(voxel_size, features, classes, unit, density, density_range, ranges)
    embedded = {}
    if terrain is not None:
        source = terrain if isinstance(terrain, bytes) else _native.read_model(terrain)
        embedded[_TERRAIN] = np.frombuffer(_native.terrain_file(source) or source, np.int8)
    if embedded or vegetation_heights:
        if not task:
            raise ValueError("with a terrain, the model needs voxel_size, features and classes")
        fields = {"terrain": next(iter(embedded), None), "vegetation_heights": vegetation_heights}
        task = json.dumps(json.loads(task) | fields)
    with _evaluating(model, sites.device):
        sample = Sample.of(example, quantization_mode)
        graph, tensors = record(model, sample)
        try:
            check_weights(graph, tensors)
            if task and any(node["op"] == "rescale" for node in json.loads(graph)["nodes"]):
                raise ValueError(
                    "to label clouds, it must end on the input's grid, and use none finer"
                )
            contents = _native.encode_model(graph, task, tensors | embedded)
            saved = Model(_native.Model.from_bytes(contents))
        except ValueError as error:
            raise ExportError(f"cannot export {type(model).__name__}: {error}") from None
        _verify(model, saved, sample, "the example")
        _verify(model, saved, sample.another(), "a second cloud of another size and batch count")
    _native.save_model(path, contents)


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Plain eager evaluation. Inference mode is left, as its tensors do not count their changes."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with (
            torch.compiler.set_stance("force_eager"),
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training


def _verify(model: torch.nn.Module, saved: Model, sample: Sample, where: str) -> None:
    failure = f"cannot export {type(model).__name__}: on {where}"
    try:
        input = sample.build(sample.features.clone(), sample.coordinates.clone())
        expected = named_outputs(model(input))
    except Exception as error:
        raise ExportError(f"{failure}, it raises {type(error).__name__}: {error}") from error
    try:
        found = saved.run(as_array(sample.features), as_array(sample.coordinates))
    except ValueError as error:
        raise ExportError(f"{failure}, {error}") from None
    if list(found) != list(expected):
        raise ExportError(f"{failure}, it returns {list(expected)} and not {list(found)}")
    for name, output in found.items():
        if difference := _difference(output, expected[name]):
            raise ExportError(
                f"{failure}, the saved model's output '{name}' differs from PyTorch's: "
                f"{difference}. Look for Python code that depends on the number of rows or "
                "batches, on chance, or on an earlier call. A threshold can also fall between two "
                "roundings, which a smaller example makes unlikely"
            )


def _difference(found: Output, expected: Carrier | torch.Tensor) -> str:
    """How an output differs by more than rounding, or nothing."""
    tensor, sites = expected._parts() if isinstance(expected, Carrier) else (expected, None)
    ours, theirs = found.features, as_array(tensor).astype(np.float64)
    theirs = theirs.reshape(-1, 1) if theirs.ndim < 2 else theirs
    if ours.shape != theirs.shape:
        return f"its shape is {ours.shape}, not {theirs.shape}"
    voxels = as_array(sites.coordinates()) if sites is not None and sites.stride else None
    if voxels is not None and (found.coordinates is None or (found.coordinates != voxels).any()):
        return "its rows lie on other voxels"
    # An empty window's maximum is the lowest float, which must not set the scale.
    ordinary = np.abs(theirs) < 1e30
    # Nor must the empty cells of a dense grid.
    filled = theirs[ordinary & (theirs != 0)] if theirs.ndim > 2 else theirs[ordinary]
    scale = np.sqrt(np.mean(np.square(filled))) if filled.size else 0.0
    tolerance = 1e-1 if tensor.dtype in (torch.float16, torch.bfloat16) else 1e-3
    close = np.isclose(ours, theirs, tolerance, tolerance * scale + 1e-7, equal_nan=True)
    close |= ~ordinary & (np.abs(ours) >= 1e30) & (np.sign(ours) == np.sign(theirs))
    if close.all():
        return ""
    at = tuple(np.argwhere(~close)[0].tolist())
    first = f"{list(at)} is {ours[at]:.6g}, not {theirs[at]:.6g}"
    return f"{(~close).sum()} of {close.size} values differ, and {first}"
