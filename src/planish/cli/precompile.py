"""On the command's first run, a second process compiles the kernels that are needed last.

Numba compiles one kernel at a time, when it is first called. The command finds these in Numba's
cache once it gets to them. If the other process fails or is late, it compiles them as it would.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from planish.core.jit import arguments_of, is_missing_from_cache
from planish.points.kernels import fits, residuals, tape

_SCRATCH = "UniTuple(f4[::1], 2)"
# About half of the work, in the order of use, with the arguments' types as Numba spells them.
KERNELS: dict[Any, str] = {
    tape._run: "i8[:, :, ::1], UniTuple(i8, 3), i4[:, ::1], f4[:, :, ::1], i8[::1], i8, "
    "UniTuple(i8[:, ::1], 2), Tuple((i8[::1], i4[::1], i4[::1]))",
    residuals.describe: "f4[:, ::1], f4[::1], i4[::1], i4[:, ::1], f4[:, :, ::1], f4[:, ::1], "
    f"f4[:, ::1], f4[:, ::1], {_SCRATCH}",
    fits.surface: f"f4[:, :, ::1], f4[:, ::1], i8[::1], f4[:, ::1], {_SCRATCH}",
}


@contextmanager
def precompiling(threads: int) -> Iterator[None]:
    """That process runs, if it is needed and a thread is spare, until the block ends."""
    process = None
    if threads > 1 and is_missing_from_cache(next(iter(KERNELS))):
        null, command = subprocess.DEVNULL, [sys.executable, "-P", "-m", __name__]
        with suppress(OSError):
            process = subprocess.Popen(command, stdin=null, stdout=null, stderr=null)
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


if __name__ == "__main__":
    for kernel, types in KERNELS.items():
        kernel.compile(arguments_of(types))
