"""Numba's options for every kernel, and invalidation of its cache on disk."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# LLVM's fast-math flags: sums may be reordered and fused, but NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
_ROOT = Path(__file__).parents[2]  # the folder that holds the package
_IMPORT = re.compile(r"^from (planish[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk.

    Numba checks that code against the function's own file alone. Helpers and constants from other
    files are compiled in too, so the stamp that it compares is replaced by one that covers them.
    """
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    compile_ = numba.njit(forceinline=True, fastmath=_FASTMATH, error_model="numpy")
    return cast(F, compile_(function))


@cache
def _digest(source: Path) -> str:
    """A hash of that module and of all the package's modules that it imports, at any depth."""
    text = source.read_text("utf-8")
    digest = hashlib.sha256(text.encode())
    for package, names in _IMPORT.findall(text):
        path = _ROOT.joinpath(*package.split("."))
        for module in (path, *(path / name for name in re.findall(r"\w+", names))):
            if module.with_suffix(".py").is_file():
                digest.update(_digest(module.with_suffix(".py")).encode())
    return digest.hexdigest()
