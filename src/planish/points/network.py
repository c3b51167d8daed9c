"""The denoising network, written once for inference and for training.

Each point carries scalars [n, S] and vectors [n, 3, V]. Vectors are only ever mixed, or stretched
by scalars, so the network turns with the cloud and knows no axes. It runs in stages, each on a new
neighbour graph of the points as moved so far:

1. Plane fits and graph convolutions update the scalars and vectors.
2. An invertible network, steered by the scalars, maps the vectors to a latent space.
3. The latent's noise channels are set to zero, and the inverse brings it back. The change in the
   first two channels is the point's move: one in any direction, one along the local normal.

A `Backend` supplies the arithmetic: Numba kernels on blocks of rows, or PyTorch with gradients.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from planish.arrays import Array
from planish.kernels import fits
from planish.kernels.dense import aligned
from planish.kernels.edges import MIX_ROWS
from planish.kernels.search import MOST_NEIGHBOURS, Tree
from planish.kernels.simd import LANES

Tensor: TypeAlias = Any  # the backend's array type
Weights: TypeAlias = Mapping[str, Tensor]

FLOW_LAYERS = 2


@dataclass(frozen=True)
class Architecture:
    """The network's sizes. Widths and neighbour counts are multiples of 16."""

    neighbours: tuple[int, ...] = (32, 32, 32, 32)  # one entry a stage
    layers: tuple[int, ...] = (2, 2, 2, 2)
    scalars: int = 48
    vectors: int = 16
    edges: int = 32
    hidden: int = 64

    def __post_init__(self) -> None:
        widths = (*self.neighbours, self.scalars, self.vectors, self.edges, self.hidden)
        if not all(isinstance(n, int) and 0 < n <= 1024 and n % LANES == 0 for n in widths):
            raise ValueError(f"widths and neighbour counts must be multiples of {LANES}, to 1024")
        if max(self.neighbours) > MOST_NEIGHBOURS or len(self.layers) != len(self.neighbours):
            raise ValueError(
                f"each stage needs its layers, and at most {MOST_NEIGHBOURS} neighbours"
            )

    @classmethod
    def of(cls, sizes: Mapping[str, Any]) -> "Architecture":
        """From sizes as JSON holds them."""
        frozen: dict[str, Any] = {
            n: tuple(v) if isinstance(v, list) else v for n, v in sizes.items()
        }
        return cls(**frozen)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of every weight."""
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
            for index in range(layers):
                shapes |= {f"{stage}.graph{index}.{name}": shape for name, shape in layer.items()}
            for index in range(FLOW_LAYERS):
                shapes[f"{stage}.flow{index}.stretch"] = (s, v)
                shapes[f"{stage}.flow{index}.rotation"] = (v, v)
        return shapes


@dataclass
class Block:
    """A run of rows, with its graph and its state."""

    rows: slice
    neighbours: Array = None  # type: ignore[assignment]
    edges: Array = None  # type: ignore[assignment]
    planes: Array = None  # type: ignore[assignment]
    scale: Array = None  # type: ignore[assignment]
    isolation: Array = None  # type: ignore[assignment]
    scalars: Tensor = None
    vectors: Tensor = None
    move: Tensor = None  # of the last stage, in units of `scale`


class Backend(Protocol):
    keeps_graphs: (
        bool  # whether a graph is needed after its stage, so that its memory cannot be reused
    )

    def split(self, count: int) -> list[slice]:
        """The blocks of rows to work on."""

    def each(self, function: Callable[[Block], None], blocks: Sequence[Block]) -> None:
        """Run `function` on all blocks, and wait for them."""

    def tensor(self, array: Array) -> Tensor: ...

    def array(self, tensor: Tensor) -> Array: ...

    def linear(self, x: Tensor, w: Tensor, add: Tensor = None, relu: bool = False) -> Tensor:
        """`add` + `x` `w`, optionally rectified."""

    def publish(self, name: str, rows: slice, x: Tensor, w: Tensor) -> None:
        """Store `x` `w` where the convolution of any block can read it."""

    def convolve(self, block: Block, query: Tensor, probe: Tensor, mix: Tensor) -> tuple[Any, Any]:
        """`kernels.edges.convolve`, on the published "key" and "shift"."""

    def dot(self, a: Tensor, b: Tensor) -> Tensor: ...

    def stretch(self, vectors: Tensor, factors: Tensor) -> Tensor: ...

    def project(self, planes: Array, vectors: Tensor) -> Tensor:
        """Channel 0 of `vectors`, plus channel 1 multiplied by `planes`."""

    def tanh(self, x: Tensor) -> Tensor: ...

    def exp(self, x: Tensor) -> Tensor: ...

    def orthogonal(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """The Cayley transform of `w` - `w`', and its transpose."""


