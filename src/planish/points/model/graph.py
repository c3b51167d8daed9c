"""What the network runs on: a scan, and for each stage a k-nearest-neighbour graph with inputs."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from planish.core.arrays import Array
from planish.points.model.sensors import ALONG_RAYS, Sensor


@dataclass
class Scan:
    """A prior whose trust is 0 is the same as none, and so is a context of unknown sensors."""

    points: Array  # [n, 3] as measured: distinct, finite, float64 and in `spatial_order`
    context: Array | None = None  # a `CONTEXT` for each
    prior: Array | None = None  # a `PRIOR`, for all or for each

    def rays(self, rows: slice) -> Array:
        """[m, 5]: the direction, the kind of sensor, and 1 where moves keep to that direction."""
        assert self.context is not None
        kinds, directions = self.context["sensor"][rows], self.context["direction"][rows]
        return np.column_stack([directions, kinds, np.isin(kinds, ALONG_RAYS)])

    def priors(self) -> Array:
        """[n, 3]: the noise, the spacing and the trust."""
        assert self.prior is not None
        prior = np.broadcast_to(self.prior, len(self.points))
        return np.column_stack([prior["noise"], prior["spacing"], prior["trust"]])

    def vertex_normals(self) -> Array | None:
        """[n, 3], zero off a mesh, or None if there is no mesh."""
        if self.context is None or not (on_mesh := self.context["sensor"] == Sensor.MESH).any():
            return None
        return self.context["direction"] * on_mesh[:, None]


@dataclass
class Graph:
    """A row for each point that takes part in a stage. Lengths are in that point's scale.

    All but `rows` are the `Geometry`'s arrays. The inputs go by the names of their weights.
    """

    rows: Array  # [m]: those points, in rising order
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
    isolation: Any  # [n]: how many times sparser a point is than its neighbours

    def connect(self, k: int, rows: Array, halted: int | None, checks: bool) -> Graph:
        """The graph from those `rows`, which are all at first, to their `k` nearest of all points.

        A neighbour outside `rows` sends as the graph's row `halted`. Points whose vertex normals
        are opposed lie on two sides of a wall, and are not joined. `checks` adds the inputs of
        `kernels.residuals`.
        """

    def move(self, graph: Graph, move: Any, share: Array) -> None:
        """Take that `share` [m] of the step of each `move` [m, 3]."""

    def surface(self, graph: Graph, rows: Array) -> Array:
        """`kernels.fits.surface` for those rows of the graph."""

    def host(self, array: Any) -> Array:
        """As NumPy's array, in C order."""
