"""planish's own network as a `Model`."""

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeGuard

import numpy as np

from planish.core.arrays import Array, Workspace
from planish.core.storage import Stored
from planish.core.threads import ThreadPool
from planish.geometry.kernels.order import in_order
from planish.points.backends import devices
from planish.points.backends.fused import KernelBackend
from planish.points.model import network
from planish.points.model.graph import Scan
from planish.points.model.sensors import NEVER_HALTING


@dataclass
class GraphModel:
    kind: ClassVar = "points.graph"
    whole: ClassVar = 500_000
    tile: ClassVar = 420_000  # at 3 kB a point, with its overlap
    moves_points: ClassVar = True
    finds_outliers: ClassVar = True

    architecture: network.Architecture
    weights: dict[str, Array]
    device: str | None = None  # where PyTorch runs it, in place of the kernels
    prior: Array | None = None  # from a `PriorHistogram`, if the architecture is informed
    first_pass: GraphModel | None = None  # another network, which then runs without a prior
    name: str = "custom"
    workspace: Workspace | None = None

    @property
    def hops(self) -> int:
        """Past these, a point's influence is about a thousandth of the spacing."""
        return max(8, 3 + sum(self.architecture.layers) // 2)

    @property
    def at_once(self) -> int:
        return devices.tiles_at_once() if self.device == "cuda" else 1

    def for_tiles(self) -> GraphModel:
        """For one tile after another, with memory that it keeps meanwhile."""
        return self if self.device else replace(self, workspace=Workspace())

    @classmethod
    def from_stored(cls, stored: Stored) -> GraphModel:
        """The kernels check no bounds, so every size is checked here."""
        architecture = network.Architecture.of(stored.details["architecture"])
        weights = {}
        for name, shape in architecture.shapes().items():
            tensor = stored.tensors[name]
            if tensor.shape != shape or not np.isfinite(tensor).all():
                raise ValueError(f"{name} should be {shape} finite numbers")
            weights[name] = tensor.astype(np.float32)
        return cls(architecture, weights)

    def stored(self) -> Stored:
        return Stored(self.kind, self.weights, {"architecture": asdict(self.architecture)})

    @property
    def checksum(self) -> str:
        own = self.stored().checksum()
        if self.first_pass is None:
            return own
        return hashlib.sha256((own + self.first_pass.checksum).encode()).hexdigest()

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        if self.first_pass and self.prior is None:
            first = replace(self.first_pass, device=self.device, workspace=self.workspace)
            return first.estimate(points, threads, context)
        with ThreadPool(threads) as pool:
            order, measured = in_order(points, pool)
            known = pool.take(context, order) if _names_sensor(context) else None
            scan = Scan.of(measured, known, self.prior, pool)
            ops, weights = self._backend(pool)
            stages = network.run(
                self.architecture, weights, scan, ops, self._thresholds(known, ops)
            )
            return network.estimates(stages, order)

    def _thresholds(self, context: Array | None, ops: network.Backend) -> network.Tensor:
        """For each point's halting, unless all have the architecture's."""
        if context is None or self.architecture.halting is None:
            return None
        if not (never := np.isin(context["sensor"], NEVER_HALTING)).any():
            return None
        return ops.array(
            ops.tensor(np.where(never, -np.inf, np.float32(self.architecture.halting)))
        )

    @cached_property
    def _rotated(self) -> network.Weights:
        return network.with_rotations(self.weights)

    def _backend(self, pool: ThreadPool) -> tuple[network.Backend, network.Weights]:
        if self.device is None:
            return KernelBackend(pool, self.workspace), self._rotated
        ops = devices.backend_for(self.device)
        flat = np.concatenate([weight.ravel() for weight in self._rotated.values()])
        return ops, ops.unpacked(ops.tensor(flat), self._rotated)


def _names_sensor(context: Array | None) -> TypeGuard[Array]:
    return context is not None and bool(context["sensor"].any())
