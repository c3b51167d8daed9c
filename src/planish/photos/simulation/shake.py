"""Hand shake: a camera that turns about three axes while its shutter is open.

The image is the mean of homographies of the sharp one (Whyte et al., "Non-uniform Deblurring for
Shaken Images", 2010). Under a rolling shutter, lower rows see a later part of the path.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import intrinsics

_STEPS = 48  # of a path, in one exposure
_WARP_SPACING, _MOST_WARPS = 0.7, 96  # pixels along the path between two warps, and their number


@dataclass
class Shake:
    """Rotations in radians about x, y and z, evenly spaced in time, as the top and bottom rows see
    them. Their mean is no rotation.
    """

    top: Array  # [n, 3]
    bottom: Array
    focal: float  # in longer sides of the image

    @classmethod
    def hand_held(cls, rng: np.random.Generator) -> Shake:
        """A twice-summed random walk about all axes alike, over 2 to 4.5 % of the longer side."""
        path = rng.standard_normal((_STEPS, 3)).cumsum(0).cumsum(0)
        return cls._of_path(path, rng.uniform(0.02, 0.045), 0.9)

    @classmethod
    def random(cls, rng: np.random.Generator, span: float) -> Shake:
        """A drift, a tremor or a jolt over `span` longer sides, with any lens and shutter."""
        time = np.linspace(0, 1.5, 3 * _STEPS // 2)[:, None]
        kind = rng.random()
        if kind < 0.3:
            path = rng.standard_normal((len(time), 3)).cumsum(0).cumsum(0)
        else:  # a few oscillations, of which the faster ones are weaker
            cycles = np.exp(rng.uniform(-2, 1.3, (8, 1, 3)))
            phases = 2 * np.pi * (cycles * time + rng.random((8, 1, 3)))
            amplitudes = rng.standard_normal((8, 1, 3)) * cycles ** -rng.uniform(0.8, 2)
            path = (amplitudes * np.sin(phases)).sum(0)
        if kind > 0.75:  # the hand rests for a part of the exposure
            speed = np.exp(1.5 * np.sin(rng.uniform(3, 9) * time + rng.uniform(0, 7)))
            path = (np.gradient(path, axis=0) * speed).cumsum(0)
        path[:, 2] *= rng.choice([0.1, 0.4, 1])
        delay = int(rng.choice([0, int(rng.integers(_STEPS // 4))]))
        return cls._of_path(path[: _STEPS + delay], span, np.exp(rng.uniform(-0.4, 1.2)), delay)

    @classmethod
    def _of_path(cls, path: Array, span: float, focal: float, delay: int = 0) -> Shake:
        top, bottom = path[:_STEPS], path[delay:]
        scale = span / focal / np.ptp(top, axis=0).max()
        return cls(scale * (top - top.mean(0)), scale * (bottom - bottom.mean(0)), focal)

    def blur(self, image: Array) -> Array:
        """[H, W, 3] float32 light under this shake. Beyond the frame the scene is mirrored."""
        size = image.shape[1::-1]
        focal = self.focal * max(size)
        matrix = intrinsics(focal, *size)
        corners = np.multiply([[0, 0], [1, 0], [0, 1], [1, 1]], size, dtype=np.float32)
        rays = np.linalg.solve(matrix, np.vstack([corners.T, np.ones(4)])).T
        travel = focal * np.linalg.norm(np.diff(self.top, axis=0), axis=1).sum()
        count = int(np.clip(travel / _WARP_SPACING, 8, _MOST_WARPS))
        total = np.zeros_like(image)
        for turns in zip(resampled(self.top, count), resampled(self.bottom, count), strict=True):
            top, bottom = (matrix @ cv2.Rodrigues(turn)[0] for turn in turns)
            moved = np.vstack([rays[:2] @ top.T, rays[2:] @ bottom.T])
            warp = cv2.getPerspectiveTransform(corners, (moved[:, :2] / moved[:, 2:]).astype("f4"))
            total += cv2.warpPerspective(image, warp, size, borderMode=cv2.BORDER_REFLECT)
        return total / count


def resampled(path: Array, count: int) -> Array:
    """[count, 3] poses in the middles of equal stretches of time, centred on their mean."""
    times = (np.arange(count) + 0.5) / count * (len(path) - 1)
    poses = np.column_stack([np.interp(times, np.arange(len(path)), axis) for axis in path.T])
    return poses - poses.mean(0)
