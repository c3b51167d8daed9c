"""The depth head: it weighs what stereo measured, completes the rest, and gives a confidence.

It reads the image, two measured depth maps with their cues, and the encoder's features. A
transformer regresses a coarse depth from those. For each cell, a U-Net then gives how far each
measurement can be trusted, and an embedding that is alike on one surface. Attention over those
embeddings fits a plane to the trusted measurements of each cell's surface: locally weighted
regression (Cleveland, 1979) in inverse depth, with learned weights. A second U-Net blends that
plane with the regressed depth and the measurements.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.core.arrays import Array
from planish.photos.networks.depth_prior import DepthPrior
from planish.photos.networks.tensors import as_tensor, centre
from planish.photos.networks.unet import UNet

TOLERANCE = 0.05  # the share of depth within which an estimate counts as right
# PatchMatch's cost, its rise 5 % farther and nearer, and its window's variance; the quality of the
# plane sweep; and for each of the two, the counts of their geometric consistency.
CUES = (
    *("cost", "farther", "nearer", "variance", "sweep quality"),
    *("seen", "support", "occluded", "contradicted", "sweep support", "sweep contradicted"),
)

_EMBEDDING = 12  # channels
_DERIVED = 6  # channels that `_depth_features` gives
_KEY_CELLS = 4  # cells along the side of a block whose measurements make one key
_SLOPE_RIDGE = 2e-4  # in longer sides squared
_MAX_EXTRAPOLATION = 0.7  # the logarithm of the ratio by which a plane may leave its samples' mean


class Evidence(NamedTuple):
    """One view, or a batch of them, at half the working size. Its sides are even."""

    image: Tensor  # [3, H, W] from 0 to 1
    log_depths: Tensor  # [2, H, W] PatchMatch's and the plane sweep's
    cues: Tensor  # [11, H, W] the `CUES`, each from about -1 to 1
    semantic: Tensor  # [channels, rows, columns] the encoder's last level

    @classmethod
    def of(cls, image: Array, inverse_depths: Array, cues: Array, semantic: Array) -> Evidence:
        arrays = -np.log(inverse_depths), cues, semantic.transpose(2, 0, 1)
        return cls(as_tensor(image), *(torch.from_numpy(array).float() for array in arrays))


class Prediction(NamedTuple):
    log_depth: Tensor  # [n, 1, H, W]
    logit: Tensor  # [n, 1, H, W] of the chance that it is right
    completions: Tensor  # [n, 1 or 2, H, W] the log depth of the planes, and the regressed one
    trust: Tensor  # [n, 2, H / 2, W / 2] logits of the chance that each measurement is right


class Sizes(NamedTuple):
    """Numbers of channels. The defaults are those of model formats 2 and 3."""

    semantic: int = 12  # that the encoder's features are reduced to
    analysis: Sequence[int] = (24, 40, 64, 96)
    context: int = 6  # from the first U-Net to the second
    blending: Sequence[int] = (16, 24, 32)
    prior: Sequence[int] = ()  # the transformer's width and blocks, if there is one


class DepthHead(nn.Module):
    def __init__(self, channels: int, sizes: Sizes) -> None:
        super().__init__()
        inputs, self.channels, self.sizes = 3 + len(CUES) + _DERIVED, channels, sizes
        regressed = int(bool(sizes.prior))
        self.reduce = (
            DepthPrior(channels, inputs, sizes.semantic, *sizes.prior)
            if regressed
            else nn.Conv2d(channels, sizes.semantic, 1, bias=False)
        )
        self.splits = [2, 1, 1, _EMBEDDING, sizes.context, regressed]
        self.analyse = UNet(inputs + sizes.semantic, sum(self.splits), sizes.analysis, 2, 0.3, True)
        self.embed = nn.Conv2d(3 + sizes.semantic, _EMBEDDING, 1, bias=False)
        inputs += sizes.context + 7 + 2 * regressed
        self.blend = UNet(inputs, 5 + regressed, sizes.blending, gain=0.1)

    def forward(self, evidence: Evidence) -> Prediction:
        size, cells = evidence.image.shape[2:], [side // 2 for side in evidence.image.shape[2:]]
        unit = evidence.log_depths[:, 1].flatten(1).median(1).values[:, None, None, None]
        measured, image = evidence.log_depths - unit, centre(evidence.image)
        inputs = torch.cat([image, evidence.cues, _depth_features(measured)], 1)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        semantic = self._semantic(evidence.semantic, inputs)

        analysis = self.analyse(torch.cat([inputs, _resized(semantic, size)], 1))
        trust, salience, locality, embedding, context, detail = analysis.split(self.splits, 1)
        semantic = _resized(semantic, cells)
        embedding = embedding + self.embed(torch.cat([_resized(image, cells), semantic], 1))
        log_weights = 3 * functional.logsigmoid(trust) + salience
        fitted, roughness = _fit_planes(
            measured[..., ::2, ::2], log_weights, embedding, locality
        ).split(1, 1)

        completions = _resized(torch.cat([fitted, 0.2 * (semantic[:, :1] + detail)], 1), size)
        fitted, regressed = completions[:, :1], completions[:, 1:]
        gaps = torch.cat([measured, regressed], 1) - fitted
        hints = _resized(torch.cat([roughness, trust.tanh(), context], 1), size)
        blending = self.blend(
            torch.cat([inputs, hints, (4 * gaps).tanh(), (20 * gaps).abs().tanh()], 1)
        )
        candidates, trusted = torch.cat([measured, completions], 1), _resized(trust, size)
        shares, change, logit = blending.contiguous().split([candidates.shape[1], 1, 1], 1)
        shares = (2 * shares + torch.cat([trusted, torch.zeros_like(completions)], 1)).softmax(1)
        blended = (shares * candidates).sum(1, keepdim=True) + 0.05 * change
        logit = 2 * logit + trusted.mean(1, keepdim=True)
        return Prediction(blended + unit, logit, completions + unit, trust)

    def _semantic(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Features of another encoder than the one it was trained on are left out."""
        if features.shape[1] != self.channels:
            features = features.new_zeros(len(features), self.channels, *features.shape[2:])
        features = functional.normalize(features) * self.channels**0.5
        return self.reduce(features, inputs) if self.sizes.prior else self.reduce(features)


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(maps, tuple(size), mode="bilinear")


