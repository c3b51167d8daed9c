"""From the front end's views to a reconstruction: matching, SfM, multi-view stereo and fusion."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.progress import Progress, no_progress
from planish.core.threads import ThreadPool, in_parallel
from planish.photos.diagnostics import geometry_warnings, input_warnings
from planish.photos.export.writer import CLOUD_SIDE
from planish.photos.features.tracks import ImagePair, Tracks, build_tracks
from planish.photos.feedforward import from_predictions
from planish.photos.frontend import Frontend
from planish.photos.inference import Inference
from planish.photos.input.intrinsics import intrinsics_prior, prior_without_exif
from planish.photos.input.photo import Photo, resized
from planish.photos.mvs.depth import DepthMap, dense_depth
from planish.photos.mvs.fusion import fuse
from planish.photos.pixels import WORKING_SIDE
from planish.photos.reconstruction import Reconstruction
from planish.photos.sfm.cameras import SfmResult, structure_from_motion
from planish.photos.sfm.sparse import SparseModel
from planish.photos.view import View

_ALIGNMENT_SIDE = 2048  # the longer side up to which observations are aligned
_LARGE_SIDE = 1.2 * WORKING_SIDE  # from which a photo is worth aligning on again
_HALF_OPAQUE = 128


def solve(
    frontend: Frontend,
    inference: Inference,
    threads: int,
    intrinsics: Sequence[float] = (),
    progress: Progress = no_progress,
) -> Reconstruction:
    """Give `frontend.views` their cameras and depth, and use up its features."""
    views, features = frontend.views, frontend.features
    if inference.backbone.predicts_geometry:
        sfm, depth_maps = from_predictions(features)
    else:
        tracks, pairs = build_tracks(features, threads, partial(progress, "matching"))
        progress("placing cameras", 0, 1)
        sfm = _estimate_cameras(frontend, tracks, pairs, intrinsics, threads)
        progress("placing cameras", 1, 1)
        depth_maps = dense_depth(
            features, sfm.cameras, sfm.sparse, threads, partial(progress, "measuring depth")
        )
    features.clear()  # megabytes for each view, which restoring large photos will need

    sparse = _attach_cameras(views, sfm)
    _attach_depth(views, depth_maps, frontend.opacities)
    cloud = fuse([view.measured(CLOUD_SIDE) for view in views if view.camera])

    warnings = input_warnings([view.photo for view in views])
    if not inference.model.denoiser:
        warnings.append(f"no denoiser was used: the model has none for {inference.backbone.name}")
    warnings += geometry_warnings(views, sfm)
    return Reconstruction(views, cloud, sparse, frontend.skips, warnings)


def _estimate_cameras(
    frontend: Frontend,
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    intrinsics: Sequence[float],
    threads: int,
) -> SfmResult:
    photos, sizes = [view.photo for view in frontend.views], [own.size for own in frontend.features]
    prior = intrinsics_prior(photos, sizes, intrinsics)
    without_exif = prior_without_exif(photos, sizes, intrinsics)
    with ThreadPool(threads) as pool:
        pyramid = _alignment_pyramid(frontend, threads)
        return structure_from_motion(tracks, pairs, prior, pool, pyramid, without_exif)


def _alignment_pyramid(frontend: Frontend, threads: int) -> Iterator[dict[int, Array]]:
    """Grey images by view: all at the working size, and then the large sharp ones more closely."""
    yield {
        i: cv2.cvtColor(own.image, cv2.COLOR_RGB2GRAY) for i, own in enumerate(frontend.features)
    }

    def grey(photo: Photo) -> Array:
        pixels, _ = photo.pixels(photo.within(_ALIGNMENT_SIDE))
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)

    large = {
        index: view.photo
        for index, view in enumerate(frontend.views)
        if max(view.photo.size) > _LARGE_SIDE
        and view.blur.scaled(WORKING_SIDE / max(view.photo.size)).is_sharp
    }
    if len(large) > 1:
        yield dict(zip(large, in_parallel(grey, large.values(), threads), strict=True))


def _attach_cameras(views: Sequence[View], sfm: SfmResult) -> SparseModel:
    """Set each view's camera and errors, and give the sparse model, in the photos' own pixels."""
    cameras, scales = {}, np.ones((len(views), 2))
    for index, camera in sfm.cameras.items():
        cameras[index] = camera.resized(*views[index].photo.size)
        scales[index] = np.divide(views[index].photo.size, camera.size)
    sparse = sfm.sparse.rescaled(scales)
    errors = sparse.errors(cameras)
    for index, view in enumerate(views):
        view.problem = sfm.unposed.get(index, "")
        if index in cameras:
            own = errors[sparse.view == index]
            view.camera, view.points, view.error = cameras[index], len(own), float(own.mean())
    return sparse


def _attach_depth(
    views: Sequence[View], depth_maps: Mapping[int, DepthMap], opacities: Sequence[Array | None]
) -> None:
    """Transparent parts get no depth."""
    for index, depth_map in depth_maps.items():
        views[index].depth_map = depth_map
        if (opacity := opacities[index]) is not None:
            depth_map.depth[resized(opacity, depth_map.depth.shape[::-1]) < _HALF_OPAQUE] = 0
