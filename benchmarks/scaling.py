"""How sparse convolution's time and memory follow the input's size, order and values."""

from collections.abc import Callable

import torch

import machine
import scenes
import strewn.minkowski as me
from convolution_cases import U_NET, training_step
from strewn.models import MinkUNet

STEPS = 200


def megabytes(size: int | None) -> str:
    return "unknown" if size is None else f"{size / 1e6:.0f} MB"


def compare(title: str, calls: dict[str, machine.Call]) -> None:
    for name, call in calls.items():
        call()
        memory, time = megabytes(machine.peak_bytes(call)), machine.seconds(call, 1)
        print(f"{title}, {name}: {1e3 * time:.4g} ms, {memory}")


def follow_memory(title: str, step: Callable[[me.SparseTensor], object]) -> None:
    """Each step gets another part of one scene."""
    voxels, sizes = scenes.sweep(count=20_000), []
    for number in range(1, STEPS + 1):
        part = voxels[torch.rand(len(voxels)) < 0.5 + 0.5 * torch.rand(())]
        step(me.SparseTensor(torch.randn(len(part), 4), part))
        if number % (STEPS // 4) == 0:
            sizes.append(f"{megabytes(machine.resident_bytes())} after {number}")
    print(f"{title}: {', '.join(sizes)}")


def union_with_a_shifted_copy(x: me.SparseTensor) -> me.SparseTensor:
    return x * x + me.SparseTensor(x.F, x.C + 1, coordinate_manager=x.coordinate_manager)


def main() -> None:
    print(machine.describe())
    sizes = (scenes.surface(count=count) for count in (30_000, 300_000))
    steps = {f"{len(v):,} voxels": training_step(U_NET, 4, v, "strewn") for v in sizes}
    compare("training step", steps)

    voxels, layer = scenes.sweep(), me.MinkowskiConvolution(32, 32, 3, dimension=3)
    features, spread = torch.randn(len(voxels), 32), voxels * 1024
    x = me.SparseTensor(features, voxels)
    shuffled = me.SparseTensor(features, voxels[torch.randperm(len(voxels))])
    compare("32 channels", {"scan order": lambda: layer(x), "shuffled": lambda: layer(shuffled)})
    insertions: dict[str, machine.Call] = {
        "as scanned": lambda: me.CoordinateManager(3).insert_and_map(voxels),
        "times 1,024": lambda: me.CoordinateManager(3).insert_and_map(spread),
    }
    compare("inserting coordinates", insertions)

    model = MinkUNet(4, 3, width=0.25)
    follow_memory("training steps", lambda x: model(x).F.square().mean().backward())
    follow_memory("sparse arithmetic", union_with_a_shifted_copy)


if __name__ == "__main__":
    main()
