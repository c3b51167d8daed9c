"""Procedural training scenes, each seen from a few random cameras. In the world, z is up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, RgbdImage, intrinsics, rigid
from planish.photos.simulation.props import Prop, Texture, TexturedMesh, box_mapping, placed
from planish.photos.simulation.renderer import Renderer
from planish.simulation.solids import box, place, sheet
from planish.simulation.variates import pick

_CAMERA_TRIES = 30  # to find a place for a camera


@dataclass
class SceneGenerator:
    """What scenes are made from. `photos` are sharp, and `props` may be empty."""

    photos: Sequence[Array]
    props: Sequence[Prop]
    size: tuple[int, int]
    _textures: dict[int, Texture] = field(default_factory=dict)

    def random_crop(self, rng: np.random.Generator, size: tuple[int, int]) -> Array:
        """A piece of a photo, at most that size, and never enlarged."""
        photo = self.photos[int(rng.integers(len(self.photos)))]
        photo = photo.transpose(1, 0, 2) if rng.random() < 0.15 else photo
        least = min(max(np.divide(size, photo.shape[1::-1])), 1)
        scale = max(least, min(least * np.exp(rng.uniform(0, 0.7)), 0.95))
        piece = np.minimum(np.ceil(np.divide(size, scale)).astype(int), photo.shape[1::-1])
        x, y = rng.integers(photo.shape[1::-1] - piece + 1)
        photo = photo[y : y + piece[1], x : x + piece[0]][:, :: rng.choice([-1, 1])]
        fitted = np.minimum(np.rint(piece * scale).astype(int), size)
        return cv2.resize(photo, tuple(fitted), interpolation=cv2.INTER_AREA)

    def planar_views(self, rng: np.random.Generator, views: int) -> list[RgbdImage]:
        """A photo on a wall: real detail under random homographies."""
        width, height = self.size
        photo = self.random_crop(rng, (3 * width // 2, 7 * height // 4))
        focal = width * rng.uniform(0.8, 1.5)
        # The wall is y = 0, and a camera at distance 1 sees about one texel in each pixel.
        to_wall = np.linalg.inv(intrinsics(focal, *photo.shape[1::-1])) * [[1], [-1], [1]]
        rgbds = []
        for _ in range(views):
            heading, pitch = rng.normal(0, (0.3, 0.2)).clip(-0.7, 0.7)
            target = rng.normal(0, 0.08 * width / focal, 3) * (1, 0, 1)
            distance = np.exp(rng.uniform(-0.3, 0.15))
            camera = self._camera(target, heading, pitch, distance, focal, rng)
            warp = camera.K @ camera.world_to_camera[:3, [0, 2, 3]] @ to_wall
            image = cv2.warpPerspective(
                photo, warp, self.size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
            )
            depth = -camera.centre[1] / np.maximum(camera.rays() @ camera.rotation[:, 1], 0.05)
            rgbds.append(RgbdImage(image, camera, depth.astype(np.float32)))
        return rgbds

    def rendered_views(self, rng: np.random.Generator, views: int) -> list[RgbdImage]:
        """A room, a street front or a lone object. Depth is about 3."""
        kind = pick(rng, ["room", "front", "object"], p=[0.55, 0.3, 0.15])
        lamp = np.array([*rng.uniform((-3, -5), (3, 0)), rng.uniform(2, 4)])
        sky = rng.uniform((120, 170, 210), 255) if kind == "front" else rng.uniform(0, 30, 3)
        renderer = Renderer(self._meshes(kind, rng), lamp, rng.uniform(0.5, 0.95), sky)
        focal = self.size[0] * np.exp(rng.uniform(-0.1, 0.6))
        middle = np.array([rng.normal(0, 0.4), rng.uniform(0.05, 0.6)])
        spread, rgbds = rng.uniform(0.1, 0.4), []
        for _ in range(views):
            for _ in range(_CAMERA_TRIES):
                heading, pitch = middle + rng.normal(0, (spread, spread / 2.5))
                target = rng.normal((0, 0, 0.5), 0.08 if kind == "object" else 0.22)
                distance = 2.3 * focal / self.size[0] * np.exp(rng.normal(0, 0.15))
                camera = self._camera(target, heading, abs(pitch), distance, focal, rng)
                thumbnail = renderer.depth(camera.resized(12, 8))
                obstructed = (0 < thumbnail) & (thumbnail < 0.4 * distance)
                if obstructed.mean() < 0.1:
                    break
            rgbds.append(renderer.render(camera))
        return rgbds

    def _camera(
        self,
        target: Array,
        heading: float,
        pitch: float,
        distance: float,
        focal: float,
        rng: np.random.Generator,
    ) -> Camera:
        """At `orbit_pose`, with a random roll."""
        roll = rng.normal(0, rng.choice([0.05, 0.05, 0.25]))
        pose = orbit_pose(target, heading, pitch, distance, roll)
        return Camera(*self.size, intrinsics(focal, *self.size), pose)

    def _meshes(self, kind: str, rng: np.random.Generator) -> list[TexturedMesh]:
        """A random layout of that kind: floor, walls, windows, pictures and props."""

        def prop() -> list[TexturedMesh]:
            if not self.props or rng.random() < 0.2:
                return [self._with_material(TexturedMesh(box(*rng.uniform(0.15, 1.2, 3))), rng)]
            return [
                self._with_material(p, rng)
                for p in self.props[int(rng.integers(len(self.props)))]()
            ]

        def slab(size: Sequence[float], at: Sequence[float]) -> TexturedMesh:
            return self._with_material(
                TexturedMesh(place(box(*size), at)), rng, rng.uniform(0.15, 0.7)
            )

        if kind == "object":
            return placed(prop(), 0.95, (0, 0, -0.1), rng.uniform(0, 7))
        back, (left, right) = rng.uniform(0.3, 2.5), rng.uniform(2.5, 5, 2)
        meshes = [slab((24, 24, 0.1), (0, 0, -0.1))]
        meshes.append(slab((12, 0.2, 6 if kind == "room" else 2), (0, back + 0.1, 0)))
        if kind == "room":
            meshes += [slab((0.2, 24, 6), (x, 0, 0)) for x in (-left, right)]
        else:  # windows: one thing many times over
            window, (gap_x, gap_z) = prop(), rng.uniform(0.45, 0.9, 2)
            window = window if sum(len(p.mesh.faces) for p in window) < 3000 else prop()[:1]
            for x in np.arange(-2.5, 2.5, gap_x):
                for z in np.arange(0.1, 1.6, gap_z):
                    meshes += placed(window, 0.25, (x, back, z), 0)
        for x in rng.uniform(-2.5, 2.5, rng.integers(4)):
            corners = np.array([[[0, 0, 1], [1.4, 0, 1]], [[0, 0, 0], [1.4, 0, 0]]])
            picture = place(sheet(corners * rng.uniform(0.4, 1.3)), (x, back - 0.02 - x / 400, 0.6))
            uv = np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]])[picture.faces]
            meshes.append(TexturedMesh(picture, self.texture(rng), uv))
        for _ in range(rng.integers(8, 20) if kind == "room" else rng.integers(2, 8)):
            at = (*rng.uniform((-2, -1.2), (2, back)), pick(rng, [0, 0, 0, rng.uniform(0, 1)]))
            meshes += placed(prop(), np.exp(rng.uniform(-1.4, 0)), at, rng.uniform(0, 7))
        return meshes

    def _with_material(
        self, textured: TexturedMesh, rng: np.random.Generator, repeats: float = 0
    ) -> TexturedMesh:
        """Unless it has `uv`: box-mapped at `repeats` tiles a unit, often with a new texture."""
        if textured.uv is not None:
            return textured
        texture = textured.texture
        if texture is None or rng.random() < 0.25:
            plain = Texture.plain(rng.uniform(70, 220) + rng.uniform(-35, 35, 3))
            texture = plain if rng.random() < 0.25 else self.texture(rng)
        uv = box_mapping(textured.mesh) * (1, -1)
        return TexturedMesh(
            textured.mesh, texture, uv * (repeats or rng.uniform(0.2, 1)) + rng.random(2)
        )

    def texture(self, rng: np.random.Generator) -> Texture:
        """One of the photos."""
        index = int(rng.integers(len(self.photos)))
        if index not in self._textures:
            self._textures[index] = Texture.of(self.photos[index], 512)
        return self._textures[index]


def orbit_pose(
    target: Array, heading: float, pitch: float, distance: float, roll: float = 0
) -> Array:
    """The [4, 4] world-to-camera matrix that looks at `target` from `distance`.

    Angles are in radians. At 0 the camera looks along y, and a positive pitch looks down.
    """
    level = np.cos(pitch)
    forward = np.array([level * np.sin(heading), level * np.cos(heading), -np.sin(pitch)])
    right = np.array([np.cos(heading), -np.sin(heading), 0])
    about_axis = cv2.Rodrigues(np.array([0.0, 0, roll]))[0]
    rotation = about_axis @ np.array([right, np.cross(forward, right), forward])
    return rigid(rotation, -rotation @ (target - distance * forward))
