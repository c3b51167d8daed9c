"""The point of each track that explains most of its sightings."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.photos.features.tracks import Tracks
from planish.photos.sfm.rig import Rig, in_frame, miss

LIMIT = 3.0  # standard deviations, beyond which a sighting is not explained
_TRIES = 12  # pairs of sightings
_FARTHEST = 300.0  # baselines


def triangulate(
    rig: Rig, tracks: Tracks, which: Array | None = None, limit: float = LIMIT
) -> float:
    """Set `rig.points` and `rig.fits`. Gives the number of sightings explained beyond chance."""
    which = np.arange(tracks.count) if which is None else which
    centres = -np.einsum("vi,vij->vj", rig.poses[:, :3, 3], rig.poses[:, :3, :3])
    seen = (tracks.starts, tracks.view, tracks.pixels, tracks.whitening)
    return _triangulate(
        which, *seen, rig.poses, rig.optics(), centres, rig.posed, limit, rig.points, rig.fits
    )


@inline
def _error(
    poses: Array,
    optics: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    row: int,
    point: Array,
) -> float:
    x, y, z = in_frame(poses, views[row], point[0], point[1], point[2])
    a, b = miss(optics, views[row], x / z, y / z, pixels, whitening, row)
    return a * a + b * b if z > 0 and x * x + y * y < 16 * z * z else np.inf


@kernel
def _triangulate(
    which: Array,
    starts: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    poses: Array,
    optics: Array,
    centres: Array,
    posed: Array,
    limit: float,
    points: Array,
    fits: Array,
) -> float:
    rows, rays, point = np.empty(len(posed), np.int64), np.empty((len(posed), 3)), np.empty(3)
    total = 0.0
    for track in which:
        count, best = 0, 0.0
        for row in range(starts[track], starts[track + 1]):
            view, fits[row] = views[row], False
            if posed[view]:
                u = (pixels[row, 0] - optics[view, 2]) / optics[view, 0]
                v = (pixels[row, 1] - optics[view, 3]) / optics[view, 1]
                stretch = 1.0
                for _ in range(3):
                    stretch = 1 + optics[view, 4] * (u * u + v * v) / stretch**2
                length = np.sqrt(u * u + v * v + stretch**2)
                for i in range(3):
                    along = (
                        u * poses[view, 0, i] + v * poses[view, 1, i] + stretch * poses[view, 2, i]
                    )
                    rays[count, i] = along / length
                rows[count], count = row, count + 1
        if count < 2:
            continue
        # The point so far competes with the midpoints of pairs, from the widest gaps in the list.
        first, gap = -1, count - 1
        for attempt in range(min(count * (count - 1) // 2, _TRIES) + 1):
            for i in range(3):
                point[i] = points[track, i]
            if attempt:
                first, gap = (first + 1, gap) if first + 1 + gap < count else (0, gap - 1)
                a, b = views[rows[first]], views[rows[first + gap]]
                cosine = along_a = along_b = squared = 0.0
                for i in range(3):
                    apart = centres[b, i] - centres[a, i]
                    cosine += rays[first, i] * rays[first + gap, i]
                    along_a += rays[first, i] * apart
                    along_b += rays[first + gap, i] * apart
                    squared += apart * apart
                s = (along_a - cosine * along_b) / (1 - cosine**2 + 1e-12)
                t = (cosine * along_a - along_b) / (1 - cosine**2 + 1e-12)
                if not 0 < min(s, t) < _FARTHEST * np.sqrt(squared):
                    s = t = _FARTHEST * np.sqrt(squared)
                for i in range(3):
                    ends = s * rays[first, i] + t * rays[first + gap, i]
                    point[i] = (centres[a, i] + centres[b, i] + ends) / 2
            score = -1.5
            for row in rows[:count]:
                error = _error(poses, optics, views, pixels, whitening, row, point)
                score += max(1 - np.log1p(error) / np.log1p(limit**2), 0)
            if score + 0.5 > best:
                best = score + 0.5
                for i in range(3):
                    points[track, i] = point[i]
        if best > 0:
            total += best
            for row in rows[:count]:
                fits[row] = (
                    _error(poses, optics, views, pixels, whitening, row, points[track]) < limit**2
                )
    return total
