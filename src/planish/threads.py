"""How many threads to use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from planish.errors import InputError


def thread_count(asked: int | None) -> int:
    """`asked`, or else the number of cores that this process may use."""
    if asked is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if asked < 1:
        raise InputError(f"threads must be at least 1, not {asked}")
    return asked


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Keep PyTorch's operations on their caller's thread, so that sums have one order."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
