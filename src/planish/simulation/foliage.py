"""Points that fill a volume, which a denoiser must leave where they are."""

import numpy as np

from planish.core.arrays import Array


def foliage(count: int, rng: np.random.Generator) -> Array:
    """About `count` points of a bush, a canopy or twigs, at a spacing near 1 and above z = 0."""
    kind = (_bushes, _bushes, _canopy, _canopy, _twigs)[rng.integers(5)]
    points = kind(count, rng)
    if rng.random() < 0.4:  # leaves come in tufts
        tuft = rng.integers(2, 12)
        spread = rng.uniform(0.3, 0.8) * np.cbrt(tuft) * rng.uniform(0.3, 1.5, (count, 3))
        points = points[np.arange(count) // tuft] + rng.normal(0, spread)
    return points - (0, 0, points[:, 2].min())


def _bushes(count: int, rng: np.random.Generator) -> Array:
    """Filled ellipsoids, a filled block, or a Gaussian blob too wide to be a surface's noise."""
    if count > 1500 and rng.random() < 0.4:
        return rng.normal(size=(count, 3)) * rng.uniform(0.8, 1.25, 3) * 0.6 * np.cbrt(count)
    if rng.random() < 0.3:
        return (rng.random((count, 3)) - 0.5) * rng.uniform(0.7, 1.5, 3) * 1.8 * np.cbrt(count)
    bushes = rng.integers(1, 6)
    which, size = rng.integers(bushes, size=count), np.cbrt(count / bushes)
    inside = rng.normal(size=(count, 3))
    inside *= (np.cbrt(rng.random(count)) / np.linalg.norm(inside, axis=1))[:, None]
    centres, radii = rng.normal(0, size, (bushes, 3)), size * rng.uniform(0.7, 1.6, (bushes, 3))
    return centres[which] + inside * radii[which]


def _canopy(count: int, rng: np.random.Generator) -> Array:
    """Crowns seen from the air: each pulse returns from some depth under the top."""
    side = np.sqrt(count) * rng.uniform(0.5, 1.0)
    xy = (rng.random((count, 2)) - 0.5) * side
    trees = rng.integers(2, 16)
    centres, tops = (rng.random((trees, 2)) - 0.5) * side, rng.uniform(0, 0.6 * side, trees)
    crown = side / np.sqrt(trees) * rng.uniform(0.4, 0.9)
    out = np.linalg.norm(xy[:, None] - centres, axis=2) / crown
    top = (tops - crown * rng.uniform(0.7, 3) * out ** rng.uniform(1, 2.5)).max(1)
    depth = rng.gamma(rng.uniform(0.7, 1.5), rng.uniform(1.5, 7), count)
    return np.column_stack([xy, top - depth])


def _twigs(count: int, rng: np.random.Generator) -> Array:
    """Short crooked lines with needles around them."""
    length = rng.integers(8, 60)
    twigs = count // length + 1
    heading = rng.normal(size=(twigs, 1, 3)) + rng.normal(0, 0.25, (twigs, length, 3)).cumsum(1)
    steps = heading / np.linalg.norm(heading, axis=2, keepdims=True) * rng.uniform(0.3, 1.2)
    lines = steps.cumsum(1) + rng.normal(0, rng.uniform(0.6, 1.6) * np.cbrt(count), (twigs, 1, 3))
    needles = rng.normal(size=lines.shape) * rng.exponential(
        rng.uniform(0.2, 1.2), (twigs, length, 1)
    )
    return (lines + needles).reshape(-1, 3)[:count]
