"""The errors that planish raises on purpose."""

import importlib
from types import ModuleType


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


def require_photos() -> None:
    for module in ("torch", "cv2", "PIL", "pi_heif", "poselib", "huggingface_hub"):
        require(module, "photos", "Working with photos")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which comes with the extra '{extra}'. "
            f'In the planish checkout, run: pip install ".[{extra}]"'
        ) from error
