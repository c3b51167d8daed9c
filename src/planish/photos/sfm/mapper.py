"""Cameras from tracks. Models grow from several starts, and the best is kept."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import ThreadPool
from planish.photos.features.tracks import Pair, Tracks
from planish.photos.sfm.bundle import adjust
from planish.photos.sfm.growth import UNKNOWN, grow, relative_pose, settle
from planish.photos.sfm.rig import Lenses, Rig
from planish.photos.sfm.triangulation import triangulate

_STARTS = 5
_RACE = 12  # views of a large set, after which only the best start goes on
_RACING = 1000  # sightings in each view while starts are compared
_FOCALS = (0.6, 2.0, 4.5)  # also tried for an unknown lens, over the expected one
_LONG = 1.3  # longer sides of focal length, from which depth can be mistaken for its mirror image
_EARLY = (3, 4, 6)  # views at which that is tested
_SAME, _CLEAR = 0.999, 0.9  # of the best score, and of all sightings, that end the search
_TIES = 2  # pairs for each view, below which wrong models score almost as well as the right one
_WIDE = np.radians(8)  # the parallax from which a pair is as good a start as any
# More freedom always fits a little better. These gains in score show that it is needed.
_DISTORTED, _ZOOMED = 1.01, 1.05
# EXIF's focal length gives way to one that differs by this factor, if the score gains that much.
_OTHER_FOCAL, _OVERRULING = 1.2, 1.01

Result = tuple[float, Rig]  # with its score


def solve(
    tracks: Tracks,
    pairs: Sequence[Pair],
    lenses: Lenses,
    pool: ThreadPool,
    without_exif: Lenses | None,
) -> tuple[Rig | None, Lenses]:
    """The model, and the lenses that it started from.

    Adjustment does not undo a wrong focal length, which EXIF often has after resizing or cropping.
    So a model `without_exif` competes, and wins if the photos clearly favour its focal length.
    """
    thinned = tracks.thinned(_RACING)
    score, rig = _best(_raced(thinned, pairs, lenses, pool))
    score, rig = _completed(rig, tracks, pairs) if score else (0, rig)
    if without_exif:
        rival_score, rival = _best(_raced(thinned, pairs, without_exif, pool))
        if rival_score and (not score or _contradicts(rival, lenses)):
            rival_score, rival = _completed(rival, tracks, pairs)
            # If even the model that started from EXIF has left it, a tie is enough.
            needed = 1 / _OVERRULING if _contradicts(rig, lenses) else _OVERRULING
            if rival_score > needed * score and _contradicts(rival, lenses):
                return rival, without_exif
    return rig if score else None, lenses


def _completed(start: Rig, tracks: Tracks, pairs: Sequence[Pair]) -> Result:
    """With all views and all tracks, and with distortion if that helps."""
    blank = Rig.blank(start.lenses, tracks)
    rig = replace(blank, changes=start.changes, poses=start.poses, posed=start.posed)
    grow(rig, tracks, pairs, len(rig.posed))
    score, bent = settle(rig, tracks, 25, 1, effort=3), rig.copy()
    bent_score = settle(bent, tracks, 15, 2, effort=3)
    return (bent_score, bent) if bent_score > _DISTORTED * score else (score, rig)


def _contradicts(rig: Rig, lenses: Lenses) -> bool:
    """Whether some posed view's focal length is far from one that `lenses` claim to know."""
    claimed = rig.posed & (lenses.doubt[lenses.of_view, 0] < UNKNOWN)
    ratios = rig.optics()[:, 0] / [camera.focal for camera in lenses.cameras]
    return bool((np.abs(np.log(ratios[claimed])) > np.log(_OTHER_FOCAL)).any())


def polish(rig: Rig, tracks: Tracks) -> None:
    """Adjust all points and cameras, with as much freedom as `solve` has granted."""
    adjust(rig, tracks, 15, free=2 if rig.changes[:, 1].any() else 1)
    triangulate(rig, tracks)


def _best(results: Iterable[Result]) -> Result:
    return max(results, key=itemgetter(0))


