"""Settings of glibc's and PyTorch's allocators. With others, these do nothing."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8  # in malloc.h


def share_one_arena() -> None:
    """For the whole process. Otherwise each thread holds up to 64 MB that it has freed."""
    _call("mallopt", _M_ARENA_MAX, 1)


def use_huge_pages() -> None:
    """For PyTorch's large tensors, if it is not loaded yet.

    Each is mapped anew, and faulting it in by small pages takes longer than most work on it.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def release_freed_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
