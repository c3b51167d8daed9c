"""A ray caster for textured meshes, with Phong shading, shadows, mipmaps and exact depth."""

from collections.abc import Callable

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.geometry.mesh import Mesh
from planish.photos.bilinear import bilinear
from planish.photos.camera import Camera, RgbdImage
from planish.photos.simulation.props import Texture, TexturedMesh
from planish.photos.simulation.ray_casting import RayCaster
from planish.simulation.scanner import Scene as EmbreeCaster

_SUPERSAMPLING = 1.5  # rays per pixel, in each direction
_SHADOW_STEP = 3  # pixels per shadow ray, in each direction
_SHADOW_BIAS = 0.997  # of depth, so that a surface does not shadow itself
_MAX_FOOTPRINT = 1.6  # texels in a pixel, beyond which the next level of a mipmap is used
_SPECULAR, _SHININESS = 40, 16  # in grey levels; Phong's exponent


class Renderer:
    """Meshes that all have a texture and `uv`, under a point light at `lamp`. `sky` is RGB."""

    def __init__(
        self,
        meshes: list[TexturedMesh],
        lamp: Array,
        ambient: float,
        sky: Array,
        caster: Callable[[Mesh], RayCaster] = EmbreeCaster,
    ) -> None:
        mesh = Mesh.join([textured.mesh for textured in meshes])
        self.caster, self.lamp, self.ambient, self.sky = caster(mesh), lamp, ambient, sky
        textures: dict[int, Texture] = {id(p.texture): p.texture for p in meshes if p.texture}
        ends = np.cumsum([len(texture.texels) for texture in textures.values()])
        mipmaps = {
            key: (end - len(texture.texels), texture.side)
            for (key, texture), end in zip(textures.items(), ends, strict=True)
        }
        self._texels = np.concatenate([texture.texels for texture in textures.values()])
        counts = [len(textured.mesh.faces) for textured in meshes]
        self._mipmaps = np.repeat([mipmaps[id(textured.texture)] for textured in meshes], counts, 0)
        self._uv = np.concatenate([np.asarray(textured.uv) for textured in meshes])
        a, b = (self._uv[:, 1:] - self._uv[:, :1]).transpose(1, 2, 0)
        self._uv_density = np.sqrt(np.abs(a[0] * b[1] - a[1] * b[0]) / (2 * mesh.areas + 1e-30))

    def depth(self, camera: Camera) -> Array:
        """[H, W] z, and 0 where a ray hits nothing."""
        hits = self.caster.hits(camera.centre, _directions(camera))
        return np.where(hits["primID"] < 0, 0, hits["tfar"]).reshape(camera.height, camera.width)

    def render(self, camera: Camera) -> RgbdImage:
        fine = camera.resized(
            round(_SUPERSAMPLING * camera.width), round(_SUPERSAMPLING * camera.height)
        )
        rays = _directions(fine)
        hits = self.caster.hits(camera.centre, rays)
        visibility = cv2.resize(self._lamp_visibility(camera), fine.size).ravel()
        colours = np.empty((len(rays), 3), np.float32)
        colours[:] = self.sky
        seen = (hits["primID"], hits["u"], hits["v"], hits["tfar"], rays, visibility)
        faces = (self.caster.mesh.normals, self._uv, self._uv_density, self._mipmaps, self._texels)
        _shade(*seen, *faces, self.lamp - camera.centre, self.ambient, fine.focal, colours)
        image = cv2.resize(
            colours.reshape(fine.height, fine.width, 3), camera.size, interpolation=cv2.INTER_AREA
        )
        return RgbdImage(np.clip(image, 0, 255).astype(np.uint8), camera, self.depth(camera))

    def _lamp_visibility(self, camera: Camera) -> Array:
        """A softened mask, at a third of the size, of the pixels that the lamp reaches."""
        coarse = camera.resized(camera.width // _SHADOW_STEP, camera.height // _SHADOW_STEP)
        points = coarse.lift(self.depth(coarse) * _SHADOW_BIAS).reshape(-1, 3)
        hits = self.caster.hits(self.lamp, points - self.lamp)
        lit = (hits["tfar"] > 1).astype(np.float32).reshape(coarse.height, coarse.width)
        return cv2.GaussianBlur(lit, (0, 0), 1.2)


def _directions(camera: Camera) -> Array:
    """[H W, 3] the rays of a pinhole camera in the world, scaled so that their parameter is z."""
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
    visibility: Array,
    normals: Array,
    uv: Array,
    uv_density: Array,
    mipmaps: Array,
    texels: Array,
    lamp: Array,
    ambient: float,
    focal: float,
    colours: Array,
) -> None:
    """Fill [rays, 3] `colours` from each ray's hit. `lamp` is relative to the camera's centre.

    For each face, `mipmaps` has its texture's first row in `texels` and its side, and `uv_density`
    the texture's length per unit of the world's.
    """
    for i, f in enumerate(faces):
        if f < 0:
            continue
        n_dot_ray = n_dot_light = light_squared = ray_squared = light_dot_ray = 0.0
        for a in range(3):
            light = lamp[a] - depths[i] * rays[i, a]
            n_dot_ray += normals[f, a] * rays[i, a]
            n_dot_light += normals[f, a] * light
            light_dot_ray += light * rays[i, a]
            light_squared += light * light
            ray_squared += rays[i, a] * rays[i, a]
        n_dot_ray /= np.sqrt(ray_squared)
        n_dot_light /= np.sqrt(light_squared)
        diffuse = max(-np.sign(n_dot_ray) * n_dot_light, 0) * visibility[i]
        light_dot_ray /= np.sqrt(ray_squared * light_squared)
        specular = max(light_dot_ray - 2 * n_dot_ray * n_dot_light, 0)
        sky = 0.8 - 0.2 * np.sign(n_dot_ray) * (normals[f, 2] + 0.5 * normals[f, 0])
        brightness = ambient * sky + (1.15 - ambient) * diffuse

        start, side = mipmaps[f]
        footprint = depths[i] / focal * uv_density[f] * side / np.sqrt(abs(n_dot_ray) + 0.02)
        while footprint > _MAX_FOOTPRINT and side > 1:
            start, side, footprint = start + side * side, side // 2, footprint / 2
        u, v = us[i], vs[i]
        x = ((1 - u - v) * uv[f, 0, 0] + u * uv[f, 1, 0] + v * uv[f, 2, 0]) * side - 0.5
        y = ((1 - u - v) * uv[f, 0, 1] + u * uv[f, 1, 1] + v * uv[f, 2, 1]) * side - 0.5
        x0, y0 = int(np.floor(x)), int(np.floor(y))
        x, y = x - x0, y - y0
        left, right = x0 & (side - 1), (x0 + 1) & (side - 1)
        top, bottom = start + (y0 & (side - 1)) * side, start + ((y0 + 1) & (side - 1)) * side
        for c in range(3):
            a0, b0 = np.float64(texels[top + left, c]), np.float64(texels[top + right, c])
            a1, b1 = np.float64(texels[bottom + left, c]), np.float64(texels[bottom + right, c])
            albedo = bilinear(a0, b0, a1, b1, x, y)
            colours[i, c] = albedo * brightness + _SPECULAR * diffuse * specular**_SHININESS
