"""The order in which photos were taken, as far as their EXIF times and their names tell."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from planish.photos.input.photo import Photo

_PAUSE = 60  # seconds, and
_PAUSE_IN_INTERVALS = 10  # median intervals, after which the photographer may be anywhere


def consecutive_pairs(photos: Sequence[Photo]) -> set[tuple[int, int]]:
    """The places (a, b), with a < b, of photos that were taken one right after the other.

    The photos of one camera in one folder go by their times if all have one, and else as given.
    """
    groups: dict[object, list[int]] = {}
    for index, photo in enumerate(photos):
        groups.setdefault((photo.file and photo.file.parent, photo.lens[:2]), []).append(index)
    times = np.array([photo.time for photo in photos])
    if np.isnan(times).all():
        return set(pairwise(range(len(photos))))
    order = [
        index
        for group in groups.values()
        for index in (group if np.isnan(times[group]).any() else sorted(group, key=times.item))
    ]
    intervals = np.abs(np.diff(times[order]))
    usual = np.median(known) if len(known := intervals[np.isfinite(intervals)]) else 0
    paused = intervals > max(_PAUSE, _PAUSE_IN_INTERVALS * usual)
    steps = zip(pairwise(order), paused, strict=True)
    return {(min(step), max(step)) for step, is_pause in steps if not is_pause}
