"""How lazrs shares its work among its threads. It holds the GIL meanwhile."""

import multiprocessing
import os

_IMPORTED_BY = os.getpid()
_LAZ_CHUNK = 50_000  # points that one thread takes, in nearly all files
_LARGEST_BATCH = 1 << 27  # bytes


def may_use_pool() -> bool:
    """A forked process inherits lazrs's pool without its threads."""
    # The parent may also have started the pool through laspy, without importing this module.
    child = multiprocessing.parent_process() is not None
    forked = child and multiprocessing.get_start_method(allow_none=True) == "fork"
    return os.getpid() == _IMPORTED_BY and not forked


def batch_bytes(threads: int, record_length: int) -> int:
    """How much lazrs needs at a time to keep its threads busy."""
    return min(threads * _LAZ_CHUNK * record_length, _LARGEST_BATCH)