def _depth_features(log_depths: Tensor) -> Tensor:
    """[n, 6, H, W] both maps, their difference at two scales, and the first's fine relief."""
    first, gap = log_depths[:, :1], log_depths[:, :1] - log_depths[:, 1:]
    relief = first - functional.avg_pool2d(first, 5, 1, 2, count_include_pad=False)
    steps = [(3 * gap).tanh(), (20 * gap).abs().tanh(), (30 * relief).tanh()]
    return torch.cat([2 * log_depths.clamp(-1.5, 1.5), *steps, (150 * relief).abs().tanh()], 1)


def _fit_planes(
    log_depths: Tensor, log_weights: Tensor, embedding: Tensor, locality: Tensor
) -> Tensor:
    """[n, 2, rows, columns] each cell's plane at that cell, as log depth, and the fit's roughness.

    Cell i weighs block j by softmax(w_j - |e_i - e_j|² - s_i |p_i - p_j|²), for log weights w,
    embeddings e, places p, and s from `locality`. Expanded, that is one dot product.
    """
    count, _, rows, columns = embedding.shape
    axes = [torch.arange(side, device=embedding.device) - side / 2 for side in (rows, columns)]
    axes = [axis / max(rows, columns) for axis in axes]
    places = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(count, -1, -1, -1)
    (y, x), d, weights = places.split(1, 1), (-log_depths).exp(), log_weights.clamp(-25, 10).exp()

    def pooled(maps: Tensor) -> Tensor:
        return functional.avg_pool2d(maps, _KEY_CELLS, ceil_mode=True)

    def rows_of(*maps: Tensor) -> Tensor:
        return torch.cat(maps, 1).flatten(2).mT[:, None].contiguous()

    # The weighted moments of (x, y, d) in each block, and its mean embedding.
    w, wd, wdd = ((weights * d**power).sum(1, keepdim=True) for power in range(3))
    sums = [w * x, w * y, wd, w * x * x, w * x * y, w * y * y, wd * x, wd * y, wdd, w * embedding]
    mass = pooled(w)
    moments, keys = (pooled(torch.cat(sums, 1)) / mass).split([9, _EMBEDDING], 1)
    key_places, sharpness = moments[:, :2], (4 + 2 * (locality / 2).tanh()).exp()
    attended = functional.scaled_dot_product_attention(
        rows_of(
            2 * embedding, 2 * sharpness * x, 2 * sharpness * y, -sharpness, torch.ones_like(x)
        ),
        rows_of(
            keys,
            key_places,
            key_places.square().sum(1, keepdim=True),
            mass.log() - keys.square().sum(1, keepdim=True),
        ),
        functional.pad(rows_of(moments), (0, _EMBEDDING + 4 - 9)),  # as wide as a key, for speed
        scale=1,
    )
    mx, my, md, xx, xy, yy, xd, yd, dd = (
        attended[:, 0, :, :9].mT.reshape(count, 9, rows, columns).split(1, 1)
    )

    # Least squares, by Cramer's rule on the covariances.
    xx, xy, yy = xx - mx * mx + _SLOPE_RIDGE, xy - mx * my, yy - my * my + _SLOPE_RIDGE
    xd, yd, determinant = xd - mx * md, yd - my * md, xx * yy - xy * xy
    slope_x, slope_y = (yy * xd - xy * yd) / determinant, (xx * yd - xy * xd) / determinant
    ratio = 1 + (slope_x * (x - mx) + slope_y * (y - my)) / md
    limit = float(np.exp(_MAX_EXTRAPOLATION))
    residual = (dd - md * md - slope_x * xd - slope_y * yd).clamp(min=0) / (md * md)
    return torch.cat(
        [-(md * ratio.clamp(1 / limit, limit)).log(), (residual + 1e-5).log() / 3 + 2], 1
    )
