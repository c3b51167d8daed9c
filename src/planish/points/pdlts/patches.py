"""The paper's protocol: overlapping patches, each point denoised by its most central one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from planish.core.arrays import Array
from planish.core.threads import one_torch_thread
from planish.geometry.mesh import unit_sphere
from planish.points.pdlts import network
from planish.points.pdlts.flow import Weights

PATCH = 1024
_COVER = 5  # patches that hold a point, on average
_BATCH = {"cpu": 8, "cuda": 64}


def cover(points: Array) -> tuple[Array, Array]:
    """The rows of each patch, seed first, and the patch that denoises each point.

    Seeds come from farthest-point sampling. It goes on past the paper's count, over the points that
    are in no patch, until there are none.
    """
    count, size = len(points), min(PATCH, len(points))
    columns = np.ascontiguousarray(points.T)
    gap, centrality, owner = np.full(count, np.inf), np.full(count, np.inf), np.full(count, -1)
    patches: list[Array] = []
    while len(patches) < _COVER * count // PATCH or owner.min() < 0:
        enough = len(patches) >= _COVER * count // PATCH
        seed = np.argmax(np.where(owner < 0, gap, -1) if enough else gap)
        squared = np.square(columns - columns[:, seed, None]).sum(0)
        np.minimum(gap, squared, out=gap)
        rows = np.argpartition(squared, (0, size - 1))[:size]
        share = squared[rows] / squared[rows[-1]]
        better = share < centrality[rows]
        centrality[rows[better]], owner[rows[better]] = share[better], len(patches)
        patches.append(rows)
    return np.array(patches), owner


def moves(weights: Weights, points: Array, threads: int) -> Array:
    """How far PD-LTS moves each of the distinct `points`, on the device that holds `weights`."""
    centre, radius = unit_sphere(points)
    points = (points - centre) / radius
    patches, owner = cover(points)
    device = next(iter(weights.values())).device
    result = np.empty_like(points)

    @torch.no_grad()
    def denoise_batch(first: int) -> None:
        rows = patches[first : first + _BATCH[device.type]]
        won = np.flatnonzero(owner[rows] == first + np.arange(len(rows))[:, None])
        if len(won):
            local = torch.from_numpy(points[rows] - points[rows[:, :1]]).to(device, torch.float32)
            wanted = torch.from_numpy(won).to(device)
            move = network.run(weights, local, wanted)[-1] - local.flatten(0, 1)[wanted]
            result[rows.ravel()[won]] = move.cpu().numpy()

    with one_torch_thread(), ThreadPoolExecutor(threads) as pool:
        list(pool.map(denoise_batch, range(0, len(patches), _BATCH[device.type])))
    return result * radius
