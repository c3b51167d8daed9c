"""The denoiser's losses: interpolated flow matching, and attention alignment."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from planish.photos.camera import Shot
from planish.photos.networks.attention import Layout
from planish.photos.networks.denoiser import Denoiser, shifted
from planish.photos.networks.encoder import Latent
from planish.photos.networks.tensors import mixed_precision
from planish.photos.training.examples import Examples
from planish.photos.training.matches import drawn, patch_centres, points_at

_TEMPERATURE = 0.01  # of distances, where the median depth is 1
_RETURN = 1.5  # patches within which a match must lead back
_WATCHED = 192  # patches whose attention is aligned in one step
_UNCONDITIONAL = 0.1  # the share of scenes on which the paper drops the condition


class FlowLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: Denoiser, step: int, rng: np.random.Generator) -> Tensor:
        recipe, index = self.examples.recipe, drawn(self.examples, rng, step / self.steps)
        latents = self.examples.latents(index, network.stop)
        views = int(rng.integers(1 if recipe.paper else 2, len(latents[0].order) + 1))
        degraded, sharp = (_first(latent, views) for latent in latents)
        generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
        condition, source = degraded.tokens, network.source(degraded.tokens, generator)
        if recipe.paper and rng.random() < _UNCONDITIONAL:
            condition = torch.zeros_like(source)
            source = torch.randn(source.shape, generator=generator).to(source.device)
        time = shifted(min(1 / (1 + np.exp(-rng.normal())), 0.999), degraded)
        if not recipe.paper and rng.random() < 0.5:
            time = 1.0  # where the first and longest Euler step starts

        watched = None
        if recipe.alignment:
            shots = self.examples.geometry(index, network.stop)
            targets = correspondences(
                [shots[view] for view in degraded.order], degraded.layout, rng
            )
            watched = degraded.layout.is_patch.nonzero()[targets[0], 0]
        with mixed_precision(source.device):
            state = torch.lerp(sharp.tokens, source, time) + condition
            velocity, attention = network(state, time, degraded.layout, watched)
        loss = (velocity - (source - sharp.tokens)).square().mean()
        loss = loss if recipe.paper else loss / network.unit**2
        if recipe.alignment and attention is not None and len(attention):
            logs = torch.log(attention[:, degraded.layout.is_patch] + 1e-8)
            loss = loss - recipe.alignment * (targets[1].to(logs.device) * logs).sum(1).mean()
        return loss


def correspondences(
    shots: Sequence[Shot], layout: Layout, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Some patches, and for each the share of attention that every patch of every view is due."""
    found = [points_at(s, patch_centres(s, g)) for s, g in zip(shots, layout.grids, strict=True)]
    depths = np.concatenate([shot.depth[::8, ::8].ravel() for shot in shots])
    scale = np.median(depths[depths > 0]) if depths.any() else 1
    points = torch.from_numpy(np.concatenate([p for p, _ in found]) / scale).float()
    known = torch.from_numpy(np.concatenate([k for _, k in found]))
    rows = torch.from_numpy(rng.permutation(np.flatnonzero(known))[:_WATCHED])
    view = torch.repeat_interleave(torch.tensor(layout.counts) - 1)
    places = layout.positions[layout.is_patch]

    def gaps(starts: Tensor) -> Tensor:
        return torch.cdist(points[starts], points).masked_fill(~known, 1e3)

    near = gaps(rows)
    targets = (-near / _TEMPERATURE).softmax(1)
    for other in range(len(shots)):
        there = near.masked_fill(view != other, torch.inf).argmin(1)
        back = gaps(there).masked_fill(view != view[rows, None], torch.inf).argmin(1)
        hidden = ((places[back] - places[rows]).abs().amax(1) > _RETURN) & (view[rows] != other)
        targets[hidden[:, None] & (view == other)] = 0
    return rows, targets / targets.sum(1, keepdim=True)


def _first(latent: Latent, views: int) -> Latent:
    layout = Layout(latent.layout.grids[:views])
    return Latent(latent.tokens[: sum(layout.counts)], layout, latent.order[:views], latent.done)