def _raced(tracks: Tracks, pairs: Sequence[Pair], lenses: Lenses, pool: ThreadPool) -> list[Result]:
    """Models from as many starts as the views need."""
    blank, group = Rig.blank(lenses, tracks), _largest_group(pairs, len(lenses.cameras))
    strong = sorted((p for p in pairs if group[p.a]), key=lambda pair: -pair.matches)
    strong = strong[: len(strong) // 2 + 2 : len(strong) // 40 + 1]
    first, *others = _starts(blank, tracks, strong, pool)
    unknown, results = lenses.doubt * (1, 0) > UNKNOWN, list[Result]()

    def heats() -> Iterator[list[tuple[Pair, Rig]]]:
        yield [(pair, blank) for pair in (first, *others[:1])]
        if not unknown.any():
            yield [(pair, blank) for pair in others[1:]]
            return
        # Pairs say little about the focal length, and adjustment does not undo a bad one.
        guesses = [replace(blank, changes=np.log(factor) * unknown) for factor in _FOCALS]
        yield [(first, guess) for guess in guesses]
        start = replace(blank, changes=_best(results)[1].changes)
        yield [(pair, start) for pair in others[:2]]
        yield [(first, _zoomed(start)), *((pair, start) for pair in others[2:])]
        if _is_long(_best(results)[1]) and not _agree(results):
            yield [(pair, guesses[-1]) for pair in others]

    for heat in heats():
        for score, rig in pool.share(lambda entry: _grown(*entry, tracks, pairs), heat):
            results.append((score / (1 if rig.lenses is lenses else _ZOOMED), rig))
        best = _best(results)[1]
        whole = best.posed[group].all() and best.fits.mean() > _CLEAR
        if whole and _agree(results) and len(pairs) >= _TIES * group.sum():
            break
    if unknown.any():
        results.append((_settled(zoomed := _zoomed(best), tracks) / _ZOOMED, zoomed))
    return results


def _agree(results: Sequence[Result]) -> bool:
    """Whether two starts have led to the best model."""
    return sum(score > _SAME * _best(results)[0] for score, _ in results) > 1


def _grown(pair: Pair, start: Rig, tracks: Tracks, pairs: Sequence[Pair]) -> Result:
    rig, count = start.copy(), len(start.posed)
    rig.poses[pair.b] = relative_pose(rig, tracks, pair.a, pair.b)[0]
    rig.posed[[pair.a, pair.b]] = True
    # Views that join a mirror image bend it out of shape, so that is looked for early too.
    early = [size for size in _EARLY if size < count and _is_long(rig)]
    for size in (*early, _RACE if count > 2 * _RACE else count):
        grow(rig, tracks, pairs, size)
        results = [(_settled(rig, tracks), rig)]
        if rig.fits.any() and _is_long(rig):
            results.append((_settled(twin := _mirrored(rig, tracks), tracks), twin))
        score, rig = _best(results)
    return score, rig


def _settled(rig: Rig, tracks: Tracks) -> float:
    return settle(rig, tracks, 15, 1, effort=2)


def _is_long(rig: Rig) -> bool:
    camera = rig.cameras()[rig.posed.argmax()]
    return camera.focal > _LONG * max(camera.size)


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


def _starts(rig: Rig, tracks: Tracks, pairs: Sequence[Pair], pool: ThreadPool) -> list[Pair]:
    """Pairs with many matches and a wide baseline. Those that share no view fail least alike."""

    def merit(pair: Pair) -> float:
        return float(np.minimum(relative_pose(rig, tracks, pair.a, pair.b)[2] / _WIDE, 1).sum())

    merits, chosen = np.array(pool.share(merit, pairs)), list[Pair]()
    ranked = [pairs[i] for i in np.argsort(-merits, kind="stable") if merits[i] >= merits.max() / 5]
    for shared in (0, 1):
        for pair in ranked:
            used = {view for other in chosen for view in (other.a, other.b)}
            if len(used & {pair.a, pair.b}) == shared:
                chosen.append(pair)
    return chosen[:_STARTS]
