"""Keyframe selection: the sharpest frame in each stretch of equal optical flow."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.core.files import reading
from planish.photos.input.container import Container
from planish.photos.input.photo import Photo, resized

SUFFIXES = (
    *(".3g2", ".3gp", ".avi", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg"),
    *(".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
)
_MIN_FRAMES, _MAX_FRAMES = 12, 100  # frames, unless a number is asked for
_KEYFRAME_MOTION = 0.1  # of the picture's longer side, by which it moves between frames
_ANALYSIS_SIDE = 320
_COMB_RATIO = 1.1  # the difference between adjacent rows, over that between rows of one field
_COMB_STEP = 8  # columns between those that are tested for it
_MAX_PIXEL_ASPECT = 4  # the longer side of a pixel over its shorter
_RETRIES = 100  # after a frame that cannot be decoded, to tell damage from the end

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print its complaints


def frames_of(path: Path, count: int | None = None) -> list[Photo]:
    """`count` keyframes, or a number that suits the video's motion."""
    video, sharpness, motion, before = _Video(path, Container.of(path)), [], [], None
    for capture in video.frames():
        frame = video.picture(capture)
        width, height = (
            max(round(side * _ANALYSIS_SIDE / max(frame.shape)), 1) for side in frame.shape[1::-1]
        )
        grey = resized(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (width, height))
        sharpness.append(_sharpness(grey))
        motion.append(0.0 if before is None else _motion(before, grey))
        before = grey
    if not motion:
        cause = ": it is cut short" if video.container.truncated else ""
        raise ReadError(f"{path} is not a video that can be read{cause}")
    remarks = []
    if video.container.truncated or video.damaged:
        remarks.append(
            f"the video is cut short or damaged, and only {len(motion)} frames were read"
        )
        if len(motion) > 1:  # the last may be decoded only in part
            del sharpness[-1], motion[-1]
    chosen = _keyframes(np.array(sharpness), np.array(motion), count)

    photos = []
    for index, capture in enumerate(video.frames()):
        if index in chosen:
            seconds, frame = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, video.picture(capture)
            name, source = f"{path.stem}_{index:06}", f"{path}, frame {index} at {seconds:.2f} s"
            content, (height, width) = cv2.imencode(".png", frame)[1].tobytes(), frame.shape[:2]
            size, lens = (width, height), (str(path),)
            photos.append(Photo(name, source, content, size, lens, file=path, remarks=remarks))
    return photos


def _keyframes(sharpness: Array, motion: Array, count: int | None) -> set[int]:
    """The chosen frames' numbers, from each frame's sharpness and its motion since the last."""
    travelled = np.cumsum(motion + 1e-5)  # so that a still video is cut evenly
    count = count or int(np.clip(travelled[-1] / _KEYFRAME_MOTION, _MIN_FRAMES, _MAX_FRAMES))
    if count >= len(motion):
        return set(range(len(motion)))
    stretch, fraction = np.divmod(travelled / travelled[-1] * (count - 1e-9), 1)
    # The middle of a stretch is favoured, so that two keyframes do not lie side by side.
    score = sharpness * (1 - 1.5 * (fraction - 0.5) ** 2)
    return {int(np.where(stretch == each, score, -1).argmax()) for each in np.unique(stretch)}


@dataclass
class _Video:
    path: Path
    container: Container
    damaged: bool = False  # known once `frames` has ended

    def frames(self) -> Iterator[cv2.VideoCapture]:
        """The capture, standing at each frame in turn, up to the end or the first damage."""
        # OpenCV is given the open file, because a name that is not UTF-8 crashes it.
        with reading(self.path), self.path.open("rb") as file:
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
            capture = cv2.VideoCapture()
            try:
                capture.open(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
                capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
                while capture.grab():
                    yield capture
                self.damaged = any(capture.grab() for _ in range(_RETRIES))
            except (cv2.error, SystemError) as error:
                raise ReadError(f"{self.path} is not a video that can be read") from error
            finally:
                capture.release()
                cv2.utils.logging.setLogLevel(level)

    def picture(self, capture: cv2.VideoCapture) -> Array:
        """The current frame as a player shows it, in BGR."""
        decoded, frame = capture.retrieve()
        if not decoded:
            raise ReadError(f"{self.path} has frames that cannot be decoded")
        if self.container.interlaced or _is_combed(frame):
            frame = _top_field(frame)
        wide, high = (capture.get(side) for side in (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN))
        if wide > 0 and high > 0:
            if not 1 / _MAX_PIXEL_ASPECT <= wide / high <= _MAX_PIXEL_ASPECT:
                raise ReadError(
                    f"{self.path} states pixels of {wide:g}:{high:g}, which is not real"
                )
            frame = _with_square_pixels(frame, wide / high)
        quarter_turns = round(capture.get(cv2.CAP_PROP_ORIENTATION_META) / 90)  # clockwise
        frame = np.rot90(frame[::-1] if self.container.mirrored else frame, -quarter_turns)
        return np.ascontiguousarray(frame)


def _is_combed(frame: Array) -> bool:
    """Whether the rows alternate between two moments. A converted file often does not say so."""
    rows = frame[:, ::_COMB_STEP, 1].astype(np.int16)
    adjacent, same_field = (np.abs(rows[2:] - other).sum() for other in (rows[1:-1], rows[:-2]))
    return bool(adjacent > _COMB_RATIO * same_field)


def _top_field(frame: Array) -> Array:
    """The even rows, with each odd one interpolated between them."""
    even = frame[::2]
    below = np.concatenate([even[1:], even[-1:]])
    progressive = frame.copy()
    progressive[1::2] = cv2.addWeighted(even, 0.5, below, 0.5, 0)[: len(frame) // 2]
    return progressive


def _with_square_pixels(frame: Array, aspect: float) -> Array:
    """From pixels `aspect` times as wide as high. Neither side shrinks, so no detail is lost."""
    height, width = frame.shape[:2]
    return resized(frame, (round(width * max(aspect, 1)), round(height / min(aspect, 1))))


def _sharpness(grey: Array) -> float:
    """The structure tensor's smaller eigenvalue: the gradient's energy along any streak."""
    gradient = np.reshape(cv2.spatialGradient(grey), (2, -1)).astype(np.float32)
    return float(np.linalg.eigvalsh(gradient @ gradient.T)[0])


def _motion(before: Array, after: Array) -> float:
    """The median Lucas-Kanade flow of corners between two grey frames, in longer sides."""
    corners = cv2.goodFeaturesToTrack(before, maxCorners=60, qualityLevel=0.01, minDistance=12)
    if corners is None:
        return 0
    moved = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15))[0]
    return min(
        float(np.median(np.linalg.norm(moved - corners, axis=-1))) / _ANALYSIS_SIDE,
        _KEYFRAME_MOTION,
    )
