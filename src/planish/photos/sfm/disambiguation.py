"""Growing a model only by views that the evidence supports.

Views are registered from the surest image pairs first. The evidence between each two views then
clusters them, and only the main cluster stays. The pairs that misplaced the others are rejected,
and those views are registered again without them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReconstructionError
from planish.core.threads import ThreadPool
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.features.view_features import PlainView
from planish.photos.sfm.evidence import Sightings, ViewStructure, explained_pairs
from planish.photos.sfm.graph import correlation_clusters
from planish.photos.sfm.registration import refine, register_views
from planish.photos.sfm.state import SfmState

SURE = 1.5  # the confidence from which an image pair is used for the first model
_OBSERVATIONS = 2000  # in each view, that place it and test it
_MATCHES = 150  # of each pair, since a weak one may be all that ties two groups
_NEAREST_VIEWS = 6  # that each view is tested against, besides those that it matches

# The evidence between two views is in log odds, roughly. Clusters join from this much.
_ENOUGH = 1.4
_CONFIDENCE_OFFSET, _MOST_FOR_A_PAIR = 1.0, 2.0  # what an explained pair gives beyond that offset
_CONSECUTIVE = 1.5  # more for consecutive photos, if the pair is sure, or tested and not refuted
_SURE_CONSECUTIVE = 2.5  # the confidence from which such a pair tells against poses that it misfits
_STRONG_CONSECUTIVE = 5  # and from which it calls the whole model into question
_SURE_ON_A_PATH = 1 / 3  # the least share of the consecutive pairs
_MIN_POINTS = 20  # of a test that counts
# Shares of the independent points that are found, and the evidence that each gives.
_FOUND, _FOR_FOUND = (0.25, 0.35, 0.5, 0.7), (-0.5, 0, 0, 1.5)
# The shares of expected points that right poses may lack both ways and one way, as things move or
# hide each other. They are smaller once the scene has shown look-alikes, and grow with the square
# of the parallax.
_MISSING, _MISSING_AMONG_LOOK_ALIKES, _MISSING_AT_30_DEGREES = (0.12, 0.22), (0.02, 0.06), 0.12
# Where a long streak was undone, ringing passes for other content, and unlike things for the same.
_STREAKS = (30, 100)  # pixels at which that begins, and is at its worst
_MISSING_PER_FOUND = 0.6  # points that may then lack besides
_FOUND_DISCOUNT = 0.5  # the share of their evidence that found points then lose
_SIGMAS = np.array([[1], [2.5]])  # of a count, that are allowed on top, both ways and one way
_PER_MISSING_POINT, _MOST_AGAINST = -0.6, -12.0  # beyond that share
_RIVAL_CONFIDENCE = 7  # of a pair that shows look-alikes if the model does not explain it
_SAME_PLACE = 12  # degrees of parallax
_CLEARED = 0.5  # the share of the places that refuted a pose, from which that is void
_SAME_ROTATION, _VETO = np.radians(5), -100.0  # as a refuted one, and what counts against that

# The pairs that views are registered from, one choice after the other: the confidence that they
# need, whether their photos must be consecutive, and the number of rounds.
Stage = tuple[float, bool, int]
STAGES: list[Stage] = [
    (SURE, False, 1),
    (0, True, 2),
    (SURE, False, 5),
    (0.5, False, 2),
    (-0.5, False, 2),
    (-np.inf, False, 1),
]
IN_ORDER: list[Stage] = [(SURE, True, 1), (0, True, 2)]


class Refuted(NamedTuple):
    """A relative rotation under which two views showed other things than each other."""

    a: int
    b: int
    rotation: Array  # [3, 3] from a's frame to b's
    missing_at: tuple[Array, Array]  # the bins of a and of b whose points the other lacked

    def is_void(self, both: Sequence[Sightings]) -> bool:
        """Whether those places are now accounted for, so that it was their points that were false.

        Along a repeated façade, a false model and the true one have the same rotations.
        """
        ways = zip(self.missing_at, both, strict=True)
        cleared = np.concatenate([np.isin(lacked, way.cleared_at) for lacked, way in ways])
        return bool(cleared.mean() > _CLEARED)

    def is_in(self, rotations: Mapping[int, Array]) -> bool:
        """Whether the [3, 3] rotations of some views, from the world to their frames, repeat it."""
        if self.a not in rotations or self.b not in rotations:
            return False
        trace = np.trace(rotations[self.a] @ rotations[self.b].T @ self.rotation)
        return bool((trace - 1) / 2 > np.cos(_SAME_ROTATION))


@dataclass
class Disambiguation:
    """What is learnt about the pairs holds for all of a set's models."""

    tracks: Tracks
    pairs: Sequence[ImagePair]
    features: Sequence[PlainView]  # without any, there is no evidence but the pairs' own
    pool: ThreadPool
    consecutive: Collection[tuple[int, int]]  # the views that were taken one after the other
    strict: bool = False  # whether to give up at the first sign of look-alikes
    refuted: list[Refuted] = field(default_factory=list)  # no support outweighs these again
    rejected: set[ImagePair] = field(default_factory=set)
    # Pairs of views that a model has folded together. Their matches alone prove nothing any more.
    confused: set[tuple[int, int]] = field(default_factory=set)
    has_look_alikes: bool = False

    def usable(self, views: Array, confidence: float = -np.inf) -> list[ImagePair]:
        """The pairs among a mask of views that are above that confidence, and not rejected."""
        kept = (p for p in self.pairs if p.confidence > confidence and p not in self.rejected)
        return [pair for pair in kept if views[pair.a] and views[pair.b]]

    def in_order(self, views: Array, confidence: float) -> list[ImagePair]:
        """The consecutive pairs among a mask of views that are above that confidence."""
        kept = (p for p in self.pairs if p.confidence > confidence and views[p.a] and views[p.b])
        return [pair for pair in kept if (pair.a, pair.b) in self.consecutive]

    @cached_property
    def _follows_a_path(self) -> bool:
        """Whether consecutive photos match so often that their order speaks for a doubtful pair."""
        sure = sum(p.confidence > SURE and (p.a, p.b) in self.consecutive for p in self.pairs)
        return sure >= _SURE_ON_A_PATH * len(self.consecutive)

    def against_order(self, state: SfmState) -> set[ImagePair]:
        """The strong pairs of consecutive photos that the poses do not explain."""
        strong = self.in_order(state.registered, _STRONG_CONSECUTIVE)
        return set(strong) - set(explained_pairs(state, self.tracks, strong))

    def grow(self, state: SfmState, views: Array, stages: Sequence[Stage] = STAGES) -> SfmState:
        """The supported part of `state`, and as many more of the mask of `views` as can be."""
        verified, inside = state.prior.fixed, self.usable(state.prior.fixed, SURE)
        for confidence, in_order, rounds in stages:
            for _ in range(rounds):
                new = [
                    p
                    for p in self.usable(views, confidence)
                    if not verified[[p.a, p.b]].all()
                    and (not in_order or (p.a, p.b) in self.consecutive)
                ]
                if not any(state.registered[[p.a, p.b]].any() for p in new):
                    break
                pairs = inside + new
                trial, tracks = self._registered(state, pairs)
                explained = explained_pairs(trial, self.tracks, self.usable(trial.registered))
                kept = self._main_cluster(trial, tracks, explained, verified)
                if self.strict and (self.confused or self.has_look_alikes):
                    raise ReconstructionError("parts of the scene look alike")
                if (kept != verified).any():
                    state, verified = replace(trial, registered=kept), kept
                    inside = [p for p in explained if kept[p.a] and kept[p.b]]
                if (kept == trial.registered).all():
                    break
                self._reject(new, explained, kept, trial.registered & ~kept)
        return state

    def _registered(self, state: SfmState, pairs: Sequence[ImagePair]) -> tuple[SfmState, Tracks]:
        tracks = self.tracks.only(self.tracks.verified_in(pairs))
        tracks = tracks.subsampled(_OBSERVATIONS, _MATCHES)
        trial = register_views(state.on(tracks), tracks, pairs, len(state.poses))
        refine(trial, tracks, 10, effort=2)
        return trial, tracks

    def _reject(
        self, pairs: Sequence[ImagePair], explained: Sequence[ImagePair], kept: Array, cut: Array
    ) -> None:
        """The explained pairs between the `cut` and the `kept` views, or else the strongest."""
        across = [p for p in pairs if (kept[p.a] and cut[p.b]) or (cut[p.a] and kept[p.b])]
        strongest = sorted(across, key=lambda pair: pair.matches)[-1:]
        self.rejected |= set(across) & set(explained) or set(strongest)

    def _main_cluster(
        self, state: SfmState, tracks: Tracks, explained: Sequence[ImagePair], verified: Array
    ) -> Array:
        """[views] the cluster of the `verified` views, or the largest if there are none."""
        support, against, lacking = self._evidence(state, tracks, explained, verified)
        # Consecutive photos join first, so that all of a stretch's evidence counts together.
        labels = np.where(verified, verified.argmax(), np.arange(len(verified)))
        in_order = np.zeros_like(support)
        for views in self.consecutive:
            in_order[views] = 1
        for chosen in (in_order, 1):
            weights = np.where(against < 0, against, chosen * support)
            labels = correlation_clusters(weights + weights.T, labels, _ENOUGH)
        sizes = np.bincount(labels, verified if verified.any() else state.registered)
        kept = state.registered & (labels == sizes.argmax())
        conflicts = np.argwhere((against < -_ENOUGH) & (labels[:, None] != labels))
        rotations = state.poses[:, :3, :3]
        self.refuted += [
            Refuted(a, b, rotations[b] @ rotations[a].T, lacking[a, b])
            for a, b in conflicts.tolist()
            if (a, b) in lacking
        ]
        for a, b in np.unique(labels[conflicts], axis=0):
            across = np.outer(labels == a, labels == b)
            self.confused |= {(i, j) for i, j in np.argwhere(np.triu(across | across.T)).tolist()}
        return kept

    def _evidence(
        self, state: SfmState, tracks: Tracks, explained: Sequence[ImagePair], verified: Array
    ) -> tuple[Array, Array, dict[tuple[int, int], tuple[Array, Array]]]:
        """Upper triangles of [views, views]: the evidence for each relative pose and against it.

        Last, for views that plainly lack each other's points, the bins of those.
        """
        support, against, conflict = np.zeros((3, len(verified), len(verified)))
        sightings = self._sightings(state, tracks, verified)
        found = {views: _found_share(both) for views, both in sightings.items()}
        unexplained = set(self.usable(state.registered)) - set(explained)
        if any(pair.confidence > SURE for pair in unexplained):
            self.has_look_alikes |= self._has_false_twins(sightings)
        for pair in unexplained:
            self.has_look_alikes |= pair.confidence > _RIVAL_CONFIDENCE
            if (pair.a, pair.b) in self.consecutive and pair.confidence > _SURE_CONSECUTIVE:
                against[pair.a, pair.b] = max(-2 * pair.confidence, 2 * _MOST_AGAINST)
                self.has_look_alikes |= self.strict
        for pair in explained:
            share = found.get((pair.a, pair.b), np.nan)
            suspect = self.has_look_alikes or (pair.a, pair.b) in self.confused
            own = min(pair.confidence - _CONFIDENCE_OFFSET, _MOST_FOR_A_PAIR)
            if (pair.a, pair.b) in self.consecutive:
                is_likely = self._follows_a_path and share > _FOUND[1]
                own += _CONSECUTIVE * (is_likely or pair.confidence > SURE)
            elif suspect and not share > _FOUND[2]:
                continue
            support[pair.a, pair.b] = max(own, 0)
        missing = _MISSING_AMONG_LOOK_ALIKES if self.has_look_alikes else _MISSING
        for (a, b), both in sightings.items():
            worth = np.nan_to_num(np.interp(found[a, b], _FOUND, _FOR_FOUND))
            support[a, b] += min(worth, worth * (1 - _FOUND_DISCOUNT * self._smearing((a, b))))
            conflict[a, b] = self._conflict((a, b), both, missing)
        rotations = {
            int(view): state.poses[view, :3, :3] for view in np.flatnonzero(state.registered)
        }
        self.refuted[:] = [
            pose
            for pose in self.refuted
            if (views := (pose.a, pose.b)) not in sightings
            or conflict[views] < 0
            or not pose.is_void(sightings[views])
        ]
        for pose in self.refuted:
            if pose.is_in(rotations):
                against[pose.a, pose.b] = _VETO
        lacking = {
            views: (one.missing_at, other.missing_at)
            for views, (one, other) in sightings.items()
            if conflict[views] < -_ENOUGH
        }
        return support, against + conflict, lacking

    def _has_false_twins(self, sightings: Mapping[tuple[int, int], Sequence[Sightings]]) -> bool:
        """Whether views of two times stand at one place and differ, as consecutive ones do not."""
        differs = {
            views: self._conflict(views, both, _MISSING_AMONG_LOOK_ALIKES) < -_ENOUGH
            for views, both in sightings.items()
            if views in self.consecutive or max(way.parallax for way in both) < _SAME_PLACE
        }
        in_order = [each for views, each in differs.items() if views in self.consecutive]
        return bool(in_order) and not any(in_order) and sum(differs.values()) > 1

    def _smearing(self, views: tuple[int, int]) -> float:
        """From 0 to 1, by the longer of their streaks."""
        return float(np.interp(max(self.features[view].streak for view in views), _STREAKS, (0, 1)))

    def _conflict(
        self, views: tuple[int, int], both: Sequence[Sightings], shares: tuple[float, float]
    ) -> float:
        """Against two views that lack more of each other's points than `shares` allow, and else 0.

        A passer-by hides points from one view alone, so more is allowed one way than both ways.
        """
        expected, missing = np.array([(way.expected, way.missing) for way in both]).T
        hidden = _MISSING_AT_30_DEGREES * (max(way.parallax for way in both) / 30) ** 2
        ringing = _MISSING_PER_FOUND * self._smearing(views) * _found_share(both)
        allowed = np.outer(np.add(shares, hidden + np.nan_to_num(ringing)), expected)
        both_ways, one_way = missing - allowed - _SIGMAS * np.sqrt(allowed)
        excess = max(both_ways.min(), one_way.max() / 2)
        return float(np.clip(_PER_MISSING_POINT * excess, _MOST_AGAINST, 0))

    def _sightings(
        self, state: SfmState, tracks: Tracks, verified: Array
    ) -> dict[tuple[int, int], tuple[Sightings, Sightings]]:
        """Both ways, for registered views that match or stand close, unless both are `verified`."""
        sparse, cameras = state.sparse_model(tracks), state.cameras()
        if not self.features or not len(sparse.points):
            return {}
        views = np.flatnonzero(state.registered).tolist()
        angles = sparse.triangulation_angles({view: cameras[view] for view in views})
        structures = {
            view: ViewStructure.of(view, cameras[view], self.features[view], sparse, angles)
            for view in views
        }
        candidates, centres = {(pair.a, pair.b) for pair in self.pairs}, state.centres()[views]
        for view, centre in zip(views, centres, strict=True):
            nearest = np.linalg.norm(centres - centre, axis=1).argsort(kind="stable")
            others = (views[i] for i in nearest[: _NEAREST_VIEWS + 1] if views[i] != view)
            candidates |= {(min(view, other), max(view, other)) for other in others}
        chosen = [
            (a, b)
            for a, b in sorted(candidates)
            if a in structures and b in structures and not (verified[a] and verified[b])
        ]

        def both_ways(pair: tuple[int, int]) -> tuple[Sightings, Sightings]:
            a, b = (structures[view] for view in pair)
            return a.seen_by(b), b.seen_by(a)

        return dict(zip(chosen, self.pool.map_items(both_ways, chosen), strict=True))


def _found_share(both: Sequence[Sightings]) -> float:
    """Of the independent points, in the way that finds fewer. NaN if neither way has enough."""
    shares = (way.found / way.independent for way in both if way.independent >= _MIN_POINTS)
    return min(shares, default=np.nan)
