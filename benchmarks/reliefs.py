"""Height fields with fine relief, written apart from those that training draws.

Lengths are in raster pitches. Each entry is a function of x and y, and its noise.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE = 80
_FINE = 8  # pixels to a pitch, in the pictures below


def _picture(pixels):
    return lambda x, y: ndimage.map_coordinates(
        pixels, [y * _FINE, x * _FINE], order=1, mode="wrap"
    )


def _letters():
    page = Image.new("L", (SIDE * _FINE,) * 2)
    font = ImageFont.load_default(12 * _FINE)
    text = "VALVE 7B\nMAX 16 BAR\nLOT 30952\nDN 80 PN\nQ3 K&W"
    ImageDraw.Draw(page).multiline_text((24, 16), text, 255, font, spacing=28, stroke_width=3)
    return _picture(np.asarray(page) * -0.3 / 255)


def _rock(rng):
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE * _FINE, 1 / _FINE)] * 2))
    amplitude = np.where((0 < frequency) & (frequency < 0.4), (frequency + 1e-9) ** -2.0, 0)
    rock = np.fft.ifft2(amplitude * np.exp(2j * np.pi * rng.random(frequency.shape))).real
    return _picture(1.5 * rock / rock.std())


def _turned(height, angle=0.3):
    return lambda x, y: height(
        x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    )


def _bricks(x, y):
    return -0.3 * ((y % 5 < 1) | ((x + 6 * (y // 5)) % 12 < 1))


def _rivets(x, y):
    return 0.3 * np.sqrt(np.maximum(1 - ((x % 10 - 5) ** 2 + (y % 10 - 5) ** 2) / 4, 0))


def _egg_crate(wavelength, amplitude):
    k = 2 * np.pi / wavelength
    return lambda x, y: amplitude * np.sin(k * x) * np.sin(k * y)


def reliefs(rng):
    return {
        "brick joints": (_turned(_bricks), 0.1),
        "engraved letters": (_letters(), 0.1),
        "rivets": (_rivets, 0.1),
        "grooves": (_turned(lambda x, y: -0.3 * (x % 9 < 1.5)), 0.1),
        "tread plate": (_egg_crate(5, 0.5), 0.05),
        "fractal rock": (_rock(rng), 0.1),
        "hills": (_egg_crate(16, 1.5), 0.2),
        "flat": (lambda x, y: 0 * x, 0.1),
    }
