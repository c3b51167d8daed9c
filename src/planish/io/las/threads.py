"""Whether lazrs may use its thread pool. A forked process inherits the pool without its threads."""

import multiprocessing
import os

_IMPORTED_BY = os.getpid()


def may_use_pool() -> bool:
    # The parent may also have started the pool through laspy, without importing this module.
    child = multiprocessing.parent_process() is not None
    forked = child and multiprocessing.get_start_method(allow_none=True) == "fork"
    return os.getpid() == _IMPORTED_BY and not forked
