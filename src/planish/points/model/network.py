"""The denoising network, after PD-LTS (Mao and others, 2024), for inference and for training.

Each point carries scalars [n, S] and vectors [n, 3, V]. Vectors are only ever mixed, or stretched
by scalars, so the network is O(3)-equivariant. It runs in stages, each on a new k-nearest-neighbour
graph of the points as moved so far:

1. Plane fits and message passing update the scalars and vectors.
2. An invertible network, steered by the scalars, maps the vectors to a latent space.
3. The latent's noise channels are set to zero, and the inverse brings it back. The change in the
   first two channels is the point's move: one in any direction, one along the local normal.

A `Backend` supplies the arithmetic: Numba kernels, or PyTorch on any device.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from planish.core.arrays import Array
from planish.core.simd import LANES
from planish.core.threads import ThreadPool
from planish.geometry.kernels.search import MOST_NEIGHBOURS
from planish.points.kernels import fits, rays, residuals
from planish.points.kernels.edges import MIX_ROWS
from planish.points.model.graph import (
    PRIOR_SCALARS,
    Graph,
    RayInputs,
    connect,
    moved,
    prior_inputs,
    residual_inputs,
    vertex_normals,
)

Tensor: TypeAlias = Any  # the backend's array type
Weights: TypeAlias = Mapping[str, Tensor]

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

    @classmethod
    def of(cls, sizes: Mapping[str, Any]) -> "Architecture":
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
                shapes[f"{stage}.prior"] = (PRIOR_SCALARS, s)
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

    @property
    def keeps_graphs(self) -> bool:
        """Whether a graph is needed after its stage, so that its memory cannot be reused."""

    @property
    def pool(self) -> ThreadPool: ...

    def tensor(self, array: Array) -> Tensor: ...

    def array(self, tensor: Tensor) -> Array:
        """Of a held value."""

    def hold(self, graph: Graph, **values: Tensor) -> Sequence[Tensor]:
        """The values for all points, in place of any of the same names. All others are lost."""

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

    def tanh(self, x: Tensor) -> Tensor: ...

    def exp(self, x: Tensor, gain: float) -> Tensor:
        """Of `gain` times `x`."""

    def project(self, planes: Tensor, after: Tensor, before: Tensor) -> Tensor:
        """The change in channel 0, plus that in channel 1 multiplied by `planes`."""

    def orthogonal(self, w: Tensor) -> Tensor:
        """The Cayley transform of `w` - `w`'."""


# Scalar channels that training teaches to mean something.
NOISE_CHANNEL = 0  # log(noise / scale + NOISE_FLOOR) + NOISE_SHIFT
OUTLIER_CHANNEL = 1  # logit + LOGIT_SHIFT
VOLUME_CHANNEL = 2  # the same, for lying in foliage or another volume
NOISE_FLOOR, NOISE_SHIFT, LOGIT_SHIFT = 0.01, 2.0, 4.0


@dataclass
class StageResult:
    """What a stage leaves. The next may overwrite all but the points."""

    points: Array
    graph: Graph
    scalars: Tensor
    move: Tensor  # in units of the graph's scale
    projections: Array | None  # [n, 3, 3], which turn `move` into the step that was taken


def run(
    architecture: Architecture,
    weights: Weights,
    measured: Array,
    ops: Backend,
    prior: Array | None = None,
    context: Array | None = None,
) -> Iterator[StageResult]:
    """`measured` holds distinct, finite float64 points in `spatial_order`.

    A `prior` whose trust is 0 is the same as none, and so is a `CONTEXT` of unknown sensors.
    """
    points, graph, scalars, vectors = measured, None, None, None
    normals, projections = vertex_normals(context), None
    for stage, k in enumerate(architecture.neighbours):
        w = within(weights, f"{stage}.")
        graph = connect(points, measured, normals, k, graph, ops.pool, reuse=not ops.keeps_graphs)
        scalars = ops.linear(ops.tensor(graph.scalars), w["scalars"], scalars)
        vectors = ops.linear(ops.tensor(graph.vectors), w["vectors"], vectors)
        if prior is not None:
            scalars = ops.linear(
                ops.tensor(prior_inputs(graph, prior, ops.pool)), w["prior"], scalars
            )
        if architecture.checks and stage:
            statistics = map(ops.tensor, residual_inputs(graph, points, measured, ops.pool))
            scalars = ops.linear(next(statistics), w["residual_scalars"], scalars)
            vectors = ops.linear(next(statistics), w["residual_vectors"], vectors)
        if context is not None:
            seen = RayInputs.of(graph, context, ops.pool)
            projections = seen.projections
            if architecture.sensors:
                scalars = ops.linear(ops.tensor(seen.scalars), w["ray_scalars"], scalars)
                vectors = ops.linear(ops.tensor(seen.vectors), w["ray_vectors"], vectors)
        for index in range(architecture.layers[stage]):
            scalars, vectors = ops.hold(graph, scalars=scalars, vectors=vectors)
            scalars, vectors = _layer(ops, within(w, f"graph{index}."), graph, scalars, vectors)
        move = ops.project(ops.tensor(graph.planes), _denoised(ops, w, scalars, vectors), vectors)
        scalars, vectors, move = ops.hold(graph, scalars=scalars, vectors=vectors, move=move)
        points = moved(points, ops.array(move), projections, graph, ops.pool)
        yield StageResult(points, graph, scalars, move, projections)


def within(weights: Weights, prefix: str) -> Weights:
    """The weights whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _layer(
    ops: Backend, w: Weights, graph: Graph, scalars: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    """One round of O(3)-equivariant message passing, on scalars [n, S] and vectors [n, 3, V].

    The messages and their aggregation are in `kernels.edges`. The update is gated as in PaiNN
    (Schütt and others, 2021): inner products of vectors feed the scalars, which rescale vectors.
    """
    key, shift = ops.linear(scalars, w["key"]), ops.linear(vectors, w["shift"])
    key, shift = ops.hold(graph, key=key, shift=shift)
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
    first, second = (ops.orthogonal(w[f"flow{index}.rotation"]) for index in (0, 1))
    signal = second[:, : len(second) // 2]  # the rotation into the channels that are kept
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[0], 2)), first)
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[1], 2)), signal @ signal.T)
    vectors = ops.linear(ops.stretch(vectors, ops.exp(logs[1], -2)), first.T)
    return ops.stretch(vectors, ops.exp(logs[0], -2))
