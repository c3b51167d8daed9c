"""Depth Anything 3's heads (ByteDance Seed, 2025): depth, rays and cameras.

The dense head is a DPT (Ranftl et al., "Vision Transformers for Dense Prediction", 2021) with a
second branch for rays. Attribute names are those of the published weights.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.core.arrays import Array
from planish.photos.camera import Camera, rigid
from planish.photos.networks.encoder import PATCH

_CONFIDENT_SHARE = 0.3  # the share of rays that a camera is fitted to
# The camera head's output. The quaternion (x, y, z, w) is from the camera to the world, and the
# fields of view are in radians.
_CENTRE, _QUATERNION_XYZ, _QUATERNION_W, _FOV_Y, _FOV_X = slice(0, 3), slice(3, 6), 6, 7, 8


def _conv(inputs: int, outputs: int, bias: bool = True, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=bias)


def _resize(x: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(x, tuple(size), mode="bilinear", align_corners=True)


def _add_position_embedding(x: Tensor, aspect: float) -> Tensor:
    """[1, channels, rows, columns] plus a 2-D sine-cosine embedding."""
    channels, rows, columns = x.shape[1:]
    frequencies = 100 ** (-torch.arange(channels // 4) / (channels // 4))[:, None, None]
    u = aspect * ((2 * torch.arange(columns) + 1) / columns - 1)
    v = (2 * torch.arange(rows)[:, None] + 1) / rows - 1
    u, v = (frequencies * w.expand(rows, columns) / (aspect**2 + 1) ** 0.5 for w in (u, v))
    return x + 0.1 * torch.cat([u.sin(), u.cos(), v.sin(), v.cos()]).to(x)


class _ResidualConvUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(width, width), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x.relu()).relu())


class _FusionBlock(nn.Module):
    def __init__(self, width: int, deepest: bool) -> None:
        super().__init__()
        self.resConfUnit1, self.resConfUnit2 = (
            None if deepest else _ResidualConvUnit(width),
            _ResidualConvUnit(width),
        )
        self.out_conv = nn.Conv2d(width, width, 1)

    def forward(self, below: Tensor | None, level: Tensor, size: Sequence[int]) -> Tensor:
        x = below + self.resConfUnit1(level) if self.resConfUnit1 else level
        return self.out_conv(_resize(self.resConfUnit2(x), size))


class _ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class DenseHead(nn.Module):
    """The DualDPT head. Of its four ray stacks only the last affects the output."""

    def __init__(self, channels: int, width: int, stages: Sequence[int]) -> None:
        super().__init__()
        self.norm = _ChannelNorm(channels)
        self.projects = nn.ModuleList(nn.Conv2d(channels, stage, 1) for stage in stages)
        a, b, _, d = stages
        ups = (nn.ConvTranspose2d(a, a, 4, 4), nn.ConvTranspose2d(b, b, 2, 2))
        self.resize_layers = nn.ModuleList([*ups, nn.Identity(), _conv(d, d, stride=2)])
        half, self.scratch = width // 2, nn.ModuleDict()
        for k, stage in enumerate(stages, 1):
            self.scratch[f"layer{k}_rn"] = _conv(stage, width, bias=False)
            for branch in ("", "_aux"):
                self.scratch[f"refinenet{k}{branch}"] = _FusionBlock(width, deepest=k == 4)
        self.scratch["output_conv1"] = _conv(width, half)
        self.scratch["output_conv2"] = nn.Sequential(
            _conv(half, 32), nn.ReLU(), nn.Conv2d(32, 2, 1)
        )
        self.ray_neck = nn.Sequential(*(_conv(a, b) for a, b in pairwise([width, half] * 3)))
        self.ray_out = nn.Sequential(
            _conv(half, 32), _ChannelNorm(32), nn.ReLU(), nn.Conv2d(32, 7, 1)
        )

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From one view's [4, channels, rows, columns] levels: depth, rays, and their confidences.

        Depth is [14 rows, 14 columns]. Rays are [6, 8 rows, 8 columns]: directions and origins in
        the world.
        """
        rows, columns = levels.shape[2:]
        aspect, maps = columns / rows, []
        for k, level in enumerate(self.norm(levels)):
            x = self.resize_layers[k](
                _add_position_embedding(self.projects[k](level[None]), aspect)
            )
            maps.append(self.scratch[f"layer{k + 1}_rn"](x))
        sizes = [(8 * rows, 8 * columns), *(x.shape[2:] for x in maps)]

        def fused(branch: str) -> Tensor | None:
            x = None
            for k in (3, 2, 1, 0):
                x = self.scratch[f"refinenet{k + 1}{branch}"](x, maps[k], sizes[k])
            return x

        x = _resize(self.scratch["output_conv1"](fused("")), (PATCH * rows, PATCH * columns))
        depth, confidence = self.scratch["output_conv2"](_add_position_embedding(x, aspect))[
            0
        ].exp()
        rays = self.ray_out(_add_position_embedding(self.ray_neck(fused("_aux")), aspect))[0]
        return depth, 1 + confidence, rays[:6], 1 + rays[6].exp()


