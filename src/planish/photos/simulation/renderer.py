"""Photographs of textured meshes, with exact depth."""

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.geometry.mesh import Mesh
from planish.photos.camera import Camera, Shot
from planish.photos.simulation.props import Part, Texture
from planish.simulation.scanner import Scene

_FINER = 1.5  # rays per pixel, in each direction
_COARSER = 3  # pixels per shadow ray, in each direction


class Stage:
    """Parts that all have a texture, under one lamp."""

    def __init__(self, parts: list[Part], lamp: Array, ambient: float, sky: Array) -> None:
        mesh = Mesh.join([part.mesh for part in parts])
        self.scene, self.lamp, self.ambient, self.sky = Scene(mesh), lamp, ambient, sky
        textures: dict[int, Texture] = {id(p.texture): p.texture for p in parts if p.texture}
        ends = np.cumsum([len(texture.texels) for texture in textures.values()])
        places = {
            key: (end - len(texture.texels), texture.side)
            for (key, texture), end in zip(textures.items(), ends, strict=True)
        }
        self._texels = np.concatenate([texture.texels for texture in textures.values()])
        counts = [len(part.mesh.faces) for part in parts]
        self._places = np.repeat([places[id(part.texture)] for part in parts], counts, 0)
        self._uv = np.concatenate([np.asarray(part.uv) for part in parts])
        a, b = (self._uv[:, 1:] - self._uv[:, :1]).transpose(1, 2, 0)
        self._density = np.sqrt(np.abs(a[0] * b[1] - a[1] * b[0]) / (2 * mesh.areas + 1e-30))

    def depth(self, camera: Camera) -> Array:
        hits = self.scene.hits(camera.centre, _directions(camera))
        return np.where(hits["primID"] < 0, 0, hits["tfar"]).reshape(camera.height, camera.width)

    def shoot(self, camera: Camera) -> Shot:
        fine = camera.resized(round(_FINER * camera.width), round(_FINER * camera.height))
        rays = _directions(fine)
        hits = self.scene.hits(camera.centre, rays)
        sunlit = cv2.resize(self._sunlit(camera), fine.size).ravel()
        colours = np.empty((len(rays), 3), np.float32)
        colours[:] = self.sky
        seen = (hits["primID"], hits["u"], hits["v"], hits["tfar"], rays, sunlit)
        faces = (self.scene.mesh.normals, self._uv, self._density, self._places, self._texels)
        _shade(*seen, *faces, self.lamp - camera.centre, self.ambient, fine.focal, colours)
        image = cv2.resize(
            colours.reshape(fine.height, fine.width, 3), camera.size, interpolation=cv2.INTER_AREA
        )
        return Shot(np.clip(image, 0, 255).astype(np.uint8), camera, self.depth(camera))

    def _sunlit(self, camera: Camera) -> Array:
        coarse = camera.resized(camera.width // _COARSER, camera.height // _COARSER)
        points = coarse.lift(self.depth(coarse) * 0.997).reshape(-1, 3)
        hits = self.scene.hits(self.lamp, points - self.lamp)
        lit = (hits["tfar"] > 1).astype(np.float32).reshape(coarse.height, coarse.width)
        return cv2.GaussianBlur(lit, (0, 0), 1.2)


def _directions(camera: Camera) -> Array:
    """Rays whose parameter is z."""
    x, y = (
        ((np.arange(side) - camera.K[axis, 2]) / camera.K[axis, axis]).astype("f4")
        for axis, side in enumerate(camera.size)
    )
    right, down, forward = camera.rotation.astype("f4")
    return (np.outer(x, right) + (np.outer(y, down) + forward)[:, None]).reshape(-1, 3)


@kernel
def _shade(
    faces: Array,
    us: Array,
    vs: Array,
    depths: Array,
    rays: Array,
    sunlit: Array,
    normals: Array,
    uv: Array,
    density: Array,
    places: Array,
    texels: Array,
    lamp: Array,
    ambient: float,
    focal: float,
    colours: Array,
) -> None:
    """Diffuse light with a sheen, on the texture's level that matches each pixel's footprint."""
    for i, f in enumerate(faces):
        if f < 0:
            continue
        facing = towards = reach = length = back = 0.0
        for a in range(3):
            light = lamp[a] - depths[i] * rays[i, a]
            facing += normals[f, a] * rays[i, a]
            towards += normals[f, a] * light
            back += light * rays[i, a]
            reach += light * light
            length += rays[i, a] * rays[i, a]
        facing, towards = facing / np.sqrt(length), towards / np.sqrt(reach)
        lit = max(-np.sign(facing) * towards, 0) * sunlit[i]
        mirror = max(back / np.sqrt(length * reach) - 2 * facing * towards, 0)
        sky = 0.8 - 0.2 * np.sign(facing) * (normals[f, 2] + 0.5 * normals[f, 0])
        brightness = ambient * sky + (1.15 - ambient) * lit

        start, side = places[f]
        footprint = depths[i] / focal * density[f] * side / np.sqrt(abs(facing) + 0.02)
        while footprint > 1.6 and side > 1:
            start, side, footprint = start + side * side, side // 2, footprint / 2
        u, v = us[i], vs[i]
        x = ((1 - u - v) * uv[f, 0, 0] + u * uv[f, 1, 0] + v * uv[f, 2, 0]) * side - 0.5
        y = ((1 - u - v) * uv[f, 0, 1] + u * uv[f, 1, 1] + v * uv[f, 2, 1]) * side - 0.5
        x0, y0 = int(np.floor(x)), int(np.floor(y))
        x, y = x - x0, y - y0
        left, right = x0 & (side - 1), (x0 + 1) & (side - 1)
        top, bottom = start + (y0 & (side - 1)) * side, start + ((y0 + 1) & (side - 1)) * side
        for c in range(3):
            upper = (1 - x) * texels[top + left, c] + x * texels[top + right, c]
            lower = (1 - x) * texels[bottom + left, c] + x * texels[bottom + right, c]
            colours[i, c] = (upper + y * (lower - upper)) * brightness + 40 * lit * mirror**16
