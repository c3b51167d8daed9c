"""A ray caster for textured meshes, with exact depth.

It has Phong shading, mipmaps, shadows, ambient occlusion, and one bounce off glossy surfaces.
"""

from collections.abc import Callable

import cv2
import numpy as np

from planish.core.arrays import Array, unit
from planish.core.jit import kernel
from planish.geometry.mesh import Mesh
from planish.photos.bilinear import bilinear
from planish.photos.camera import Camera, RgbdImage
from planish.photos.simulation.occlusion import ambient_occlusion
from planish.photos.simulation.props import Texture, TexturedMesh
from planish.photos.simulation.ray_casting import RayCaster
from planish.simulation.scanner import Scene as EmbreeCaster

_SUPERSAMPLING = 1.5  # rays per pixel, in each direction
_SHADOW_STEP = 3  # pixels per shadow ray, in each direction
_SHADOW_BIAS = 0.997  # of depth, so that a surface does not shadow itself
_MAX_FOOTPRINT = 1.6  # texels in a pixel, beyond which the next level of a mipmap is used
_SPECULAR, _SHININESS = 40, 16  # in grey levels; Phong's exponent
_CREASE = 0.93  # the cosine between a face's normal and a corner's, below which it is shaded flat
_GAMMA = 2.2
_BRIGHTEST_SKY = (0.5, 0.0, 1.0)  # the direction from which most ambient light comes


