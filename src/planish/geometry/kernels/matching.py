"""One-to-one assignment, for the earth mover's loss, and even thinning, for training data."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel


@kernel
def auction(
    points: Array, targets: Array, candidates: Array, units: Array, most: float, step: float
) -> Array:
    """A target for each point, no two alike, with nearly the least sum of squared distances.

    A point bids on its `candidates` (-1 for none) in steps of at least `step`. Rather than pay
    `most` over the cost of its nearest target, it shares one, which bounds the work at `most` /
    `step` bids a point. Both are in squares of `units`, each point's spacing.
    """
    count, width = candidates.shape
    costs = np.full((count, width), np.inf)
    for i in range(count):
        for c in range(width):
            j = candidates[i, c]
            if j >= 0:
                costs[i, c] = 0.0
                for axis in range(3):
                    costs[i, c] += (points[i, axis] - targets[j, axis]) ** 2
        costs[i] -= costs[i].min()
    prices, owner = np.zeros(len(targets)), np.full(len(targets), -1)
    choice = np.empty(count, np.int64)
    for start in range(count):
        i = start
        while i >= 0:
            unit = units[i] * units[i]
            best, second, target = np.inf, np.inf, 0
            for c in range(width):
                j = candidates[i, c]
                cost = costs[i, c] + prices[j]
                second = min(second, max(cost, best))
                target = j if cost < best else target
                best = min(best, cost)
            choice[i] = target
            if best >= most * unit:
                break
            prices[target] += min(second, most * unit) - best + step * unit
            owner[target], i = i, owner[target]
    return choice


@kernel
def thin(points: Array, neighbours: Array, distance: float) -> Array:
    """Dart throwing: take points in turn, each unless one already taken is within `distance`."""
    alive = np.ones(len(points), np.bool_)
    taken = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        if alive[i]:
            taken[i] = True
            for j in neighbours[i]:
                squared = 0.0
                for axis in range(3):
                    squared += (points[i, axis] - points[j, axis]) ** 2
                if j >= 0 and squared < distance * distance:
                    alive[j] = False
    return taken
