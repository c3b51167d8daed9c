"""Thread pools for work that releases the GIL. Results keep the order of their inputs."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from numbers import Integral

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError

_MIN_SLICE, _MAX_SLICE = 256, 8192  # rows
# Rows that stay in a core's cache from one of NumPy's operations to the next. Callers rely on its
# being a multiple of the SIMD lanes.
_BLOCK = 1 << 14


def thread_count(asked: int | None) -> int:
    """`asked`, or else the number of cores that this process may use."""
    if asked is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if not isinstance(asked, Integral) or asked < 1:
        raise InputError(f"threads must be a whole number from 1 on, not {asked!r}")
    return int(asked)


def in_parallel[A, B](function: Callable[[A], B], items: Iterable[A], threads: int) -> Generator[B]:
    """`map` on threads. Unlike an executor's, it holds no more items than it has threads."""
    pending: deque[Future[B]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead[A](items: Iterator[A], threads: int) -> Generator[A]:
    """`items`, none of which is None. With threads to spare, the next is made while one is used."""
    if threads == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


class ThreadPool(ThreadPoolExecutor):
    """A pool for small jobs. The caller is one of its `size` threads, so none wakes to wait."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.size = threads

    def map_items[A, B](self, function: Callable[[A], B], items: Iterable[A]) -> list[B]:
        """`map`, where each thread takes the next item as soon as it is free."""
        pending, results = deque(enumerate(items)), dict[int, B]()

        def work() -> None:
            try:
                while True:
                    try:
                        index, item = pending.popleft()
                    except IndexError:
                        return
                    results[index] = function(item)
            finally:
                pending.clear()  # after an error, the others stop too

        others = range(min(self.size, len(pending)) - 1)
        workers = [self.submit(copy_context().run, work) for _ in others]  # with NumPy's errstate
        work()
        for worker in workers:
            worker.result()
        return [results[index] for index in range(len(results))]

    def map_slices[B](self, function: Callable[[slice], B], count: int) -> list[B]:
        """`function` of consecutive slices that cover `count` rows: one empty slice for no rows.

        The slices shrink as in OpenMP's guided schedule, so that the threads finish together.
        """
        slices, start = list[slice](), 0
        while start < count or not slices:
            size = min(max((count - start) // (2 * self.size - 1), _MIN_SLICE), _MAX_SLICE)
            stop = min(start + size, count)
            slices.append(slice(start, stop))
            start = stop
        return self.map_items(function, slices)

    def map_blocks[B](self, function: Callable[[slice], B], count: int) -> list[B]:
        """`map_slices` for work in NumPy, whose slices are the same for any number of threads."""
        starts = range(0, max(count, 1), _BLOCK)
        return self.map_items(function, (slice(at, min(at + _BLOCK, count)) for at in starts))

    def take(self, array: Array, rows: Array, out: Array | None = None) -> Array:
        """`array[rows]` as a parallel gather, since scattered reads are bound by memory latency."""
        if out is None:
            out = np.empty((len(rows), *array.shape[1:]), array.dtype)
        array = np.ascontiguousarray(array)
        # In its default mode, `take` would copy through a buffer.
        self.map_blocks(lambda part: array.take(rows[part], 0, out[part], mode="wrap"), len(rows))
        return out


SERIAL = ThreadPool(1)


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
