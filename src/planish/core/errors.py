"""planish's exceptions, and importing optional dependencies with advice on installing them."""

import importlib
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

_LINUX_ARM = ("linux", "aarch64")
# These have no wheels there, so planish installs without them. With what each is built on.
_NOT_ON_LINUX_ARM = {"embreex": "Embree", "poselib": "Eigen", "pye57": "Xerces-C"}
_PHOTO_MODULES = (
    *("torch", "cv2", "PIL", "pi_heif", "pymediainfo"),
    *("scipy", "filelock", "huggingface_hub"),
)


class PlanishError(Exception):
    """The base of them all. The message is written for the user."""


class InputError(PlanishError, ValueError):
    """An argument that cannot be used."""


class ReadError(PlanishError):
    """A file that is missing, damaged or not what its name says."""


class WriteError(PlanishError):
    """An output that cannot be written as asked."""


class ModelError(PlanishError):
    """A model or checkpoint that cannot be used."""


class ReconstructionError(PlanishError):
    """Photos from which no cameras can be found."""


class MissingExtraError(PlanishError, ImportError):
    """A feature whose optional dependencies are not installed."""


class LossWarning(UserWarning):
    """A file was written without something that its format cannot hold."""


@contextmanager
def system_errors(kind: type[PlanishError], failure: str | None = None) -> Iterator[None]:
    """Raise the operating system's errors as `kind`. `failure` says what could not be done."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # Before Python 3.13, pathlib wraps the error of a symlink loop in a RuntimeError.
        wrapped = str(error).startswith("Symlink loop")
        cause = error.__context__ if wrapped else error
        if not isinstance(cause, OSError):
            raise
        subject, reason = failure or cause.filename, cause.strerror or str(cause)
        raise kind(f"{subject}: {reason}" if subject else reason) from error


def require_photos() -> None:
    """Raise `MissingExtraError` unless the extra for photos is installed."""
    for module in _PHOTO_MODULES:
        if module in sys.modules or not find_spec(module):  # importing PyTorch takes seconds
            require(module, "photos", "Working with photos")


def require(module: str, extra: str | None, purpose: str) -> ModuleType:
    """Import a dependency that may be absent, or say how to install it.

    `extra` is the one that brings it, or None if planish itself does. `purpose` starts the message.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        if package in _NOT_ON_LINUX_ARM and (sys.platform, platform.machine()) == _LINUX_ARM:
            advice = (
                "has no wheels for Linux on ARM. To build it, install a C++ compiler and "
                f"{_NOT_ON_LINUX_ARM[package]}, and run: pip install {package}"
            )
        elif extra:
            advice = (
                f"comes with the extra '{extra}'. In the planish checkout, start the command with "
                f'"uv run --extra {extra}", or run: pip install ".[{extra}]"'
            )
        else:
            advice = f"is not installed. Run: pip install {package}"
        raise MissingExtraError(f"{purpose} needs {package}, which {advice}") from error
