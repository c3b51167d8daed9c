"""The record of how an output was made. It holds no path, name or date, so a rerun repeats it."""

from typing import Any

from planish import __version__
from planish.points.model.estimate import Model
from planish.points.options import Options


def provenance(model: Model, options: Options, together: int = 1) -> dict[str, Any]:
    """`together` is the number of files that were denoised as one cloud."""
    return {
        "software": "planish",
        "version": __version__,
        "model": model.name,
        "model_checksum": model.checksum,
        "options": options.deciding(),
        "together": together,
    }
