"""Numba's options for every kernel, and its cache on disk."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

# LLVM's fast-math flags: sums may be reordered and fused, but NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[2]  # the folder that holds the package
_IMPORT = re.compile(r"^from (planish[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk."""
    return _cached(function, _FASTMATH)


def exact_kernel[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` whose arithmetic is rounded as it is written."""
    return _cached(function, False)


def _cached[F: Callable[..., Any]](function: F, fastmath: set[str] | bool) -> F:
    compiled = numba.njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled._cache = _KernelCache(function)
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper into the kernels that call it, whose rounding it inherits.

    It gets no wrapper for Python, and no version of its own for each constant argument. Those would
    take a third of the time to compile.
    """
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def arguments_of(types: str) -> tuple[Any, ...]:
    """Such as "f4[::1], i8", in the form under which a call looks its kernel up."""
    return tuple(normalize_signature(f"({types},)")[0])


def is_missing_from_cache(compiled: Any) -> bool:
    """Whether a kernel has a cache on disk, and no code in it."""
    with suppress(OSError):
        own = compiled._cache
        return isinstance(own, _KernelCache) and not own._cache_file._load_index()
    return False


class _KernelCache(FunctionCache):
    """What `cache=True` gives a function, with a wider check and a quicker start."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Numba checks the code against the function's own file alone. Helpers and constants from
        other files are compiled in too, so the stamp that it compares has to cover them.
        """
        super().__init__(function)
        self._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, and SciPy, which takes a third of a
        second. Machine code needs only the runtime, and a compilation loads the rest itself.
        """
        rtsys.initialize(context)
        with suppress(OSError):  # as when another process is replacing the file
            return self._load_overload(signature, context)
        return None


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
