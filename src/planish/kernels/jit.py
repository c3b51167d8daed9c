"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: F) -> F:
    """Compile `function` on first use, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    compile_ = numba.njit(forceinline=True, fastmath=_FASTMATH, error_model="numpy")
    return cast(F, compile_(function))
