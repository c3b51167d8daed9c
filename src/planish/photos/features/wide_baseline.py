"""Matching again, across baselines that are too wide for the usual descriptors.

SIFT on simulated tilts proposes matches, each with an affine warp. Those whose neighbours follow
the same warp (as in AdaLAM, Cavalli et al., 2020) give the pair's epipolar geometry. From them the
match then spreads by patch alignment to the keypoints that have tracks already (after Ferrari,
Tuytelaars and Van Gool, 2004), so that the pair is tied to the 3D points of both its views.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from planish.core.arrays import Array, lengths
from planish.core.threads import in_parallel
from planish.photos.features.patches import align_patches
from planish.photos.features.sift import SiftFeatures
from planish.photos.features.tracks import ImagePair, Tracks, match_whitening
from planish.photos.features.verification import epipolar_errors, fundamental_matrix, occupied_bins
from planish.photos.features.view_features import CELL, PlainView

_RATIO = 0.93  # Lowe's, which may be lax since the neighbours decide
_REACH, _MIN_NEIGHBOURS = 60, 2  # pixels, and the matches within them that must agree with one
_MAX_DEVIATION = 0.3  # of a neighbour from where the warp puts it, as a share of its distance
_MAX_WARP_CHANGE = 0.7  # between neighbours' warps, as a share of their norm
_MAX_ERROR, _MAX_EARLIER_ERROR = 1.5, 3.0  # pixels from the epipolar line, for new and old matches
_MIN_BINS = 8
# Logistic regression for a true pair, fitted on validation scenes. The weights are those of a
# constant, the log of the inliers' bins, and the share of inliers.
_WEIGHTS = np.array([-10.5, 2.5, 7.0])
_OVERRULING = 1.5  # the confidence from which a new geometry replaces any other
_SAME_GEOMETRY = 0.5  # the share of a pair's earlier inliers that fit its new epipolar geometry

_STEP, _ROUNDS = 24, 6  # pixels by which a match spreads at a time, and how often
_MAX_SHIFT, _MIN_NCC = 3.0, 0.8  # of an aligned patch, in pixels; and its correlation
_MAX_VARIANCE = 1.0  # square pixels, beyond which a patch slides along an edge


class _Matches(NamedTuple):
    in_a: Array  # [n, 2]
    in_b: Array  # [n, 2]
    warps: Array  # [n, 2, 2] d(pixel in b) / d(pixel in a)

    def only(self, rows: Array) -> _Matches:
        return _Matches(*(own[rows] for own in self))

    def reversed(self) -> _Matches:
        return _Matches(self.in_b, self.in_a, np.linalg.inv(self.warps))


class _Geometry(NamedTuple):
    pair: ImagePair
    matrix: Array  # [3, 3] fundamental
    rows: tuple[Array, Array]  # of its inliers among each view's keypoints
    matches: _Matches


def with_wide_baselines(
    views: Sequence[PlainView],
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    candidates: Sequence[tuple[int, int]],
    threads: int,
    progress: Callable[[int, int], None],
) -> tuple[Tracks, list[ImagePair]]:
    """With the matches of those `candidates` that verify.

    Where they contradict a pair's earlier matches, they replace those if they are sure enough.
    """
    needed = sorted({view for candidate in candidates for view in candidate})
    described = in_parallel(SiftFeatures.of_tilts, (views[view] for view in needed), threads)
    sift, found = dict(zip(needed, described, strict=True)), {}
    verified = in_parallel(lambda ab: _verified(*ab, sift[ab[0]], sift[ab[1]]), candidates, threads)
    for done, (candidate, geometry) in enumerate(zip(candidates, verified, strict=True), 1):
        if geometry:
            found[candidate] = geometry
        progress(done, len(candidates))

    merged, kept = {(pair.a, pair.b): pair for pair in pairs}, np.ones(len(tracks.view), bool)
    index = tracks.pair_index(pairs)
    for number, old in enumerate(pairs):
        if new := found.get((old.a, old.b)):
            rows = np.flatnonzero(index == number)
            fits = _errors(new, tracks, rows) < _MAX_EARLIER_ERROR
            agree = fits[tracks.fits[rows]].mean() > _SAME_GEOMETRY
            if agree or new.pair.confidence > min(old.confidence, _OVERRULING):
                kept[rows] = fits
                confidence = max(new.pair.confidence, old.confidence if agree else -np.inf)
                found[old.a, old.b] = new._replace(pair=replace(new.pair, confidence=confidence))
            else:
                del found[old.a, old.b]
    tracks = _with_inliers(tracks.only(kept), list(found.values()), sift)

    def spread_both_ways(own: _Geometry) -> list[Tracks]:
        a, b = own.pair.a, own.pair.b
        forward = _spread(views, tracks, a, b, own.matches, own.matrix)
        return forward + _spread(views, tracks, b, a, own.matches.reversed(), own.matrix.T)

    spread = in_parallel(spread_both_ways, found.values(), threads)
    tracks = Tracks.gathered([tracks, *(part for parts in spread for part in parts)])
    for pair, rows, _ in tracks.verified_matches([own.pair for own in found.values()]):
        merged[pair.a, pair.b] = replace(pair, matches=len(rows))
    return tracks, list(merged.values())


def _verified(a: int, b: int, sift_a: SiftFeatures, sift_b: SiftFeatures) -> _Geometry | None:
    rows_a, rows_b = sift_a.match(sift_b, _RATIO)
    warps = sift_b.frames[rows_b] @ np.linalg.inv(sift_a.frames[rows_a])
    matches = _Matches(sift_a.pixels[rows_a], sift_b.pixels[rows_b], warps)
    _, rows = np.unique(np.c_[matches.in_a, matches.in_b] // CELL, return_index=True, axis=0)
    rows = rows[_agreeing_neighbours(matches.only(rows)) >= _MIN_NEIGHBOURS]
    if len(rows) < _MIN_BINS:
        return None
    pixels = matches.in_a[rows], matches.in_b[rows]
    matrix = fundamental_matrix(*pixels, _MAX_ERROR)
    fits = epipolar_errors(matrix, *pixels) < _MAX_ERROR
    bins, rows = min(occupied_bins(own[fits]) for own in pixels), rows[fits]
    if bins < _MIN_BINS:
        return None
    pair = ImagePair(a, b, len(rows), float(_WEIGHTS @ (1, np.log(bins), fits.mean())))
    return _Geometry(pair, matrix, (rows_a[rows], rows_b[rows]), matches.only(rows))


def _agreeing_neighbours(matches: _Matches) -> Array:
    """[n] for each match, the number of others nearby that it predicts and that predict it."""
    in_a, in_b, warps = matches
    i, j = KDTree(in_a).query_pairs(_REACH, output_type="ndarray").T
    step_a, step_b = in_a[j] - in_a[i], in_b[j] - in_b[i]
    deviations = [lengths(_warped(warps[own], step_a) - step_b) for own in (i, j)]
    change, mean = (np.linalg.norm(warps[i] + s * warps[j], axis=(1, 2)) for s in (-1, 1))
    agree = (
        (np.maximum(*deviations) < _MAX_DEVIATION * lengths(step_b))
        & (np.minimum(lengths(step_a), lengths(step_b)) > CELL)
        & (change < _MAX_WARP_CHANGE * mean / 2)
    )
    return np.bincount(np.r_[i[agree], j[agree]], minlength=len(in_a))


def _warped(warps: Array, steps: Array) -> Array:
    return np.einsum("nij,nj->ni", warps, steps)


def _errors(geometry: _Geometry, tracks: Tracks, rows: Array) -> Array:
    """The epipolar errors of the pair's matches in those `rows`."""
    in_a, in_b = tracks.ends(geometry.pair, rows)
    return epipolar_errors(geometry.matrix, tracks.pixels[in_a], tracks.pixels[in_b])


