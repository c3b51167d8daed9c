"""Scenes with true depth as stereo meets them: blurred, restored and imperfectly posed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.photos.camera import Camera, RgbdImage, rigid
from planish.photos.features.view_features import ViewFeatures
from planish.photos.frontend import run_frontend
from planish.photos.inference import Inference
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import PhotoSet
from planish.photos.pixels import pixel_grid
from planish.photos.sfm.sparse import SparseModel
from planish.photos.simulation.degradation import SimulatedPsf, compressed
from planish.photos.simulation.scenes import SceneGenerator
from planish.photos.simulation.sites import site_views
from planish.simulation.variates import pick

_SITES = 0.92  # their share of the scenes
_BLUR_LEVELS = {"sharp": 0.78, "moderate": 0.1, "severe": 0.12}  # and their chances
_SLIGHT_SHAKE = 0.08  # at most, as a share of GARD's kernel, in a photo that counts as sharp
_CORNERS, _MIN_POINTS = 300, 25  # in a view
_TRIES = 100


@dataclass
class PosedScene:
    """The arguments of `dense_depth`, and the answer."""

    views: list[ViewFeatures]
    cameras: dict[int, Camera]
    sparse: SparseModel
    truths: list[Array]  # [H, W] z, and 0 for the sky or where it is unknown


def rendered_views(generator: SceneGenerator, rng: np.random.Generator) -> list[RgbdImage]:
    """Three to six views, mostly of a furnished room."""
    count, is_site = int(rng.integers(3, 7)), rng.random() < _SITES
    return site_views(generator, rng, count) if is_site else generator.rendered_views(rng, count)


def posed_scene(
    draw: Callable[[np.random.Generator], list[RgbdImage]],
    inference: Inference,
    rng: np.random.Generator,
) -> PosedScene:
    """Of the first views from `draw` that share enough corners for structure from motion."""
    for _ in range(_TRIES):
        rgbds = draw(rng)
        sparse = _sparse_model(rgbds, rng)
        if np.bincount(sparse.view, minlength=len(rgbds)).min() >= _MIN_POINTS:
            break
    else:
        raise InputError("the views overlap too little, or are too blank, to be matched")
    level = pick(rng, list(_BLUR_LEVELS), list(_BLUR_LEVELS.values()))
    noise, pose_error = np.exp(rng.uniform((-1, -2.5), (1.3, 0.5)))
    gain = (rng.uniform(80, 150) / np.mean([rgbd.image.mean() for rgbd in rgbds])) ** 0.7
    black = pick(rng, [0, rng.uniform(-15, 45)])
    images = [_photographed(gain * rgbd.image, level, noise, black, rng) for rgbd in rgbds]
    if level == "sharp":
        encoded = zip(images, inference.encode(images, 1), strict=True)
        views = [inference.describe(image, None, features) for image, features in encoded]
    else:
        size = rgbds[0].camera.size
        photos = [Photo(str(i), str(i), image, size) for i, image in enumerate(images)]
        views = run_frontend(PhotoSet(photos), inference, 1).features
    cameras = {index: _nudged(rgbd.camera, pose_error, rng) for index, rgbd in enumerate(rgbds)}
    return PosedScene(views, cameras, sparse, [rgbd.depth for rgbd in rgbds])


def _photographed(
    image: Array, level: str, noise: float, black: float, rng: np.random.Generator
) -> Array:
    """[H, W, 3] bytes with their own exposure, vignetting, blur, `noise` levels and JPEG.

    The tone curve crushes what is darker than the level `black`.
    """
    height, width = image.shape[:2]
    from_centre = np.square(pixel_grid(width, height) / (width, height) - 0.5).sum(2, keepdims=True)
    gain = np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.01, 3) - rng.uniform(0, 0.4) * from_centre)
    psf = SimulatedPsf.of_level(level, max(width, height), rng)
    if level == "sharp" and rng.random() < 0.3:
        psf = SimulatedPsf.shake(rng, rng.uniform(0.3, 1) * _SLIGHT_SHAKE)
    soft = cv2.GaussianBlur(psf.blur(image) * gain, (0, 0), rng.uniform(0.2, 0.8))
    toned = 255 * (soft.clip(min=black) - black) / (255 - black)
    grain = cv2.GaussianBlur(rng.normal(0, noise, image.shape), (0, 0), 0.5)
    return compressed(toned + grain, int(rng.integers(80, 96)))


def _nudged(camera: Camera, pixels: float, rng: np.random.Generator) -> Camera:
    """Turned at random, so that its image moves by about that many pixels."""
    turn = cv2.Rodrigues(rng.normal(0, pixels / camera.focal, 3))[0]
    return replace(camera, world_to_camera=rigid(turn, np.zeros(3)) @ camera.world_to_camera)


def _sparse_model(rgbds: list[RgbdImage], rng: np.random.Generator) -> SparseModel:
    """Corners at their true depth, give or take 1 %. One in thirty is an outlier."""
    own_points = []
    for rgbd in rgbds:
        grey = cv2.cvtColor(rgbd.image, cv2.COLOR_RGB2GRAY)
        corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.02, 8)
        pixels = np.empty((0, 2)) if corners is None else corners[:, 0]
        depth = rgbd.depth[*pixels.astype(int).T[::-1]]
        own_points.append(rgbd.camera.lift(depth, pixels)[depth > 0])
    points = np.concatenate(own_points)
    observed, seen = zip(*(r.camera.visible(points, r.depth, 0.02) for r in rgbds), strict=True)
    point, view = np.nonzero(np.transpose(seen))
    spread = np.where(rng.random(len(points)) < 1 / 30, 0.15, 0.01)
    centre = rgbds[len(rgbds) // 2].camera.centre
    noisy = centre + (points - centre) * np.exp(rng.normal(0, spread))[:, None]
    sparse = SparseModel(noisy, point, view, np.array(observed)[view, point])
    return sparse.only(np.ones(len(view), bool))
