"""Working in steps, with masks and GPS, and the set for splatting."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import planish
from planish.cli.main import run
from planish.photos.export.dataset import Dataset
from planish.photos.export.json_cameras import Frame, write_transforms

from staged import leaves, need_dinov2, walk

METRES = 20  # in a unit of the yard
LATITUDE, LONGITUDE = 47.3127, 8.5391


def save_with_gps(path, rgbd):
    east, north, up = METRES * rgbd.camera.centre
    latitude, longitude = LATITUDE + north / 111_180, LONGITUDE + east / 75_620
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (latitude, 0, 0), 3: "E", 4: (longitude, 0, 0), 6: up}
    Image.fromarray(rgbd.image).save(path, exif=exif, quality=98)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`first` has the cameras of four photos. `second` adds depth, a fifth photo and a mask."""
    need_dinov2()
    home = tmp_path_factory.mktemp("steps")
    for folder in ("photos", "more", "masks"):
        (home / folder).mkdir()
    for name, rgbd in zip("abcde", walk(5), strict=True):
        save_with_gps(home / ("more" if name == "c" else "photos") / f"{name}.jpg", rgbd)
    Image.fromarray(np.tile(np.arange(400) >= 120, (300, 1))).save(home / "masks/c.jpg.png")
    first = [home / "photos", "-o", home / "first", "--cameras-only"]
    second = [home / "more", "--resume", home / "first", "-o", home / "second", "--undistort"]
    for words in (first, [*second, "--jpeg", "--masks", home / "masks"]):
        assert run(["reconstruct", *map(str, words), "-q"]) == 0
    return home


@pytest.fixture
def copy(home, tmp_path, monkeypatch):
    monkeypatch.setattr("planish.photos.api.load_photos", lambda *_: pytest.fail("solved again"))
    return shutil.copytree(home / "second", tmp_path / "scene")


def test_gps_sets_the_scale_and_only_one_file_tells_the_place(home):
    result = planish.load_reconstruction(home / "first")
    a, *_, e = (view.camera for view in result.views)
    assert result.world.metric and not result.has_depth and len(result.cloud) > 500
    assert e.centre - a.centre == pytest.approx((1.6 * METRES, 0, 0), abs=0.5)
    assert a.rotation[:, 1] == pytest.approx(-walk(5)[0].camera.rotation[:, 2], abs=0.03)
    place = json.loads((home / "second/georeference.json").read_text())
    assert place["crs"] == "EPSG:32632" and place["world_to_crs"][1][3] > 5e6
    assert np.abs(planish.read(home / "second/points.ply").xyz).max() < 1000
    for file in (home / "second").rglob("*.*"):
        if file.suffix in (".jpg", ".png"):
            assert not Image.open(file).getexif()
        elif file.suffix == ".json" and file.name != "georeference.json":
            assert not any(word in file.read_text() for word in ("EPSG", "47.31", home.name))


def test_an_added_photo_joins_cameras_that_stay_and_its_mask_holds(home):
    first, second = (planish.load_reconstruction(home / name) for name in ("first", "second"))
    for before, after in zip(first.views, second.views[:4], strict=True):
        assert (before.camera.world_to_camera == after.camera.world_to_camera).all()
    added, true = second.views[4], walk(5)[2]
    assert added.name == "c" and added.grade == "good" and 0 < added.uncertainty < 1
    assert (
        not added.depth[:, :120].any()
        and second.sparse.pixels[second.sparse.view == 4, 0].min() > 116
    )
    assert np.median(added.depth[:, 130:] / true.depth[:, 130:]) == pytest.approx(METRES, rel=0.03)
    assert second.warnings == ["there is no mask for 4 of the photos, such as a"]


def test_the_set_for_splatting_is_whole_and_in_nerfstudios_units(home):
    folder = home / "second/undistorted"
    transforms = json.loads((folder / "transforms.json").read_text())
    assert transforms["ply_file_path"] == "points.ply" and len(planish.read(folder / "points.ply"))
    for frame, name in zip(transforms["frames"], "abdec", strict=True):
        true, depth = walk(5)["abcde".index(name)], np.load(folder / frame["depth_file_path"])
        ratios = (1e-3 * depth / true.depth)[depth > 0]
        assert np.median(ratios) == pytest.approx(METRES, rel=0.03)
        mask = np.asarray(Image.open(folder / frame["mask_path"]))
        assert mask.shape == (300, 400) and mask.mean() == pytest.approx(
            179 if name == "c" else 255, abs=3
        )
        assert Image.open(folder / frame["file_path"]).format == "JPEG"


