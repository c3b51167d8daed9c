"""The network of PD-LTS. Its sizes are read from the weights, which keep the authors' names."""

import re

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.simd import LANES
from planish.geometry import neighbours
from planish.points.kernels.pooling import edge_maximum
from planish.points.model.network import within
from planish.points.pdlts.flow import Flow, Weights

NEIGHBOURS = 32
_SLOPE = 0.05
_FIRST = "noise_params.linear1.weight"


def modules(weights: Weights) -> list[Weights]:
    """The weights of each module in turn: one for Light, three for Heavy."""
    prefixes = [name.removesuffix(_FIRST) for name in weights if name.endswith(_FIRST)]
    prefixes.sort(key=lambda prefix: [int(number) for number in re.findall(r"\d+", prefix)])
    return [within(weights, prefix) for prefix in prefixes]


def run(
    weights: Weights, patches: Tensor, wanted: Tensor | None = None, training: bool = False
) -> list[Tensor]:
    """Each module's output for [batch, n, 3] patches, as rows. The last has the `wanted` rows."""
    outputs, stack = [], modules(weights)
    for w in stack:
        rows = wanted if w is stack[-1] and wanted is not None else slice(None)
        z, features = encode(w, patches, rows, training)
        flow, signal = Flow(w), z.shape[1] - (z.shape[1] - 3) // 2
        latent = functional.pad(flow.forward(z, features)[:, :signal], (0, z.shape[1] - signal))
        outputs.append(flow.inverse(latent, features)[:, :3])
        if w is not stack[-1]:
            patches = outputs[-1].reshape(patches.shape)
    return outputs


def encode(
    w: Weights, patches: Tensor, rows: Tensor | slice, training: bool
) -> tuple[Tensor, list[Tensor]]:
    """The augmented points, and the graph features for each invertible layer."""
    graph, points = _graph(patches), patches.reshape(-1, 3)
    z = torch.cat([points[rows], _augment(within(w, "noise_params."), points, graph, rows)], 1)
    features: list[Tensor] = []
    if "PreConv.conv.0.weight" in w:
        h = _convolve([within(w, "PreConv.conv.")], points, graph, training)
    while adapt := within(w, f"AdaptConv.{len(features)}.convs."):
        units = [within(w, f"feat_Conv.{len(features)}.convs.{at}.") for at in range(2)]
        new = _convolve(units, h, graph, training)
        ends_stage = adapt["0.0.weight"].shape[1] == new.shape[1]
        h = new if ends_stage else torch.cat([new, h], 1)
        feature = h[rows]
        for unit in (within(adapt, "0."), within(adapt, "1.")):
            feature = functional.linear(feature, *_folded(unit, training))
            feature = _normalised(unit, feature, training).relu()
        features.append(feature)
    return z, features


def _on_cpu(tensor: Tensor) -> bool:
    """There, Numba kernels find the neighbours and convolve, several times faster."""
    return tensor.is_cpu


@torch.no_grad()
def _graph(patches: Tensor) -> Tensor:
    """Each row's nearest rows within its patch, itself included."""
    batch, n, _ = patches.shape
    if _on_cpu(patches):
        found = [neighbours.nearest(patch, NEIGHBOURS - 1)[0] for patch in patches.detach().numpy()]
        others, own = torch.from_numpy(np.stack(found)), torch.arange(n).expand(batch, n)[..., None]
        nearest = torch.cat([own, others.where(others >= 0, own)], 2)
    else:
        gaps = torch.cdist(patches.double(), patches.double())
        nearest = gaps.topk(min(NEIGHBOURS, n), largest=False, sorted=False).indices
    return (nearest + n * torch.arange(batch, device=patches.device)[:, None, None]).flatten(0, 1)


def _augment(w: Weights, points: Tensor, graph: Tensor, rows: Tensor | slice) -> Tensor:
    """The further dimensions of those rows: an EdgeConv on `graph` [n, k], plus a per-point MLP."""

    def linear(index: int, x: Tensor) -> Tensor:
        return functional.linear(x, w[f"linear{index}.weight"], w[f"linear{index}.bias"])

    own, others = points[rows], points[graph[rows]]
    edges = linear(2, linear(1, torch.cat([others, others - own[:, None]], 2)).relu()).relu()
    return linear(5, edges.max(1).values + linear(4, linear(3, own).relu()).relu())


def _folded(unit: Weights, training: bool) -> tuple[Tensor, Tensor]:
    """A unit's matrix and bias. Outside training, they include its BatchNorm."""
    matrix, bias = unit["0.weight"].flatten(1), unit["0.bias"]
    if training:
        return matrix, bias
    gain = unit["1.weight"] * (unit["1.running_var"] + 1e-5).rsqrt()
    return matrix * gain[:, None], (bias - unit["1.running_mean"]) * gain + unit["1.bias"]


def _normalised(unit: Weights, x: Tensor, training: bool) -> Tensor:
    """BatchNorm by the batch's statistics. Outside training, `_folded` has applied it."""
    if not training:
        return x
    w = within(unit, "1.")
    state = (w["running_mean"], w["running_var"], w["weight"], w["bias"])
    return functional.batch_norm(x.flatten(0, -2), *state, training=True).view_as(x)


def _convolve(units: list[Weights], h: Tensor, graph: Tensor, training: bool) -> Tensor:
    """EdgeConv (Wang and others, 2019) of the features `h` [n, c] on `graph` [n, k].

    One or two linear layers with BatchNorm on [h_i, h_j - h_i], then the maximum over j.
    """
    matrix, bias = _folded(units[0], training)
    centre, offset = matrix.chunk(2, 1)
    own, other = functional.linear(h, centre - offset, bias), functional.linear(h, offset)
    if len(units) == 2 and not training and _on_cpu(h):
        matrix, bias = _folded(units[1], training)
        padded = functional.pad(matrix.T, (0, -len(matrix) % LANES)).contiguous()
        pooled = edge_maximum(own.numpy(), other.numpy(), graph.numpy(), padded.numpy(), _SLOPE)
        return functional.leaky_relu(torch.from_numpy(pooled)[:, : len(matrix)] + bias, _SLOPE)
    edges = other.index_select(0, graph.flatten()).view(*graph.shape, -1) + own[:, None]
    edges = _normalised(units[0], edges, training)
    for unit in units[1:]:
        edges = functional.linear(functional.leaky_relu(edges, _SLOPE), *_folded(unit, training))
        edges = _normalised(unit, edges, training)
    return functional.leaky_relu(edges.max(1).values, _SLOPE)