def _with_inliers(
    tracks: Tracks, found: Sequence[_Geometry], sift: dict[int, SiftFeatures]
) -> Tracks:
    """With a track for each keypoint of `sift` that is an inlier of a pair."""
    counts = np.cumsum([tracks.count, *(len(own.pixels) for own in sift.values())])
    first, keypoints, matches = dict(zip(sift, counts, strict=False)), [], []

    def observed(track: Array, view: int, rows: Array) -> Tracks:
        whitening = match_whitening(sift[view].covariances[rows])
        return Tracks.in_view(view, track, sift[view].pixels[rows], whitening)

    for geometry in found:
        ends = list(zip((geometry.pair.a, geometry.pair.b), geometry.rows, strict=True))
        for (view, rows), there in (ends, ends[::-1]):
            keypoints.append(observed(first[view] + rows, view, rows))
            matches.append(observed(first[view] + rows, *there))
    return Tracks.gathered([tracks, *keypoints, *matches])


def _spread(
    views: Sequence[PlainView], tracks: Tracks, a: int, b: int, seeds: _Matches, matrix: Array
) -> list[Tracks]:
    """More observations in view b of the tracks whose keypoints are in view a."""
    keypoints = tracks.starts[:-1]
    left = np.setdiff1d(keypoints[tracks.view[keypoints] == a], tracks.keypoint[tracks.view == b])
    parts = []
    for _ in range(_ROUNDS):
        distances, nearest = KDTree(seeds.in_a).query(tracks.pixels[left])
        near = np.flatnonzero(distances < _STEP)
        start, in_a = seeds.only(nearest[near]), tracks.pixels[left[near]]
        expected = start.in_b + _warped(start.warps, in_a - start.in_a)
        own = align_patches(views[a].grey, views[b].grey, in_a, expected, start.warps, _MAX_SHIFT)
        good = (own.ncc > _MIN_NCC) & (np.trace(own.covariances, axis1=1, axis2=2) < _MAX_VARIANCE)
        pixels = own.pixels[good]
        good[good] = (
            views[b].holds(pixels, CELL)
            & views[b].is_usable(pixels)
            & (epipolar_errors(matrix, in_a[good], pixels) < _MAX_ERROR)
        )
        if not good.any():
            break
        seeds = _Matches(in_a, own.pixels, (own.warps + start.warps) / 2).only(good)
        whitening = match_whitening(own.covariances[good])
        parts.append(Tracks.in_view(b, tracks.track[left[near[good]]], seeds.in_b, whitening))
        left = np.delete(left, near[good])
    return parts
