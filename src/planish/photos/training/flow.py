"""The denoiser's losses: interpolated flow matching, and attention alignment (GARD, Kim et al.,
2026).

On the path z_s = s z_source + (1 - s) z_sharp, the network learns the velocity z_source - z_sharp
by least squares. One block's attention is pulled towards geometric correspondences by
cross-entropy.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from planish.photos.camera import RgbdImage
from planish.photos.networks.attention import TokenLayout
from planish.photos.networks.denoiser import FeatureDenoiser, shift_time
from planish.photos.networks.encoder import Latent
from planish.photos.networks.tensors import mixed_precision
from planish.photos.training.descriptors import back_project, patch_centres
from planish.photos.training.examples import Examples

_TEMPERATURE = 0.01  # of distances, where the median depth is 1
_MAX_CYCLE_ERROR = 1.5  # patches within which a match must lead back
_QUERIES = 192  # patches whose attention is aligned in one step
_UNCONDITIONAL = 0.1  # the share of scenes on which the paper drops the condition


class FlowLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: FeatureDenoiser, step: int, rng: np.random.Generator) -> Tensor:
        recipe, index = self.examples.recipe, self.examples.draw_scene(rng, step / self.steps)
        latents = self.examples.latents(index, network.stop)
        views = int(rng.integers(1 if recipe.paper else 2, len(latents[0].order) + 1))
        degraded, sharp = (_first_views(latent, views) for latent in latents)
        generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
        condition, source = degraded.tokens, network.source(degraded.tokens, generator)
        if recipe.paper and rng.random() < _UNCONDITIONAL:
            condition = torch.zeros_like(source)
            source = torch.randn(source.shape, generator=generator).to(source.device)
        logit_normal = 1 / (1 + np.exp(-rng.normal()))
        time = shift_time(min(logit_normal, 0.999), degraded)
        if not recipe.paper and rng.random() < 0.5:
            time = 1.0  # where the first and longest Euler step starts

        query_tokens = None
        if recipe.alignment:
            rgbds = self.examples.geometry(index, network.stop)
            queries, targets = attention_targets(
                [rgbds[view] for view in degraded.order], degraded.layout, rng
            )
            query_tokens = degraded.layout.is_patch.nonzero()[queries, 0]
        with mixed_precision(source.device):
            state = torch.lerp(sharp.tokens, source, time) + condition
            velocity, attention = network(state, time, degraded.layout, query_tokens)
        loss = (velocity - (source - sharp.tokens)).square().mean()
        loss = loss if recipe.paper else loss / network.unit**2
        if recipe.alignment and attention is not None and len(attention):
            log_attention = torch.log(attention[:, degraded.layout.is_patch] + 1e-8)
            loss = (
                loss
                - recipe.alignment
                * (targets.to(log_attention.device) * log_attention).sum(1).mean()
            )
        return loss


def attention_targets(
    rgbds: Sequence[RgbdImage], layout: TokenLayout, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """[n] random patches, and for each a distribution over all views' patches, as [n, patches].

    It is the softmax of minus their 3D distances. A view gets none of it if the nearest patch there
    does not lead back, as when the point is occluded.
    """
    found = [back_project(s, patch_centres(s, g)) for s, g in zip(rgbds, layout.grids, strict=True)]
    depths = np.concatenate([rgbd.depth[::8, ::8].ravel() for rgbd in rgbds])
    scale = np.median(depths[depths > 0]) if depths.any() else 1
    points = torch.from_numpy(np.concatenate([p for p, _ in found]) / scale).float()
    known = torch.from_numpy(np.concatenate([k for _, k in found]))
    rows = torch.from_numpy(rng.permutation(np.flatnonzero(known))[:_QUERIES])
    view = torch.repeat_interleave(torch.tensor(layout.counts) - 1)
    places = layout.positions[layout.is_patch]

    def distances_from(starts: Tensor) -> Tensor:
        return torch.cdist(points[starts], points).masked_fill(~known, 1e3)

    distances = distances_from(rows)
    targets = (-distances / _TEMPERATURE).softmax(1)
    for other in range(len(rgbds)):
        there = distances.masked_fill(view != other, torch.inf).argmin(1)
        back = distances_from(there).masked_fill(view != view[rows, None], torch.inf).argmin(1)
        occluded = ((places[back] - places[rows]).abs().amax(1) > _MAX_CYCLE_ERROR) & (
            view[rows] != other
        )
        targets[occluded[:, None] & (view == other)] = 0
    return rows, targets / targets.sum(1, keepdim=True)


def _first_views(latent: Latent, views: int) -> Latent:
    layout = TokenLayout(latent.layout.grids[:views])
    return Latent(latent.tokens[: sum(layout.counts)], layout, latent.order[:views], latent.done)
