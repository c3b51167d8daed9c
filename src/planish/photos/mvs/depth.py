"""Dense depth: swept for each view, checked against the others, and filled where that fails."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch.nn import functional

from planish.core.arrays import Array, lengths
from planish.core.threads import in_parallel
from planish.photos.camera import Camera, pixel_grid
from planish.photos.features.look import CELL, Look
from planish.photos.mvs.stereo import sweep
from planish.photos.sfm.sparse import Sparse

MEASURED = 0.5  # the confidence from which depth was seen in two views, and not filled in
_SOURCES = 5
_AGREE = 0.025  # the share of depth by which two views may differ
_LEAST_QUALITY = 0.1
_SAMPLES = 1200  # of measured cells, that planes are fitted to
_RUN = 128  # cells whose weights are found at once, so that they stay in the cache
_KIN, _COLOUR, _NEAR = 24.0, 40.0, 0.12  # how a sample's weight falls with each kind of distance


@dataclass
class DepthMap:
    """Over the whole frame, at any size."""

    depth: Array  # z, and 0 where unknown
    confidence: Array  # from 0 to 1

    def resized(self, size: tuple[int, int]) -> "DepthMap":
        """Smooth within a surface, and with no depth between two surfaces."""
        nearness = np.divide(1, self.depth, np.zeros_like(self.depth), where=self.depth > 0)
        box = np.ones((3, 3), np.uint8)
        broken = cv2.erode(nearness, box) < 0.9 * cv2.dilate(nearness, box)
        blocky, breaks = (
            cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for x in (nearness, broken.astype(np.uint8))
        )
        nearness = np.where(breaks, blocky, cv2.resize(nearness, size))
        depth = np.divide(1, nearness, np.zeros_like(nearness), where=nearness > 0)
        return DepthMap(depth, cv2.resize(self.confidence, size) * (depth > 0))


def dense(
    looks: Mapping[int, Look],
    cameras: Mapping[int, Camera],
    sparse: Sparse,
    threads: int,
    progress: Callable[[int, int], None],
) -> dict[int, DepthMap]:
    """For each posed view. `cameras` are at the looks' sizes."""
    partners = {view: _partners(view, cameras, sparse) for view in cameras}
    coarse = {view: _of_cells(camera) for view, camera in cameras.items()}

    def swept(view: int) -> tuple[Array, Array]:
        sources = [(looks[other], cameras[other]) for other in partners[view][:_SOURCES]]
        return sweep(looks[view], cameras[view], sources, sparse.seen_by(view))

    def finished(view: int) -> DepthMap:
        depth, quality = raw[view]
        points, votes, total = coarse[view].lift(depth), np.zeros_like(depth), depth.copy()
        for other in partners[view][: 2 * _SOURCES]:
            pixels, agrees = coarse[other].sees(points, raw[other][0], _AGREE)
            x, y = np.rint(pixels[agrees]).astype(int).T
            theirs = coarse[other].lift(raw[other][0][y, x], pixels[agrees])
            total[agrees] += coarse[view].project(theirs)[1]
            votes += agrees
        measured = (votes > 0) & (quality * np.minimum(votes, 3) ** 0.5 > _LEAST_QUALITY)
        measured = cv2.morphologyEx(measured.astype("u1"), cv2.MORPH_OPEN, np.ones((3, 3))) > 0
        filled, support = _filled(looks[view], total / (votes + 1), measured)
        sureness = MEASURED + (1 - MEASURED) * quality * votes / (votes + 1)
        confidence = np.where(measured, sureness, 0.9 * MEASURED * support)
        return _framed(np.where(measured, total / (votes + 1), filled), confidence, cameras[view])

    raw = {}
    for view, result in zip(cameras, in_parallel(swept, cameras, threads), strict=True):
        raw[view] = result
        progress(len(raw), len(cameras))
    return dict(zip(cameras, in_parallel(finished, cameras, threads), strict=True))


