"""From the front end's views to a reconstruction: cameras, multi-view stereo and fusion."""

from collections.abc import Mapping, Sequence
from functools import partial

from planish.core.arrays import Array
from planish.core.progress import Progress, no_progress
from planish.photos.assembly import assembled
from planish.photos.feedforward import from_predictions
from planish.photos.frontend import Frontend
from planish.photos.guidance import guide_by_neighbours
from planish.photos.inference import Inference
from planish.photos.input.photo import resized
from planish.photos.loading import Stages
from planish.photos.mvs.depth import DepthMap, dense_depth
from planish.photos.posing import Options, Posing
from planish.photos.reconstruction import Reconstruction
from planish.photos.view import View

_HALF_OPAQUE = 128


def solve(
    frontend: Frontend,
    inference: Inference,
    threads: int,
    options: Options | None = None,
    progress: Progress = no_progress,
) -> Reconstruction:
    """Give `frontend.views` their cameras and depth, and use up its features."""
    views, features, options = frontend.views, frontend.features, options or Options()
    if inference.backbone.predicts_geometry:
        sfm, depth_maps = from_predictions(features)
    else:
        sfm, depth_maps = Posing(views, features, options, Stages(threads, progress)).cameras(), {}
        if not options.cameras_only:
            seeing = {index: c for index, c in sfm.cameras.items() if index in sfm.sparse.view}
            on_measured = partial(progress, "measuring depth")
            depth_maps = dense_depth(
                features,
                seeing,
                sfm.sparse,
                threads,
                on_measured,
                options.quality,
                lambda index: views[index].image,
            )
    features.clear()  # megabytes for each view, which restoring large photos will need

    def add_depth() -> None:
        _attach_depth(views, depth_maps, frontend.opacities)
        guide_by_neighbours(views, threads)

    result = assembled(
        views, sfm, frontend.skips, options, None if options.cameras_only else add_depth
    )
    if not inference.model.denoiser:
        name = inference.backbone.name
        result.warnings.append(f"no denoiser was used: the model has none for {name}")
    return result


def _attach_depth(
    views: Sequence[View], depth_maps: Mapping[int, DepthMap], opacities: Sequence[Array | None]
) -> None:
    """What is transparent, masked, or beyond a fisheye's field gets no depth."""
    for index, depth_map in depth_maps.items():
        view, (height, width) = views[index], depth_map.depth.shape
        view.depth_map = depth_map
        if (opacity := opacities[index]) is not None:
            depth_map.depth[resized(opacity, (width, height)) < _HALF_OPAQUE] = 0
        if view.mask:
            depth_map.depth[~view.mask.used((width, height))] = 0
        if view.camera and view.camera.fisheye:
            depth_map.depth[~view.camera.resized(width, height).in_field()] = 0
