"""Cameras from SIFT alone, which is all that most sets of sharp photos need.

The encoder does not run, and PyTorch is imported only if a photo may be blurred. The model stands
if it poses every view firmly and no evidence tells against it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from planish.core.errors import ReconstructionError
from planish.photos.features.view_features import PlainView, opaque_cells
from planish.photos.loading import Loaded, Stages
from planish.photos.posing import Options, Posing, is_large, large_pixels
from planish.photos.restore.psf import NO_BLUR, Psf
from planish.photos.restore.sharpness import is_plainly_sharp, sharpness
from planish.photos.sfm.cameras import SfmResult
from planish.photos.view import View

if TYPE_CHECKING:
    from planish.photos.inference import Inference

NOT_EXAMINED = "left: not examined"  # the outcome for a soft photo that SIFT has posed as it is

_A_LITTLE_SOFT = 0.03  # the `sharpness` of 7 in 8 sharp photos, and of 1 in 7 with a slight shake
_MOST_BLURRED = 0.3  # the share of the photos, beyond which the learned descriptors do far better
_MAX_UNCERTAINTY = 1.0  # degrees, as for the grade "good"


def plain_views(
    loaded: Sequence[Loaded], networks: Callable[[], Inference], stages: Stages
) -> list[View] | None:
    """The views, restored without the encoder's features. None if too many are blurred.

    Blur is sought in photos that are only a little soft if it is found in another. Each photo keeps
    its view for the learned descriptors, unless its blur is still to be sought.
    """
    views = stages.run("checking sharpness", _as_it_is, loaded, len(loaded))
    for own, view in zip(loaded, views, strict=True):
        own.view = view if view and view.outcome == NO_BLUR else None
    if doubtful := [own for own, view in zip(loaded, views, strict=True) if not view]:
        from planish.photos.frontend import predeblur_all, restored_view

        model = networks().model
        if any(own.estimate.share for own in predeblur_all(doubtful, model, stages)):
            doubtful = [own for own in loaded if not own.view]
            found = predeblur_all(doubtful, model, stages)
            if sum(own.estimate.share > 0 for own in found) > _MOST_BLURRED * len(loaded):
                return None
        restored = stages.run("restoring", partial(restored_view, model), doubtful, len(doubtful))
        for own, view in zip(doubtful, restored, strict=True):
            own.view = view
    return [chosen for own, view in zip(loaded, views, strict=True) if (chosen := own.view or view)]


def _as_it_is(loaded: Loaded) -> View | None:
    """The view of an opaque photo that is sharp or a little soft, also when it is seen closely."""
    photo = loaded.photo
    if loaded.opacity is not None:
        return None
    outcome = NO_BLUR
    if not is_plainly_sharp(loaded.pixels):
        if sharpness(loaded.pixels) < _A_LITTLE_SOFT:
            return None
        outcome = NOT_EXAMINED
    elif is_large(photo) and not is_plainly_sharp(large_pixels(photo)):
        outcome = NOT_EXAMINED
    return View(photo, Psf(), loaded.pixels, lambda: photo.pixels()[0], outcome=outcome)


def classical_cameras(
    views: Sequence[View], loaded: Sequence[Loaded], options: Options, stages: Stages
) -> SfmResult | None:
    """None if the learned descriptors are needed."""
    features = []
    for view, own in zip(views, loaded, strict=True):
        own.features = PlainView(view.preview, opaque_cells(view.preview, own.opacity))
        features.append(own.features)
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
