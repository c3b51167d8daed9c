"""Procedural furniture and buildings, with what stereo finds hard: blank or glossy fronts, dark
recesses, slats and leaves. Each stands on z = 0 and faces -y. Lengths are in metres.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from planish.core.arrays import Array
from planish.geometry.mesh import Mesh
from planish.photos.simulation.materials import Materials
from planish.photos.simulation.props import Texture, TexturedMesh, box_mapping, placed
from planish.simulation.solids import ball, box, lathe, place
from planish.simulation.variates import pick

Meshes = list[TexturedMesh]
_Triple = Sequence[float] | Array


class Furnisher:
    def __init__(self, materials: Materials) -> None:
        self.materials, self.rng = materials, materials.rng

    def shelves(self) -> Meshes:
        """An open case with things on its boards."""
        size = self.rng.uniform((0.6, 0.25, 0.7), (1.4, 0.6, 2))
        return self._case(size, self.rng.integers(1, 4), self.rng.integers(2, 5))

    def cabinets(self) -> Meshes:
        """Doors with handles, under a worktop."""
        rng, any_material = self.rng, self.materials.any
        doors, (door, depth) = rng.integers(2, 6), rng.uniform((0.35, 0.35), (0.6, 0.65))
        width, height = doors * door, pick(rng, [0.5, 0.85, 0.85, 0.85, 1.9])
        front, trim, plinth = any_material(0.8, 0.75), any_material(1, 0), rng.uniform(0, 0.15)
        meshes = [self.slab((width - 0.02, depth - 0.06, height), (0, 0, 0), any_material(1))]
        meshes.append(self.slab((width, depth + 0.04, 0.035), (0, 0, height), any_material(0.5)))
        handle, gap = rng.permutation([0.015, rng.uniform(0.02, 0.25)]), rng.uniform(0.002, 0.01)
        for x in (np.arange(doors) - (doors - 1) / 2) * door:
            meshes.append(self.slab((door - gap, depth, height - plinth), (x, 0, plinth), front))
            at = (x + door / 5, -depth / 2 - 0.015, min(height - 0.3, 1))
            meshes.append(self.slab((handle[0], 0.02, handle[1]), at, trim))
        return meshes + self.clutter(width, depth, height + 0.035, rng.integers(7))

    def table(self) -> Meshes:
        rng, legs = self.rng, self.materials.any(0.7)
        width, depth, height, leg = rng.uniform((0.6, 0.5, 0.4, 0.02), (1.8, 1, 0.9, 0.08))
        meshes = [self.slab((width, depth, 0.04), (0, 0, height), self.materials.any(0.5, 0.5))]
        for x, y in product((-0.45, 0.45), repeat=2):
            meshes.append(self.slab((leg, leg, height), (x * width, y * depth, 0), legs))
        for side in rng.permutation(4)[: rng.integers(3)] * np.pi / 2:
            at = (np.sin(side) * width / 2, -np.cos(side) * depth / 2, 0)
            meshes += placed(self.chair(), height / 0.75, at, side + rng.normal(np.pi, 0.3))
        return meshes + self.clutter(width, depth, height + 0.04, rng.integers(8))

    def desk_with_box(self) -> Meshes:
        """A table that holds an open box, on its side or upright."""
        rng, size = self.rng, self.rng.uniform((0.25, 0.2, 0.18), (0.6, 0.5, 0.45))
        meshes = [self.slab((1.5, 0.9, 0.04), (0, 0, 0.7), self.materials.any(0.6, 0.4))]
        meshes.append(self.slab((1.2, 0.5, 0.7), (0, 0.15, 0), self.materials.any(0.7)))
        case = self._case(size, 1, 1)
        if rng.random() < 0.3:
            at = (0, -size[2] / 2, size[1] / 2)
            case = [replace(own, mesh=place(own.mesh, at, tilt=-np.pi / 2)) for own in case]
        meshes += placed(case, 1, (0, 0, 0.741), rng.normal(0, 0.3))
        for x in (-0.55, 0.55):
            meshes += placed(self.clutter(0.4, 0.9, 0, rng.integers(4)), 1, (x, 0, 0.74), 0)
        return meshes

    def chair(self) -> Meshes:
        """With a back of slats."""
        rng, frame = self.rng, self.materials.any(0.5)
        leg, top, slats = rng.uniform(0.015, 0.05), rng.uniform(0.75, 1), rng.integers(1, 7)
        meshes = [self.slab((0.44, 0.44, 0.04), (0, 0, 0.43), self.materials.any(0.6))]
        for x, y in product((-0.2, 0.2), repeat=2):
            meshes.append(self.slab((leg, leg, top if y > 0 else 0.43), (x, y, 0), frame))
        step, filled = (top - 0.5) / slats, rng.uniform(0.3, 0.8)
        for z in top - step * (np.arange(slats) + filled):
            meshes.append(self.slab((0.4, 0.012, filled * step), (0, 0.2, z), frame))
        return meshes

    def sofa(self) -> Meshes:
        """Cushions in the shape of superellipsoids."""
        rng, width, sphere = self.rng, self.rng.uniform(0.6, 1.8), ball(1)
        cover = self.materials.cloth() if rng.random() < 0.5 else self.materials.any(1, 0.2)
        centred = sphere.vertices - (0, 0, 1)
        rounded = np.sign(centred) * np.abs(centred) ** rng.uniform(0.2, 0.5) / 2 + (0, 0, 0.5)
        parts = [((width, 0.75, 0.4), (0.0, 0, 0.04)), ((width, 0.25, 0.8), (0.0, 0.35, 0.05))]
        parts += [((0.2, 0.85, 0.6), (x * width, 0, 0.03)) for x in (-0.5, 0.5)]
        return [self._mapped(Mesh(rounded * size + at, sphere.faces), cover) for size, at in parts]

    def plant(self) -> Meshes:
        """Clumps of leaves on a stem, about a metre high."""
        rng, count = self.rng, int(np.exp(self.rng.uniform(4.5, 8)))
        clumps = rng.normal((0, 0, 0.7), 0.13, (12, 1, 3))[rng.integers(12, size=count)]
        centres = clumps + rng.normal(0, 0.05, (count, 1, 3))
        corners = centres + rng.normal(0, 0.6 / count**0.5, (count, 3, 3))
        leaves = Mesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
        stem = self.slab((0.03, 0.03, 0.7), (0, 0, 0), self.materials.wood())
        return [self._mapped(leaves, self.materials.leaves()), stem]

    def seat(self) -> Meshes:
        """Any prop, at about the size of a chair."""
        return placed(self.prop(), self.rng.uniform(0.45, 1), (0, 0, 0), self.rng.uniform(0, 7))

    def building(self) -> Meshes:
        """With rows of like windows, and perhaps a pitched roof."""
        rng, materials = self.rng, self.materials
        width, depth, height = rng.uniform((4, 5, 3), (16, 10, 12))
        wall = (materials.tiles, materials.tiles, materials.cloth, materials.paint)[rng.integers(4)]
        meshes = [self.slab((width, depth, height), (0, depth / 2, 0), wall(), 0.4)]
        (gap, storey), size = rng.uniform(1.6, 3.2, 2), rng.uniform((0.6, 0.02, 0.8), (1.4, 0.3, 2))
        window = [self.slab(size, (0, 0, 0), materials.finished(materials.paint(30), 1))]
        for bar in ((size[0] + 0.2, 0.4, 0.1), (0.06, size[1] + 0.04, size[2])):
            window.append(self.slab(bar, (0, 0, 0), materials.paint(200)))
        for x, z in product(np.arange(1, width - 1, gap), np.arange(0.8, height - 2, storey)):
            meshes += placed(window, 1, (x - width / 2, 0, z), 0)
        if rng.random() < 0.7:
            roof = lathe([0, 0.75, rng.uniform(0, 0.5), 0], [0, 0, 1, 1], 4)
            vertices = roof.vertices * (width, depth, rng.uniform(1, 4)) + (0, depth / 2, height)
            meshes.append(self._mapped(Mesh(vertices, roof.faces), materials.tiles(), 0.4))
        return meshes

    def clutter(self, width: float, depth: float, z: float, count: int | np.integer) -> Meshes:
        meshes = []
        for _ in range(count):
            at = (*self.rng.uniform(-0.4, 0.4, 2) * (width, depth), z)
            size = self.rng.uniform(0.3, 1) * min(0.25, 0.5 * width)
            meshes += placed(self.prop(), size, at, self.rng.uniform(0, 7))
        return meshes

    def prop(self) -> Meshes:
        """One of the generator's, a packet or a bottle, within about the unit sphere."""
        rng, props, kind = self.rng, self.materials.generator.props, self.rng.random()
        material = self.materials.printed() if rng.random() < 0.5 else self.materials.any(0.7, 0.1)
        if kind < 0.12:
            radii = np.interp(np.arange(30), np.arange(0, 30, 7), rng.uniform(0.1, 0.5, 5))
            heights = np.r_[0, np.linspace(0, 1, 30), 1] * rng.uniform(0.6, 1.8)
            return [self._mapped(lathe(np.pad(radii, 1), heights, 32), material)]
        if kind < 0.3 or not props:
            return [self.slab(np.exp(rng.uniform(-1.6, 0.4, 3)), (0, 0, 0), material)]
        return [
            own
            if own.uv is not None
            else replace(own, texture=own.texture or material, uv=box_mapping(own.mesh) / 2)
            for own in props[int(rng.integers(len(props)))]()
        ]

    def slab(self, size: _Triple, at: _Triple, texture: Texture, tiles: float = 1) -> TexturedMesh:
        """A box, with about that many `tiles` of the texture to a metre."""
        return self._mapped(place(box(*size), at), texture, tiles)

    def _mapped(self, mesh: Mesh, texture: Texture, tiles: float = 1) -> TexturedMesh:
        uv = box_mapping(mesh) * tiles * self.rng.uniform(0.35, 1.3) + self.rng.random(2)
        return TexturedMesh(mesh, texture, uv)

    def _case(self, size: Array, columns: int | np.integer, rows: int | np.integer) -> Meshes:
        """Compartments that are open towards -y, and often dark inside."""
        (width, depth, height), rng, outside = size, self.rng, self.materials.any(0.6, 0.1)
        board = rng.uniform(0.01, 0.035) * width
        back = outside if rng.random() < 0.5 else self.materials.paint(pick(rng, [15, 30, 90]))
        meshes = [self.slab((width, board, height), (0, depth / 2, 0), back)]
        for x in np.linspace(-width / 2, width / 2, columns + 1):
            meshes.append(self.slab((board, depth, height), (x, 0, 0), outside))
        for row, z in enumerate(np.linspace(0, height, rows + 1)):
            meshes.append(self.slab((width, 0.99 * depth, board), (0, 0, z), outside))
            things = self.clutter(width, 0.7 * depth, z + board, rng.integers(5) * (row < rows))
            meshes += placed(things, 1, (0, -0.15 * depth, 0), 0)
        return meshes
