"""Clean 3D out of bad captures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from planish.core.errors import (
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
    from planish.geometry.cloud import Cloud
    from planish.io.reading import read
    from planish.io.writing import write
    from planish.photos.api import reconstruct
    from planish.photos.deblurring import deblur
    from planish.photos.reconstruction import Reconstruction, load_reconstruction
    from planish.points.api import denoise, estimate, estimate_normals, find_outliers
    from planish.points.files.denoise import denoise_file
    from planish.points.loading import load_model

__version__ = "0.8.0"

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
    "deblur",
    "denoise",
    "denoise_file",
    "estimate",
    "estimate_normals",
    "find_outliers",
    "load_model",
    "load_reconstruction",
    "read",
    "reconstruct",
    "write",
]

# Imported on first use, so that `planish --help` does not wait for NumPy and Numba.
_HOMES = {
    "Cloud": "geometry.cloud",
    "read": "io.reading",
    "write": "io.writing",
    "denoise": "points.api",
    "estimate": "points.api",
    "estimate_normals": "points.api",
    "find_outliers": "points.api",
    "denoise_file": "points.files.denoise",
    "load_model": "points.loading",
    "deblur": "photos.deblurring",
    "reconstruct": "photos.api",
    "load_reconstruction": "photos.reconstruction",
    "Reconstruction": "photos.reconstruction",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'planish' has no attribute '{name}'")
    if _HOMES[name].startswith("photos."):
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
