"""Cameras that the user already has, assigned to the photos."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from planish.core.errors import InputError
from planish.photos.camera import Camera
from planish.photos.export.dataset import Dataset, DatasetView
from planish.photos.export.staging import LEDGER
from planish.photos.input.orientation import orientation_for, turned
from planish.photos.input.photo import Photo
from planish.photos.world import World

_ORTHONORMAL = 1e-3  # by which R Rᵀ may differ from the identity


@dataclass
class KnownCameras:
    cameras: dict[str, Camera]  # by photo, at its upright size
    world: World
    refine: bool = False
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, photos: Sequence[Photo], refine: bool) -> KnownCameras:
        """From a COLMAP model, a transforms.json or a cameras.json, or a folder with one."""
        dataset, cameras = Dataset.read(path), {}
        by_stem: dict[str, list[DatasetView]] = {}
        for view in dataset.views:
            by_stem.setdefault(view.image.stem, []).append(view)
        folder = dataset.folder.resolve()  # may be a result, or the sparse/0 in one
        is_ours = any((each / LEDGER).exists() for each in (folder, folder.parent.parent))
        for photo in photos:
            if entry := _entry_of(photo, by_stem, path):
                cameras[photo.name] = _suited(entry, photo, path, is_ours)
        if len(cameras) < 2:
            example = f", such as {dataset.views[0].image.name}" if dataset.views else ""
            raise InputError(f"fewer than two photos bear the name of a camera in {path}{example}")
        if not np.ptp([camera.centre for camera in cameras.values()], axis=0).any():
            raise InputError(f"the cameras in {path} all stand in one place, so they hold no depth")
        known = cls(cameras, World("that of the given cameras", dataset.metric), refine)
        if unused := len(dataset.views) - len(cameras):
            known.warnings.append(f"no photo is named for {unused} of the cameras in {path.name}")
        return known


def _entry_of(
    photo: Photo, by_stem: dict[str, list[DatasetView]], path: Path
) -> DatasetView | None:
    """The one with the photo's stem whose path ends most like the photo's."""
    is_file = photo.file is not None and photo.content is photo.file
    own = photo.file.absolute() if photo.file and is_file else Path(photo.name)
    candidates = by_stem.get(photo.name) or by_stem.get(own.stem, [])

    def shared_ending(view: DatasetView) -> tuple[bool, int]:
        folders = zip(*(each.parent.parts[::-1] for each in (view.image, own)), strict=False)
        return view.image.name == own.name, [*(a == b for a, b in folders), False].index(False)

    best = [v for v in candidates if shared_ending(v) == max(map(shared_ending, candidates))]
    if len(best) > 1:
        raise InputError(f"{path} has several cameras that could be that of {photo.source}")
    return best[0] if best else None


def _suited(view: DatasetView, photo: Photo, path: Path, is_upright: bool) -> Camera:
    """Its camera, for the upright photo at its full size."""
    camera, source = view.camera, f"the camera of {view.image.name} in {path}"
    rotation = camera.rotation
    is_rotation = np.abs(rotation @ rotation.T - np.eye(3)).max() < _ORTHONORMAL
    if not (is_rotation and np.linalg.det(rotation) > 0):
        raise InputError(f"the pose of {source} is not a rotation and a translation")
    if not (min(camera.K[0, 0], camera.K[1, 1], *camera.size) > 0 and camera.K[0, 1] == 0):
        raise InputError(f"{source} has a skew, or no positive size and focal length")
    if (camera.fisheye and (camera.p1 or camera.p2)) or (camera.k4 and not camera.fisheye):
        raise InputError(f"{source} has distortion terms that its model does not have in COLMAP")
    by_file = not is_upright and photo.file is not None and view.image.name == photo.file.name
    orientation = orientation_for(photo, camera.size, by_file, source)
    camera = turned(camera, orientation, photo.source)
    return camera if camera.size == photo.size else camera.resized(*photo.size)