def _partners(view: int, cameras: Mapping[int, Camera], sparse: Sparse) -> list[int]:
    """The views that share points with `view`, first those with a useful baseline."""
    rows = np.flatnonzero(np.isin(sparse.point, sparse.point[sparse.view == view]))
    centres = np.zeros((max(cameras) + 1, 3))
    centres[list(cameras)] = [camera.centre for camera in cameras.values()]
    points, others = sparse.points[sparse.point[rows]], sparse.view[rows]
    a, b = points - centres[view], points - centres[others]
    angles = np.degrees(np.arctan2(lengths(np.cross(a, b)), (a * b).sum(1)))
    worth = np.bincount(others, np.minimum(angles / 6, 1) ** 2)
    return [int(other) for other in np.argsort(-worth) if other != view and worth[other] > 0]


def _of_cells(camera: Camera) -> Camera:
    """Cells leave out the last pixels of a side that is no multiple of four."""
    columns, rows = camera.width // CELL, camera.height // CELL
    return replace(camera, width=CELL * columns, height=CELL * rows).resized(columns, rows)


def _framed(depth: Array, confidence: Array, camera: Camera) -> DepthMap:
    rows, columns = depth.shape
    stretch = np.divide(camera.size, (CELL * columns, CELL * rows))
    places = ((pixel_grid(columns, rows) + 0.5) * stretch - 0.5).astype("f4")
    depth, confidence = (
        cv2.remap(
            x.astype("f4"),
            places[..., 0],
            places[..., 1],
            cv2.INTER_NEAREST,
            None,
            cv2.BORDER_REPLICATE,
        )
        for x in (depth, confidence)
    )
    return DepthMap(depth, confidence)


def _filled(look: Look, depth: Array, measured: Array) -> tuple[Array, Array]:
    """For each cell, the plane through measured cells that are near, and alike to the encoder.

    Also gives how near and alike the best of those is, from 0 to 1.
    """
    rows, columns = depth.shape
    samples = np.flatnonzero(measured)
    samples = samples[:: len(samples) // _SAMPLES + 1]
    if len(samples) < 10:
        return np.zeros_like(depth), np.zeros_like(depth)
    half = (columns // 2, rows // 2)

    def traits(size: tuple[int, int], which: Array | slice) -> tuple[torch.Tensor, ...]:
        places = ((pixel_grid(*size) + 0.5) * np.divide(look.size, size) / max(look.size)).astype(
            "f4"
        )
        colours = cv2.resize(look.image, size, interpolation=cv2.INTER_AREA).astype("f4")
        at = torch.from_numpy(
            (2 * (pixel_grid(*size) + 0.5) / size - 1).reshape(-1, 2)[which]
        ).float()
        kinds = functional.grid_sample(
            look.kinds[None].float(), at[None, None], "bilinear", "border", False
        )
        flat = (
            torch.from_numpy(x.reshape(size[0] * size[1], -1)[which]) for x in (places, colours)
        )
        return *flat, functional.normalize(kinds[0, :, 0].T, dim=1)

    (here, colour, kind), (there, colours, kinds) = (
        traits(half, slice(None)),
        traits((columns, rows), samples),
    )
    nearness = torch.from_numpy(1 / depth.flat[samples])
    values = torch.cat([there, nearness[:, None] / nearness.median()], 1).double()
    moments = torch.cat([values, (values[:, :, None] * values[:, None]).flatten(1)], 1)

    def pooled(
        places: torch.Tensor, tones: torch.Tensor, own: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        logits = _KIN * (own @ kinds.T - 1) - torch.cdist(tones, colours) / _COLOUR
        weights = logits.exp() / (1 + torch.cdist(places, there) / _NEAR).square().square()
        weights = weights.double()
        return weights @ moments / weights.sum(1, keepdim=True), weights.amax(1)

    runs = map(pooled, *(x.split(_RUN) for x in (here, colour, kind)))
    moments, best = map(torch.cat, zip(*runs, strict=True))
    mean = moments[:, :3]
    spread = moments[:, 3:].view(-1, 3, 3) - mean[:, :, None] * mean[:, None]
    slope = torch.linalg.solve(spread[:, :2, :2] + 1e-4 * torch.eye(2), spread[:, :2, 2])
    change = (slope * (here - mean[:, :2])).sum(1)
    fitted = (mean[:, 2] + change.clamp(-0.4 * mean[:, 2], 0.4 * mean[:, 2])) * nearness.median()
    fitted, support = (
        cv2.resize(x.float().numpy().reshape(half[::-1]), (columns, rows))
        for x in (fitted, best**0.125)
    )
    return 1 / fitted, np.minimum(support, 1)
