"""Graphs and the network's inputs on a CPU, by the kernels."""

from functools import partial

import numpy as np

from planish.core.arrays import Array, Workspace, aligned
from planish.core.jit import kernel
from planish.core.simd import LANES
from planish.core.threads import ThreadPool
from planish.geometry.kernels.search import Bvh, leaves_of
from planish.points.kernels import blocks, fits, outputs, priors, rays, residuals
from planish.points.model.estimate import ESTIMATE, Held
from planish.points.model.graph import Graph, Scan

EDGES = "edges"  # their name in the workspace, of which they take the most
_NO_PROJECTIONS = np.empty((0, 3, 3), np.float32)


class KernelGeometry:
    """A `Geometry`. With a `workspace`, each graph takes the memory of the one before."""

    def __init__(self, scan: Scan, pool: ThreadPool, workspace: Workspace | None) -> None:
        count, self._pool, self._workspace = len(scan.points), pool, workspace
        self._positions = np.empty((count, 4))  # with the first search's radius
        self.points = self._positions[:, :3]
        self._leaves = np.empty((-(-count // LANES), 3, LANES))
        self._residuals = np.zeros((count, 4), np.float32)  # measured minus moved, and padding
        self.scale, self._isolation, self._has_scale = aligned(count), aligned(count), False
        self._normals, self._rays, self._priors = (
            None if known is None else np.asarray(known)
            for known in (scan.vertex_normals, scan.rays, scan.priors)
        )
        self._found = np.zeros((count, outputs.FOUND), np.float32)
        measured = np.asarray(scan.points)

        def copy(part: slice) -> None:
            self.points[part], leaves = measured[part], leaves_of(measured[part])
            self._leaves[part.start // LANES :][: len(leaves)] = leaves

        pool.map_blocks(copy, count)

    def everyone(self) -> tuple[Array, Array]:
        return np.arange(len(self.points), dtype=np.int32), np.ones(len(self.points), np.float32)

    def connect(self, k: int, rows: Array, halted: int | None, checks: bool) -> Graph:
        graph, radius = self._empty_graph(k, rows, checks), np.empty(len(rows), np.float32)
        tree = Bvh.over(self._leaves, len(self.points))
        inputs = graph.scalar_inputs | graph.vector_inputs
        flat = {name: values.reshape(len(rows), -1) for name, values in inputs.items()}
        places = None  # each point's row in the graph, unless they are the same
        if len(rows) < len(self.points):
            places = np.full(len(self.points), halted, np.int32)
            places[rows] = np.arange(len(rows))

        def search(part: slice) -> None:
            own, found = rows[part], graph.senders[part]
            tree.search(self._positions.take(own, 0), own, found, radius[part])
            if not self._has_scale:
                self._positions[part, 3] = radius[part]
            if self._normals is not None:
                rays.drop_opposed(found, self._normals, own)

        def describe(part: slice) -> None:
            neighbours = graph.senders[part]
            if self._has_scale:
                search(part)
            else:
                sizes, room = (self.scale, self._isolation), np.empty(LANES, np.int32)
                fits.local_scale(neighbours, self._positions, part.start, *sizes, room)
            self._describe(graph, part, radius[part], {n: x[part] for n, x in flat.items()})
            if places is not None:
                places.take(neighbours, out=neighbours, mode="wrap")

        if not self._has_scale:  # which takes the radii of a point's neighbours
            self._pool.map_slices(search, len(rows))
        self._pool.map_slices(describe, len(rows))
        self._has_scale = True
        return graph

    def _empty_graph(self, k: int, rows: Array, checks: bool) -> Graph:
        workspace = self._workspace or Workspace()

        def empty(name: str, *shape: int) -> Array:
            return workspace.empty(name, len(rows), *shape)

        scalars, vectors, projections = {"scalars": fits.SCALARS}, {"vectors": fits.VECTORS}, None
        if self._priors is not None:
            scalars["prior"] = priors.SCALARS
        if checks:
            scalars["residual_scalars"] = residuals.SCALARS
            vectors["residual_vectors"] = residuals.VECTORS
        if self._rays is not None:
            scalars["ray_scalars"], vectors["ray_vectors"] = rays.SCALARS, rays.VECTORS
            projections = empty("projections", 3, 3)
        return Graph(
            rows,
            empty("senders", k).view(np.int32),
            empty(EDGES, fits.EDGE_ROWS, k),
            empty("planes", 6),
            {name: empty(name, width) for name, width in scalars.items()},
            {name: empty(name, 3, width) for name, width in vectors.items()},
            projections,
        )

    def _describe(self, graph: Graph, part: slice, radius: Array, out: dict[str, Array]) -> None:
        """Fill that part of the graph and its inputs `out`. Its senders still index all points."""
        rows, neighbours = graph.rows[part], graph.senders[part]
        edges, planes, scratch = graph.edges[part], graph.planes[part], blocks.new_blocks()
        known = self._residuals, self.scale, rows, neighbours, edges, planes
        fits.describe(self._positions, radius, *known, out["scalars"], out["vectors"], scratch)
        if self._priors is not None:
            prior = self._priors.take(rows, 0)
            prior[:, :2] /= self.scale[rows, None]
            priors.describe(prior, out["scalars"], out["prior"], scratch[0])
        if "residual_scalars" in out:
            residuals.describe(*known, out["residual_scalars"], out["residual_vectors"], scratch)
        if self._rays is not None:
            found = out["ray_scalars"], out["ray_vectors"], graph.projections[part].reshape(-1, 9)
            rays.describe(self._rays.take(rows, 0), planes, out["vectors"], *found, scratch[0])

    def move(self, graph: Graph, move: Array, share: Array) -> None:
        projections = _NO_PROJECTIONS if graph.projections is None else graph.projections
        step = partial(_step, self._positions, self._leaves, self._residuals, self.scale)
        self._pool.map_blocks(
            lambda part: step(graph.rows[part], move[part], share[part], projections[part]),
            len(share),
        )

    def settle(self, graph: Graph, scalars: Array, share: Array) -> None:
        def add(part: slice) -> None:
            rows = part.start + np.flatnonzero(share[part] > 0)
            surface = np.empty((len(rows), fits.SURFACE), np.float32)
            fits.surface(graph.edges, graph.planes, rows, surface, blocks.new_blocks())
            outputs.settle(self._found, graph.rows, rows, surface, scalars, share)

        if share.any():
            self._pool.map_blocks(add, len(share))

    def estimates(self, order: Array) -> Array:
        estimates = np.empty(len(order), ESTIMATE)
        out = estimates.view(np.float32).reshape(-1, outputs.COLUMNS)
        words, still = out.view(np.uint32), Held.NO_SURFACE.value
        known = self._found, self._residuals, self.scale[:, None], self._isolation[:, None]

        def report(part: slice) -> None:
            own = tuple(np.ascontiguousarray(array[part]) for array in known)
            outputs.report(own, order[part], out, words, still, blocks.new_blocks()[0])

        self._pool.map_blocks(report, len(order))
        return estimates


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
