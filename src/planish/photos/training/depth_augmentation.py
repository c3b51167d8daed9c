"""Varying a batch of the depth head's examples, on its own device and with PyTorch's generator."""

import torch
from torch import Tensor
from torch.nn import functional

from planish.photos.networks.depth_head import CUES, Evidence

_WITHOUT_FEATURES, _FEATURE_DROPOUT = 0.06, 0.2  # the shares of views, and of channels
_FEATURE_NOISE = 0.5  # at most, over the features' own spread
_MISMATCHED = 0.35  # the share of views that get `_with_mismatches`, and its cues there
_MISMATCH_CUES = {"cost": 0.5, "farther": 0.05, "nearer": 0.05, "sweep quality": -0.7}
_MISMATCH_CUES |= {"support": -1, "sweep support": -1}


def augmented(evidence: Evidence, truth: Tensor) -> tuple[Evidence, Tensor]:
    """Mirrored, recoloured, with poorer features, and under a plane-preserving map of depth."""
    mirrored = _uniform(truth, 0, 1) < 0.5
    image, depths, cues, semantic, truth = (
        torch.where(mirrored, maps.flip(-1), maps).float() for maps in (*evidence, truth)
    )
    image = torch.where(_uniform(image, 0, 1) < 0.5, image.flip(1), image)
    gain = (_uniform(image, -0.25, 0.25) + _uniform(image, -0.1, 0.1, 3)).exp()
    image = (gain * image ** _uniform(image, -0.4, 0.4).exp()).clamp(max=1)

    spread = semantic.std((1, 2, 3), keepdim=True) * _uniform(semantic, 0, _FEATURE_NOISE)
    semantic = semantic + spread * (torch.randn_like(semantic) + _smooth_noise(semantic, 3))
    semantic = semantic * (_uniform(semantic, 0, 1, semantic.shape[1]) > _FEATURE_DROPOUT)
    semantic = semantic * (_uniform(semantic, 0, 1) > _WITHOUT_FEATURES)

    # Adding a plane to inverse depth keeps planes plane.
    y, x = (torch.linspace(-1, 1, side, device=truth.device) for side in truth.shape[2:])
    offset, along_x, along_y = _uniform(truth, -0.2, 0.2, 3).split(1, 1)
    farthest = torch.cat([depths, truth], 1).nan_to_num(-1e4).amax((1, 2, 3), keepdim=True).exp()
    plane = (offset + along_x * x + along_y * y[:, None]) / farthest
    depths, truth = (-((-own).exp() + plane).log() for own in (depths, truth))
    return _with_mismatches(Evidence(image, depths, cues, semantic)), truth


def _with_mismatches(evidence: Evidence) -> Evidence:
    """With blobs of unsupported, grossly wrong depth, as wide baselines leave in real photos."""
    depths = evidence.log_depths
    one = depths[:, :1]
    field = _smooth_noise(one, 4).lerp(_smooth_noise(one, 7), _uniform(one, 0, 1))
    blobs = field + 0.15 * _smooth_noise(one, 25) > _uniform(one, 0.1, 0.9)
    blobs &= _uniform(one, 0, 1) < _MISMATCHED
    steps = (_smooth_noise(depths, 6) + 0.3 * _smooth_noise(depths, 20)).round()
    wrong = depths + _uniform(one, 0.2, 0.7, 2) * steps + 0.2 * _smooth_noise(one, 4)
    cues = list(evidence.cues.split(1, 1))
    for name, value in _MISMATCH_CUES.items():
        cue = value + 0.1 * (value > -1) * _smooth_noise(one, 30)
        cues[CUES.index(name)] = torch.where(blobs, cue, cues[CUES.index(name)])
    return evidence._replace(log_depths=torch.where(blobs, wrong, depths), cues=torch.cat(cues, 1))


def _uniform(maps: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """[n, channels, 1, 1] for a batch of n `maps`."""
    return low + (high - low) * torch.rand(len(maps), channels, 1, 1, device=maps.device)


def _smooth_noise(maps: Tensor, cells: int) -> Tensor:
    """Normal noise in the shape of `maps`, with that many cells along each side."""
    coarse = torch.randn(*maps.shape[:2], cells, cells, device=maps.device)
    return functional.interpolate(coarse, maps.shape[2:], mode="bilinear") * 1.3
