"""Changes of the world's frame and scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, kabsch, rigid


@dataclass(frozen=True)
class Similarity:
    """x -> s R x + t."""

    scale: float
    rotation: Array  # [3, 3]
    translation: Array  # [3]

    @classmethod
    def about(cls, origin: Array, scale: float, rotation: Array) -> Similarity:
        """The one that takes `origin` to 0."""
        return cls(float(scale), rotation, -scale * rotation @ origin)

    @classmethod
    def between(cls, cameras: Sequence[Camera], targets: Sequence[Camera]) -> Similarity:
        """The one that takes `cameras` closest to `targets`, by their centres and their axes.

        Centres alone (Umeyama, 1991) would leave a straight path free to roll.
        """
        centres, wanted = (np.array([c.centre for c in own]) for own in (cameras, targets))
        a, b = centres - centres.mean(0), wanted - wanted.mean(0)
        spread_a, spread_b = (np.sqrt((own**2).sum(1).mean()) for own in (a, b))
        rotation = kabsch(
            np.vstack([a / spread_a, *(camera.rotation / 3 for camera in cameras)]),
            np.vstack([b / spread_b, *(camera.rotation / 3 for camera in targets)]),
        )
        scale = float(spread_b / spread_a)
        return cls(scale, rotation, wanted.mean(0) - scale * rotation @ centres.mean(0))

    def points(self, points: Array) -> Array:
        """[..., 3] in the new frame."""
        return self.scale * points @ self.rotation.T + self.translation

    def camera(self, camera: Camera) -> Camera:
        """The camera that sees the moved points where `camera` saw them."""
        rotation = camera.rotation @ self.rotation.T
        pose = rigid(rotation, -rotation @ self.points(camera.centre))
        return replace(camera, world_to_camera=pose)
