"""Approximate one-to-one assignment between clouds, for the earth mover's distance.

Bertsekas, "The Auction Algorithm: A Distributed Relaxation Method for the Assignment Problem"
(1988), with one bidder at a time (Gauss-Seidel) and sparse candidates.
"""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel


@kernel
def auction(
    points: Array, targets: Array, candidates: Array, units: Array, most: float, step: float
) -> Array:
    """[n]: a row of `targets` [m, 3] for each of `points` [n, 3], at near least squared distance.

    A point bids on its `candidates` [n, k] (-1 for none), and `step` is the auction's epsilon, the
    least increment. Rather than pay `most` over the cost of its nearest target, a point shares one,
    which bounds the work at `most` / `step` bids a point. Both are in squares of `units` [n], each
    point's spacing.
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
        i = start  # the bidder; whoever it outbids goes next
        while i >= 0:
            unit = units[i] * units[i]
            best, second_best, target = np.inf, np.inf, 0
            for c in range(width):
                j = candidates[i, c]
                cost = costs[i, c] + prices[j]
                second_best = min(second_best, max(cost, best))
                target = j if cost < best else target
                best = min(best, cost)
            choice[i] = target
            if best >= most * unit:
                break
            prices[target] += min(second_best, most * unit) - best + step * unit
            owner[target], i = i, owner[target]
    return choice
