"""Lens models, and cameras in other programs' files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import planish
from planish.core.threads import SERIAL
from planish.photos.evaluation import measures
from planish.photos.export import colmap
from planish.photos.export.dataset import Dataset
from planish.photos.export.json_cameras import Frame, write_cameras, write_transforms
from planish.photos.input.intrinsics import with_known_cameras
from planish.photos.input.masks import masks_of
from planish.photos.input.photo import Photo
from planish.photos.known import KnownCameras
from planish.photos.sfm.cameras import structure_from_motion
from planish.photos.sfm.sparse import SparseModel
from planish.photos.similarity import Similarity

from staged import arc, camera_at, observed, pairs_of, solved, unknown_lens

LENSES = {
    "PINHOLE": {},
    "SIMPLE_RADIAL": {"k1": -0.1},
    "RADIAL": {"k1": -0.3, "k2": 0.1},
    "OPENCV": {"k1": 0.1, "p1": 0.01, "p2": -0.02},
    "FULL_OPENCV": {"k1": -0.3, "k2": 0.1, "k3": -0.01},
    "OPENCV_FISHEYE": {"fisheye": True, "k1": 0.05, "k2": -0.02, "k3": 0.01, "k4": -0.002},
}
PIXELS = np.random.default_rng(0).uniform(0, (399, 299), (50, 2))


@pytest.mark.parametrize("name", LENSES)
def test_colmap_projects_as_we_do_and_each_file_reads_back(tmp_path, name):
    camera = replace(camera_at(0.3, 0.2, focal=300), **LENSES[name])
    points = camera.lift(np.full(50, 2), PIXELS)
    assert camera.project(points)[0] == pytest.approx(PIXELS, abs=1e-3)

    sparse = SparseModel(points, np.arange(50), np.zeros(50, int), PIXELS)
    colmap.write_model(tmp_path, {0: camera}, {0: "a.png"}, sparse, np.ones((50, 3), "u1"))
    write_cameras(tmp_path / "ours.json", [Frame(camera, "a.png")], metric=False)
    write_transforms(tmp_path / "theirs.json", [Frame(camera, "a.png")])
    for file in ("", "ours.json", "theirs.json"):
        (view,) = Dataset.read(tmp_path / file).views
        assert view.camera.project(points)[0] == pytest.approx(PIXELS, abs=1e-3)

    image = pytest.importorskip("pycolmap").Reconstruction(tmp_path).images[1]
    assert image.camera.model.name == name
    assert np.array([*map(image.project_point, points)]) == pytest.approx(PIXELS + 0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("focal", "lens"), [(170, {"fisheye": True, "k1": 0.04}), (260, {"k1": 0.25, "k2": -0.22})]
)
def test_the_lens_model_is_chosen_from_the_data(focal, lens):
    true = [replace(camera, **lens) for camera in arc([focal] * 5)]
    found = solved(true, noise=0.2, outliers=0.02, extent=2).cameras[0]
    assert found.fisheye == true[0].fisheye and found.focal == pytest.approx(focal, rel=0.02)
    assert (found.k1, found.k2) == pytest.approx((true[0].k1, true[0].k2), abs=0.04)


def test_a_wide_fisheye_has_no_rays_at_its_rim_and_is_cut_when_undistorted():
    camera = replace(camera_at(0, 0, focal=130), fisheye=True)
    assert camera.in_field()[150, 10:390].all() and not camera.in_field()[0, 0]
    assert np.degrees(2 * np.arctan(199.5 / camera.pinhole().focal)) == pytest.approx(120)


def with_known(true, given, refine):
    _, tracks = observed(true, outliers=0.02)
    photos = [Photo("a", "a", b"", camera.size) for camera in true]
    prior = with_known_cameras(unknown_lens(len(true)), photos, given, refine)
    found = structure_from_motion(tracks, pairs_of(tracks), prior, SERIAL, refine_known=refine)
    poses = ([c.world_to_camera for c in own] for own in (found.cameras.values(), true))
    return measures.camera_errors(*poses)


def test_known_cameras_far_from_the_origin_place_one_more():
    true, far = arc([380] * 5), Similarity(30, np.eye(3), np.array([5e5, 6e6, 100]))
    errors = with_known(true, [*map(far.camera, true[:4]), None], refine=False)
    assert errors[:4].max() < 1e-4 and errors[4] < 0.5


def test_rough_cameras_are_refined_on_request_and_foreign_ones_refused():
    true, rng = arc([380] * 5), np.random.default_rng(0)
    rough = [replace(c, world_to_camera=c.world_to_camera.copy()) for c in true]
    for camera in rough:
        camera.world_to_camera[:3, 3] += rng.normal(0, 0.06, 3)
    assert with_known(true, rough, refine=True).max() < 0.5
    inverted = [replace(c, world_to_camera=np.linalg.inv(c.world_to_camera)) for c in true]
    with pytest.raises(planish.ReconstructionError, match="another convention"):
        with_known(true, inverted, refine=False)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_cameras_and_masks_of_stored_pixels_are_turned_with_the_photo(tmp_path, orientation, turns):
    stored, exif = np.zeros((300, 400), "u1"), Image.Exif()
    stored[40, 70], exif[0x0112] = 255, orientation
    cameras = [replace(camera_at(x, 0), **LENSES["OPENCV"]) for x in (0, 1)]
    for name in ("a.png", "b.png"):
        Image.fromarray(stored).save(tmp_path / name, exif=exif)
    (tmp_path / "masks").mkdir()
    Image.fromarray(stored // 255).save(tmp_path / "masks/a.png.png")
    write_transforms(
        tmp_path / "t.json", [*map(Frame, cameras, ("x/a.png", "x/b.png"), strict=True)]
    )

    photos = [Photo.of_file(tmp_path / name) for name in ("a.png", "b.png")]
    upright = np.argwhere(np.rot90(stored, -turns))[:, ::-1]
    camera = KnownCameras.read(tmp_path / "t.json", photos, False).cameras["a"]
    assert camera.project(cameras[0].lift(np.ones(1), np.array([[70.0, 40]])))[0] == pytest.approx(
        upright, abs=1e-3
    )
    ((name, mask),) = masks_of(photos, tmp_path / "masks").items()
    assert name == "a" and (np.argwhere(mask.used(photos[0].size))[:, ::-1] == upright).all()


def test_cameras_go_to_the_photos_whose_paths_end_alike(tmp_path):
    files = [Path("/data") / side / "0.jpg" for side in ("left", "right")]
    photos = [Photo(f"0_{i}", str(f), f, (800, 600), file=f) for i, f in enumerate(files)]
    frames = [Frame(camera_at(1, 0), "right/0.jpg"), Frame(camera_at(-1, 0), "left/0.jpg")]
    write_transforms(path := tmp_path / "transforms.json", frames)
    known = KnownCameras.read(tmp_path, photos, False).cameras
    assert [(round(c.centre[0]), round(c.focal)) for c in known.values()] == [(-1, 760), (1, 760)]

    with pytest.raises(planish.InputError, match="another shape"):
        KnownCameras.read(path, [replace(photo, size=(800, 450)) for photo in photos], False)
    content = json.loads(path.read_text())
    content["frames"][0]["transform_matrix"][0][0] = 2
    path.write_text(json.dumps(content))
    with pytest.raises(planish.InputError, match="not a rotation"):
        KnownCameras.read(path, photos, False)
    path.write_text(path.read_text().replace("left", "up").replace("right", "down"))
    with pytest.raises(planish.InputError, match="several cameras"):
        KnownCameras.read(path, photos, False)
