"""Videos as people bring them."""

import os
import struct
import sys

import cv2
import numpy as np
import pytest

from planish.photos.input.container import Container
from planish.photos.input.photo_set import PhotoSet

from conftest import shared
from staged import leaves


def record(path, frames, codec="MJPG"):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def view(x=0):
    return leaves(1)[:120, x : x + 160]


def failing(name):
    return PhotoSet.of(shared(f"failing/{name}", "views")).photos


def difference(photo, picture):
    assert photo.size == picture.shape[1::-1]
    return np.abs(photo.pixels()[0] - picture.astype(int)).mean()


def test_a_video_gives_sharp_frames_spread_over_its_motion(tmp_path):
    # It waits for 40 frames, and two frames in three are shaken.
    frames = [view(4 * max(index - 40, 0)) for index in range(100)]
    frames = [cv2.blur(f, (7, 1)) if index % 3 else f for index, f in enumerate(frames)]
    record(tmp_path / "pan.avi", frames)
    photos = PhotoSet.of(tmp_path, frames=6).photos
    indices = np.array([int(photo.name[-6:]) for photo in photos])
    assert len(indices) == 6 and not (indices % 3).any() and (indices > 40).sum() >= 4
    assert f"frame {indices[-1]} at {indices[-1] / 30:.2f} s" in photos[-1].source
    assert photos[0].pixels()[0].shape == (120, 160, 3) and not photos[0].remarks


def test_a_broken_video_is_skipped_in_silence(tmp_path, capfd):
    (tmp_path / "a.mp4").write_bytes(b"\0" * 500)
    assert "not a video" in PhotoSet.of(tmp_path / "a.mp4").skipped[0]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turn", [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)])
def test_frames_follow_the_display_matrix(tmp_path, turn, mirrored):
    path, (a, b, c, d) = record(tmp_path / "a.mp4", [view()] * 2, "mp4v"), turn
    a, c = (-a, -c) if mirrored else (a, c)
    content = bytearray(path.read_bytes())
    place = content.rindex(b"tkhd") + 44
    struct.pack_into(">5i", content, place, *(n << 16 for n in (a, b, 0, c, d)))
    path.write_bytes(content)
    # A pixel at (p, q) shows at (a p + c q, b p + d q).
    q, p = np.indices((120, 160))
    x, y = a * p + c * q, b * p + d * q
    shown = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1, 3), np.uint8)
    shown[y - y.min(), x - x.min()] = view()
    assert difference(PhotoSet.of(path).photos[0], shown) < 8


@pytest.mark.parametrize("yaw", [0, 180, -180])
def test_matroska_mirrors_by_half_a_turn_of_yaw(tmp_path, yaw):
    content = struct.pack(">d", yaw)
    for name in ("7673", "7670", "e0", "ae", "1654ae6b", "18538067"):
        content = bytes.fromhex(name) + (0x4000 + len(content)).to_bytes(2) + content
    (tmp_path / "a.mkv").write_bytes(bytes.fromhex("1a45dfa380") + content)
    assert Container.of(tmp_path / "a.mkv").mirrored == bool(yaw)


def test_combed_frames_give_one_field(tmp_path):
    combed = view().copy()
    combed[1::2] = view(12)[1::2]
    photo = PhotoSet.of(record(tmp_path / "a.mkv", [combed] * 2, "FFV1")).photos[0]
    assert (photo.pixels()[0][::2] == view()[::2]).all() and difference(photo, view()) < 6


def test_flagged_fields_wide_pixels_and_a_mirror():
    plain = failing("plain.mp4")[0].pixels()[0]
    assert difference(failing("anamorphic.mp4")[0], plain) < 6
    assert difference(failing("mirror_flag.mp4")[0], plain) < 6
    assert Container.of(shared("failing/interlaced.mts", "views")).interlaced
    rows = failing("interlaced.mts")[0].pixels()[0].astype(int)
    assert rows.std() > 30 and np.abs(rows[1:-1:2] - (rows[:-2:2] + rows[2::2]) / 2).max() <= 0.5


def test_a_video_that_is_cut_short_says_so(tmp_path):
    path = record(tmp_path / "a.avi", [view(x) for x in range(20)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in PhotoSet.of(path).photos[0].remarks[0]
    assert "only 18 frames" in failing("cut_short.mp4")[0].remarks[0]


@pytest.mark.parametrize("name", [b"a.m2ts", b"a.3gp", b"a.unknown", b"%03d.mp4", b"caf\xe9.mp4"])
def test_any_name_will_do(tmp_path, name):
    if not name.isascii() and sys.platform != "linux":
        pytest.skip("names are Unicode here")
    path = record(tmp_path / "a.mp4", [view(), view(9)], "mp4v")
    assert len(PhotoSet.of(path.rename(tmp_path / os.fsdecode(name))).photos) == 2
