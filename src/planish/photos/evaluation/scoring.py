"""Scoring an estimate of a scene against its ground truth."""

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
from planish.photos.export.dataset import Dataset, DatasetView
from planish.photos.input.photo import Photo
from planish.photos.reconstruction import Reconstruction
from planish.photos.similarity import Similarity

Scores = dict[str, float]


@dataclass
class Estimate:
    """What a method found, by each photo's stem. Any of it may be missing."""

    cameras: dict[str, Camera] = field(default_factory=dict)
    depths: dict[str, Array] = field(default_factory=dict)
    images: dict[str, Array] = field(default_factory=dict)
    cloud: Array | None = None

    @classmethod
    def of(cls, result: Reconstruction) -> Estimate:
        return cls(
            {view.name: view.camera for view in result.views if view.camera},
            {view.name: depth for view in result.views if (depth := view.depth) is not None},
            {view.name: view.image[..., :3] for view in result.views},
            result.cloud.xyz,
        )

    @classmethod
    def read(cls, folder: Path) -> Estimate:
        """From planish's output, or any scene folder or COLMAP model."""
        views, cloud = Dataset.read(folder).views, folder / "points.ply"
        return cls(
            {view.image.stem: view.camera for view in views},
            {view.image.stem: view.read_depth() for view in views if view.depth},
            {p.stem: Photo.of_file(p).pixels()[0] for p in sorted(folder.glob("images/*.*"))},
            read(cloud).xyz if cloud.exists() else None,
        )


def score(estimate: Estimate, truth: Dataset, inputs: Mapping[str, Array] | None = None) -> Scores:
    """With the degraded `inputs`, also how much the images gained."""
    views = {view.image.stem: view for view in truth.views}
    if len(views) < 2:
        raise InputError(f"{truth.folder} needs at least two views to score against")
    poses = [c.world_to_camera if (c := estimate.cameras.get(name)) else None for name in views]
    true_poses = [view.camera.world_to_camera for view in views.values()]
    scores = {"posed": 100 * sum(pose is not None for pose in poses) / len(poses)}
    found = [(pose, true) for pose, true in zip(poses, true_poses, strict=True) if pose is not None]
    if len(found) > 1:
        errors = measures.camera_errors(*zip(*found, strict=True))
        scores["wrong"] = float(100 * np.mean(errors > measures.WRONG_CAMERA))
    for prefix, paper in (("", False), ("paper_", True)):
        errors = measures.pose_errors(poses, true_poses, paper)
        scores |= {f"{prefix}auc{degrees}": measures.auc(errors, degrees) for degrees in (5, 30)}
    rows = [_view_scores(estimate, name, view, inputs or {}) for name, view in views.items()]
    return scores | mean(rows) | _cloud_scores(estimate, views, truth.metric)


def mean(rows: Sequence[Scores]) -> Scores:
    """Of each measure, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def _view_scores(
    estimate: Estimate, name: str, view: DatasetView, inputs: Mapping[str, Array]
) -> Scores:
    scores: Scores = {}
    if view.depth:
        depth = estimate.depths.get(name, np.zeros((1, 1), np.float32))
        depth = cv2.resize(depth, view.camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        scores |= measures.depth_scores(depth, view.read_depth())
    if (image := estimate.images.get(name)) is not None:
        sharp = view.pixels()
        if image.shape != sharp.shape:
            raise InputError(f"the restored {name} differs in size from {view.image}")
        scores |= {"psnr": measures.psnr(image, sharp), "ssim": measures.ssim(image, sharp)}
        if name in inputs:
            scores["psnr_gain"] = scores["psnr"] - measures.psnr(inputs[name], sharp)
    return scores


def _cloud_scores(estimate: Estimate, views: Mapping[str, DatasetView], metric: bool) -> Scores:
    """Against the back-projected true depth, of the points that lie where that is known."""
    if not metric or not all(view.depth for view in views.values()):
        return {}
    posed = [name for name in views if name in estimate.cameras]
    if estimate.cloud is None or len(posed) < 3:
        return {"fscore": 0}
    to_true_frame = Similarity.between(
        [estimate.cameras[name] for name in posed], [views[name].camera for name in posed]
    )
    cloud = to_true_frame.points(estimate.cloud)
    true_points, known = [], np.zeros(len(cloud), bool)
    for view in views.values():
        depth = view.read_depth()
        true_points.append(view.camera.lift(depth)[::2, ::2][depth[::2, ::2] > 0])
        pixels, in_frame = view.camera.visible(cloud, depth, np.inf)
        x, y = np.rint(pixels[in_frame]).astype(int).T
        known[in_frame] |= depth[y, x] > 0
    if not known.any():
        return {"fscore": 0}
    return measures.cloud_scores(cloud[known], np.concatenate(true_points))
