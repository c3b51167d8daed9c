"""Cameras from SIFT alone, which is all that most sets of sharp photos need.

The encoder does not run, and PyTorch is imported only if a photo may be blurred. The model stands
if it poses every view firmly and no evidence tells against it.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from planish.core.errors import ReconstructionError
from planish.photos.features.view_features import PlainView, opaque_cells
from planish.photos.loading import Loaded, Stages
from planish.photos.posing import Options, Posing, is_large, large_pixels
from planish.photos.restore.psf import NO_BLUR, Psf
from planish.photos.restore.sharpness import is_plainly_sharp
from planish.photos.sfm.cameras import SfmResult
from planish.photos.view import View

if TYPE_CHECKING:
    from planish.photos.inference import Inference

_MOST_BLURRED = 0.3  # the share of the photos, beyond which the learned descriptors do far better
_MAX_UNCERTAINTY = 1.0  # degrees, as for the grade "good"


def plain_views(
    loaded: Sequence[Loaded], networks: Callable[[], "Inference"], stages: Stages
) -> list[View] | None:
    """The views, restored without the encoder's features. None if too many are blurred."""
    views = stages.run("checking sharpness", _as_it_is, loaded, len(loaded))
    if doubtful := [own for own, view in zip(loaded, views, strict=True) if not view]:
        from planish.photos.frontend import predeblur_all, restored_view

        model = networks().model
        found = predeblur_all(doubtful, model, stages)
        if sum(own.estimate.share > 0 for own in found) > _MOST_BLURRED * len(loaded):
            return None
        restored = iter(
            stages.run("restoring", lambda own: restored_view(model, own), doubtful, len(found))
        )
        return [view or next(restored) for view in views]
    return [view for view in views if view]


def _as_it_is(loaded: Loaded) -> View | None:
    """The view of an opaque photo that is plainly sharp, also when it is seen more closely."""
    photo = loaded.photo
    if loaded.opacity is not None or not is_plainly_sharp(loaded.pixels):
        return None
    if is_large(photo) and not is_plainly_sharp(large_pixels(photo)):
        return None
    return View(photo, Psf(), loaded.pixels, lambda: photo.pixels()[0], outcome=NO_BLUR)


def classical_cameras(
    views: Sequence[View], loaded: Sequence[Loaded], options: Options, stages: Stages
) -> SfmResult | None:
    """None if the learned descriptors are needed."""
    features = [
        PlainView(view.preview, opaque_cells(view.preview, own.opacity))
        for view, own in zip(views, loaded, strict=True)
    ]
    posing = Posing(views, features, options, stages)
    found = posing.correspondences()
    if not posing.are_connected(found.pairs):
        return None
    try:
        sfm = posing.solved(found.tracks, found.pairs, strict=True)
    except ReconstructionError:
        return None
    is_firm = max(sfm.uncertainty.values()) <= _MAX_UNCERTAINTY
    return sfm if is_firm and not posing.missing(sfm) else None
