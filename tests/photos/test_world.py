"""Scale and up: from GPS, and from how the camera was held."""

import cv2
import numpy as np
import pyproj
import pytest
from PIL import ExifTags, Image

from planish.photos.camera import Camera, intrinsics
from planish.photos.input.gps import Position, position_of
from planish.photos.input.photo import Photo
from planish.photos.similarity import Similarity
from planish.photos.simulation.scenes import orbit_pose
from planish.photos.world import from_gps, levelling

ORIGIN, CRS = np.array([334_000, 6_252_000, 40]), "EPSG:32756"  # in Sydney
ANY_FRAME = Similarity(0.03, cv2.Rodrigues(np.array([0.5, 2, -1]))[0], np.array([1.0, 2, 3]))
RING = [(30 * np.cos(a), 30 * np.sin(a), 2 + np.sin(3 * a)) for a in np.linspace(0, 6, 16)]
LINE = [(6 * step, 3 * step, 2) for step in range(16)]


def held_at(places, pitch):
    """Cameras with z up in the world, and the same in the solver's frame."""
    headings = np.linspace(0, 2 if pitch < 1 else 0, len(places))
    poses = (orbit_pose(np.array(at), h, pitch, 0) for at, h in zip(places, headings, strict=True))
    true = [Camera(400, 300, intrinsics(400, 400, 300), pose) for pose in poses]
    return true, dict(enumerate(map(ANY_FRAME.camera, true)))


def fixes(places, noise, heights=True):
    east, north, up = (ORIGIN + places + np.random.default_rng(0).normal(0, noise, (16, 3))).T
    degrees = pyproj.Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform(east, north)
    return dict(enumerate(map(Position, *degrees, up if heights else up * np.nan, strict=True)))


@pytest.mark.parametrize(
    ("places", "pitch", "heights"),
    [(RING, 0.3, True), (RING, 0.3, False), (LINE, 0.3, True), (RING, np.pi / 2, True)],
    ids=["a ring", "no altitudes", "a straight path", "a drone that looks down"],
)
def test_gps_gives_a_level_frame_in_metres_despite_a_stray_fix(places, pitch, heights):
    true, cameras = held_at(places, pitch)
    positions = fixes(places, 0.7, heights)
    positions[5] = positions[5]._replace(latitude=positions[5].latitude + 0.01)
    change, world = from_gps(cameras, positions)
    assert world.metric and world.georeference.crs == CRS and "15 photos" in world.description
    matrix = world.georeference.world_to_crs
    for view, camera in cameras.items():
        moved = change.camera(camera)
        error = matrix[:3] @ [*moved.centre, 1] - ORIGIN - true[view].centre
        assert np.abs(error[: 3 if heights else 2]).max() < 1 and abs(moved.centre).max() < 50
        assert moved.rotation @ matrix[:3, :3].T == pytest.approx(true[view].rotation, abs=0.04)


def test_positions_within_their_own_error_set_no_scale():
    places = np.divide(RING, 10)
    assert "too little" in from_gps(held_at(places, 0.3)[1], fixes(places, 2))


def test_levelling_finds_down_although_all_cameras_look_at_the_ground():
    true, cameras = held_at(RING, 0.7)
    change = levelling(list(cameras.values()))
    downs = [change.camera(camera).rotation[:, 1] for camera in cameras.values()]
    assert np.array(downs) == pytest.approx(np.array([-c.rotation[:, 2] for c in true]), abs=0.02)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (-70.5, -33.26, -12)),
        ({"GPSStatus": "V"}, None),
        ({"GPSLatitudeRef": "?"}, None),
        ({"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)}, None),
    ],
)
def test_the_position_in_exif(tmp_path, changes, expected):
    tags = {"GPSLatitude": (33, 15, 36), "GPSLatitudeRef": "S", "GPSLongitude": (70, 30, 0)}
    tags |= {"GPSLongitudeRef": "W", "GPSAltitude": 12, "GPSAltitudeRef": 1} | changes
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[name]: value for name, value in tags.items()}
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg", exif=exif)
    found = position_of(Photo.of_file(tmp_path / "a.jpg"))
    assert found == (expected and pytest.approx(expected))