# Scalar channels that training teaches to mean something.
NOISE_CHANNEL = 0  # log(noise / scale + NOISE_FLOOR) + NOISE_SHIFT
STRAY_CHANNEL = 1  # logit + LOGIT_SHIFT
VOLUME_CHANNEL = 2  # the same, for lying in foliage or another volume
NOISE_FLOOR, NOISE_SHIFT, LOGIT_SHIFT = 0.01, 2.0, 4.0


def run(
    architecture: Architecture, weights: Weights, measured: Array, ops: Backend
) -> Iterable[tuple[Array, list[Block]]]:
    """Yield the points and the blocks after each stage.

    `measured` holds distinct, finite float64 points in `spatial_order`.
    """
    points = measured
    blocks = [Block(rows) for rows in ops.split(len(points))]
    for stage, (k, layers) in enumerate(
        zip(architecture.neighbours, architecture.layers, strict=True)
    ):
        radius, moved = np.empty(len(points), np.float32), np.empty_like(points)
        ops.each(partial(_connect, Tree.of(points), points, k, radius), blocks)
        own = within(weights, f"{stage}.")
        ops.each(partial(_enter, ops, own, points, measured, radius), blocks)
        for index in range(layers):
            layer = within(own, f"graph{index}.")
            ops.each(partial(_publish, ops, layer), blocks)
            ops.each(partial(_listen, ops, layer), blocks)
        flow = [
            (own[f"flow{index}.stretch"], *ops.orthogonal(own[f"flow{index}.rotation"]))
            for index in range(FLOW_LAYERS)
        ]
        ops.each(partial(_move, ops, flow, points, moved), blocks)
        points = moved
        yield points, blocks


def within(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _connect(tree: Tree, points: Array, k: int, radius: Array, block: Block) -> None:
    block.neighbours, radius[block.rows] = tree.nearest(points[block.rows], k, block.rows.start)


def _enter(
    ops: Backend, w: Weights, points: Array, measured: Array, radius: Array, block: Block
) -> None:
    """Describe the new graph, and add what the plane fits say to the state."""
    (n, k), first = block.neighbours.shape, block.rows.start
    if block.scale is None:
        block.scale, block.isolation = fits.local_scale(block.neighbours, radius, points, first)
    if block.edges is None or block.edges.shape[2] != k or ops.keeps_graphs:
        block.edges, block.planes = aligned(n, fits.EDGE_ROWS, k), aligned(n, 3, 3)
    scalars, vectors = aligned(n, fits.SCALARS), aligned(n, 3, fits.VECTORS)
    graph = (first, block.neighbours, radius[block.rows], block.scale)
    fits.describe(points, measured, *graph, block.edges, scalars, vectors, block.planes)
    block.scalars = ops.linear(ops.tensor(scalars), w["scalars"], block.scalars)
    block.vectors = ops.linear(ops.tensor(vectors), w["vectors"], block.vectors)


def _publish(ops: Backend, w: Weights, block: Block) -> None:
    ops.publish("key", block.rows, block.scalars, w["key"])
    ops.publish("shift", block.rows, block.vectors, w["shift"])


def _listen(ops: Backend, w: Weights, block: Block) -> None:
    """One graph layer: hear the neighbours, then let scalars and vectors act on each other."""
    query = ops.linear(block.scalars, w["query"], w["query_bias"])
    heard, pulls = ops.convolve(block, query, ops.linear(block.vectors, w["probe"]), w["mix"])
    vectors = ops.linear(pulls, w["gather"], block.vectors)
    turned = ops.linear(vectors, w["turn"])
    hidden = ops.linear(block.scalars, w["own"], w["hidden_bias"])
    hidden = ops.linear(heard, w["heard"], hidden)
    hidden = ops.linear(ops.tanh(ops.dot(vectors, turned)), w["angles"], hidden, relu=True)
    block.scalars = ops.linear(hidden, w["update"], block.scalars)
    block.vectors = vectors + ops.stretch(turned, ops.tanh(ops.linear(hidden, w["gate"])))


def _move(ops: Backend, flow: list[Any], points: Array, moved: Array, block: Block) -> None:
    """Encode the vectors, drop the noise channels, and decode."""
    factors = [ops.exp(2 * ops.tanh(ops.linear(block.scalars, w))) for w, _, _ in flow]
    latent = block.vectors
    for factor, (_, rotation, _) in zip(factors, flow, strict=True):
        latent = ops.linear(ops.stretch(latent, factor), rotation)
    width = latent.shape[2]
    signal = np.tile(np.arange(width) < width // 2, (len(latent), 1)).astype(np.float32)
    latent = ops.stretch(latent, ops.tensor(signal))
    for factor, (_, _, inverse) in zip(factors[::-1], flow[::-1], strict=True):
        latent = ops.stretch(ops.linear(latent, inverse), 1 / factor)
    block.move = ops.project(block.planes, latent - block.vectors)
    moved[block.rows] = points[block.rows] + ops.array(block.move) * block.scale[:, None]
