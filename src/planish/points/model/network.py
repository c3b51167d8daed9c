"""The denoising network, after PD-LTS (Mao and others, 2024), for inference and for training.

Each point carries scalars [n, S] and vectors [n, 3, V]. Vectors are only ever mixed, or stretched
by scalars, so the network is O(3)-equivariant. It runs in stages, each on a new k-nearest-neighbour
graph of the points as moved so far:

1. Plane fits and message passing update the scalars and vectors.
2. An invertible network, steered by the scalars, maps the vectors to a latent space.
3. The latent's noise channels are set to zero, and the inverse brings it back. The change in the
   first two channels is the point's move: one in any direction, one along the local normal.

With `halting`, each stage from the second on also predicts how far the later ones would move each
point. As that falls through a threshold, the point's share in them falls from 1 to 0, and at 0 they
skip it. The share scales both its move and the features that it sends to its neighbours, so the
result stays continuous. A halted point still counts as a position.

A `Backend` supplies the arithmetic: Numba kernels, or PyTorch on any device.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from planish.core.arrays import Array
from planish.core.simd import LANES
from planish.geometry.kernels.search import MOST_NEIGHBOURS
from planish.points.kernels import fits, priors, rays, residuals
from planish.points.kernels.edges import MIX_ROWS
from planish.points.kernels.outputs import (
    HALTING_CHANNEL,
    HALTING_SHIFT,
    NOISE_CHANNEL,
    NOISE_SHIFT,
)
from planish.points.model.graph import Geometry, Graph, Scan

type Tensor = Any  # the backend's array type
type Weights = Mapping[str, Tensor]

_DEEPEST = 100


@dataclass(frozen=True)
class Architecture:
    """The network's sizes. Widths and neighbour counts are multiples of 16."""

    neighbours: tuple[int, ...] = (32, 32, 32, 32)  # k, with one entry a stage
    layers: tuple[int, ...] = (2, 2, 2, 2)  # rounds of message passing, likewise
    scalars: int = 48  # S
    vectors: int = 16  # V
    edges: int = 32  # channels of a message
    hidden: int = 64  # of the update's MLP
    informed: bool = False  # whether it takes a prior on a cloud's noise and spacing
    sensors: bool = False  # whether it takes each point's sensor and ray
    checks: bool = False  # whether later stages see the statistics of the residuals
    halting: float | None = None  # the logit below which a point skips the later stages

    def __post_init__(self) -> None:
        widths = (*self.neighbours, self.scalars, self.vectors, self.edges, self.hidden)
        if not all(isinstance(n, int) and 0 < n <= 1024 and n % LANES == 0 for n in widths):
            raise ValueError(f"widths and neighbour counts must be multiples of {LANES}, to 1024")
        if max(self.neighbours) > MOST_NEIGHBOURS or len(self.layers) != len(self.neighbours):
            raise ValueError(
                f"each stage needs its layers, and at most {MOST_NEIGHBOURS} neighbours"
            )
        if len(self.layers) > _DEEPEST or not all(0 <= n <= _DEEPEST for n in self.layers):
            raise ValueError(f"there can be at most {_DEEPEST} stages, of {_DEEPEST} layers each")
        if self.halting is not None and not abs(self.halting) < np.inf:
            raise ValueError("the threshold for halting must be a finite number")

    @classmethod
    def of(cls, sizes: Mapping[str, Any]) -> Architecture:
        """From sizes as JSON holds them."""
        frozen: dict[str, Any] = {
            n: tuple(v) if isinstance(v, list) else v for n, v in sizes.items()
        }
        return cls(**frozen)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of every weight. The names are part of the model format."""
        s, v, e, h = self.scalars, self.vectors, self.edges, self.hidden
        layer = {
            "key": (s, e),
            "shift": (v, e),
            "query": (s, e),
            "query_bias": (e,),
            "probe": (v, e),
            "mix": (MIX_ROWS, e),
            "gather": (e, v),
            "turn": (v, v),
            "own": (s, h),
            "heard": (e, h),
            "angles": (v, h),
            "hidden_bias": (h,),
            "update": (h, s),
            "gate": (h, v),
        }
        shapes: dict[str, tuple[int, ...]] = {}
        for stage, layers in enumerate(self.layers):
            shapes[f"{stage}.scalars"] = (fits.SCALARS, s)
            shapes[f"{stage}.vectors"] = (fits.VECTORS, v)
            if self.informed:
                shapes[f"{stage}.prior"] = (priors.SCALARS, s)
            if self.sensors:
                shapes[f"{stage}.ray_scalars"] = (rays.SCALARS, s)
                shapes[f"{stage}.ray_vectors"] = (rays.VECTORS, v)
            if self.checks and stage:
                shapes[f"{stage}.residual_scalars"] = (residuals.SCALARS, s)
                shapes[f"{stage}.residual_vectors"] = (residuals.VECTORS, v)
            for index in range(layers):
                shapes |= {f"{stage}.graph{index}.{name}": shape for name, shape in layer.items()}
            for index in (0, 1):
                shapes[f"{stage}.flow{index}.stretch"] = (s, v)
                shapes[f"{stage}.flow{index}.rotation"] = (v, v)
        return shapes


class Backend(Protocol):
    """The operations that the network is made of. A `Tensor` has a row for each point."""

    def geometry(self, scan: Scan) -> Geometry: ...

    def tensor(self, array: Any) -> Tensor:
        """Of NumPy's array or the geometry's."""

    def array(self, tensor: Tensor) -> Any:
        """A held value as the geometry's array."""

    def hold(self, graph: Graph, **values: Tensor) -> Sequence[Tensor]:
        """The values for all points, in place of any of the same names. All others are lost."""

    def take(self, rows: Any, **values: Tensor) -> Sequence[Tensor]:
        """Those `rows` of held values, to hold in their place."""

    def linear(self, x: Tensor, w: Tensor, add: Tensor = None, relu: bool = False) -> Tensor:
        """`add` + `x` `w`, optionally rectified."""

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """See `kernels.edges`. `key` and `shift` must be held."""

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        """The inner products [n, V] of two sets of vectors [n, 3, V]."""

    def stretch(self, vectors: Tensor, factors: Tensor, add: Tensor = None) -> Tensor:
        """`add` + `vectors` [n, 3, V], each channel scaled by `factors` [n, V]."""

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        """Each point's scalars or vectors, times its one of the `factors` [n]."""

    def tanh(self, x: Tensor) -> Tensor: ...

    def exp(self, x: Tensor, gain: float) -> Tensor:
        """Of `gain` times `x`."""

    def project(self, planes: Tensor, after: Tensor, before: Tensor) -> Tensor:
        """The change in channel 0, plus that in channel 1 multiplied by `planes`."""


