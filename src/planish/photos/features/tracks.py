"""Feature tracks and the scene graph, from the matches of verified image pairs.

Tracks are not chained: each is one keypoint, with its direct matches in other views.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planish.core.arrays import Array

# An observation's covariance is the floor, in square pixels, plus the gain times its match's.
_VARIANCE_FLOOR, _COVARIANCE_GAIN = 0.4, 0.25


@dataclass
class Tracks:
    """Observations, sorted by track. A track's first is the keypoint that was searched for."""

    track: Array  # [n]
    view: Array  # [n]
    pixels: Array  # [n, 2]
    whitening: Array  # [n, 2, 2] see `whitening_of`
    # [n] whether each match fits its pair's own epipolar geometry, if not all do. The others may
    # yet fit the model, as at the rim of a fisheye or beside a look-alike.
    verified: Array | None = None

    @classmethod
    def in_view(
        cls, view: int, track: Array, pixels: Array, whitening: Array, verified: Array | None = None
    ) -> Tracks:
        """Observations in one view, as a part for `gathered`."""
        return cls(track, np.full(len(track), view), pixels, whitening, verified)

    @classmethod
    def gathered(cls, parts: Sequence[Tracks]) -> Tracks:
        """The tracks of two or more observations, from parts in which the keypoints come first.

        Of a track's observations in one view, the first stays.
        """
        track, view, pixels, whitening, verified = map(
            np.concatenate,
            zip(*((p.track, p.view, p.pixels, p.whitening, p.fits) for p in parts), strict=True),
        )
        rows = np.sort(np.unique(track * (view.max(initial=0) + 1) + view, return_index=True)[1])
        rows = rows[np.argsort(track[rows], kind="stable")]
        rows = rows[np.bincount(track[rows])[track[rows]] > 1]
        _, renumbered = np.unique(track[rows], return_inverse=True)
        return cls(renumbered, view[rows], pixels[rows], whitening[rows], verified[rows])

    @property
    def fits(self) -> Array:
        """[n] `verified`, also if all are."""
        return np.ones(len(self.view), bool) if self.verified is None else self.verified

    @cached_property
    def starts(self) -> Array:
        """[tracks + 1] the first row of each track, and then the number of rows."""
        return np.r_[0, np.cumsum(np.bincount(self.track))].astype(np.int64)

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def keypoint(self) -> Array:
        """[n] for each observation, the row of its track's first."""
        return self.starts[self.track]

    def pair_index(self, pairs: Sequence[ImagePair]) -> Array:
        """[n] the place in `pairs` of the pair that each match comes from, or else -1."""
        views = max([int(self.view.max(initial=0)), *(pair.b for pair in pairs)]) + 1
        table = np.full((views, views), -1, np.int32)
        for index, pair in enumerate(pairs):
            table[pair.a, pair.b] = table[pair.b, pair.a] = index
        return table[self.view[self.keypoint], self.view]

    def of_pairs(self, pairs: Sequence[ImagePair]) -> Tracks:
        """With the matches of those pairs alone, verified or not."""
        return self.only(self.pair_index(pairs) >= 0)

    def verified_in(self, pairs: Sequence[ImagePair]) -> Array:
        """[n] whether each observation is a verified match of one of `pairs`."""
        return (self.pair_index(pairs) >= 0) & self.fits

    def verified_matches(
        self, pairs: Sequence[ImagePair]
    ) -> Iterator[tuple[ImagePair, Array, Array]]:
        """Each pair, with the rows of its verified matches in view a and in view b."""
        index = np.where(self.verified_in(pairs), self.pair_index(pairs), -1)
        order = np.argsort(index, kind="stable")
        starts = np.searchsorted(index[order], np.arange(len(pairs) + 1))
        for pair, rows in zip(pairs, np.split(order, starts)[1:-1], strict=True):
            yield pair, *self.ends(pair, rows)

    def ends(self, pair: ImagePair, rows: Array) -> tuple[Array, Array]:
        """The rows in view a and in view b, for those `rows` of the pair's matches."""
        keypoints, in_b = self.keypoint[rows], self.view[rows] == pair.b
        return np.where(in_b, keypoints, rows), np.where(in_b, rows, keypoints)

    def only(self, matches: Array) -> Tracks:
        """The observations of an [n] mask, with the keypoints that they are matches of."""
        is_keypoint = self.keypoint == np.arange(len(self.view))
        matches = matches & ~is_keypoint
        rows = matches | (is_keypoint & self.any_in_track(matches))
        track = np.cumsum(is_keypoint[rows]) - 1
        verified = None if self.verified is None else self.verified[rows]
        return Tracks(track, self.view[rows], self.pixels[rows], self.whitening[rows], verified)

    def any_in_track(self, flags: Array) -> Array:
        """[n] for each observation, whether one of its track's has its [n] flag set."""
        return (np.bincount(self.track, flags, self.count) > 0)[self.track]

    def subsampled(self, per_view: int, per_pair: int = 0) -> Tracks:
        """Random whole tracks, so that each view keeps about `per_view` observations or more.

        Likewise each two views keep `per_pair` matches.
        """
        counts = np.bincount(self.view).clip(1)
        pair = self.view[self.keypoint] * len(counts) + self.view
        rate = np.maximum(per_view / counts[self.view], per_pair / 2 / np.bincount(pair)[pair])
        track_rate = np.maximum.reduceat(rate, self.starts[:-1])
        kept = np.random.default_rng(0).random(self.count) < track_rate
        return self.only(kept[self.track])

    def correspondences(self, a: int, b: int) -> tuple[Array, Array]:
        """The rows of views `a` and `b` in the tracks that have both."""
        rows_a, rows_b = np.flatnonzero(self.view == a), np.flatnonzero(self.view == b)
        _, in_a, in_b = np.intersect1d(
            self.track[rows_a], self.track[rows_b], assume_unique=True, return_indices=True
        )
        return rows_a[in_a], rows_b[in_b]


@dataclass(frozen=True)
class ImagePair:
    """An edge of the scene graph: two views, and their number of inlier matches."""

    a: int
    b: int
    matches: int
    confidence: float = np.inf  # the log odds that they show the same things


def whitening_of(covariances: Array) -> Array:
    """L⁻¹ for [n, 2, 2] covariances L Lᵀ. It turns pixel errors into standard deviations."""
    (xx, xy), (_, yy) = covariances.transpose(1, 2, 0)
    first, second = xx**-0.5, (yy - xy * xy / xx) ** -0.5
    return np.stack([first, 0 * first, -xy / xx * second, second], 1).reshape(-1, 2, 2)


def match_whitening(covariances: Array) -> Array:
    """That of observations, from the [n, 2, 2] covariances of their descriptors' matches."""
    return whitening_of(_VARIANCE_FLOOR * np.eye(2) + _COVARIANCE_GAIN * covariances)
