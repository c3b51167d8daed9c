"""Tracks: each anchor of each view, with the places where other views show it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from planish.core.arrays import Array
from planish.core.threads import in_parallel
from planish.photos.features.keypoints import Keypoints
from planish.photos.features.look import Look
from planish.photos.features.matching import Found, anchors, match
from planish.photos.features.ransac import poselib, ransac

_PARTNERS = 9  # the most alike views that each view is matched with
_EPIPOLAR = 3.0  # pixels
_FEWEST, _LEAST_SHARE = 20, 0.35  # of a pair's matches that one geometry must explain
_PLACE = 16  # pixels
_SPREAD_FLOOR, _SPREAD_GAIN = 0.4, 0.25


@dataclass
class Tracks:
    """Sightings, sorted by track. A track's first is its anchor."""

    track: Array  # [n]
    view: Array  # [n]
    pixels: Array  # [n, 2]
    whitening: Array  # [n, 2, 2] makes an error in pixels one in standard deviations

    @cached_property
    def starts(self) -> Array:
        """Of each track's rows, and then their end."""
        return np.r_[0, np.cumsum(np.bincount(self.track))].astype(np.int64)

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    def thinned(self, most: int) -> "Tracks":
        """With about `most` sightings in each view."""
        due = most / np.bincount(self.view)[self.view]
        kept = np.random.default_rng(0).random(self.count) < np.maximum.reduceat(
            due, self.starts[:-1]
        )
        rows = kept[self.track]
        return Tracks(
            (np.cumsum(kept) - 1)[self.track[rows]],
            self.view[rows],
            self.pixels[rows],
            self.whitening[rows],
        )

    def shared(self, a: int, b: int) -> tuple[Array, Array]:
        """The rows of views `a` and `b` in the tracks that have both."""
        rows = [np.flatnonzero(self.view == view) for view in (a, b)]
        _, left, right = np.intersect1d(self.track[rows[0]], self.track[rows[1]], True, True)
        return rows[0][left], rows[1][right]


@dataclass
class Pair:
    a: int
    b: int
    matches: int


def link(
    looks: Sequence[Look], threads: int, progress: Callable[[int, int], None]
) -> tuple[Tracks, list[Pair]]:
    corners = list(in_parallel(anchors, looks, threads))
    blobs = list(in_parallel(Keypoints.of, (look.image for look in looks), threads))
    starts = [
        Found.join(a, _placed(len(k.pixels), slice(None), k, slice(None)))
        for a, k in zip(corners, blobs, strict=True)
    ]
    first = np.cumsum([0] + [len(found.pixels) for found in starts])
    sightings = [(first[view], view, found) for view, found in enumerate(starts)]

    def verified(views: tuple[int, int]) -> tuple[Pair, Found, Found] | None:
        a, b = views
        in_b, in_a = match(looks[a], looks[b], corners[a].pixels, corners[b].pixels)
        of_a, of_b = blobs[a].matches(blobs[b])
        in_b = Found.join(in_b, _placed(len(blobs[a].pixels), of_a, blobs[b], of_b))
        in_a = Found.join(in_a, _placed(len(blobs[b].pixels), of_b, blobs[a], of_a))
        left = np.vstack([starts[a].pixels[in_b.sure], in_a.pixels[in_a.sure]])
        right = np.vstack([in_b.pixels[in_b.sure], starts[b].pixels[in_a.sure]])
        if len(left) < _FEWEST:
            return None
        limits = ransac(max_epipolar_error=_EPIPOLAR)
        _, result = poselib().estimate_fundamental(left, right, limits)
        fits = np.array(result["inliers"])
        # Matches that crowd together are right or wrong together, so places are counted.
        places = min(len(np.unique(side[fits] // _PLACE @ (1, 1000))) for side in (left, right))
        if places < _FEWEST or fits.mean() < _LEAST_SHARE:
            return None
        in_b.sure[in_b.sure], in_a.sure[in_a.sure] = np.split(fits, [in_b.sure.sum()])
        return Pair(a, b, int(fits.sum())), in_b, in_a

    candidates, pairs = _candidates(looks), []
    for done, result in enumerate(in_parallel(verified, candidates, threads), 1):
        if result:
            pair, in_b, in_a = result
            pairs.append(pair)
            sightings += [(first[pair.a], pair.b, in_b), (first[pair.b], pair.a, in_a)]
        progress(done, len(candidates))
    return _gathered(sightings), pairs


def _placed(count: int, rows: Array | slice, keypoints: Keypoints, matched: Array | slice) -> Found:
    """Of `count` anchors, `rows` are found at the `matched` keypoints."""
    found = Found(np.zeros((count, 2)), np.zeros((count, 2, 2)), np.zeros(count, bool))
    found.pixels[rows], found.sure[rows] = keypoints.pixels[matched], True
    found.spreads[rows] = (0.4 * keypoints.sizes[matched, None, None]) ** 2 * np.eye(2)
    return found


def _candidates(looks: Sequence[Look]) -> list[tuple[int, int]]:
    """Each view with its most alike, with those next to it by name, and along a spanning tree."""
    count = len(looks)
    if count <= 2 * _PARTNERS:
        return [(a, b) for b in range(count) for a in range(b)]
    # Each view is summed up by how well it shows each of a sample of all patches.
    patches = [look.patches.flatten(1) for look in looks]
    words = torch.cat(patches, 1)[:, :: max(sum(p.shape[1] for p in patches) // 2048, 1) | 1]
    shown = torch.stack([(words.T @ own).amax(1) for own in patches])
    summary = functional.normalize(shown - shown.mean(0), dim=1)
    alike = (summary @ summary.T).numpy() - 3 * np.eye(count)
    pairs = {(a, int(b)) for a in range(count) for b in np.argsort(-alike[a])[:_PARTNERS]}
    pairs |= {(a, a + gap) for gap in (1, 4, 9, 16) for a in range(count - gap)}
    joined = np.arange(count) == 0
    while not joined.all():
        a, b = divmod(int(np.where(joined[:, None] & ~joined, alike, -9).argmax()), count)
        pairs.add((a, b))
        joined[b] = True
    return sorted({(min(pair), max(pair)) for pair in pairs})


def _gathered(sightings: list[tuple[int, int, Found]]) -> Tracks:
    columns = [
        (
            first + np.flatnonzero(f.sure),
            np.full(f.sure.sum(), view),
            f.pixels[f.sure],
            f.spreads[f.sure],
        )
        for first, view, f in sightings
    ]
    track, view, pixels, spreads = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(track, kind="stable")
    order = order[np.bincount(track)[track[order]] > 1]
    covariances = _SPREAD_FLOOR * np.eye(2) + _SPREAD_GAIN * spreads[order]
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    return Tracks(
        np.unique(track[order], return_inverse=True)[1], view[order], pixels[order], whitening
    )
