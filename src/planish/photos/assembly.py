"""From a solved model to a reconstruction: the views' cameras, the world's frame and warnings."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from planish.core.errors import InputError
from planish.photos.camera import Camera
from planish.photos.diagnostics import geometry_warnings, input_warnings, mask_warnings
from planish.photos.editing import move, upright_frame
from planish.photos.export.layout import model_of
from planish.photos.input.gps import position_of
from planish.photos.input.photo_set import Skip
from planish.photos.posing import Options
from planish.photos.reconstruction import Reconstruction
from planish.photos.scene import Model, cloud_of, count_observations
from planish.photos.sfm.cameras import SfmResult
from planish.photos.similarity import Similarity
from planish.photos.view import View
from planish.photos.world import World, from_gps


def assembled(
    views: list[View],
    sfm: SfmResult,
    skips: list[Skip],
    options: Options,
    add_depth: Callable[[], None] | None = None,
) -> Reconstruction:
    """`add_depth` is called when the views have their cameras, and before the frame changes."""
    model, others = _attach_cameras(views, sfm)
    if add_depth:
        add_depth()
    warnings = [*input_warnings([view.photo for view in views]), *mask_warnings(views)]
    change, world = _world_frame(views, options, warnings)
    sparse = move(views, model.sparse, change) if change else model.sparse
    if options.known and not options.known.refine:  # to the last digit
        for view in views:
            view.camera = options.known.cameras.get(view.name, view.camera)
    count_observations(views, sparse)

    warnings += geometry_warnings(views, sfm)
    cloud = cloud_of(views, sparse, options.quality)
    return Reconstruction(views, cloud, sparse, skips, warnings, world, others, options.quality)


def _attach_cameras(views: Sequence[View], sfm: SfmResult) -> tuple[Model, list[Model]]:
    """Set each view's camera or its problem. Gives the main model and the others."""
    model, *others = (_at_full_size(views, each) for each in (sfm, *sfm.others))
    problems = dict(sfm.unposed)
    for number, other in enumerate(others, 1):
        reason = f"nothing verifies its place among the posed views. It is in {model_of(number)}"
        problems |= dict.fromkeys(other.cameras, reason)
    for index, view in enumerate(views):
        view.camera, view.uncertainty = model.cameras.get(index), sfm.uncertainty.get(index, np.nan)
        view.problem = view.problem or problems.get(index, "")
    return model, others


def _at_full_size(views: Sequence[View], sfm: SfmResult) -> Model:
    cameras, scales = dict[int, Camera](), np.ones((len(views), 2))
    for index, camera in sfm.cameras.items():
        cameras[index] = camera.resized(*views[index].photo.size)
        scales[index] = np.divide(views[index].photo.size, camera.size)
    return Model(cameras, sfm.sparse.rescaled(scales))


def _world_frame(
    views: Sequence[View], options: Options, warnings: list[str]
) -> tuple[Similarity | None, World]:
    """The change from the solver's frame to the one that the user's knowledge sets, if any does."""
    cameras = {index: view.camera for index, view in enumerate(views) if view.camera}
    change, world = None, World()
    if known := options.known:
        names = {i: views[i].name for i in cameras if views[i].name in known.cameras}
        given = [known.cameras[name] for name in names.values()]
        warnings += known.warnings
        return Similarity.between([cameras[i] for i in names], given), known.world
    if options.distance:
        try:
            return upright_frame(views, world, options.distance)
        except InputError as error:  # which is no reason to lose the work
            warnings.append(str(error))
    elif options.gps:
        positions = {i: at for i in cameras if (at := position_of(views[i].photo))}
        if positions and not isinstance(found := from_gps(cameras, positions), str):
            return found
        if positions:
            world = replace(world, description=f"{world.description}. GPS is not used: {found}")
    if options.upright or options.distance:
        change, _ = upright_frame(views, world, None)
    return change, world
