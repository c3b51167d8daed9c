"""Clean 3D out of bad captures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from planish.errors import (
    InputError,
    LossWarning,
    MissingExtraError,
    ModelError,
    PlanishError,
    ReadError,
    ReconstructionError,
    WriteError,
    require_photos,
)

if TYPE_CHECKING:
    from planish.cloud import Cloud
    from planish.formats.reading import read
    from planish.formats.writing import write
    from planish.pipeline.files import denoise_file
    from planish.pipeline.objects import denoise, estimate
    from planish.points.models import load_model
    from planish.views.pipeline import reconstruct
    from planish.views.reconstruction import Reconstruction

__version__ = "0.4.0"

__all__ = [
    "Cloud",
    "InputError",
    "LossWarning",
    "MissingExtraError",
    "ModelError",
    "PlanishError",
    "ReadError",
    "Reconstruction",
    "ReconstructionError",
    "WriteError",
    "denoise",
    "denoise_file",
    "estimate",
    "load_model",
    "read",
    "reconstruct",
    "write",
]

# Imported on first use, so that `planish --help` does not wait for NumPy and Numba.
_HOMES = {
    "Cloud": "cloud",
    "read": "formats.reading",
    "write": "formats.writing",
    "denoise": "pipeline.objects",
    "estimate": "pipeline.objects",
    "denoise_file": "pipeline.files",
    "load_model": "points.models",
    "reconstruct": "views.pipeline",
    "Reconstruction": "views.reconstruction",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'planish' has no attribute '{name}'")
    if _HOMES[name].startswith("views."):
        try:
            require_photos()
        except MissingExtraError as error:
            return _failing(error)
    return getattr(import_module(f"planish.{_HOMES[name]}"), name)


def _failing(error: MissingExtraError) -> Any:
    """Stands in for what lacks its extra, so that `from planish import *` and `help` work."""

    def unavailable(*arguments: object, **options: object) -> None:
        raise error

    return unavailable


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
