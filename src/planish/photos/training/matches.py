"""The losses of the parts that find a point again in another view."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import torch
from torch import Tensor, nn

from planish.core.arrays import Array
from planish.photos.camera import Shot, pixel_grid
from planish.photos.features.look import CELL, SHARPNESS, cell_centres, cornerness
from planish.photos.networks.tensors import as_tensor, mixed_precision
from planish.photos.training.examples import Examples, tinted

_CROP = np.array([224, 176])
_QUERIES = 160  # for each ordered pair of views
_SAME_DEPTH = 0.03
_FAVOUR = 2.5
_HOPELESS = 2e-3  # the odds below which a match teaches little, as on a blank wall


def drawn(examples: Examples, rng: np.random.Generator, progress: float) -> int:
    """A scene's number. Scenes come into use over the first half of a run."""
    return int(rng.integers(1 + int(min(0.02 + 2 * progress, 1) * (examples.recipe.scenes - 1))))


def points_at(shot: Shot, pixels: Array) -> tuple[Array, Array]:
    """The points of the world at [n, 2] pixels, and whether each is known."""
    x, y = np.rint(pixels).astype(int).T
    return shot.camera.lift(shot.depth[y, x], pixels), shot.depth[y, x] > 0


class TrackerLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        index = drawn(self.examples, rng, step / self.steps)
        shots, images = self.examples.scene(index), self.examples.spoiled(index).shown
        if rng.random() < 0.1:
            images = np.stack([shot.image for shot in shots])
        crop = np.minimum(_CROP, shots[0].camera.size)
        corners = _corners(shots, crop, rng)
        order, mirror = rng.permutation(3) if rng.random() < 0.3 else [0, 1, 2], rng.random() < 0.5
        pieces = [
            as_tensor(tinted(image[y : y + crop[1], x : x + crop[0]], rng, 0.6))[order]
            for image, (x, y) in zip(images, corners, strict=True)
        ]
        flipped = [-1] if mirror else []
        maps = network(torch.stack(pieces).flip(flipped)).flip(flipped)
        favour = [
            _FAVOUR * cornerness(shot.image[y : y + crop[1], x : x + crop[0]]).ravel()
            for shot, (x, y) in zip(shots, corners, strict=True)
        ]
        cells = cell_centres(pixel_grid(*crop // CELL)).reshape(-1, 2)
        pixels = [cells + corner for corner in corners]
        return _matching(maps, favour, shots, pixels, rng)


class MatcherLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        index = drawn(self.examples, rng, step / self.steps)
        shots, levels = self.examples.scene(index), self.examples.levels(index)
        kept = torch.from_numpy(rng.random((1, *levels.shape[1:3], 1, 1)) > 0.15)
        with mixed_precision(levels.device):
            maps = network(levels * kept.to(levels.device)).cpu()
        return _matching(
            maps,
            [np.zeros(1)] * len(shots),
            shots,
            [patch_centres(shots[0], maps.shape[2:])] * len(shots),
            rng,
        )


def patch_centres(shot: Shot, grid: Sequence[int]) -> Array:
    step = np.divide(shot.camera.size, tuple(grid)[::-1])
    return ((pixel_grid(grid[1], grid[0]) + 0.5) * step - 0.5).reshape(-1, 2)


def _corners(shots: list[Shot], crop: Array, rng: np.random.Generator) -> list[Array]:
    """Of one crop in each view, around the same point of the scene."""
    room = shots[0].camera.size - crop
    points, known = points_at(shots[0], rng.uniform(crop / 3, room + 2 * crop / 3, (8, 2)))
    centres = [shot.camera.project(points[known.argmax()])[0] for shot in shots]
    return [np.clip(c - crop / 2 + rng.normal(0, 10, 2), 0, room).astype(int) for c in centres]


def _matching(
    maps: Tensor,
    favour: list[Array],
    shots: list[Shot],
    pixels: list[Array],
    rng: np.random.Generator,
) -> Tensor:
    """Cross-entropy of where cells lie in the other views. `pixels` are the cells' centres."""
    rows, columns = maps.shape[2:]
    descriptors = maps.flatten(2).unbind()
    world = [points_at(shot, centres) for shot, centres in zip(shots, pixels, strict=True)]
    total, count = 0 * maps.sum(), 1
    for a, b in permutations(range(len(shots)), 2):
        found, seen = shots[b].camera.sees(world[a][0], shots[b].depth, _SAME_DEPTH)
        places = (found - pixels[b][0]) / (pixels[b][columns + 1] - pixels[b][0])
        seen &= world[a][1] & ((0 <= places) & (places < (columns - 1, rows - 1))).all(1)
        # Matching starts from corners, so those are drawn more often.
        draws = rng.gumbel(size=len(seen)) + favour[a]
        queries = np.flatnonzero(seen)[np.argsort(-draws[seen])[:_QUERIES]]
        low, share = np.divmod(places[queries], 1)
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
        targets = torch.from_numpy(((low[:, None] + corners) @ (1, columns)).astype(int))
        weights = np.where(corners, share[:, None], 1 - share[:, None]).prod(2)
        with mixed_precision(maps.device):
            logits = (SHARPNESS * descriptors[a][:, queries]).T @ descriptors[b]
        odds = logits.float().softmax(1).gather(1, targets)
        logs = torch.log(odds + _HOPELESS)
        total, count = (
            total - (torch.from_numpy(weights).float() * logs).sum(),
            count + len(queries),
        )
    return total / count
