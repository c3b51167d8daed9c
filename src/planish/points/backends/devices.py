"""Which backend runs on one of PyTorch's devices, and whether a GPU is there to be chosen."""

import ctypes
import os
import shutil
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from planish.points.backends.tensors import TensorBackend

_TILE_BYTES = 4 << 30  # of a GPU's memory, for the largest tile
_MOST_TILES = 3
_OLDEST = (8, 0)  # compute capability: Ampere


@cache
def has_triton() -> bool:
    """Triton builds its launchers with a C compiler, against Python's headers."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(find_spec("triton") and compiler and headers)


def backend_for(device: str) -> "TensorBackend":
    from planish.points.backends.tensors import TensorBackend

    if device != "cuda" or not has_triton():
        return TensorBackend(device)
    from planish.points.backends.gpu.backend import TritonBackend

    return TritonBackend(device)


def has_fast_gpu() -> bool:
    """Whether Triton's kernels have a GPU with room. Without a driver, PyTorch is not imported."""
    if not (sys.platform == "linux" and has_triton() and find_spec("torch")):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
        import torch

        suitable = torch.cuda.is_available() and torch.cuda.get_device_capability() >= _OLDEST
        return suitable and _room() >= _TILE_BYTES
    except (OSError, ImportError, RuntimeError):  # a forked process cannot use its parent's GPU
        return False


def tiles_at_once() -> int:
    """On the GPU. While it works on one, the CPU sorts another."""
    return min(max(_room() // _TILE_BYTES, 1), _MOST_TILES)


def _room() -> int:
    import torch

    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
