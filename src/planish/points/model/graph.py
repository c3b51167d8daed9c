"""What the network runs on: a scan, and for each stage a k-nearest-neighbour graph with inputs."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import SERIAL, ThreadPool
from planish.points.model.sensors import ALONG_RAYS, Sensor

_IS_CONFINED = np.isin(list(Sensor), ALONG_RAYS)


@dataclass
class Scan:
    """A prior whose trust is 0 is the same as none, and so are rays of unknown sensors.

    The arrays are NumPy's or the `Geometry`'s.
    """

    points: Any  # [n, 3] as measured: distinct, finite, float64 and in `spatial_order`
    rays: Any = None  # [n, 5]: the direction, the kind of sensor, and 1 where moves keep to it
    vertex_normals: Any = None  # [n, 3], zero off a mesh
    priors: Any = None  # [n, 3]: the noise, the spacing and the trust

    @classmethod
    def of(
        cls,
        points: Array,
        context: Array | None = None,
        prior: Array | None = None,
        pool: ThreadPool = SERIAL,
    ) -> Scan:
        """With a `CONTEXT` for each point, and a `PRIOR` for all or for each."""
        scan = cls(points)
        if context is not None:
            scan.rays = np.empty((len(points), 5), np.float32)

            def fill(rows: slice) -> bool:
                kinds, rays = context["sensor"][rows], scan.rays[rows]
                rays[:, :3], rays[:, 3] = context["direction"][rows], kinds
                rays[:, 4] = _IS_CONFINED[kinds]
                return bool((kinds == Sensor.MESH).any())

            if any(pool.map_blocks(fill, len(points))):
                scan.vertex_normals = scan.rays[:, :3] * (scan.rays[:, 3:4] == Sensor.MESH)
        if prior is not None:
            each = np.broadcast_to(prior, len(points))
            scan.priors = np.column_stack([each["noise"], each["spacing"], each["trust"]])
        return scan


@dataclass
class Graph:
    """A row for each point that takes part in a stage. Lengths are in that point's scale.

    All are the `Geometry`'s arrays. The inputs go by the names of their weights.
    """

    rows: Any  # [m]: those points, in rising order
    senders: Any  # [m, k]: the row of each neighbour
    edges: Any  # [m, EDGE_ROWS, k], as `kernels.fits` lists them
    planes: Any  # [m, 6]: about n n' for the normal n, as a symmetric matrix of `kernels.formulas`
    scalar_inputs: dict[str, Any]  # [m, channels]
    vector_inputs: dict[str, Any]  # [m, 3, channels]
    projections: Any  # [m, 3, 3] or None, which turn a move into the step that is taken


class Geometry(Protocol):
    """The points of a `Scan` as moved so far, in the arrays of NumPy or of a device."""

    points: Any  # [n, 3]
    scale: Any  # [n]: half the first stage's search radius, in the cloud's unit

    def everyone(self) -> tuple[Any, Any]:
        """All rows [n], and a share [n] of 1 for each."""

    def connect(self, k: int, rows: Any, halted: int | None, checks: bool) -> Graph:
        """The graph from those `rows`, which are all at first, to their `k` nearest of all points.

        A neighbour outside `rows` sends as the graph's row `halted`. Points whose vertex normals
        are opposed lie on two sides of a wall, and are not joined. `checks` adds the inputs of
        `kernels.residuals`.
        """

    def move(self, graph: Graph, move: Any, share: Any) -> None:
        """Take that `share` [m] of the step of each `move` [m, 3]."""

    def settle(self, graph: Graph, scalars: Any, share: Any) -> None:
        """Count the graph's surface and outputs towards each point's result, by that `share`."""

    def estimates(self, order: Array) -> Array:
        """Once all are settled: each point's `ESTIMATE`, in its row of `order`."""
