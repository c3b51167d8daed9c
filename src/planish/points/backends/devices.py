"""Which backend runs on one of PyTorch's devices."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from planish.points.backends.tensors import TensorBackend


@cache
def has_triton() -> bool:
    """Triton builds its launchers with a C compiler, against Python's headers."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(find_spec("triton") and compiler and headers)


def backend_for(device: str) -> TensorBackend:
    if device != "cuda" or not has_triton():
        return TensorBackend(device)
    from planish.points.backends.gpu.backend import TritonBackend

    return TritonBackend(device)
