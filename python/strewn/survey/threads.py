"""How a run shares its work among the cores."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from strewn import _native

T = TypeVar("T")


@contextlib.contextmanager
def own_threads() -> Iterator[None]:
    """Run kernels on strewn's pool, and PyTorch's own operations on the calling thread alone.

    Those are small here, and each would wait for all of OpenMP's threads, even for one that has
    lost its core to another process.
    """
    count = torch.get_num_threads()
    chosen = _native.set_num_threads(_native.get_num_threads())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _native.set_num_threads(chosen)


@contextlib.contextmanager
def made_ahead(make: Callable[[int], T], numbers: range) -> Iterator[Iterator[T]]:
    """`map(make, numbers)`. With several threads, each is made while the one before is in use."""

    def results() -> Iterator[T]:
        coming = worker.submit(make, numbers[0])
        for number in numbers[1:]:
            ready, coming = coming, worker.submit(make, number)
            yield ready.result()
        yield coming.result()

    worker = ThreadPoolExecutor(1, "strewn-crops")
    try:
        yield results() if numbers and _native.get_num_threads() > 1 else map(make, numbers)
    finally:
        worker.shutdown(cancel_futures=True)
