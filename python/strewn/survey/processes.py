"""The device, and the processes that torchrun started."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    """This process among those that train one network. The first writes all files."""

    rank: int
    count: int
    device: torch.device

    def on_first(self, work: Callable[[], T]) -> T:
        """Run `work` in the first process, and give all its result or its refusal."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [work()]
            except (OSError, ValueError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def average(self, tensors: Sequence[torch.Tensor]) -> None:
        """Replace tensors by their mean over the processes.

        DistributedDataParallel regroups its sums after the first step, so a resumed run would
        round differently.
        """
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.count
            dist.all_reduce(flat)
            parts = flat.split([tensor.numel() for tensor in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.copy_(part.view_as(tensor))


@contextlib.contextmanager
def joined(device_name: str | torch.device) -> Iterator[Processes]:
    """Join torchrun's group if there is one, or the caller's own."""
    device = _usable(device_name)
    has_group = dist.is_available() and dist.is_initialized()
    starts = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not has_group
    if starts:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        rank, count = (dist.get_rank(), dist.get_world_size()) if starts or has_group else (0, 1)
        yield Processes(rank, count, device)
    finally:
        if starts:
            dist.destroy_process_group()


def _usable(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda":
            own = int(os.environ.get("LOCAL_RANK", 0))
            device = torch.device("cuda", own if device.index is None else device.index)
        torch.ones(1, device=device).item()
    except Exception as error:  # Its type depends on the device and on the build of PyTorch.
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"the device {str(name)!r} cannot be used: {cause}") from None
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
