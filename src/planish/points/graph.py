"""A stage's neighbour graph, and what the network is told of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planish.arrays import Array, aligned
from planish.kernels import fits
from planish.kernels.search import Tree

Each = Callable[[Callable[[slice], None], int], None]  # calls a function on runs of that many rows
PRIOR_SCALARS = 6


@dataclass
class Graph:
    """A row for each point. Lengths are in the row's `scale`, which the first stage sets."""

    scale: Array
    isolation: Array
    neighbours: Array
    edges: Array
    scalars: Array
    vectors: Array
    planes: Array

    @classmethod
    def empty(cls, count: int, k: int) -> "Graph":
        shapes = [(fits.EDGE_ROWS, k), (fits.SCALARS,), (3, fits.VECTORS), (3, 3)]
        described = (aligned(count, *shape) for shape in shapes)
        return cls(aligned(count), aligned(count), np.empty((count, k), np.int32), *described)

    def __getitem__(self, rows: slice) -> "Graph":
        return Graph(*(array[rows] for array in vars(self).values()))


def told(graph: Graph, prior: Array) -> Array:
    """Scalars that set a `PRIOR`, for all points or for each, against each point's surroundings."""
    noise, spacing = (prior[name] / graph.scale for name in ("noise", "spacing"))
    residual, radius = fits.residual_and_radius(graph.scalars)
    columns = [
        np.full(len(noise), 0.5),
        np.log(np.minimum(noise, 5) + 0.01) + 1.3,
        3 * np.minimum(noise, 2) - 1,
        np.tanh(2 * np.log((noise + 0.003) / residual)),
        4 * np.log(np.clip(spacing, 0.15, 2)) + 2,
        2 * np.tanh(2 * np.log(3 * spacing / radius + 1e-6)),
    ]
    scalars = aligned(len(noise), PRIOR_SCALARS)
    np.multiply(np.array(columns), prior["trust"], out=scalars.T)
    return scalars


def connect(
    points: Array, measured: Array, k: int, before: Graph | None, each: Each, reuse: bool
) -> Graph:
    """The graph of `points` as moved from `measured`. With `reuse`, it may overwrite `before`."""
    if before and reuse and before.neighbours.shape[1] == k:
        graph = before
    else:
        graph = Graph.empty(len(points), k)
    tree, radius = Tree.of(points), np.empty(len(points), np.float32)

    def search(rows: slice) -> None:
        graph.neighbours[rows], radius[rows] = tree.nearest(points[rows], k, rows.start)

    def describe(rows: slice) -> None:
        part, first = graph[rows], rows.start
        if before is None:
            part.scale[:], part.isolation[:] = fits.local_scale(
                part.neighbours, radius, points, first
            )
        outputs = part.edges, part.scalars, part.vectors, part.planes
        fits.describe(points, measured, first, part.neighbours, radius[rows], part.scale, *outputs)

    if before is not None:
        graph.scale, graph.isolation = before.scale, before.isolation
    each(search, len(points))
    each(describe, len(points))
    return graph
