"""Random numbers and random fields that the simulators share."""

from collections.abc import Callable, Sequence

import numpy as np

from planish.core.arrays import Array

Rng = np.random.Generator
Field = Callable[[Array], Array]  # from positions [n, 2] to values [n]


def pick[T](rng: Rng, options: Sequence[T], p: Sequence[float] | Array | None = None) -> T:
    """One of the `options` as it is, where `rng.choice` would make a NumPy scalar of it."""
    return options[rng.choice(len(options), p=p)]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def power_law_field(rng: Rng, shortest: float, longest: float, hurst: float = 0) -> Field:
    """A Gaussian field of variance 1, by the spectral method.

    The amplitude of each octave between the two wavelengths grows as wavelength ** `hurst`.
    """
    waves = 64
    wavelengths = np.exp(rng.uniform(np.log(shortest), np.log(longest), waves))
    heading, phase = rng.uniform(0, 2 * np.pi, (2, waves))
    frequencies = 2 * np.pi / wavelengths * np.array([np.cos(heading), np.sin(heading)])
    amplitudes = wavelengths**hurst
    amplitudes *= np.sqrt(2) / np.linalg.norm(amplitudes)
    return lambda xy: np.sin((xy @ frequencies + phase).astype(np.float32)) @ amplitudes


def blurred(image: Array, sigmas: tuple[float, float]) -> Array:
    """A periodic Gaussian blur, with standard deviations in pixels down and across."""
    down, across = np.fft.fftfreq(image.shape[0]), np.fft.rfftfreq(image.shape[1])
    squared = (sigmas[0] * down[:, None]) ** 2 + (sigmas[1] * across) ** 2
    return np.fft.irfft2(np.fft.rfft2(image) * np.exp(-2 * np.pi**2 * squared), image.shape)
