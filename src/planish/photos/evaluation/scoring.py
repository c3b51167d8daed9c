"""Scoring what was found for a scene against its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.io.reading import read
from planish.photos.camera import Camera
from planish.photos.evaluation import measures
from planish.photos.export.scene import Frame, Scene
from planish.photos.input.photo import Photo
from planish.photos.reconstruction import Reconstruction

Scores = dict[str, float]


@dataclass
class Outcome:
    """What a method found, by each photo's stem. Any of it may be missing."""

    cameras: dict[str, Camera] = field(default_factory=dict)
    depths: dict[str, Array] = field(default_factory=dict)
    images: dict[str, Array] = field(default_factory=dict)
    cloud: Array | None = None

    @classmethod
    def of(cls, result: Reconstruction) -> "Outcome":
        return cls(
            {view.name: view.camera for view in result.views if view.camera},
            {view.name: depth for view in result.views if (depth := view.depth) is not None},
            {view.name: view.image[..., :3] for view in result.views},
            result.cloud.xyz,
        )

    @classmethod
    def read(cls, folder: Path) -> "Outcome":
        """From planish's output, or any scene folder or COLMAP model."""
        frames, cloud = Scene.read(folder).frames, folder / "points.ply"
        return cls(
            {frame.image.stem: frame.camera for frame in frames},
            {frame.image.stem: frame.read_depth() for frame in frames if frame.depth},
            {p.stem: Photo.of_file(p).pixels()[0] for p in sorted(folder.glob("images/*.png"))},
            read(cloud).xyz if cloud.exists() else None,
        )


def score(outcome: Outcome, truth: Scene, inputs: Mapping[str, Array] | None = None) -> Scores:
    """With the degraded `inputs`, also how much the images gained."""
    frames = {frame.image.stem: frame for frame in truth.frames}
    if len(frames) < 2:
        raise InputError(f"{truth.folder} needs at least two views to score against")
    found = [c.world_to_camera if (c := outcome.cameras.get(name)) else None for name in frames]
    true = [frame.camera.world_to_camera for frame in frames.values()]
    scores = {"posed": 100 * sum(pose is not None for pose in found) / len(found)}
    for prefix, paper in (("", False), ("paper_", True)):
        errors = measures.pose_errors(found, true, paper)
        scores |= {f"{prefix}auc{degrees}": measures.auc(errors, degrees) for degrees in (5, 30)}
    rows = [_of_view(outcome, name, frame, inputs or {}) for name, frame in frames.items()]
    return scores | mean(rows) | _of_cloud(outcome, frames, truth.metric)


def mean(rows: Sequence[Scores]) -> Scores:
    """Of each measure, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def _of_view(outcome: Outcome, name: str, frame: Frame, inputs: Mapping[str, Array]) -> Scores:
    scores: Scores = {}
    if frame.depth:
        depth = outcome.depths.get(name, np.zeros((1, 1), np.float32))
        depth = cv2.resize(depth, frame.camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        scores |= measures.depth_scores(depth, frame.read_depth())
    if (image := outcome.images.get(name)) is not None:
        sharp = frame.pixels()
        if image.shape != sharp.shape:
            raise InputError(f"the restored {name} differs in size from {frame.image}")
        scores |= {"psnr": measures.psnr(image, sharp), "ssim": measures.ssim(image, sharp)}
        if name in inputs:
            scores["psnr_gain"] = scores["psnr"] - measures.psnr(inputs[name], sharp)
    return scores


def _of_cloud(outcome: Outcome, frames: Mapping[str, Frame], metric: bool) -> Scores:
    if not metric or not all(frame.depth for frame in frames.values()):
        return {}
    posed = [name for name in frames if name in outcome.cameras]
    if outcome.cloud is None or len(posed) < 3:
        return {"fscore": 0}
    # Centres alone leave a straight path free to roll, so a point ahead of each camera joins them.
    pairs = ([outcome.cameras[name] for name in posed], [frames[name].camera for name in posed])
    centres = [np.array([camera.centre for camera in side]) for side in pairs]
    scale = measures.alignment(*centres)[0]
    ahead = [np.array([camera.rotation[2] for camera in side]) for side in pairs]
    both = [np.vstack([c, c + a / s]) for c, a, s in zip(centres, ahead, (scale, 1), strict=True)]
    _, rotation = measures.alignment(*both)
    cloud = scale * (outcome.cloud - centres[0].mean(0)) @ rotation.T + centres[1].mean(0)

    true, known = [], np.zeros(len(cloud), bool)
    for frame in frames.values():
        depth = frame.read_depth()
        true.append(frame.camera.lift(depth)[::2, ::2][depth[::2, ::2] > 0])
        pixels, framed = frame.camera.sees(cloud, depth, np.inf)
        x, y = np.rint(pixels[framed]).astype(int).T
        known[framed] |= depth[y, x] > 0
    if not known.any():
        return {"fscore": 0}
    return measures.cloud_scores(cloud[known], np.concatenate(true))
