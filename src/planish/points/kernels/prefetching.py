"""Software prefetching: a queue of cache lines, which the arithmetic works off a few at a time.

The processor's own prefetchers run only while a stream is being read, and a burst of requests
stalls it. Spread evenly, the next points' data arrives while the present ones are computed.

A queue is an int64 array: its head, its tail, and then addresses.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.core.simd import LANES, load, peek, poke, prefetch, store

LINE = 64  # bytes
HEAD, TAIL, FIRST = range(3)
_STEPS = LINE * np.arange(LANES)


@inline
def enqueue(queue: Array, tail: int, address: int, size: int) -> int:
    """Write the lines of `size` bytes from `address` on at `tail`, and give the place after.

    Up to 16 places beyond are overwritten.
    """
    end = tail + (size + LINE - 1) // LINE
    for at in range(tail, end, LANES):
        store(queue, at, load(_STEPS, 0) + (address + (at - tail) * LINE))
    return end


@inline
def fetch(queue: Any, lines: int) -> None:
    """Ask for the next `lines` of a `queue`, which may be None."""
    if queue is not None:
        head = peek(queue, HEAD)
        stop = min(head + lines, peek(queue, TAIL))
        for at in range(head, stop):
            prefetch(peek(queue, at))
        poke(queue, HEAD, stop)
