"""Which clean point each denoised point is held against.

Where the clean points are evenly spaced, targets are matched one to one, which rewards sliding into
even spacing. Elsewhere a point's target is its own source, so scan lines stay in place.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.geometry import neighbours
from planish.geometry.kernels.matching import auction

# From the points, the clean points, which of them slide, and their spacing, to two rows of the
# clean points for each: its target, and the closest.
Targets = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]

_LOOSE, _STRICT = (12, 16.0, 0.32), (32, 64.0, 0.1)  # an auction's candidates, `most` and `step`


def assign(points: Array, clean: Array, units: Array, strict: bool = False) -> Array:
    """The earth mover's match, by auction: a row of `clean` for each point, of spacing `units`."""
    candidates, most, step = _STRICT if strict else _LOOSE
    return auction(
        points, clean, neighbours.nearest(clean, candidates, points)[0], units, most, step
    )


def by_kernels(*given: Tensor) -> tuple[Tensor, Tensor]:
    points, clean, slides, units = (x.numpy(force=True) for x in given)
    targets, rows = np.arange(len(points)), np.flatnonzero(slides)
    if len(rows):
        targets[rows] = rows[assign(points[rows], clean[rows], units[rows].astype(float))]
    closest = neighbours.closest(clean, points)
    return torch.tensor(targets).to(given[0].device), torch.tensor(closest).to(given[0].device)


def by_triton(
    points: Tensor, clean: Tensor, slides: Tensor, units: Tensor
) -> tuple[Tensor, Tensor]:
    from planish.points.backends.gpu import matching, search

    own = torch.arange(len(points), device=points.device)
    found = search.nearest(clean, 16, None, points)[0]
    candidates = found.where(found >= 0, own[:, None])
    costs = (clean[candidates] - points[:, None]).float().square().sum(2)
    costs = costs.where(slides[:, None] & slides[candidates], torch.inf)
    targets = matching.auction(costs, candidates, units, *_LOOSE[1:])
    return targets.where(slides, own), candidates[:, 0]
