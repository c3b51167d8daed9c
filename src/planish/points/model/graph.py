"""A stage's k-nearest-neighbour graph, and the network's inputs on it."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.threads import ThreadPool
from planish.geometry.kernels.search import Bvh
from planish.points.kernels import fits, rays, residuals
from planish.points.model.sensors import ALONG_RAYS, Sensor

PRIOR_SCALARS = 6


@dataclass
class Graph:
    """A row for each point. Lengths are in the row's `scale`, which the first stage sets."""

    scale: Array  # [n]: half the search radius, in the cloud's unit
    isolation: Array  # [n]: how many times sparser a point is than its neighbours
    neighbours: Array  # [n, k]
    edges: Array  # [n, EDGE_ROWS, k]; this and the rest as `kernels.fits` lists them
    scalars: Array  # [n, SCALARS]
    vectors: Array  # [n, 3, VECTORS]
    planes: Array  # [n, 3, 3]: about n n', for the normal n

    @classmethod
    def empty(cls, count: int, k: int) -> "Graph":
        shapes = [(fits.EDGE_ROWS, k), (fits.SCALARS,), (3, fits.VECTORS), (3, 3)]
        described = (aligned(count, *shape) for shape in shapes)
        return cls(aligned(count), aligned(count), np.empty((count, k), np.int32), *described)

    def __getitem__(self, rows: slice) -> "Graph":
        return Graph(*(array[rows] for array in vars(self).values()))


def prior_inputs(graph: Graph, prior: Array, pool: ThreadPool) -> Array:
    """Scalars that set a `PRIOR`, for all points or for each, against each point's surroundings."""
    out, priors = aligned(len(graph.scale), PRIOR_SCALARS), np.broadcast_to(prior, len(graph.scale))
    pool.map_slices(lambda rows: _set_prior(graph[rows], priors[rows], out[rows]), len(out))
    return out


def _set_prior(graph: Graph, prior: Array, out: Array) -> None:
    """The gains and offsets bring each column near zero mean and unit variance."""
    noise, spacing = (prior[name] / graph.scale for name in ("noise", "spacing"))
    residual, radius = fits.residual_and_radius(graph.scalars)
    columns = [
        np.full(len(noise), 0.5),  # the trust alone
        np.log(np.minimum(noise, 5) + 0.01) + 1.3,
        3 * np.minimum(noise, 2) - 1,
        np.tanh(2 * np.log((noise + 0.003) / residual)),  # against the plane fit's residual
        4 * np.log(np.clip(spacing, 0.15, 2)) + 2,
        2 * np.tanh(2 * np.log(3 * spacing / radius + 1e-6)),  # against the search radius
    ]
    np.multiply(np.array(columns), prior["trust"], out=out.T)


@dataclass
class RayInputs:
    """What a `CONTEXT` adds to a graph: see `kernels.rays`."""

    scalars: Array
    vectors: Array
    projections: Array

    @classmethod
    def of(cls, graph: Graph, context: Array, pool: ThreadPool) -> "RayInputs":
        shapes = (rays.SCALARS,), (3, rays.VECTORS), (3, 3)
        outputs = [aligned(len(context), *shape) for shape in shapes]

        def describe(rows: slice) -> None:
            kinds, directions = context["sensor"][rows].copy(), context["direction"][rows].copy()
            known = kinds, directions, np.isin(kinds, ALONG_RAYS)
            fitted = graph.planes[rows], graph.vectors[rows]
            rays.describe(*known, *fitted, *(output[rows] for output in outputs))

        pool.map_slices(describe, len(context))
        return cls(*outputs)


def residual_inputs(graph: Graph, points: Array, measured: Array, pool: ThreadPool) -> list[Array]:
    """The scalars and vectors of `kernels.residuals`."""
    count = len(points)
    left = np.empty((count, 3), np.float32)
    outputs = [aligned(count, residuals.SCALARS), aligned(count, 3, residuals.VECTORS)]

    def describe(rows: slice) -> None:
        part = graph[rows]
        known = part.neighbours, part.scale, part.edges, part.planes
        residuals.describe(left, rows.start, *known, *(output[rows] for output in outputs))

    pool.map_slices(lambda rows: np.subtract(measured[rows], points[rows], out=left[rows]), count)
    pool.map_slices(describe, count)
    return outputs


def moved(
    points: Array, move: Array, projections: Array | None, graph: Graph, pool: ThreadPool
) -> Array:
    """`move` is in the graph's scale, and is first multiplied by any `projections` [n, 3, 3]."""
    out = np.empty_like(points)

    def add(rows: slice) -> None:
        step = move[rows]
        if projections is not None:
            step = np.einsum("ijk,ik->ij", projections[rows], step)
        np.add(points[rows], step * graph.scale[rows, None], out=out[rows])

    pool.map_slices(add, len(points))
    return out


def vertex_normals(context: Array | None) -> Array | None:
    """Those of a `CONTEXT`, zero off a mesh, or None if it holds no mesh."""
    if context is None or not (on_mesh := context["sensor"] == Sensor.MESH).any():
        return None
    return context["direction"] * on_mesh[:, None]


def connect(
    points: Array,
    measured: Array,
    normals: Array | None,
    k: int,
    before: Graph | None,
    pool: ThreadPool,
    reuse: bool,
) -> Graph:
    """The graph of `points` as moved from `measured`. With `reuse`, it may overwrite `before`.

    Points whose `normals` are opposed lie on two sides of a wall, and are not joined.
    """
    if before and reuse and before.neighbours.shape[1] == k:
        graph = before
    else:
        graph = Graph.empty(len(points), k)
    tree, radius = Bvh.of(points), np.empty(len(points), np.float32)

    def search(rows: slice) -> None:
        graph.neighbours[rows], radius[rows] = tree.nearest(points[rows], k, rows.start)
        if normals is not None:
            rays.drop_opposed(graph.neighbours[rows], normals, rows.start)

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
    pool.map_slices(search, len(points))
    pool.map_slices(describe, len(points))
    return graph
