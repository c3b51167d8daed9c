"""Graphs and the network's inputs in PyTorch, for any device, by the kernels' formulas."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.points.backends.rowwise import Table
from planish.points.kernels import fits, outputs, priors, rays, residuals
from planish.points.kernels.formulas import (
    Value,
    Values,
    dot,
    maximum,
    minimum,
    normal_of,
    scaled,
    sqrt,
)
from planish.points.model.estimate import ESTIMATE, Held
from planish.points.model.graph import Graph, Scan

_FAR = 1e30

Search = Callable[[Tensor, int, Tensor], tuple[Tensor, Tensor]]
Lookup = Callable[[Value], Values]


class TensorGeometry:
    """A `Geometry`. `over_rows` runs the functions of `backends.rowwise` below."""

    def __init__(
        self, scan: Scan, device: str, search: Search, over_rows: Callable[..., list[Tensor]]
    ) -> None:
        self._device, self._search, self._over_rows = device, search, over_rows
        self.points = self.array(scan.points).clone()
        self._residuals = torch.zeros_like(self.points, dtype=torch.float32)  # measured minus moved
        self.scale = self._isolation = self._found = self._residuals.new_empty(0)
        self._normals, self._rays, self._priors = (
            None if known is None else self.array(known)
            for known in (scan.vertex_normals, scan.rays, scan.priors)
        )

    def array(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def everyone(self) -> tuple[Tensor, Tensor]:
        rows = torch.arange(len(self.points), dtype=torch.int32, device=self._device)
        return rows, torch.ones(len(rows), device=self._device)

    def connect(self, k: int, rows: Tensor, halted: int | None, checks: bool) -> Graph:
        found, radius = self._search(self.points, k, rows)
        listed, points, left = found[:, None], Table(self.points), Table(self._residuals)
        if self._normals is not None:
            (cosines,) = self._over_rows(_cosines, Table(self._normals), rows, listed)
            listed = listed.masked_fill(cosines < rays.OPPOSED, -1)
        if not len(self.scale):
            (sizes,) = self._over_rows(_local_scale, points, Table(radius[:, None]), rows, listed)
            self.scale, isolation = sizes.T.contiguous()
            self._isolation = isolation.masked_fill(2 * (found < 0).sum(1) > k, torch.inf)
        known = left, Table(self.scale[:, None]), rows, listed
        edges, planes, fitted, offsets = self._over_rows(_fits, points, *known, radius)

        scalars, vectors, projections = {"scalars": fitted}, {"vectors": offsets}, None
        if self._priors is not None:
            prior = Table(self._priors), Table(self.scale[:, None])
            (scalars["prior"],) = self._over_rows(_priors, *prior, rows, fitted)
        if checks:
            inputs = self._over_rows(_residuals, *known, edges, planes)
            scalars["residual_scalars"], vectors["residual_vectors"] = inputs
        if self._rays is not None:
            inputs = self._over_rows(_rays, Table(self._rays), rows, planes, offsets)
            scalars["ray_scalars"], vectors["ray_vectors"] = inputs[:2]
            projections = inputs[2].view(-1, 3, 3)
        senders = _joined(listed[:, 0], rows[:, None])
        if len(rows) < len(self.points):
            places = rows.new_full((len(self.points),), halted or 0)
            places[rows] = torch.arange(len(rows), dtype=rows.dtype, device=self._device)
            senders = places.index_select(0, senders.flatten()).view_as(senders)
        vectors = {name: values.view(len(rows), 3, -1) for name, values in vectors.items()}
        return Graph(rows, senders, edges, planes, scalars, vectors, projections)

    def move(self, graph: Graph, move: Tensor, share: Tensor) -> None:
        if graph.projections is not None:
            move = (graph.projections * move[:, None]).sum(2)
        step = move * (share * self.scale.index_select(0, graph.rows))[:, None]
        self.points.index_add_(0, graph.rows, step.double())
        self._residuals.index_add_(0, graph.rows, step, alpha=-1)

    def settle(self, graph: Graph, scalars: Tensor, share: Tensor) -> None:
        if not share.any():
            return
        if not len(self._found):
            self._found = self.scale.new_zeros(len(self.scale), outputs.FOUND)
        known = Table(self._found), graph.rows, graph.edges, graph.planes
        given = scalars[:, : outputs.HALTING_CHANNEL], share
        self._found.index_add_(0, graph.rows, *self._over_rows(_settled, *known, *given))

    def estimates(self, order: Array) -> Array:
        known = self._found, self._residuals, self.scale, self._isolation
        (found,) = self._over_rows(_estimate, *known)
        found.view(torch.int32)[:, -1] = ~(found[:, -1] > 0) * Held.NO_SURFACE.value
        ordered = torch.empty_like(found).index_copy_(0, self.array(order), found)
        out = torch.empty(found.shape, pin_memory=found.is_cuda).copy_(ordered)
        return out.numpy().view(ESTIMATE)[:, 0]


def _joined(listed: Value, own: Value) -> Value:
    """An unused place becomes the point itself."""
    return listed.where(listed >= 0, own)


def _summed(terms: Values) -> Values:
    return tuple(term.sum(1, keepdim=True) for term in terms)


def _flat(vectors: Values) -> Values:
    """The columns of [m, 3, channels]."""
    return tuple(vector[axis] for axis in range(3) for vector in vectors)


def _offsets_to(points: Lookup, own: Value, listed: Value, unit: Value) -> Values:
    ends = zip(points(own), points(_joined(listed, own)), strict=True)
    return scaled(tuple((there - here).float() for here, there in ends), 1 / unit)


def _cosines(normals: Lookup, own: Value, listed: Values) -> Values:
    return ((dot(normals(own), normals(_joined(listed[0], own))),),)


def _local_scale(points: Lookup, radii: Lookup, own: Value, listed: Values) -> Values:
    """As `fits.local_scale`."""
    radius, used = maximum(radii(own)[0], fits.SHORTEST), (listed[0] >= 0).float()
    d, theirs = _offsets_to(points, own, listed[0], radius), radii(_joined(listed[0], own))[0]
    sums = _summed(fits.scale_terms(d, theirs, used))
    return (fits.scale_and_isolation(sums, radius, listed[0].shape[1]),)


def _fits(
    points: Lookup, left: Lookup, scales: Lookup, own: Value, listed: Values, radius: Value
) -> Values:
    """As `fits.describe`: the edges, planes, scalars and vectors."""
    (scale,), k = scales(own), listed[0].shape[1]
    size = maximum(radius / scale, fits.LEAST_SIZE)
    x, y, z = _offsets_to(points, own, listed[0], scale)
    d, reach = (x.where(listed[0] >= 0, size), y, z), size * size
    wide, near = _summed(fits.moments(d, reach)), _summed(fits.moments(d, fits.NEAR * reach))
    gap, back = dot(d, d).amin(1, keepdim=True), scaled(left(own), 1 / scale)
    scalars, vectors, plane, residual = fits.point_inputs(wide, near, size, gap, back, k)
    edges = fits.edge_inputs(d, size, plane, vectors[fits.CENTROID], residual)
    return edges, plane, scalars, _flat(vectors)


def _residuals(
    left: Lookup, scales: Lookup, own: Value, listed: Values, edges: Values, plane: Values
) -> Values:
    """As `residuals.describe`."""
    normal, east, north = residuals.basis(plane)
    d, up = edges[fits.OFFSET : fits.OFFSET + 3], scaled(normal, 1 / scales(own)[0])
    heights = dot(left(_joined(listed[0], own)), up)
    sums = _summed(residuals.terms(edges[fits.WEIGHT], dot(d, east), dot(d, north), heights))
    scalars, vectors = residuals.point_inputs(sums, dot(left(own), up), plane, normal)
    return scalars, _flat(vectors)


def _rays(known: Lookup, own: Value, plane: Values, fitted: Values) -> Values:
    """As `rays.describe`."""
    x, y, z, kind, confined = known(own)
    offsets = [fitted[c :: fits.VECTORS] for c in (fits.CENTROID, fits.NEAR_CENTROID, fits.BACK)]
    scalars, vectors, matrix = rays.point_inputs((x, y, z), kind, confined, plane, offsets)
    return scalars, _flat(vectors), _flat(matrix)


def _priors(known: Lookup, scales: Lookup, own: Value, fitted: Values) -> Values:
    """As `priors.describe`."""
    (noise, spacing, trust), (scale,) = known(own), scales(own)
    prior = noise / scale, spacing / scale, trust
    return (priors.point_inputs(prior, fitted[fits.LOG_RESIDUAL], fitted[fits.RADIUS]),)


def _settled(
    found: Lookup, own: Value, edges: Values, plane: Values, given: Values, share: Value
) -> Values:
    """As `fits.surface` and `outputs.settle`."""
    weight, normal = edges[fits.WEIGHT], normal_of(plane)
    height = dot(edges[fits.OFFSET : fits.OFFSET + 3], normal)
    mass, spread = _summed((weight, weight * height * height))
    surface = sqrt(spread / (mass + fits.OWN)), _sum_of_least(edges[fits.LENGTH], 4) / 4 + 1
    normal = scaled(normal, share.where(dot(normal, found(own)) >= 0, 0 - share))
    return ((*normal, *(share * value for value in surface + given)),)


def _sum_of_least(values: Value, count: int) -> Value:
    """Each round takes all that tie for the least, as far as they are still wanted."""
    total, wanted = 0, count
    for _ in range(count):
        least = values.amin(1, keepdim=True)
        taken = minimum((least >= values).float().sum(1, keepdim=True), wanted)
        total, wanted = total + taken * least, wanted - taken
        values = values.where(least < values, _FAR)
    return total


def _estimate(found: Values, residual: Values, scale: Value, isolation: Value) -> Values:
    return (outputs.estimate(found, residual, scale, isolation),)
