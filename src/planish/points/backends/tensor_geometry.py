"""Graphs and the network's inputs in PyTorch, for any device, by the kernels' formulas."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.points.backends.tensor_search import nearest
from planish.points.kernels import fits, priors, rays, residuals
from planish.points.kernels.formulas import Values, dot, normal_of
from planish.points.model.graph import Graph, Scan

Fuse = Callable[[Callable[..., Any]], Callable[..., Any]]


class TensorGeometry:
    """A `Geometry`. `fuse` may compile a function of tensors."""

    def __init__(self, scan: Scan, device: str, fuse: Fuse) -> None:
        self._device, self._fuse = device, fuse
        self.points = self._tensor(scan.points).clone()
        self._residuals = torch.zeros_like(self.points, dtype=torch.float32)  # measured minus moved
        self.scale = self.isolation = self._residuals.new_empty(0)
        normals = scan.vertex_normals()
        self._normals = None if normals is None else self._tensor(normals)
        self._rays = None if scan.context is None else self._tensor(scan.rays(slice(None)))
        self._priors = None if scan.prior is None else self._tensor(scan.priors())

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._device)

    def host(self, array: Tensor) -> Array:
        return array.contiguous().numpy(force=True)

    def connect(self, k: int, rows: Array, halted: int | None, checks: bool) -> Graph:
        own = self._tensor(rows).long()
        neighbours, radius = nearest(self.points, k, own)
        used = neighbours >= 0
        far = 2 * used.sum(1) < k
        if self._normals is not None:
            used &= (self._normals[neighbours] * self._normals[own, None]).sum(2) >= rays.OPPOSED
        neighbours = neighbours.where(used, own[:, None])
        if not len(self.scale):
            self.scale, isolation = _local_scale(self.points, neighbours, used, radius)
            self.isolation = isolation.masked_fill(far, torch.inf)
        known = self._residuals, self.scale[own], own, neighbours
        edges, planes, fitted, offsets = self._fuse(_fits)(self.points, *known, used, radius)

        scalars, vectors, projections = {"scalars": fitted}, {"vectors": offsets}, None
        if self._priors is not None:
            scalars["prior"] = _priors(self._priors[own], self.scale[own], fitted)
        if checks:
            found = self._fuse(_residuals)(*known, edges, planes)
            scalars["residual_scalars"], vectors["residual_vectors"] = found
        if self._rays is not None:
            found = self._fuse(_rays)(self._rays[own], planes, offsets)
            scalars["ray_scalars"], vectors["ray_vectors"], projections = found
        places = own.new_full((len(self.points),), halted or 0)
        places[own] = torch.arange(len(own), device=self._device)
        return Graph(rows, places[neighbours], edges, planes, scalars, vectors, projections)

    def move(self, graph: Graph, move: Tensor, share: Array) -> None:
        own = self._tensor(graph.rows).long()
        if graph.projections is not None:
            move = (graph.projections * move[:, None]).sum(2)
        step = move * (self._tensor(share) * self.scale[own])[:, None]
        self.points[own] += step
        self._residuals[own] -= step

    def surface(self, graph: Graph, rows: Array) -> Array:
        chosen = self._tensor(rows)
        edges, normal = graph.edges[chosen], normal_of(graph.planes[chosen].unbind(1))
        weights, heights = edges[:, fits.WEIGHT], dot(_offsets(edges), _for_edges(normal))
        thickness = ((weights * heights.square()).sum(1) / (weights.sum(1) + fits.OWN)).sqrt()
        spacing = edges[:, fits.LENGTH].topk(4, largest=False).values.mean(1) + 1
        return self.host(torch.stack([*normal, thickness, spacing], 1))


def _offsets(edges: Tensor) -> Values:
    return edges[:, fits.OFFSET : fits.OFFSET + 3].unbind(1)


def _for_edges(values: Values) -> Values:
    """From [m] to [m, 1]."""
    return tuple(value[:, None] for value in values)


def _summed(terms: Values) -> Values:
    return tuple(term.sum(1) for term in terms)


def _stacked(vectors: Values) -> Tensor:
    """[m, 3, channels]."""
    return torch.stack([torch.stack(vector, 1) for vector in vectors], 2)


def _local_scale(
    points: Tensor, neighbours: Tensor, used: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    """As `fits.local_scale`."""
    own = radius.clamp(min=fits.SHORTEST)
    d = ((points[neighbours] - points[:, None]).float() / own[:, None, None]).unbind(2)
    sums = _summed(fits.scale_terms(d, radius[neighbours], used.float()))
    scale, isolation = fits.scale_and_isolation(sums, own, neighbours.shape[1])
    return scale, isolation


def _fits(
    points: Tensor,
    left: Tensor,
    scale: Tensor,
    own: Tensor,
    neighbours: Tensor,
    used: Tensor,
    radius: Tensor,
) -> Values:
    """As `fits.describe`: the edges, planes, scalars and vectors."""
    size = (radius / scale).clamp(min=fits.LEAST_SIZE)
    x, y, z = ((points[neighbours] - points[own, None]).float() / scale[:, None, None]).unbind(2)
    d, reach = (x.where(used, size[:, None]), y, z), size[:, None].square()
    wide, near = _summed(fits.moments(d, reach)), _summed(fits.moments(d, fits.NEAR * reach))
    back, k = (left[own] / scale[:, None]).unbind(1), neighbours.shape[1]
    scalars, vectors, plane, residual = fits.point_inputs(
        wide, near, size, dot(d, d).amin(1), back, k
    )
    centre = _for_edges(vectors[fits.CENTROID])
    edges = fits.edge_inputs(d, size[:, None], _for_edges(plane), centre, residual[:, None])
    return torch.stack(edges, 1), torch.stack(plane, 1), torch.stack(scalars, 1), _stacked(vectors)


def _residuals(
    left: Tensor, scale: Tensor, own: Tensor, neighbours: Tensor, edges: Tensor, planes: Tensor
) -> Values:
    """As `residuals.describe`."""
    plane, d = planes.unbind(1), _offsets(edges)
    normal, east, north = residuals.basis(plane)
    heights = dot(left[neighbours].unbind(2), _for_edges(normal)) / scale[:, None]
    u, v = dot(d, _for_edges(east)), dot(d, _for_edges(north))
    sums = _summed(residuals.terms(edges[:, fits.WEIGHT], u, v, heights))
    height = dot(left[own].unbind(1), normal) / scale
    scalars, vectors = residuals.point_inputs(sums, height, plane, normal)
    return torch.stack(scalars, 1), _stacked(vectors)


def _rays(known: Tensor, planes: Tensor, fitted: Tensor) -> Values:
    """As `rays.describe`."""
    x, y, z, kind, confined = known.unbind(1)
    offsets = [fitted[..., c].unbind(1) for c in (fits.CENTROID, fits.NEAR_CENTROID, fits.BACK)]
    scalars, vectors, matrix = rays.point_inputs(
        (x, y, z), kind, confined, planes.unbind(1), offsets
    )
    return torch.stack(scalars, 1), _stacked(vectors), _stacked(matrix)


def _priors(prior: Tensor, scale: Tensor, fitted: Tensor) -> Tensor:
    """As `priors.describe`."""
    noise, spacing, trust = prior.unbind(1)
    known = fitted[:, fits.LOG_RESIDUAL], fitted[:, fits.RADIUS]
    return torch.stack(priors.point_inputs((noise / scale, spacing / scale, trust), *known), 1)
