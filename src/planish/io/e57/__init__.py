"""E57, through libE57Format. All of a file but its points is kept as a tree of plain values."""

from importlib import import_module

from planish.core.errors import MissingExtraError

try:
    import_module("pye57")
except ImportError as error:
    raise MissingExtraError(
        "E57 needs pye57, which is not installed where it has no wheel, as on Linux for ARM. "
        "To build it, install a C++ compiler and Xerces-C, and run: pip install pye57"
    ) from error
