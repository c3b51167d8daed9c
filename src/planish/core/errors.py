"""The errors that planish raises on purpose."""

import importlib
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_LINUX_ARM = ("linux", "aarch64")
# These have no wheels there, so planish installs without them.
_NOT_ON_LINUX_ARM = ("embreex", "poselib", "pye57")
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
    for module in _PHOTO_MODULES:
        require(module, "photos", "Working with photos")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        if package in _NOT_ON_LINUX_ARM and (sys.platform, platform.machine()) == _LINUX_ARM:
            raise MissingExtraError(
                f"{purpose} needs {package}, which has no wheels for Linux on ARM. "
                f"Build it from its source, with: pip install {package}"
            ) from error
        raise MissingExtraError(
            f"{purpose} needs {module}, which comes with the extra '{extra}'. "
            f'In the planish checkout, run: pip install ".[{extra}]"'
        ) from error
