"""Telling right cameras from wrong ones, on made-up tracks and scenes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import planish
from planish.core.arrays import unit
from planish.core.progress import no_progress
from planish.core.threads import SERIAL
from planish.photos.assembly import assembled
from planish.photos.camera import Camera, intrinsics
from planish.photos.evaluation import measures
from planish.photos.features.verification import verify_pair
from planish.photos.features.view_features import CELL, PlainView, ViewFeatures, opaque_cells
from planish.photos.input.intrinsics import IntrinsicsPrior
from planish.photos.input.photo import Photo
from planish.photos.loading import Stages
from planish.photos.posing import Options, Posing
from planish.photos.restore.psf import Psf
from planish.photos.sfm import uncertainty
from planish.photos.sfm.bundle import bundle_adjust
from planish.photos.sfm.cameras import structure_from_motion
from planish.photos.sfm.graph import correlation_clusters
from planish.photos.sfm.state import SfmState
from planish.photos.simulation import look_alikes
from planish.photos.simulation.scenes import orbit_pose
from planish.photos.view import View

from staged import arc, observed, pairs_of, tracks_of

SIZE = (400, 300)


def calibrated(cameras):
    unposed = [replace(camera, world_to_camera=np.eye(4)) for camera in cameras]
    return IntrinsicsPrior(unposed, np.zeros(len(cameras), int), np.zeros((1, 3)))


def errors_of(found, true):
    poses = [(camera.world_to_camera, true[view].world_to_camera) for view, camera in found.items()]
    return measures.camera_errors(*zip(*poses, strict=True))


def two_sided_object():
    """Seven cameras, of which the last three stand behind an object whose sides look the same.

    Each side has a background of its own. Gives the cameras, their tracks and their features.
    """
    rng, headings = np.random.default_rng(0), np.array([0, 0.1, 0.2, 0.3, 0.05, 0.15, 0.25])
    front = [
        Camera(*SIZE, intrinsics(380, *SIZE), orbit_pose(np.zeros(3), h, 0, 4)) for h in headings
    ]
    behind = np.arange(7) >= 4
    half_turn = np.diag([-1, -1, 1, 1])
    true = [
        replace(camera, world_to_camera=camera.world_to_camera @ half_turn) if is_behind else camera
        for camera, is_behind in zip(front, behind, strict=True)
    ]
    backgrounds = rng.uniform((-3, 1.5, 0.9), (4, 2, 2.2), (600, 3))
    points = np.vstack([rng.uniform((-1, -0.3, -1), (1, 0.3, 0.4), (300, 3)), backgrounds])
    pixels = np.stack([camera.project(points)[0] for camera in front], 1)
    seen = ((0 < pixels) & (pixels < np.subtract(SIZE, 1))).all(2)
    seen[300:600, behind] = seen[600:, ~behind] = False

    descriptors, features = unit(rng.normal(size=(len(points), 64))).astype("f4"), []
    for view in range(7):
        fine = np.zeros((SIZE[1] // CELL, SIZE[0] // CELL, 64), "f4")
        x, y = ((pixels[seen[:, view], view] + 0.5) // CELL).astype(int).T
        fine[y, x] = descriptors[seen[:, view]]
        image, coarse = np.zeros((*SIZE[::-1], 3), "u1"), torch.from_numpy(fine).permute(2, 0, 1)
        features.append(ViewFeatures(image, fine, np.ones(fine.shape[:2], bool), coarse, None))
    return true, tracks_of(pixels + rng.normal(0, 0.1, pixels.shape), seen), features


def test_differing_backgrounds_part_two_sides_that_match():
    true, tracks, features = two_sided_object()
    given = (tracks, pairs_of(tracks, confidence=5), calibrated(true), SERIAL)
    assert (errors_of(structure_from_motion(*given).cameras, true) > 170).sum() == 3
    result = structure_from_motion(*given, features=features)
    (other,) = result.others
    assert [list(result.cameras), list(other.cameras)] == [[0, 1, 2, 3], [4, 5, 6]]
    assert max(errors_of(model.cameras, true).max() for model in (result, other)) < 1


def test_a_refuted_pose_stays_refuted_and_look_alikes_end_a_strict_run():
    true, tracks, features = two_sided_object()
    given, refuted = (tracks, pairs_of(tracks, confidence=5), calibrated(true), SERIAL), []
    structure_from_motion(*given, features=features, refuted=refuted)
    assert list(structure_from_motion(*given, refuted=refuted).cameras) == [0, 1, 2, 3]
    with pytest.raises(planish.ReconstructionError, match="look alike"):
        structure_from_motion(*given, features=features, strict=True)


def test_a_second_model_is_written_for_colmap_and_read_back(tmp_path):
    true, tracks, features = two_sided_object()
    sfm = structure_from_motion(
        tracks, pairs_of(tracks, confidence=5), calibrated(true), SERIAL, features=features
    )
    blank = features[0].image
    views = [View(Photo(name, name, blank, SIZE), Psf(), blank, blank.copy) for name in "abcdefg"]
    assembled(views, sfm, [], Options()).save(tmp_path)
    stored = planish.load_reconstruction(tmp_path)
    assert stored.summary()["models"] == [4, 3] and "sparse/1" in stored.views[4].problem
    model = pytest.importorskip("pycolmap").Reconstruction(tmp_path / "sparse/1")
    model.update_point_3d_errors()
    assert sorted(image.name for image in model.images.values()) == ["e.png", "f.png", "g.png"]
    assert model.num_points3D() > 300 and model.compute_mean_reprojection_error() < 0.3


def posed_by_sift(rgbds, strict=False):
    images, size = [rgbd.image for rgbd in rgbds], rgbds[0].camera.size
    views = [
        View(Photo(str(k), "", own, size), Psf(), own, own.copy) for k, own in enumerate(images)
    ]
    features = [PlainView(image, opaque_cells(image, None)) for image in images]
    posing = Posing(views, features, Options([rgbds[0].camera.focal]), Stages(1, no_progress))
    return posing.solved(*posing.correspondences()[:2], strict)


def test_the_order_of_the_photos_unfolds_an_exactly_symmetric_object():
    rgbds = look_alikes.turntable(0, 14, (256, 192))
    cameras = posed_by_sift(rgbds).cameras
    assert len(cameras) > 10 and errors_of(cameras, [rgbd.camera for rgbd in rgbds]).max() < 15


def test_sift_alone_does_not_vouch_for_a_repeated_facade():
    with pytest.raises(planish.ReconstructionError, match="look alike"):
        posed_by_sift(look_alikes.facade(0, 8, (256, 192)), strict=True)


def test_a_view_on_doubtful_pairs_alone_gets_no_camera_and_a_reason():
    true = arc([380] * 5)
    _, tracks = observed(true, outliers=0)
    pairs = [replace(pair, confidence=0.8 if pair.b == 4 else 5) for pair in pairs_of(tracks)]
    result = structure_from_motion(tracks, pairs, calibrated(true), SERIAL)
    assert list(result.cameras) == [0, 1, 2, 3] and "nothing else confirms" in result.unposed[4]
    with pytest.raises(planish.ReconstructionError, match="to be sure of"):
        structure_from_motion(tracks, pairs_of(tracks, -1), calibrated(true), SERIAL)


def test_a_view_whose_baseline_has_no_scale_gets_no_camera():
    true, rng = arc([380] * 4), np.random.default_rng(0)
    points = rng.uniform((-1, -1, 0), (1, 1, 1.5), (600, 3))
    pixels = np.stack([camera.project(points)[0] for camera in true], 1)
    seen = np.repeat([[1, 1, 1, 0], [0, 0, 1, 1]], 300, 0).astype(bool)
    tracks = tracks_of(pixels + rng.normal(0, 0.3, pixels.shape), seen)
    result = structure_from_motion(tracks, pairs_of(tracks), calibrated(true), SERIAL)
    assert list(result.cameras) == [0, 1, 2] and "too uncertain" in result.unposed[3]


def test_the_uncertainty_is_the_scatter_of_repeated_adjustments(monkeypatch):
    monkeypatch.setattr(uncertainty, "_CALIBRATION", 1)
    true, errors = arc([380] * 4), []
    for seed in range(20):
        points, tracks = observed(true, noise=0.3, outliers=0, seed=seed)
        tracks = replace(tracks, whitening=tracks.whitening / 1.5)  # too wide for the robust loss
        state = SfmState.empty(calibrated(true), tracks)
        state.poses[:] = [camera.world_to_camera for camera in true]
        state.points[:], state.registered[:], state.inliers[:] = points, True, True
        bundle_adjust(state, tracks, 10)
        errors.append(errors_of(dict(enumerate(state.cameras())), true))
    predicted = 0.3 * uncertainty.pose_uncertainty(state, tracks)
    assert np.sqrt(np.mean(np.square(errors), 0)) == pytest.approx(predicted, rel=0.35)


def test_sift_wins_a_pair_from_more_matches_of_a_look_alike():
    (a, b, other), rng = arc([380] * 3), np.random.default_rng(0)
    points = rng.uniform((-1, -1, 0), (1, 1, 1.5), (90, 3))
    true = np.c_[a.project(points[:20])[0], b.project(points[:20])[0]]
    false = np.c_[a.project(points[20:])[0], other.project(points[20:])[0][:, ::-1]]
    false = np.tile(false[:28], (4, 1)) + rng.normal(0, 0.2, (112, 4))
    matches, is_sift = np.vstack([true, false, true]), np.repeat([True, False, True], (20, 112, 20))
    verified = verify_pair(matches[:, :2], matches[:, 2:], is_sift)
    assert (verified.inliers == is_sift).all() and verified.confidence > 2
    assert verify_pair(false[:, :2], false[:, 2:], np.zeros(112, bool)).confidence < 0


def test_evidence_against_keeps_two_chains_apart():
    weights = np.zeros((5, 5))
    weights[[0, 1, 2, 3, 0, 1], [1, 2, 3, 4, 3, 4]] = 5, 5, 2, 5, -2, -2
    labels = correlation_clusters(weights + weights.T, np.arange(5), 1)
    assert labels.tolist() == [0, 0, 0, 3, 3]
