"""LAS classes and return numbers: which points share a surface, and which must stay."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.io.names import find
from planish.points.model.estimate import FEWEST, Adapter, Held, hold, unseen
from planish.points.model.sensors import CONTEXT

# ASPRS LAS 1.4
GROUND, LOW_NOISE, HIGH_NOISE = 2, 7, 18
_VEGETATION = (3, 4, 5)
_UNCLASSIFIED, _KEY_POINT = 1, 8  # a key point is ground that was chosen for a thinned model

_FOLIAGE = 256  # the group of all vegetation, which no class has


def column(fields: Mapping[str, Array], common: str) -> Array | None:
    """That field, if it holds one byte's worth of whole numbers for each point."""
    values = fields.get(find(fields, common) or "")
    if values is None or values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    if values.dtype == np.uint8:
        return values
    codes = np.nan_to_num(values).clip(0, 255).astype(np.uint8)
    return codes if np.array_equal(codes, values) else None


def early_returns(fields: Mapping[str, Array]) -> Array | bool:
    """The returns after which their pulse went on, so that they lie on nothing solid."""
    number, count = column(fields, "return_number"), column(fields, "number_of_returns")
    return False if number is None or count is None else (number > 0) & (number < count)


def ground_and_solid(fields: Mapping[str, Array], count: int) -> tuple[Array, Array]:
    """Masks of the points that are classed as ground, and of all that could be ground."""
    context = np.zeros(count, CONTEXT)
    label(context, fields, None, search_all=False, asprs=True)
    solid = context["held"] == Held.NO
    return solid & (context["group"] == GROUND), solid


def label(
    context: Array,
    fields: Mapping[str, Array],
    chosen: Collection[int] | None,
    search_all: bool,
    asprs: bool,
) -> None:
    """Set `group` and `held`. Unless the classes are ASPRS's, they only tell points apart.

    With `search_all`, the classes that are not `chosen` are still searched for outliers.
    """
    classes, group, held = column(fields, "classification"), context["group"], context["held"]
    vegetation = early_returns(fields) | np.zeros(len(context), bool)
    if classes is not None:
        group[:] = classes
    if classes is not None and asprs:
        group[classes == _UNCLASSIFIED], group[classes == _KEY_POINT] = 0, GROUND
        vegetation = (vegetation & (group == 0)) | _is_any(classes, _VEGETATION)
    group[vegetation], held[vegetation] = _FOLIAGE, Held.VEGETATION
    if classes is not None and asprs:
        held[_is_any(classes, (LOW_NOISE, HIGH_NOISE))] = Held.WITHHELD_OR_NOISE
    if chosen is not None:
        if not (name := find(fields, "classification")):
            raise InputError("it has no classification to choose classes from")
        others = ~np.isin(fields[name], list(chosen))
        searched = search_all & (held[others] != Held.WITHHELD_OR_NOISE)
        held[others] = np.where(searched, Held.ONLY_SEARCHED, Held.NOT_CHOSEN)
    if (withheld := column(fields, "withheld")) is not None:
        held[withheld > 0] = Held.WITHHELD_OR_NOISE


def _is_any(classes: Array, codes: Collection[int]) -> Array:
    """`np.isin`, which is slow for a few codes."""
    return np.any([classes == code for code in codes], axis=0)


@dataclass(frozen=True)
class ByClass(Adapter):
    """A `Model` that denoises each group apart, so that ground is not drawn up into the shrubs."""

    outliers: bool  # whether to find them, in a further run: a class alone may look scattered
    foliage: bool  # whether vegetation, which stays, still needs its normals and noise

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        if context is None:
            return self.model.estimate(points, threads)
        groups = np.flatnonzero(np.bincount(context["group"]))
        if len(groups) == 1 and (groups[0] != _FOLIAGE or self.outliers or self.foliage):
            return self.model.estimate(points, threads, context)
        estimates = unseen(len(points), Held.TOO_FEW)
        if self.outliers:
            estimates = self.model.estimate(points, threads, context)
            hold(estimates, slice(None), Held.TOO_FEW)
        if self.outliers or not self.foliage:
            groups = np.setdiff1d(groups, _FOLIAGE)
        names = ["move", "normal", "noise", "held"]
        names += [] if self.outliers else ["spacing", "thickness", "stray"]
        chosen = context["held"] != Held.ONLY_SEARCHED
        for group in groups:
            rows = np.flatnonzero(chosen & (context["group"] == group))
            if len(rows) >= FEWEST:
                apart = self.model.estimate(points.take(rows, 0), threads, context.take(rows))
                for name in names:
                    estimates[name][rows] = apart[name]
        return estimates
