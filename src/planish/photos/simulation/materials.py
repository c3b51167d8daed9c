"""Procedural materials: paint, wood, cloth, tiles, bricks, print and clouds."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.simulation.props import Texture
from planish.photos.simulation.scenes import SceneGenerator
from planish.simulation.variates import pick

_SIDE = 256  # texels
_FREQUENCIES = np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE)
_GREYS = (18, 35, 70, 120, 170, 215, 240)
_WOOD = np.array([1.25, 0.92, 0.6])


@dataclass
class Materials:
    """Each call draws a new one. `glossy` is the chance that it mirrors its surroundings."""

    generator: SceneGenerator
    rng: np.random.Generator

    def any(self, blank: float, glossy: float = 0.25) -> Texture:
        """Paint with the chance `blank`, and otherwise something with a pattern."""
        patterned = (self.wood, self.wood, self.cloth, self.tiles, self.printed)
        kind = self.paint if self.rng.random() < blank else patterned[self.rng.integers(5)]
        return self.finished(kind(), glossy)

    def finished(self, texture: Texture, glossy: float) -> Texture:
        gloss = np.exp(self.rng.uniform(-3.7, -1.3)) * (self.rng.random() < glossy)
        return replace(texture, gloss=gloss)

    def paint(self, grey: float | None = None) -> Texture:
        """With at most a trace of a pattern."""
        return self._tinted(self._colour(grey), pick(self.rng, [0, 0.003, 0.012]) * self._noise())

    def wood(self) -> Texture:
        grain = self.rng.uniform(0.02, 0.14) * self._noise(self.rng.uniform(5, 25))
        if self.rng.random() < 0.4:
            grain += self._courses(pick(self.rng, [8, 16]), pick(self.rng, [1, 2]), True)
        return self._tinted(self.rng.uniform(45, 200) * _WOOD ** self.rng.uniform(0.3, 1.3), grain)

    def cloth(self) -> Texture:
        """Or carpet, plaster, stone or soil."""
        pattern = self._noise(pick(self.rng, [1, 1, 12]), self.rng.uniform(0.2, 1.3))
        return self._tinted(self._colour(), np.exp(self.rng.uniform(-3.8, -1.4)) * pattern)

    def tiles(self) -> Texture:
        """Or bricks, or the ribs of a radiator."""
        rows, kind = pick(self.rng, [2, 4, 8, 16, 32]), self.rng.integers(3)
        pattern = self._courses(rows, (rows, rows // 2, 1)[kind], kind == 1)
        return self._tinted(self._colour(), pattern + self.rng.uniform(0, 0.08) * self._noise())

    def printed(self) -> Texture:
        return self.generator.texture(self.rng)

    def leaves(self) -> Texture:
        green = self.rng.uniform(30, 130) * self.rng.uniform((0.5, 0.9, 0.25), (1, 1.1, 0.6))
        return self._tinted(green, 0.3 * self._noise())

    def sky(self) -> Texture:
        """From clear to overcast, and from dull to overexposed."""
        rng = self.rng
        cover = (rng.normal(0.5, 1) + 0.6 * self._noise(2, 1.7)).clip(0, 1)[..., None]
        blue = 255 - rng.uniform(0.3, 1) * np.array([170, 100, 20])
        cloud = rng.uniform(170, 245) + rng.uniform(0, 14) * self._noise(2, 1.9)[..., None]
        colours = blue + cover * (cloud * (0.96, 0.98, 1.02) - blue)
        texture = Texture.of(colours.clip(0, 255).astype("u1"), _SIDE)
        return replace(texture, glow=pick(rng, [1, 1, 1.2, 2]))

    def _colour(self, grey: float | None = None) -> Array:
        saturation = pick(self.rng, [0.03, 0.03, 0.12, 0.6 if grey is None else 0.06])
        return (grey or pick(self.rng, _GREYS)) * np.exp(self.rng.normal(0, saturation, 3))

    def _tinted(self, colour: Array, pattern: Array) -> Texture:
        pattern = pattern.T if self.rng.random() < 0.5 else pattern
        return Texture.of((colour * (1 + pattern[..., None])).clip(0, 255).astype("u1"), _SIDE)

    def _noise(self, stretch: float = 1, slope: float = 1.1) -> Array:
        """A tile of unit variance, whose amplitude falls as the frequency to the power `slope`."""
        frequency = np.hypot(_FREQUENCIES[0], stretch * _FREQUENCIES[1]) + 1 / _SIDE
        real, imaginary = self.rng.standard_normal((2, *frequency.shape))
        noise = np.fft.irfft2((real + 1j * imaginary) / frequency**slope)
        return np.asarray((noise - noise.mean()) / noise.std())

    def _courses(self, rows: int, columns: int, staggered: bool) -> Array:
        """A tile of blocks in their own shades, with joints between them."""
        shades = self.rng.normal(0, pick(self.rng, [0, 0.03, 0.12]), (rows, columns))
        pattern = cv2.resize(shades, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
        pattern[:: _SIDE // rows] = pattern[:, :: _SIDE // columns] = self.rng.uniform(-0.7, 0.3)
        if staggered:
            odd = np.arange(_SIDE) * rows // _SIDE % 2 == 1
            pattern[odd] = np.roll(pattern[odd], _SIDE // columns // 2, 1)
        return pattern
