"""A stage's neighbour graph, and what the network is told of it."""

from dataclasses import dataclass

import numpy as np

from planish.arrays import Array, aligned
from planish.kernels import fits
from planish.kernels.search import Tree
from planish.threads import Team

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


def told(graph: Graph, prior: Array, team: Team) -> Array:
    """Scalars that set a `PRIOR`, for all points or for each, against each point's surroundings."""
    out, priors = aligned(len(graph.scale), PRIOR_SCALARS), np.broadcast_to(prior, len(graph.scale))
    team.each(lambda rows: _tell(graph[rows], priors[rows], out[rows]), len(out))
    return out


def _tell(graph: Graph, prior: Array, out: Array) -> None:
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
    np.multiply(np.array(columns), prior["trust"], out=out.T)


def moved(points: Array, move: Array, graph: Graph, team: Team) -> Array:
    """`move` is in the graph's scale."""
    out = np.empty_like(points)

    def add(rows: slice) -> None:
        np.add(points[rows], move[rows] * graph.scale[rows, None], out=out[rows])

    team.each(add, len(points))
    return out


def connect(
    points: Array, measured: Array, k: int, before: Graph | None, team: Team, reuse: bool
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
    team.each(search, len(points))
    team.each(describe, len(points))
    return graph
