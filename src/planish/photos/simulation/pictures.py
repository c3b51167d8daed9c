"""Made-up sharp pictures, for what a few photos lack: print, hard edges and lights at night."""

import string

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.pixels import pixel_grid
from planish.simulation.variates import pick


def dead_leaves(rng: np.random.Generator, palette: Array, size: tuple[int, int]) -> Array:
    """Occluding disks and boxes, whose sizes follow a power law (Lee, Mumford and Huang, 2001).

    They take their colours from the [H, W, 3] bytes of `palette`. Some texture lies on top.
    """
    canvas = cv2.resize(palette, (2 * size[0], 2 * size[1]))
    count = int(rng.integers(200, 2000))
    radii = np.sort(rng.uniform(3, 10) / np.sqrt(rng.uniform(2e-3, 1, count)))[::-1]
    centres = rng.integers(2 * np.array(size), size=(count, 2)).tolist()
    colours = rng.choice(palette.reshape(-1, 3), count).tolist()
    tilt, round_share = rng.uniform(0, 90), rng.random()
    for radius, centre, colour in zip(radii, centres, colours, strict=True):
        if rng.random() < round_share:
            cv2.circle(canvas, centre, int(radius), colour, -1)
        else:
            sides = 2 * radius * np.exp(rng.normal(0, 0.8, 2))
            corners = cv2.boxPoints((centre, sides.tolist(), tilt + rng.normal(0, 3)))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour)
    leaves = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)
    return cv2.addWeighted(leaves, 0.75, cv2.resize(palette, size), 0.25, 0)


def with_print(rng: np.random.Generator, image: Array) -> Array:
    """Lines of letters, on the picture or on paper that covers a part of it."""
    canvas = cv2.resize(image, None, None, 2, 2, cv2.INTER_CUBIC)
    height, width = canvas.shape[:2]
    left, top = rng.integers((width // 2, height // 2)).tolist()
    paper, ink = rng.permutation([rng.uniform(150, 240), rng.uniform(10, 90)])
    if rng.random() < 0.7:
        canvas[top:, left:] = paper + rng.uniform(-10, 10, 3)
    scale, font = np.exp(rng.uniform(-0.2, 1.2)), int(rng.integers(5))
    for y in range(top + 40, height, int(scale * rng.uniform(35, 70))):
        text = "".join(rng.choice(list(string.ascii_letters + 10 * " "), 60))
        cv2.putText(canvas, text, (left, y), font, scale, 3 * [ink], int(2 * scale + 1))
    return cv2.resize(canvas, image.shape[1::-1], interpolation=cv2.INTER_AREA)


def at_night(rng: np.random.Generator, image: Array) -> Array:
    """Darkened, with small lamps that are clipped in one channel or more."""
    lamps = np.zeros(image.shape, np.float32)
    for centre in rng.integers(image.shape[1::-1], size=(rng.integers(3, 40), 2)).tolist():
        colour = rng.uniform(100, 500, 3) * rng.uniform(0.7, 2)
        cv2.circle(lamps, centre, int(np.exp(rng.uniform(0, 2))), colour.tolist(), -1)
    glow = cv2.GaussianBlur(lamps, (0, 0), 0.7) + 0.15 * cv2.GaussianBlur(lamps, (0, 0), 4)
    return np.clip(image * np.float32(rng.uniform(0.25, 0.8)) + glow, 0, 255).astype(np.uint8)


def seemingly_shaken(rng: np.random.Generator, image: Array) -> Array:
    """A scene with what a shake would leave: a grain, a reflection, a mesh, or only a soft lens."""
    size, kind = image.shape[1::-1], rng.random()
    turn = cv2.getRotationMatrix2D((0, 0), pick(rng, [0, 90, rng.uniform(0, 180)]), 1)
    if kind < 0.35:  # brushed metal, wood or rain, around a part of the picture
        length = int(rng.integers(6, 50))
        noise = cv2.blur(rng.standard_normal((512, 512), np.float32), (length, 1)) * length**0.5
        noise = cv2.warpAffine(noise, turn, size, borderMode=cv2.BORDER_WRAP)[..., None]
        canvas = np.clip(rng.uniform(80, 180) + rng.uniform(10, 40) * noise + 0 * image, 0, 255)
        width, height = (np.array(size) * rng.uniform(0.2, 0.8)).astype(int)
        x, y = rng.integers(np.subtract(size, (width, height)))
        canvas[y : y + height, x : x + width] = cv2.resize(
            image, (width, height), None, 0, 0, cv2.INTER_AREA
        )
        return canvas.astype(np.uint8)
    if kind < 0.65:  # seen in two panes
        shift = np.column_stack([np.eye(2), np.rint(turn[:, 0] * rng.uniform(4, 25))])
        ghost, share = (
            cv2.warpAffine(image, shift, size, borderMode=cv2.BORDER_REFLECT),
            rng.uniform(0.15, 0.5),
        )
        return cv2.addWeighted(image, 1 - share, ghost, share, 0)
    if kind < 0.8:
        phases = (pixel_grid(*size) @ turn[:, :2] / rng.uniform(5, 30)) % 1
        wires = (phases < rng.uniform(0.1, 0.3)).any(-1, keepdims=True)
        return np.where(wires, rng.integers(256, dtype=np.uint8), image)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.8))
