"""Sharp, well-spread frames of a video."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from planish.arrays import Array
from planish.errors import ReadError
from planish.views.photos.photo import Photo, resized

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".mpg")
_FEWEST, _MOST = 12, 100  # frames, unless a number is asked for
_STRIDE = 0.1  # of the picture's longer side, by which it moves between frames
_JUDGED_SIDE = 320

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print its complaints


def frames_of(path: Path, count: int | None = None) -> list[Photo]:
    """The video is cut into stretches of equal motion, and the sharpest frame of each is taken."""
    sharpness, motion, before = [], [], None
    for capture in _frames(path):
        frame = capture.retrieve()[1]
        width, height = (
            round(side * _JUDGED_SIDE / max(frame.shape)) for side in frame.shape[1::-1]
        )
        grey = resized(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (width, height))
        sharpness.append(_sharpness(grey))
        motion.append(0.0 if before is None else _motion(before, grey))
        before = grey
    if not motion:
        raise ReadError(f"{path} is not a video that can be read")
    travelled = np.cumsum(np.array(motion) + 1e-5)
    count = count or int(np.clip(travelled[-1] / _STRIDE, _FEWEST, _MOST))
    stretch, place = np.divmod(travelled / travelled[-1] * (count - 1e-9), 1)
    merit = np.array(sharpness) * (1 - 1.5 * (place - 0.5) ** 2)  # not both sides of one cut
    chosen = {int(np.where(stretch == each, merit, -1).argmax()) for each in np.unique(stretch)}
    chosen = set(range(len(motion))) if count >= len(motion) else chosen

    photos = []
    for index, capture in enumerate(_frames(path)):
        if index in chosen:
            seconds, frame = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, capture.retrieve()[1]
            source = f"{path}, frame {index} at {seconds:.2f} s"
            content, size = (
                cv2.imencode(".png", frame)[1].tobytes(),
                (frame.shape[1], frame.shape[0]),
            )
            photos.append(Photo(f"{path.stem}_{index:06}", source, content, size, (str(path),)))
    return photos


def _frames(path: Path) -> Iterator[cv2.VideoCapture]:
    """The capture, standing at each frame in turn."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    cv2.utils.logging.setLogLevel(level)
    try:
        while capture.grab():
            yield capture
    finally:
        capture.release()


def _sharpness(grey: Array) -> float:
    """The gradient's energy in its weakest direction, which is along any streak."""
    gradient = np.reshape(cv2.spatialGradient(grey), (2, -1)).astype(np.float32)
    return float(np.linalg.eigvalsh(gradient @ gradient.T)[0])


def _motion(before: Array, after: Array) -> float:
    corners = cv2.goodFeaturesToTrack(before, 60, 0.01, 12)
    if corners is None:
        return 0
    moved = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15))[0]
    return min(float(np.median(np.linalg.norm(moved - corners, axis=-1))) / _JUDGED_SIDE, _STRIDE)
