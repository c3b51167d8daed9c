"""Graphs and the network's inputs on a CPU, by the kernels."""

from functools import partial

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.jit import kernel
from planish.core.simd import LANES
from planish.core.threads import ThreadPool
from planish.geometry.kernels.search import Bvh, leaves_of
from planish.points.kernels import blocks, fits, priors, rays, residuals
from planish.points.model.graph import Graph, Scan

_NO_PROJECTIONS = np.empty((0, 3, 3), np.float32)


class KernelGeometry:
    """A `Geometry`. With `reuse`, each graph takes the memory of the one before."""

    def __init__(self, scan: Scan, pool: ThreadPool, reuse: bool) -> None:
        count = len(scan.points)
        self._scan, self._pool, self._reuse = scan, pool, reuse
        self.points, self._leaves = scan.points.copy(), leaves_of(scan.points)
        self._residuals = np.zeros((count, 3), np.float32)  # measured minus moved
        self.scale, self.isolation, self._has_scale = aligned(count), aligned(count), False
        self._normals = scan.vertex_normals()
        self._memory: dict[tuple[object, ...], Array] = {}

    def host(self, array: Array) -> Array:
        return array

    def connect(self, k: int, rows: Array, halted: int | None, checks: bool) -> Graph:
        graph, radius = self._empty_graph(k, rows, checks), np.empty(len(rows), np.float32)
        tree = Bvh(self._leaves, len(self.points))
        places = None  # each point's row in the graph, unless they are the same
        if len(rows) < len(self.points):
            places = np.full(len(self.points), halted, np.int32)
            places[rows] = np.arange(len(rows))

        def search(part: slice) -> None:
            found, radius[part] = tree.nearest(self.points.take(rows[part], 0), k, rows[part])
            if self._normals is not None:
                rays.drop_opposed(found, self._normals, rows[part])
            graph.senders[part] = found

        def describe(part: slice) -> None:
            neighbours = graph.senders[part]
            if not self._has_scale:
                sizes = self.scale, self.isolation
                fits.local_scale(neighbours, radius, self.points, part.start, *sizes)
            self._describe(graph, radius[part], part)
            if places is not None:
                places.take(neighbours, out=neighbours, mode="wrap")

        self._pool.map_slices(search, len(rows))
        self._pool.map_slices(describe, len(rows))
        self._has_scale = True
        return graph

    def _empty_graph(self, k: int, rows: Array, checks: bool) -> Graph:
        def empty(name: str, *shape: int) -> Array:
            if not (self._reuse and (name, shape) in self._memory):
                self._memory[name, shape] = aligned(len(rows), *shape)
            return self._memory[name, shape][: len(rows)]

        scalars, vectors, projections = {"scalars": fits.SCALARS}, {"vectors": fits.VECTORS}, None
        if self._scan.prior is not None:
            scalars["prior"] = priors.SCALARS
        if checks:
            scalars["residual_scalars"], vectors["residual_vectors"] = (
                residuals.SCALARS,
                residuals.VECTORS,
            )
        if self._scan.context is not None:
            scalars["ray_scalars"], vectors["ray_vectors"] = rays.SCALARS, rays.VECTORS
            projections = empty("projections", 3, 3)
        return Graph(
            rows,
            empty("senders", k).view(np.int32),
            empty("edges", fits.EDGE_ROWS, k),
            empty("planes", 6),
            {name: empty(name, width) for name, width in scalars.items()},
            {name: empty(name, 3, width) for name, width in vectors.items()},
            projections,
        )

    def _describe(self, graph: Graph, radius: Array, part: slice) -> None:
        """Fill that part of the graph, whose `senders` are still rows of all points."""
        rows, neighbours = graph.rows[part], graph.senders[part]
        edges, planes = graph.edges[part], graph.planes[part]
        inputs = graph.scalar_inputs | graph.vector_inputs
        out = {name: values[part].reshape(len(rows), -1) for name, values in inputs.items()}
        scratch = blocks.new_blocks()
        known = self.points, self._residuals, rows, neighbours, radius, self.scale
        fits.describe(*known, edges, out["scalars"], out["vectors"], planes, scratch)
        if "prior" in out:
            prior = self._scan.priors(rows)
            prior[:, :2] /= self.scale[rows, None]
            priors.describe(prior, out["scalars"], out["prior"], scratch[-1])
        if "residual_scalars" in out:
            found = out["residual_scalars"], out["residual_vectors"]
            residuals.describe(
                self._residuals, self.scale, rows, neighbours, edges, planes, *found, scratch
            )
        if "ray_scalars" in out:
            projections = graph.projections[part].reshape(-1, 9)
            found = out["ray_scalars"], out["ray_vectors"]
            rays.describe(
                self._scan.rays(rows), planes, out["vectors"], *found, projections, scratch[-1]
            )

    def move(self, graph: Graph, move: Array, share: Array) -> None:
        projections = _NO_PROJECTIONS if graph.projections is None else graph.projections
        step = partial(_step, self.points, self._leaves, self._residuals, self.scale)
        self._pool.map_slices(
            lambda part: step(graph.rows[part], move[part], share[part], projections[part]),
            len(share),
        )

    def surface(self, graph: Graph, rows: Array) -> Array:
        out = np.empty((len(rows), fits.SURFACE), np.float32)
        fits.surface(graph.edges, graph.planes, rows, out, blocks.new_blocks())
        return out


@kernel
def _step(
    points: Array,
    leaves: Array,
    residuals: Array,
    scale: Array,
    rows: Array,
    move: Array,
    share: Array,
    projections: Array,
) -> None:
    """Move those `rows` of the points, and keep their `leaves_of` and residuals in step."""
    for row in range(len(rows)):
        i = rows[row]
        for axis in range(3):
            step = move[row, axis]
            if len(projections):
                step = np.float32(0)
                for other in range(3):
                    step += projections[row, axis, other] * move[row, other]
            step *= share[row] * scale[i]
            points[i, axis] += step
            residuals[i, axis] -= step
            leaves[i // LANES, axis, i % LANES] = points[i, axis]