FIRST_EXIT = 1  # the first stage after which a point may halt
_HEAVY_NOISE, _HEAVY_GAIN = 0.3, 3  # in scale units; and logits for each e-fold beyond
_FADE = 0.5  # the range of that logit, around the threshold, over which a point's share falls


@dataclass
class StageResult:
    """What a stage leaves, for each row of its graph. The next stage may overwrite it."""

    geometry: Geometry  # with the points after the stage
    graph: Graph
    scalars: Tensor
    move: Tensor  # in the geometry's scale, before the share and the graph's projections
    outputs: Any  # the scalars, as the geometry's array, which the next two are too
    share: Any  # [m]: of each point, in this stage
    leaving: Any  # [m]: the part of that which goes no further. A point's parts sum to 1


def with_rotations(weights: Weights, library: ModuleType = np) -> Weights:
    """As `run` takes them: each rotation w becomes the Cayley transform of w - w'.

    The `library` is that of the weights, NumPy or PyTorch.
    """
    rotations = {}
    for name in (name for name in weights if name.endswith(".rotation")):
        skew = weights[name] - weights[name].T
        identity = library.eye(len(skew), dtype=skew.dtype)
        rotations[name] = library.linalg.solve(identity + skew, identity - skew)
    return {**weights, **rotations}


