"""Which backend runs on one of PyTorch's devices."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from planish.points.backends.tensors import TensorBackend

_TILE_BYTES = 4 << 30  # of a GPU's memory, for the largest tile
_MOST_TILES = 3


@cache
def has_triton() -> bool:
    """Triton builds its launchers with a C compiler, against Python's headers."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(find_spec("triton") and compiler and headers)


def backend_for(device: str) -> TensorBackend:
    from planish.points.backends.tensors import TensorBackend

    if device != "cuda" or not has_triton():
        return TensorBackend(device)
    from planish.points.backends.gpu.backend import TritonBackend

    return TritonBackend(device)


def tiles_at_once() -> int:
    """On the GPU. While it works on one, the CPU sorts another."""
    return min(max(_room() // _TILE_BYTES, 1), _MOST_TILES)


def _room() -> int:
    import torch

    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
