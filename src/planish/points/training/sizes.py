"""The weights that training starts from: random ones, or another model's at other sizes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.points.denoiser import GraphModel
from planish.points.model.network import Architecture

# A new network should barely move the points, and each layer should add little to the state.
_GAINS = {
    "update": 0.3,
    "gate": 0.3,
    "gather": 0.5,
    "shift": 0.3,
    "stretch": 0.1,
    "rotation": 0.02,
    "mix": 0.7,
    "key": 0.5,
    "query": 0.5,
    "scalars": 0.5,
    "vectors": 0.5,
    "query_bias": 0.0,
    "hidden_bias": 0.0,
    "0.scalars": 1.0,
    "0.vectors": 1.0,
}
# The weights through which a new layer or stage reaches the state or the points.
_OUTLETS = ("scalars", "vectors", "prior", "gather", "update", "gate", "stretch", "rotation")
_FAINT = 0.03
# For each width that can shrink: a layer's weights that lead into its channels, and out of them.
_PRUNABLE = {
    "edges": (("key", "shift", "query", "query_bias", "probe", "mix"), ("gather", "heard")),
    "hidden": (("own", "heard", "angles", "hidden_bias"), ("update", "gate")),
}


def random_weights(architecture: Architecture, rng: np.random.Generator) -> dict[str, Array]:
    weights = {}
    for name, shape in architecture.shapes().items():
        gain = _GAINS.get(name, _GAINS.get(name.rpartition(".")[2], 1.0))
        weights[name] = rng.normal(0, gain / np.sqrt(shape[0]), shape).astype(np.float32)
    return weights


def _pruned(model: GraphModel, architecture: Architecture) -> dict[str, Array]:
    """Each layer keeps the channels whose weights in and out are the largest."""
    weights = dict(model.weights)
    for layer in [name.removesuffix("mix") for name in weights if name.endswith("mix")]:
        for width, (inlets, outlets) in _PRUNABLE.items():
            inward = np.linalg.norm(np.vstack([weights[layer + n] for n in inlets]), axis=0)
            outward = np.linalg.norm(np.hstack([weights[layer + n] for n in outlets]), axis=1)
            kept = np.sort(np.argsort(-inward * outward)[: getattr(architecture, width)])
            weights |= {layer + name: weights[layer + name][..., kept] for name in inlets}
            weights |= {layer + name: weights[layer + name][kept] for name in outlets}
    return weights


def resized(model: GraphModel, sizes: Mapping[str, Any], rng: np.random.Generator) -> GraphModel:
    """`model` at other sizes. New stages, layers and channels at first add next to nothing."""
    architecture = Architecture.of(asdict(model.architecture) | dict(sizes))
    weights, kept = random_weights(architecture, rng), _pruned(model, architecture)
    if any(np.greater(kept[n].shape, weights[n].shape).any() for n in kept.keys() & weights):
        raise ValueError("the scalars and vectors of the model to start from can only grow")
    for name, weight in weights.items():
        if (known := kept.get(name)) is not None:
            weight[..., : known.shape[-1]] *= _FAINT
            weight[tuple(map(slice, known.shape))] = known
        elif name.endswith(_OUTLETS):
            weight *= _FAINT
    return GraphModel(architecture, weights)
