"""planish's own network as a `Model`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np

from planish.arrays import Array, lengths
from planish.kernels.dense import aligned
from planish.kernels.order import spatial_order
from planish.points import network
from planish.points.backend import KernelBackend
from planish.points.estimate import ESTIMATE
from planish.storage import Stored

_FARTHEST = 5  # that a point may move, in units of its scale


@dataclass
class GraphModel:
    kind: ClassVar = "points.graph"
    whole: ClassVar = 600_000
    tile: ClassVar = 500_000
    hops: ClassVar = 8
    finds_strays: ClassVar = True

    architecture: network.Architecture
    weights: dict[str, Array]

    @classmethod
    def from_stored(cls, stored: Stored) -> "GraphModel":
        """The kernels check no bounds, so every size is checked here."""
        architecture = network.Architecture.of(stored.details["architecture"])
        weights = {}
        for name, shape in architecture.shapes().items():
            tensor = stored.tensors[name]
            if tensor.shape != shape or not np.isfinite(tensor).all():
                raise ValueError(f"{name} should be {shape} finite numbers")
            weights[name] = aligned(*shape)
            weights[name][:] = tensor
        return cls(architecture, weights)

    def stored(self) -> Stored:
        return Stored(self.kind, self.weights, {"architecture": asdict(self.architecture)})

    def __reduce__(self) -> tuple[object, tuple[Stored]]:
        """On another machine, the weights are again aligned."""
        return self.from_stored, (self.stored(),)

    def estimate(self, points: Array, threads: int) -> Array:
        order = spatial_order(points)
        measured = points.take(order, 0)
        with ThreadPoolExecutor(threads) if threads > 1 else nullcontext() as pool:
            ops = KernelBackend(len(points), self.architecture.edges, pool)
            *_, (moved, blocks) = network.run(self.architecture, self.weights, measured, ops)
            estimates = np.empty(len(points), ESTIMATE)

            def report(block: network.Block) -> None:
                move = moved[block.rows] - measured[block.rows]
                estimates.put(order[block.rows], _read_off(block, move))

            ops.each(report, blocks)
        return estimates


def _read_off(block: network.Block, move: Array) -> Array:
    out = np.empty(len(move), ESTIMATE)
    out["normal"] = normals = _normals(block.planes)
    weights, offsets, gaps = block.edges[:, 0], block.edges[:, 1:4], block.edges[:, 4]
    heights = np.einsum("ia,iak->ik", normals, offsets)
    spread = np.einsum("ik,ik,ik->i", weights, heights, heights)
    out["thickness"] = np.sqrt(spread / (weights.sum(1) + 0.05))
    out["spacing"] = (np.sort(gaps)[:, :4].sum(1) / 4 + 1) * block.scale

    level = np.exp(np.minimum(block.scalars[:, network.NOISE_CHANNEL] - network.NOISE_SHIFT, 2))
    out["noise"] = np.maximum(level - network.NOISE_FLOOR, 0) * block.scale
    logits = block.scalars[:, [network.STRAY_CHANNEL, network.VOLUME_CHANNEL]] - network.LOGIT_SHIFT
    out["stray"], volume = 0.5 + 0.5 * np.tanh(logits.T / 2)

    # Strays and volumes have no surface to move to. The network moves them little, but their unit
    # of length is large, so they are held still.
    share = np.interp(out["stray"] + volume, (0.4, 0.8), (1, 0))
    share *= np.interp(block.isolation, (6, 12), (1, 0))
    # So is a haze that looks like more noise than training shows, and yields no surface.
    beyond = np.interp(level, (1.2, 1.5), (0, 1))
    share *= 1 - beyond * np.interp(out["thickness"], (0.22, 0.36), (0, 1))
    length = lengths(move) / block.scale
    out["move"] = move * (share * _FARTHEST / np.maximum(length, _FARTHEST))[:, None]
    return out


def _normals(planes: Array) -> Array:
    """n, from matrices that are close to n n'."""
    widest = planes[np.arange(len(planes)), np.einsum("ijj->ij", planes).argmax(1)]
    normals = np.einsum("ijk,ik->ij", planes, widest)
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)