def test_a_view_is_dropped_and_a_mesh_made_in_place(home, copy, cli):
    status, (summary,), _ = cli(
        "reconstruct", "--resume", copy, "-o", copy, "--drop", "b.jpg", "--mesh"
    )
    assert status == 0 and summary["posed"] == 4 and summary["renewed"] == ["undistorted"]
    assert summary["views"][1]["problem"] == "it was dropped on request"
    assert (copy / "mesh.ply").exists() and not (copy / "depth/b.npy").exists()
    for kept in ("images/b.jpg", "depth/a.npy", "masks/c.png", "georeference.json"):
        assert (copy / kept).read_bytes() == (home / "second" / kept).read_bytes()
    model = pytest.importorskip("pycolmap").Reconstruction(copy / "sparse/0")
    assert model.num_reg_images() == 4 and model.compute_mean_reprojection_error() < 1


def test_a_distance_scales_the_cameras_and_the_depth_once(copy):
    (copy / "georeference.json").unlink()
    result = planish.load_reconstruction(copy)
    result.level(("a", "e", 1.6))
    for _ in range(2):
        result.save(copy)
    a, *_, e, _ = planish.load_reconstruction(copy).views
    assert np.linalg.norm(a.camera.centre - e.camera.centre) == pytest.approx(1.6)
    assert np.median(a.depth / walk(5)[0].depth) == pytest.approx(1, rel=0.03)
    assert Dataset.read(copy).metric


def test_a_turntable_is_posed_from_what_its_masks_leave(tmp_path):
    need_dinov2()
    (tmp_path / "masks").mkdir()
    rgbds, turning = walk(5)[::2], np.zeros((300, 400), bool)
    turning[70:250, 80:320] = True
    for index in range(3):
        Image.fromarray(turning).save(tmp_path / f"masks/{index:03}.png")
    photos = [np.where(turning[..., None], rgbd.image, leaves(9, 400, 300)) for rgbd in rgbds]
    # Two cameras are given, so that the third shows whether it is right in their frame.
    frames = [Frame(rgbds[index].camera, f"{index:03}.png") for index in (0, 1)]
    write_transforms(tmp_path / "transforms.json", frames)
    result = planish.reconstruct(
        photos, masks=tmp_path / "masks", cameras=tmp_path, cameras_only=True
    )
    assert result.views[2].camera.centre == pytest.approx(rgbds[2].camera.centre, abs=0.05)
    x, y = result.sparse.pixels.T
    assert (np.abs(x - 200) < 122).all() and (np.abs(y - 160) < 92).all()


def test_a_folder_of_format_1_opens(home, tmp_path):
    folder = shutil.copytree(home / "first", tmp_path / "old")
    keys = ("image", "width", "height", "K", "k1", "world_to_camera")
    frames = json.loads((folder / "cameras.json").read_text())["frames"]
    frames = [{key: frame[key] for key in keys} for frame in frames]
    frames[0] |= {"depth": "a.npy", "confidence": "a.confidence.npy"}
    np.save(folder / "a.npy", np.full((300, 400), 3, np.float32))
    np.save(folder / "a.confidence.npy", np.ones((300, 400), np.float16))
    (folder / "cameras.json").write_text(
        json.dumps({"format": 1, "metric": False, "frames": frames})
    )
    for name in ("summary.json", "georeference.json"):
        (folder / name).unlink()
    shutil.copy(folder / "images/a.png", folder / "images/stranger.png")
    result = planish.load_reconstruction(folder)
    assert [view.grade for view in result.views] == [*["good"] * 4, "none"]
    assert (result.views[0].depth == 3).all() and result.error < 1


def test_a_stored_folder_brings_in_no_file_from_outside(copy):
    shutil.copy(copy / "depth/a.npy", copy.parent / "private.npy")
    text = (copy / "cameras.json").read_text()
    (copy / "cameras.json").write_text(text.replace("depth/a.npy", "../private.npy"))
    with pytest.raises(planish.ReadError, match="outside"):
        planish.load_reconstruction(copy)
