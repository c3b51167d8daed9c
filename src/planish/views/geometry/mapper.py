"""Cameras from tracks. Models grow from several starts, and the best is kept."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from planish.arrays import Array
from planish.threads import Team
from planish.views.geometry.bundle import adjust
from planish.views.geometry.growth import UNKNOWN, grow, relative_pose, settle
from planish.views.geometry.rig import Lenses, Rig
from planish.views.geometry.tracks import Pair, Tracks
from planish.views.geometry.triangulation import triangulate

_STARTS = 5
_RACE = 12  # views of a large set, after which only the best start goes on
_RACING = 1000  # sightings in each view while starts are compared
_FOCALS = (0.6, 1.0, 2.0, 4.5)  # tried for an unknown lens, over the expected one
_LONG = 1.3  # longer sides of focal length, from which depth can be mistaken for its mirror image
_WIDE = np.radians(8)  # the parallax from which a pair is as good a start as any
# More freedom always fits a little better. These gains in score show that it is needed.
_DISTORTED, _ZOOMED = 1.01, 1.05


def solve(tracks: Tracks, pairs: Sequence[Pair], lenses: Lenses, team: Team) -> Rig | None:
    count, group = len(lenses.cameras), _largest_group(pairs, len(lenses.cameras))
    strong = sorted((p for p in pairs if group[p.a]), key=lambda pair: -pair.matches)
    strong = strong[: len(strong) // 2 + 2 : len(strong) // 40 + 1]
    few = tracks.thinned(_RACING)
    blank = Rig.blank(lenses, few)

    def race(entry: tuple[Pair, Rig]) -> tuple[float, Rig]:
        pair, rig = entry[0], entry[1].copy()
        rig.poses[pair.b] = relative_pose(rig, few, pair.a, pair.b)[0]
        rig.posed[[pair.a, pair.b]] = True
        grow(rig, few, pairs, _RACE if count > 2 * _RACE else count)
        results, camera = [(settle(rig, few, 15, 1, effort=2), rig)], rig.cameras()[pair.a]
        if rig.fits.any() and camera.focal > _LONG * max(camera.size):
            twin = _mirrored(rig, few)
            results.append((settle(twin, few, 15, 1, effort=2), twin))
        score, rig = max(results, key=itemgetter(0))
        return score / (1 if rig.lenses is lenses else _ZOOMED), rig

    # Pairs say little about the focal length, and adjustment does not undo a bad one.
    first, *others = _starts(blank, few, strong, team)
    unknown = lenses.doubt * (1, 0) > UNKNOWN
    factors = _FOCALS if unknown.any() else [1]
    guesses = ((first, replace(blank, changes=np.log(factor) * unknown)) for factor in factors)
    results = team.share(race, guesses)
    start = replace(blank, changes=max(results, key=itemgetter(0))[1].changes)
    entries = [(first, _zoomed(start))] * bool(unknown.any()) + [(pair, start) for pair in others]
    score, best = max([*results, *team.share(race, entries)], key=itemgetter(0))
    if not score:
        return None

    rig = replace(
        Rig.blank(best.lenses, tracks), changes=best.changes, poses=best.poses, posed=best.posed
    )
    grow(rig, tracks, pairs, count)
    score, bent = settle(rig, tracks, 25, 1, effort=3), rig.copy()
    return bent if settle(bent, tracks, 15, 2, effort=3) > _DISTORTED * score else rig


def polish(rig: Rig, tracks: Tracks) -> None:
    """Adjust all points and cameras, with as much freedom as `solve` has granted."""
    adjust(rig, tracks, 15, free=2 if rig.changes[:, 1].any() else 1)
    triangulate(rig, tracks)


def _mirrored(rig: Rig, tracks: Tracks) -> Rig:
    """With near and far swapped. Through a long lens, both look almost the same."""
    twin, flip = rig.copy(), np.diag([1, 1, -1])
    middle = np.median(rig.points[tracks.track[rig.fits]], axis=0)
    turns = rig.poses[:, :3, :3]
    twin.poses[:, :3, :3] = flip @ turns @ flip
    twin.poses[:, :3, 3] += turns @ middle - flip @ turns @ middle
    twin.points = rig.points @ flip
    return twin


def _zoomed(rig: Rig) -> Rig:
    """With a lens for each view, as for photos from several cameras that do not say so."""
    twin, lenses = rig.copy(), rig.lenses
    twin.changes = rig.changes[lenses.of_view]
    twin.lenses = Lenses(lenses.cameras, np.arange(len(rig.posed)), lenses.doubt[lenses.of_view])
    return twin


def _largest_group(pairs: Sequence[Pair], count: int) -> Array:
    labels = np.arange(count)
    for pair in pairs:
        labels[labels == labels[pair.b]] = labels[pair.a]
    return labels == np.bincount(labels).argmax()


def _starts(rig: Rig, tracks: Tracks, pairs: Sequence[Pair], team: Team) -> list[Pair]:
    """Pairs with many matches and a wide baseline. Those that share no view fail least alike."""

    def merit(pair: Pair) -> float:
        return float(np.minimum(relative_pose(rig, tracks, pair.a, pair.b)[2] / _WIDE, 1).sum())

    merits, chosen = np.array(team.share(merit, pairs)), list[Pair]()
    ranked = [pairs[i] for i in np.argsort(-merits, kind="stable") if merits[i] >= merits.max() / 5]
    for shared in (0, 1):
        for pair in ranked:
            used = {view for other in chosen for view in (other.a, other.b)}
            if len(used & {pair.a, pair.b}) == shared:
                chosen.append(pair)
    return chosen[:_STARTS]
