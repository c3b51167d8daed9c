"""Photos and videos as people bring them."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import planish
from planish.views.photos.gathering import Album
from planish.views.photos.lenses import checked_intrinsics, expected_lenses
from planish.views.photos.photo import Photo

from staged import leaves

UPRIGHT = np.zeros((96, 128, 3), np.uint8)
UPRIGHT[:48, :64], UPRIGHT[:48, 64:], UPRIGHT[48:, :64] = 255 * np.eye(3, dtype=np.uint8)

# What is stored, for each EXIF orientation.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.transpose(1, 0, 2),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(UPRIGHT, -1),
}


def assert_upright(photo):
    assert photo.size == (128, 96)
    assert np.abs(photo.pixels()[0] - UPRIGHT.astype(int)).mean() < 5
    assert np.abs(photo.pixels((64, 48))[0] - UPRIGHT[::2, ::2].astype(int)).mean() < 7


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.Tiff", "a.webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_loads_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / name, exif=exif)
    assert_upright(Album.of(tmp_path).photos[0])


def test_heic_is_turned_once():
    assert_upright(Photo.of_file(Path(__file__).parent / "data/turned.heic"))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_grey_deep_and_transparent_photos(tmp_path, suffix):
    image = leaves(0, 96, 64)
    opacity = np.tile(np.arange(96, dtype=np.uint8) // 48 * 255, (64, 1))
    cv2.imwrite(tmp_path / f"deep{suffix}", image[..., ::-1].astype(np.uint16) * 257)
    cv2.imwrite(tmp_path / f"deep-grey{suffix}", image[..., 0].astype(np.uint16) * 257)
    Image.fromarray(image[..., 0]).save(tmp_path / f"grey{suffix}")
    Image.fromarray(np.dstack([image, opacity])).save(tmp_path / f"cut{suffix}")
    found = {photo.name: photo.pixels() for photo in Album.of(tmp_path).photos}
    assert (found["deep"][0] == image).all() and found["deep"][1] is None
    assert (found["grey"][0] == image[..., :1]).all() and (
        found["deep-grey"][0] == image[..., :1]
    ).all()
    assert (found["cut"][0] == image).all() and (found["cut"][1] == opacity).all()


def test_each_skipped_file_has_its_reason(tmp_path):
    for name in ("10.jpg", "9.jpg", "._9.jpg"):
        Image.fromarray(UPRIGHT).save(tmp_path / name)
    Image.fromarray(UPRIGHT[:20]).save(tmp_path / "icon.png")
    for name in ("notes.txt", "empty.jpg", "live.MOV"):
        (tmp_path / name).touch()
    (tmp_path / "more").mkdir()
    album = Album.of(tmp_path)
    assert [photo.name for photo in album.photos] == ["9", "10"]
    reasons = {Path(sentence.split(" is ")[0]).name: sentence for sentence in album.skipped}
    expected = {"._9.jpg": "hidden", "icon.png": "128 x 20", "live.MOV": "video", "more": "folder"}
    expected |= dict.fromkeys(["notes.txt", "empty.jpg"], "not a JPEG")
    assert reasons.keys() == expected.keys() and all(expected[n] in reasons[n] for n in reasons)


@given(st.lists(st.sampled_from(["a.jpg", "A.jpg", "a.png", "a_jpg.png", "a_jpg_2.png", "b.png"])))
def test_names_stay_apart_on_any_disk(files):
    album = Album([Photo(Path(file).stem, file, Path(file), (64, 64)) for file in files])
    album._name_apart()
    assert len({photo.name.lower() for photo in album.photos}) == len(files)
    assert all(photo.name.startswith(Path(photo.source).stem) for photo in album.photos)
    assert files.count("b.png") != 1 or album.photos[files.index("b.png")].name == "b"


def test_exif_gives_the_focal_length_and_tells_cameras_apart(tmp_path):
    for name, millimetres, turn in (("a", 26, 0), ("b", 26, 1), ("c", 52, 0)):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[41989] = millimetres
        Image.fromarray(np.rot90(UPRIGHT, turn)).save(tmp_path / f"{name}.jpg", exif=exif)
    photos = Album.of(tmp_path).photos
    lenses = expected_lenses(photos, [photo.size for photo in photos], [])
    assert lenses.of_view.tolist() == [0, 0, 1]
    assert [camera.focal for camera in lenses.cameras] == pytest.approx(
        [96.1, 96.1, 192.3], abs=0.1
    )
    with pytest.raises(planish.InputError, match="differ in size"):
        checked_intrinsics([100, 100, 64, 48], photos)
    for wrong in ([1, 2], -5, "wide", 4.2):
        with pytest.raises(planish.InputError, match="pixels"):
            checked_intrinsics(wrong, photos)


def test_a_video_gives_sharp_frames_spread_over_its_motion(tmp_path):
    writer = cv2.VideoWriter(tmp_path / "pan.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (160, 120))
    for index in range(100):  # it waits for 40 frames, and two frames in three are shaken
        frame = leaves(1)[:120, 4 * max(index - 40, 0) :][:, :160].copy()
        writer.write(cv2.blur(frame, (7, 1)) if index % 3 else frame)
    writer.release()
    photos = Album.of(tmp_path, frames=6).photos
    indices = np.array([int(photo.name[-6:]) for photo in photos])
    assert len(indices) == 6 and not (indices % 3).any() and (indices > 40).sum() >= 4
    assert f"frame {indices[-1]} at {indices[-1] / 30:.2f} s" in photos[-1].source
    assert photos[0].pixels()[0].shape == (120, 160, 3)


def test_a_broken_video_is_skipped_in_silence(tmp_path, capfd):
    (tmp_path / "a.mp4").write_bytes(b"\0" * 500)
    assert "not a video" in Album.of(tmp_path / "a.mp4").skipped[0]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("array", [np.zeros((64, 64, 2), "u1"), np.full((64, 64, 3), 255.0)])
def test_an_array_that_is_no_photo_is_refused(array):
    with pytest.raises(planish.InputError, match="A photo is"):
        Album.of([array])
