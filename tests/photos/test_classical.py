"""Cameras and matches that need no network: from sharp photos, and across wide baselines."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import planish
from planish.core.arrays import unit
from planish.photos import classical
from planish.photos.evaluation import measures
from planish.photos.features.correspondences import find_correspondences
from planish.photos.features.sift import SiftFeatures
from planish.photos.features.view_features import PlainView, opaque_cells
from planish.photos.features.wide_baseline import with_wide_baselines
from planish.photos.input.order import consecutive_pairs
from planish.photos.input.photo import Photo
from planish.photos.simulation.degradation import SimulatedPsf

from staged import leaves, need_dinov2, walk


class NetworksLoadedError(Exception):
    pass


@pytest.fixture
def no_networks(monkeypatch):
    def refuse(*_):
        raise NetworksLoadedError

    monkeypatch.setattr("planish.photos.inference.load_inference", refuse)
    monkeypatch.setattr("planish.photos.classical.is_plainly_sharp", lambda _: True)


def test_sharp_photos_are_posed_without_the_networks(no_networks):
    result = planish.reconstruct([rgbd.image for rgbd in walk()], cameras_only=True)
    poses = ([own.camera.world_to_camera for own in views] for views in (result.views, walk()))
    assert measures.pose_errors(*poses).max() < 0.5 and not result.warnings
    assert [view.grade for view in result.views] == ["good"] * 4
    assert (result.views[0].image == walk()[0].image).all()


def test_a_view_that_sift_cannot_place_brings_in_the_networks(no_networks):
    with pytest.raises(NetworksLoadedError):
        planish.reconstruct([walk()[0].image, walk()[1].image, leaves(9)], cameras_only=True)


def test_soft_photos_are_posed_as_they_are_and_restored_on_resuming(tmp_path, monkeypatch):
    need_dinov2()
    shaken = SimulatedPsf(np.linspace(-1, 1, 40)[:, None] * (3, 1)).blur(walk()[1].image)
    photos = [walk()[0].image, np.rint(shaken).astype("u1"), walk()[2].image, walk()[3].image]
    with monkeypatch.context() as patch:
        patch.setattr(classical, "_A_LITTLE_SOFT", 0)
        patch.setattr(classical, "_MAX_UNCERTAINTY", 5)
        first = planish.reconstruct(photos, tmp_path / "a", cameras_only=True).views[1]
    assert first.outcome == classical.NOT_EXAMINED and (first.image == photos[1]).all()
    planish.reconstruct(
        [], tmp_path / "a", resume=tmp_path / "a", cameras_only=True, refine_cameras=True
    )
    image = planish.load_reconstruction(tmp_path / "a").views[1].image
    assert cv2.PSNR(image, walk()[1].image) > cv2.PSNR(photos[1], walk()[1].image) + 1


def test_sift_matches_mutual_neighbours_whose_rival_lies_elsewhere():
    rng = np.random.default_rng(0)
    descriptors, pixels = (
        unit(rng.random((37, 128))).astype("f4"),
        20.0 * np.arange(74).reshape(-1, 2),
    )
    rows = np.r_[rng.permutation(37), 5, 6]  # a twin of 5 at its own place, and one of 6 elsewhere
    places = np.vstack([pixels[rows[:-1]], [-99, -99]])
    noisy = unit(descriptors[rows] + rng.normal(0, 0.002, (39, 128))).astype("f4")
    own, other = SiftFeatures(pixels, None, descriptors).match(SiftFeatures(places, None, noisy))
    assert own.tolist() == [row for row in range(37) if row != 6] and (rows[other] == own).all()


def test_simulated_tilts_tie_a_steep_view_to_tracks_that_exist():
    image, size = leaves(3, 320, 320), (320, 320)
    turn = np.vstack([cv2.getRotationMatrix2D((160, 160), 70, 1), (0, 0, 1)])
    squeeze = np.array([[1.6, 0, -96], [0, 0.5, 80], [0, 0, 1]]) @ turn
    steep = cv2.warpAffine(cv2.GaussianBlur(image, (0, 0), 0.6), squeeze[:2], size)
    views = [
        PlainView(own, opaque_cells(own, None)) for own in (image, np.roll(image, 9, 0), steep)
    ]
    found = find_correspondences(views, 1, lambda *_: None)
    assert [(pair.a, pair.b) for pair in found.pairs if pair.confidence > 1.5] == [(0, 1)]

    tracks, pairs = with_wide_baselines(views, *found[:2], [(0, 2)], 2, lambda *_: None)
    assert [(pair.a, pair.b) for pair in pairs if pair.confidence > 3] == [(0, 1), (0, 2)]
    before, after = (tracks.pixels[rows] for rows in tracks.correspondences(0, 2))
    errors = np.linalg.norm(before @ squeeze[:2, :2].T + squeeze[:2, 2] - after, axis=1)
    assert np.median(errors) < 0.7 and len(tracks.correspondences(1, 2)[0]) > 50


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["10:00:09", "10:00:01", "10:00:05", "10:00:12"], {(1, 2), (0, 2), (0, 3)}),
        (["10:00:01.7", "10:00:01.25", "10:00:03", "11:00:00"], {(0, 1), (0, 2)}),
        (["10:00:09", "  :  :  ", "10:00:05", "10:00:01"], {(0, 1), (1, 2), (2, 3)}),
    ],
)
def test_exif_times_give_the_order_and_a_long_pause_breaks_it(tmp_path, times, expected):
    for name, time in enumerate(times):
        exif, (clock, _, fraction) = Image.Exif(), time.partition(".")
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: f"2024:05:01 {clock}",
            ExifTags.Base.SubsecTimeOriginal: fraction,
        }
        Image.new("RGB", (64, 64)).save(tmp_path / f"{name}.jpg", exif=exif)
    assert consecutive_pairs(list(map(Photo.of_file, sorted(tmp_path.iterdir())))) == expected


def test_the_modules_for_cameras_from_sharp_photos_import_no_pytorch():
    code = "import sys, planish; planish.reconstruct; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
