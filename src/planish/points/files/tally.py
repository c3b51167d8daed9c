"""Counting what a run does to a file, chunk by chunk."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.geometry.sampling import StreamSample
from planish.io.output import Extent
from planish.points.files.edit import Change
from planish.points.files.summary import ClassMoves
from planish.points.model.estimate import Held

_CLASSES = 256


@dataclass
class Counts:
    """Of one chunk."""

    extent: Extent
    held: Array  # points for each `Held`
    outliers: int
    held_back: int
    most: float  # the longest move
    measures: Array  # [m, 2]: noise and distance moved, without the rows that are passed through

    @classmethod
    def of(cls, estimates: Array, change: Change) -> Counts:
        extent, held, noise = Extent(), estimates["held"].astype(np.intp), estimates["noise"].copy()
        extent.add(change.xyz[change.kept])
        vegetation = held == Held.VEGETATION  # whose noise is estimated only if that is asked for
        seen = vegetation | (~np.isnan(noise) & (held != Held.ONLY_SEARCHED))
        noise[vegetation] = np.nan
        return cls(
            extent,
            np.bincount(held, minlength=len(Held)),
            int(np.count_nonzero(change.outlier)),
            change.held_back,
            float(change.distance.max()),
            np.column_stack([noise[seen], change.distance[seen]]),
        )


def sums_by_class(classes: Array, change: Change) -> Array:
    """[4, class]: the points, and their sums of dz, dz^2 and distance^2."""
    classes, rise = classes.astype(np.intp), change.moves[:, 2]
    terms = (None, rise, rise**2, change.distance**2)
    return np.array([np.bincount(classes, term, _CLASSES) for term in terms])


class Tally:
    def __init__(self) -> None:
        self.extent = Extent()
        self.untouched = self.outliers = self.held_back = 0
        self.most = 0.0
        self.by_class = np.zeros((4, _CLASSES))  # as `sums_by_class`
        self._sample = StreamSample(100_000)
        self._held = np.zeros(len(Held), np.int64)

    def add(self, counts: Counts) -> None:
        self.extent.merge(counts.extent)
        self._sample.add(counts.measures)
        self._held += counts.held
        self.untouched += int(counts.held.sum()) - len(counts.measures)
        self.outliers += counts.outliers
        self.held_back += counts.held_back
        self.most = max(self.most, counts.most)

    @property
    def noise_and_distance(self) -> tuple[float, Array]:
        """The median noise, and a sample of the distances that points moved."""
        seen = self._held.sum() > self.untouched
        noise, distance = self._sample.rows.T if seen else np.array([[np.nan], [0]])
        noise = noise[~np.isnan(noise)]
        return float(np.median(noise)) if len(noise) else np.nan, distance

    @property
    def left_alone(self) -> dict[str, int]:
        counts = zip(Held, self._held.tolist(), strict=True)
        return {reason.name.lower(): count for reason, count in counts if reason and count}

    @property
    def classes(self) -> list[ClassMoves]:
        return [
            ClassMoves(code, int(n), rise / n, (vertical / n) ** 0.5, (whole / n) ** 0.5)
            for code, (n, rise, vertical, whole) in enumerate(self.by_class.T.tolist())
            if n
        ]