def run(
    architecture: Architecture,
    weights: Weights,
    scan: Scan,
    ops: Backend,
    threshold: Any = None,
    skip: bool = True,
) -> Iterator[StageResult]:
    """A `threshold`, for all points or for each, replaces the architecture's for halting.

    Without `skip`, halted points keep their rows. The result is the same, and no array's size
    depends on the data.
    """
    threshold = architecture.halting if threshold is None else threshold
    geometry = ops.geometry(scan)
    everyone, share = geometry.everyone()
    rows, halted, fading, scalars, vectors = everyone, None, False, None, None
    for stage, k in enumerate(architecture.neighbours):
        w = within(weights, f"{stage}.")
        graph = geometry.connect(k, rows, halted, checks="residual_scalars" in w)
        for name in (name for name in graph.scalar_inputs if name in w):
            scalars = ops.linear(ops.tensor(graph.scalar_inputs[name]), w[name], scalars)
        for name in (name for name in graph.vector_inputs if name in w):
            vectors = ops.linear(ops.tensor(graph.vector_inputs[name]), w[name], vectors)
        for index in range(architecture.layers[stage]):
            sent: Tensor = ops.tensor(share) if fading else None
            layer = within(w, f"graph{index}.")
            scalars, vectors = _layer(ops, layer, graph, sent, scalars, vectors)
        move = ops.project(ops.tensor(graph.planes), _denoised(ops, w, scalars, vectors), vectors)
        scalars, vectors, move = ops.hold(graph, scalars=scalars, vectors=vectors, move=move)
        geometry.move(graph, ops.array(move), share)

        outputs, onward = ops.array(scalars), share * (stage < len(architecture.layers) - 1)
        if fading := threshold is not None and stage >= FIRST_EXIT:
            own = threshold[rows] if np.ndim(threshold) else threshold
            above = halting_logits(outputs) - own
            onward = onward * (above / _FADE + 0.5).clip(0, 1)
        yield StageResult(geometry, graph, scalars, move, outputs, share, share - onward)
        share = onward
        if skip and not share.any():
            return
        if skip and share.min() == 0:
            going = share > 0
            going[share.argmin()] = True  # one row stays, and stands for all that have halted
            kept = everyone[: len(rows)][going]
            rows, share = rows[kept], share[kept]
            halted = int(share.argmin())
            scalars, vectors = ops.take(kept, scalars=scalars, vectors=vectors)


def estimates(stages: Iterable[StageResult], order: Array) -> Array:
    """The `ESTIMATE` of each point of a run's scan, in its row of `order`."""
    for stage in stages:
        stage.geometry.settle(stage.graph, stage.outputs, stage.leaving)
    return stage.geometry.estimates(order)


def halting_logits(outputs: Tensor) -> Tensor:
    """The network predicts the change against the noise. Heavy noise makes that count for more."""
    excess = outputs[:, NOISE_CHANNEL] - (NOISE_SHIFT + math.log(_HEAVY_NOISE))
    return outputs[:, HALTING_CHANNEL] - HALTING_SHIFT + _HEAVY_GAIN * excess.clip(min=0)


def within(weights: Weights, prefix: str) -> Weights:
    """The weights whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _layer(
    ops: Backend, w: Weights, graph: Graph, share: Tensor, scalars: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """One round of O(3)-equivariant message passing, on scalars [n, S] and vectors [n, 3, V].

    The messages and their aggregation are in `kernels.edges`. The update is gated as in PaiNN
    (Schütt and others, 2021): inner products of vectors feed the scalars, which rescale vectors.
    """
    key, shift = ops.linear(scalars, w["key"]), ops.linear(vectors, w["shift"])
    if share is not None:
        key, shift = ops.scale(key, share), ops.scale(shift, share)
    held = ops.hold(graph, key=key, shift=shift, scalars=scalars, vectors=vectors)
    key, shift, scalars, vectors = held
    query, probe = ops.linear(scalars, w["query"], w["query_bias"]), ops.linear(vectors, w["probe"])
    scalar_messages, vector_messages = ops.convolve(graph, key, shift, query, probe, w["mix"])

    vectors = ops.linear(vector_messages, w["gather"], add=vectors)
    mixed = ops.linear(vectors, w["turn"])
    invariants = ops.tanh(ops.dot(vectors, mixed))
    hidden = ops.linear(scalars, w["own"], add=w["hidden_bias"])
    hidden = ops.linear(scalar_messages, w["heard"], add=hidden)
    hidden = ops.linear(invariants, w["angles"], add=hidden, relu=True)
    gate = ops.tanh(ops.linear(hidden, w["gate"]))
    return ops.linear(hidden, w["update"], add=scalars), ops.stretch(mixed, gate, add=vectors)


def _denoised(ops: Backend, w: Weights, scalars: Tensor, vectors: Tensor) -> Tensor:
    """Encode the vectors [n, 3, V], zero the latent's noise half, and decode.

    The flow is two layers, each a scaling of the channels by the scalars and then a rotation of
    them, so its inverse has a closed form.
    """
    logs = [ops.tanh(ops.linear(scalars, w[f"flow{index}.stretch"])) for index in (0, 1)]
    first, second = (w[f"flow{index}.rotation"] for index in (0, 1))
    signal = second[:, : len(second) // 2]  # the rotation into the channels that are kept
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[0], 2)), first)
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[1], 2)), signal @ signal.T)
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[1], -2)), first.T)
    return ops.stretch(vectors, ops.exp(logs[0], -2))
