"""Cameras that can be trusted, or the reason why there are none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.errors import ReconstructionError
from planish.core.threads import ThreadPool
from planish.photos.camera import Camera, best_turn, rigid
from planish.photos.features.tracks import Pair, Tracks
from planish.photos.sfm.bundle import adjust
from planish.photos.sfm.mapper import polish, solve
from planish.photos.sfm.refinement import aligned
from planish.photos.sfm.rig import Lenses, Rig
from planish.photos.sfm.sparse import Sparse

_FEWEST = 15  # points that a posed view must show
_PLENTY = 300
_STILL = 0.5  # pixels of movement, below which two photos are the same
_TURNING = 1.35  # how much worse than a moving camera one that only turns may fit


@dataclass
class Posed:
    """The first camera is the world's frame, and the median depth is 1."""

    cameras: dict[int, Camera]
    sparse: Sparse
    unposed: dict[int, str]  # why
    scale: float  # by which the lengths that were found are multiplied
    explained: float = 1  # the share of the posed views' sightings that fit
    exif_overruled: bool = False

    @classmethod
    def normalised(
        cls, cameras: dict[int, Camera], sparse: Sparse, unposed: dict[int, str]
    ) -> "Posed":
        depths = np.concatenate([c.project(sparse.seen_by(view))[1] for view, c in cameras.items()])
        first, scale = next(iter(cameras.values())), 1 / np.median(depths)
        points = scale * (sparse.points @ first.rotation.T + first.translation)
        moved = {}
        for view, camera in cameras.items():
            pose = camera.world_to_camera @ np.linalg.inv(first.world_to_camera)
            moved[view] = replace(camera, world_to_camera=rigid(pose[:3, :3], scale * pose[:3, 3]))
        return cls(moved, replace(sparse, points=points), unposed, float(scale))


def pose(
    tracks: Tracks,
    pairs: Sequence[Pair],
    lenses: Lenses,
    pool: ThreadPool,
    pictures: Iterable[Mapping[int, Array]] = (),
    without_exif: Lenses | None = None,
) -> Posed:
    """`pictures` are grey images of some views, coarse ones first, to align the sightings on."""
    count = len(lenses.cameras)
    if count < 2:
        raise ReconstructionError(
            "one photo gives no cameras or depth. Add views from other places"
        )
    if not pairs:
        raise ReconstructionError(
            "no two photos could be matched. They show different things, overlap too little, "
            "or are too blurred"
        )
    first = tracks.starts[tracks.track]
    moved = lengths(tracks.pixels - tracks.pixels[first])[first != np.arange(len(first))]
    if np.quantile(moved, 0.9) < _STILL:
        raise ReconstructionError(
            "the photos that match are copies of one view. Add views from other places"
        )
    rig, lenses = solve(tracks, pairs, lenses, pool, without_exif)
    if turning_misfit(tracks, pairs, lenses, rig) < _TURNING:
        raise ReconstructionError(
            "the camera only turns, so the photos hold no depth. Move sideways between photos"
        )
    sparse = (
        _sharpened(rig, tracks, pictures, pool) if rig else Rig.blank(lenses, tracks).sparse(tracks)
    )
    sparse = sparse.only((np.bincount(sparse.view, minlength=count) >= _FEWEST)[sparse.view])
    if not rig or not len(sparse.points):
        raise ReconstructionError(
            "the photos match, but no placing of cameras explains the matches"
        )
    cameras = {view: c for view, c in enumerate(rig.cameras()) if view in sparse.view}
    matched = {view for pair in pairs for view in (pair.a, pair.b)}
    unposed = {
        view: "its matches do not tie it to the posed views"
        if view in matched
        else "it matches no other photo: it shows something else, or is too blurred"
        for view in range(count)
        if view not in cameras
    }
    explained = float(rig.fits[rig.posed[tracks.view]].mean())
    posed = Posed.normalised(cameras, sparse, unposed)
    return replace(posed, explained=explained, exif_overruled=lenses is without_exif)


def _sharpened(
    rig: Rig, tracks: Tracks, pictures: Iterable[Mapping[int, Array]], pool: ThreadPool
) -> Sparse:
    """Improve `rig` on aligned sightings."""
    kept = np.ones(len(tracks.view), bool)
    for greys in pictures:
        cameras = dict(enumerate(rig.cameras()))
        tracks, done = aligned(tracks, rig.fits, rig.points, cameras, greys, pool)
        polish(rig, tracks)
        # In a large photo the others are pixels off, so they go, unless some view needs them.
        if any(grey.shape[1] > cameras[view].width for view, grey in greys.items()):
            short = np.bincount(tracks.view, done & rig.fits, len(cameras)) < _PLENTY
            kept = (
                done | (np.bincount(tracks.track, short[tracks.view] & rig.fits) > 0)[tracks.track]
            )
    return replace(rig, fits=rig.fits & kept).sparse(tracks)


def turning_misfit(tracks: Tracks, pairs: Sequence[Pair], lenses: Lenses, rig: Rig | None) -> float:
    """The errors of a camera that stays in one place, over those of `rig`."""
    turning = Rig.blank(lenses, tracks)
    pairs = [p for p in pairs if not rig or rig.posed[p.a] & rig.posed[p.b]] or pairs
    pairs = sorted(pairs, key=lambda pair: -pair.matches)
    turning.posed[pairs[0].a] = True
    while pair := next((p for p in pairs if turning.posed[p.a] != turning.posed[p.b]), None):
        old, new = (pair.a, pair.b) if turning.posed[pair.a] else (pair.b, pair.a)
        rows = tracks.shared(old, new)
        a, b = (
            _units(lenses.cameras[v].rays(tracks.pixels[r]))
            for v, r in zip((old, new), rows, strict=True)
        )
        turn = best_turn(a, b)
        turning.poses[new], turning.posed[new] = rigid(turn, np.zeros(3)) @ turning.poses[old], True
    turning.fits = turning.posed[tracks.view] & (rig.fits if rig else True)
    taken = np.zeros(tracks.count, bool)
    taken[np.unique(tracks.track[turning.fits])[:: len(tracks.view) // 6000 + 1]] = True
    turning.fits &= taken[tracks.track]
    for view, camera in enumerate(turning.cameras()):
        own = turning.fits & (tracks.view == view)
        turning.points[tracks.track[own]] = (
            _units(camera.rays(tracks.pixels[own])) @ camera.rotation
        )
    adjust(turning, tracks, 25, shifts=False)

    def misfit(state: Rig) -> float:
        sparse = replace(state, fits=turning.fits).sparse(tracks)
        errors = sparse.errors(dict(enumerate(state.cameras())))
        return float(np.quantile(errors, 0.8)) + 0.1 if len(errors) else np.inf

    return misfit(turning) / (misfit(rig) if rig else 1)


def _units(rays: Array) -> Array:
    return rays / lengths(rays)[:, None]
