"""Working on several threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from planish.errors import InputError

A = TypeVar("A")
B = TypeVar("B")


def thread_count(asked: int | None) -> int:
    """`asked`, or else the number of cores that this process may use."""
    if asked is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if asked < 1:
        raise InputError(f"threads must be at least 1, not {asked}")
    return asked


def in_parallel(function: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """`map` on threads. Unlike an executor's, it holds no more items than it has threads."""
    pending: deque[Future[B]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_runs(function: Callable[[slice], None], count: int, pool: Executor | None) -> None:
    """Call `function` on runs that cover `count` rows. They are the same with any `pool`."""
    size = min(max(count // 64, 1024), 4096)
    runs = (slice(at, min(at + size, count)) for at in range(0, count, size))
    list(pool.map(function, runs) if pool else map(function, runs))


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