class CameraHead(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        layers = (
            nn.Linear(channels, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
            nn.ReLU(),
        )
        self.backbone = nn.Sequential(*layers)
        self.fc_t, self.fc_qvec = nn.Linear(channels, 3), nn.Linear(channels, 4)
        self.fc_fov = nn.Sequential(nn.Linear(channels, 2), nn.ReLU())

    def forward(self, feature: Tensor) -> Tensor:
        """[9] the pose encoding, from a view's [channels] camera token."""
        hidden = self.backbone(feature)
        return torch.cat([self.fc_t(hidden), self.fc_qvec(hidden), self.fc_fov(hidden)], -1)


def decoded_camera(encoding: Array, width: int, height: int) -> Camera:
    """The camera of a [9] pose encoding."""
    axis, w = encoding[_QUATERNION_XYZ].astype(float), encoding[_QUATERNION_W]
    length = np.linalg.norm(axis) + 1e-30
    to_world = cv2.Rodrigues(axis / length * 2 * np.arctan2(length, w))[0]
    tangents = np.maximum(np.tan(encoding[[_FOV_X, _FOV_Y]] / 2), 1e-6)
    return _camera(to_world, encoding[_CENTRE], tangents, np.zeros(2), width, height)


def camera_from_rays(rays: Array, confidence: Array, width: int, height: int) -> Camera | None:
    """The camera that fits [6, rows, columns] rays, if one does.

    The homography from pixels to directions is R K⁻¹. It is found by RANSAC and split by a QL
    factorisation. The centre is the weighted mean of the rays' origins.
    """
    rows, columns = confidence.shape
    cells = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in (columns, rows)))
    weights = np.where(np.abs(rays[2]) > 1e-4, confidence, 0).ravel()
    best = np.argsort(-weights, kind="stable")[: int(_CONFIDENT_SHARE * weights.size)]
    directions = rays[:3].reshape(3, -1).T[best].astype(float)
    source, target = np.reshape(cells, (2, -1)).T[best], directions[:, :2] / directions[:, 2:]
    homography = cv2.findHomography(source, target, cv2.RANSAC, 0.2)[0]
    if homography is None:
        return None
    # Reversing both axes of a QR factorisation makes the triangle a lower one.
    q, r = np.linalg.qr((homography * np.sign(np.linalg.det(homography)))[::-1, ::-1])
    signs = np.sign(r.diagonal())
    to_world, lower = (q * signs)[::-1, ::-1], (r * signs[:, None])[::-1, ::-1]
    lower = lower / lower[2, 2]
    centre = np.average(rays[3:].reshape(3, -1), 1, weights)
    return _camera(to_world, centre, lower.diagonal()[:2], lower[2, :2], width, height)


def _camera(
    to_world: Array, centre: Array, tangents: Array, offset: Array, width: int, height: int
) -> Camera:
    """`tangents` are of the half fields of view, and the principal point's `offset` is in half
    sides.
    """
    half, matrix = np.array([width, height]) / 2, np.eye(3)
    matrix[[0, 1], [0, 1]], matrix[:2, 2] = half / tangents, half * (1 + offset)
    return Camera(width, height, matrix, rigid(to_world.T, -centre @ to_world))