class Renderer:
    """Meshes that all have a texture and `uv`, under a point light at `lamp`. `sky` is RGB.

    Surfaces within `occlusion_range` of each other shade the ambient light. Reflections are blurred
    by a Gaussian of `roughness` pixels. Both need Embree.
    """

    def __init__(
        self,
        meshes: list[TexturedMesh],
        lamp: Array,
        ambient: float,
        sky: Array,
        caster: Callable[[Mesh], RayCaster] = EmbreeCaster,
        occlusion_range: float = 0,
        roughness: float = 1,
    ) -> None:
        self.occlusion_range, self.roughness = occlusion_range, roughness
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
        finishes = [(p.texture.gloss, p.texture.glow) for p in meshes if p.texture]
        self._gloss, self._glow = np.repeat(finishes, counts, 0).T.astype("f4", order="C")
        self._normals = _corner_normals(mesh)
        self._uv = np.concatenate([np.asarray(textured.uv) for textured in meshes])
        a, b = (self._uv[:, 1:] - self._uv[:, :1]).transpose(1, 2, 0)
        self._uv_density = np.sqrt(np.abs(a[0] * b[1] - a[1] * b[0]) / (2 * mesh.areas + 1e-30))

    def depth(self, camera: Camera) -> Array:
        """[H, W] z, and 0 where a ray hits nothing."""
        return _depth_map(self.caster.hits(camera.centre, _directions(camera)), camera)

    def render(self, camera: Camera) -> RgbdImage:
        fine = camera.resized(
            round(_SUPERSAMPLING * camera.width), round(_SUPERSAMPLING * camera.height)
        )
        light = [self._lamp_visibility(camera), self._ambient_visibility(camera)]
        visibility = np.dstack([cv2.resize(own, fine.size) for own in light]).reshape(-1, 2)
        colours = self._colours(camera.centre, _directions(fine), visibility, fine.focal)
        image = cv2.resize(
            colours.reshape(fine.height, fine.width, 3), camera.size, interpolation=cv2.INTER_AREA
        )
        rays = _directions(camera)
        hits = self.caster.hits(camera.centre, rays)
        if self._gloss.any():
            linear = image.clip(0) ** _GAMMA + self._reflections(camera, rays, hits)
            image = linear ** (1 / _GAMMA)
        return RgbdImage(np.clip(image, 0, 255).astype(np.uint8), camera, _depth_map(hits, camera))

    def _colours(self, origins: Array, rays: Array, visibility: Array, focal: float) -> Array:
        """[n, 3] what the rays see, given the [n, 2] visibility of the lamp and the ambient."""
        hits, colours = self.caster.hits(origins, rays), np.empty((len(rays), 3), np.float32)
        colours[:] = self.sky
        lamps = np.broadcast_to((self.lamp - origins).astype("f4"), rays.shape).copy()
        seen = (hits["primID"], hits["u"], hits["v"], hits["tfar"], rays, visibility, lamps)
        faces = (self._normals, self._uv, self._uv_density, self._mipmaps, self._glow)
        _shade(*seen, *faces, self._texels, self.ambient, focal, colours)
        return colours

    def _reflections(self, camera: Camera, rays: Array, hits: dict[str, Array]) -> Array:
        """[H, W, 3] the linear light that glossy faces mirror, by Schlick's Fresnel term (1994)."""
        glossy = np.flatnonzero((hits["primID"] >= 0) & (self._gloss[hits["primID"]] > 0))
        faces, incident = hits["primID"][glossy], unit(rays[glossy])
        points = camera.centre + _SHADOW_BIAS * hits["tfar"][glossy, None] * rays[glossy]
        normals, gloss = self.caster.mesh.normals[faces].astype("f4"), self._gloss[faces]
        cosines = (incident * normals).sum(1)
        mirrored, lit = incident - 2 * cosines[:, None] * normals, np.full((len(faces), 2), 0.7)
        light, shares = np.zeros((len(rays), 3), "f4"), np.zeros((len(rays), 1), "f4")
        light[glossy] = self._colours(points, mirrored, lit.astype("f4"), camera.focal / 2)
        shares[glossy, 0] = gloss + np.minimum(8 * gloss, 1 - gloss) * (1 - np.abs(cosines)) ** 5
        shape = camera.height, camera.width, -1
        blurred, mask = (
            cv2.GaussianBlur(own.reshape(shape), (0, 0), self.roughness).reshape(shape)
            for own in (light.clip(0) ** _GAMMA, np.sign(shares))
        )
        return np.asarray(shares.reshape(shape) * blurred / (mask + 1e-6))

    def _ambient_visibility(self, camera: Camera) -> Array:
        """At half the size, the share of the ambient light that reaches each pixel."""
        if not self.occlusion_range:
            return np.ones((1, 1), np.float32)
        coarse = camera.resized(camera.width // 2, camera.height // 2)
        hits = self.caster.hits(camera.centre, rays := _directions(coarse))
        normals = self.caster.mesh.normals[hits["primID"]]
        normals *= -np.sign((normals * rays).sum(1, keepdims=True))
        points = coarse.lift(_depth_map(hits, coarse) * _SHADOW_BIAS)
        return ambient_occlusion(
            self.caster, points, normals.reshape(points.shape), self.occlusion_range
        )

    def _lamp_visibility(self, camera: Camera) -> Array:
        """A softened mask, at a third of the size, of the pixels that the lamp reaches."""
        coarse = camera.resized(camera.width // _SHADOW_STEP, camera.height // _SHADOW_STEP)
        points = coarse.lift(self.depth(coarse) * _SHADOW_BIAS).reshape(-1, 3)
        hits = self.caster.hits(self.lamp, points - self.lamp)
        lit = (hits["tfar"] > 1).astype(np.float32).reshape(coarse.height, coarse.width)
        return cv2.GaussianBlur(lit, (0, 0), 1.2)


def _depth_map(hits: dict[str, Array], camera: Camera) -> Array:
    return np.where(hits["primID"] < 0, 0, hits["tfar"]).reshape(camera.height, camera.width)


def _corner_normals(mesh: Mesh) -> Array:
    """[faces, 3, 3] each corner's vertex normal, or the face's own at a crease."""
    corners = mesh.faces.ravel()
    sums = [np.bincount(corners, np.repeat(axis, 3)) for axis in mesh.normals.T]
    smooth, flat = unit(np.column_stack(sums))[mesh.faces], mesh.normals[:, None]
    return np.where((smooth * flat).sum(2, keepdims=True) > _CREASE, smooth, flat).astype("f4")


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
    lamps: Array,
    normals: Array,
    uv: Array,
    uv_density: Array,
    mipmaps: Array,
    glow: Array,
    texels: Array,
    ambient: float,
    focal: float,
    colours: Array,
) -> None:
    """Fill [rays, 3] `colours` from each ray's hit. `lamps` are relative to the rays' origins.

    For each face, `mipmaps` has its texture's first row in `texels` and its side, and `uv_density`
    the texture's length per unit of the world's.
    """
    for i, f in enumerate(faces):
        if f < 0:
            continue
        n_dot_ray = n_dot_light = n_dot_sky = light_squared = ray_squared = light_dot_ray = 0.0
        u, v = us[i], vs[i]
        for a in range(3):
            light = lamps[i, a] - depths[i] * rays[i, a]
            normal = (1 - u - v) * normals[f, 0, a] + u * normals[f, 1, a] + v * normals[f, 2, a]
            n_dot_sky += normal * _BRIGHTEST_SKY[a]
            n_dot_ray += normal * rays[i, a]
            n_dot_light += normal * light
            light_dot_ray += light * rays[i, a]
            light_squared += light * light
            ray_squared += rays[i, a] * rays[i, a]
        n_dot_ray /= np.sqrt(ray_squared)
        n_dot_light /= np.sqrt(light_squared)
        diffuse = max(-np.sign(n_dot_ray) * n_dot_light, 0) * visibility[i, 0]
        light_dot_ray /= np.sqrt(ray_squared * light_squared)
        specular = max(light_dot_ray - 2 * n_dot_ray * n_dot_light, 0)
        sky = 0.8 - 0.2 * np.sign(n_dot_ray) * n_dot_sky
        brightness = glow[f] or ambient * sky * visibility[i, 1] + (1.15 - ambient) * diffuse

        start, side = mipmaps[f]
        footprint = depths[i] / focal * uv_density[f] * side / np.sqrt(abs(n_dot_ray) + 0.02)
        while footprint > _MAX_FOOTPRINT and side > 1:
            start, side, footprint = start + side * side, side // 2, footprint / 2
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
