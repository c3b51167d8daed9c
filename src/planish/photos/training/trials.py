"""Photos with the blurs that are estimated on them, for the deblurrer and the judge."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.pixels import WORKING_SIDE
from planish.photos.restore.blur import Blur
from planish.photos.restore.deconvolution import Deconvolver, from_light, to_light
from planish.photos.restore.hypotheses import Hypothesis, hypotheses
from planish.photos.simulation.degradation import SimulatedPsf, compressed, degrade
from planish.photos.simulation.pictures import seemingly_shaken
from planish.photos.training.data import VIEW_SIZE
from planish.photos.training.examples import TRIAL_STREAM, Examples
from planish.photos.training.photos import shaken, sharp_photo

_SIDES = (250, 420, WORKING_SIDE + 60)  # the least, the likeliest and the largest longer side
_SPANS = (0.006, 0.04, 0.17)  # the same for a shake, in longer sides
_MOST_SHIFT = 12  # pixels by which a restored photo is searched for its offset


@dataclass
class Trial:
    sharp: Array  # [H, W, 3] bytes
    photo: Array
    hypotheses: list[Hypothesis]

    @classmethod
    def of(cls, examples: Examples, index: int) -> Trial:
        arrays = examples.cached("trial", index, partial(_arrays, examples, index))
        size = arrays["photo"].shape[1], arrays["photo"].shape[0]
        found = [
            Hypothesis(
                Blur.unpacked(arrays[f"blur{n}"], size),
                confidence,
                bool(is_streak),
                arrays["features"][n],
            )
            for n, (confidence, is_streak) in enumerate(arrays["kinds"].tolist())
        ]
        return cls(arrays["sharp"], arrays["photo"], found)

    def aligned(self, blur: Blur) -> Blur:
        """With the origin at which deconvolution lands on the sharp photo.

        A blind estimate cannot know it, and a network would learn to blur from the offset.
        """
        light = to_light(as_tensor(self.photo)[1:2], blur.gamma)
        (restored,) = Deconvolver(blur).deconvolved(light, [5e-3])
        x, y = offset(as_image(from_light(restored, blur.gamma))[..., 0], self.sharp[..., 1])
        return replace(blur, origin=blur.origin - (x, y, 0))


def offset(image: Array, sharp: Array) -> Array:
    """[2] by how much the content of [H, W] `image` lies right of and below that of `sharp`."""
    inner = np.s_[_MOST_SHIFT:-_MOST_SHIFT, _MOST_SHIFT:-_MOST_SHIFT]
    errors = cv2.matchTemplate(image, sharp[inner], cv2.TM_SQDIFF)
    x, y = np.clip(cv2.minMaxLoc(errors)[2], 1, 2 * _MOST_SHIFT - 1)
    before, at, after = np.array([errors[y, x - 1 : x + 2], errors[y - 1 : y + 2, x]]).T
    vertex = (before - after) / (2 * (before - 2 * at + after).clip(1e-6))
    return np.array([x, y]) - _MOST_SHIFT + vertex.clip(-1, 1)


def _arrays(examples: Examples, index: int) -> dict[str, Array]:
    sharp, photo = _pair(examples, examples.rng(TRIAL_STREAM, index))
    found = list(hypotheses(examples.model.psf_estimator, photo))
    return {
        "sharp": sharp,
        "photo": photo,
        "kinds": np.array([(h.confidence, h.is_streak) for h in found], float),
        "features": np.array([h.features for h in found]),
        **{f"blur{n}": h.blur.packed() for n, h in enumerate(found)},
    }


def _pair(examples: Examples, rng: np.random.Generator) -> tuple[Array, Array]:
    """A sharp picture and its photo: shaken, under a streak, shaken in parts, or not at all."""
    side, kind = int(rng.triangular(*_SIDES)), rng.random()
    side = (WORKING_SIDE if kind < 0.2 else side) * examples.data.generator.size[0] // VIEW_SIZE[0]
    sharp = sharp_photo(examples.data.generator, rng, (side, int(side * rng.uniform(0.55, 0.85))))
    if kind < 0.2:
        return sharp, degrade(sharp, SimulatedPsf.training_mix(rng), rng)
    if kind < 0.32:
        sharp = compressed(seemingly_shaken(rng, sharp), 92)
        return sharp, sharp
    photo, _ = shaken(sharp, rng, max(sharp.shape) * np.exp(rng.triangular(*np.log(_SPANS))))
    if kind < 0.38:
        mask = cv2.resize(rng.normal(1, 3, (3, 3)).astype("f4"), sharp.shape[1::-1]).clip(0, 1)
        photo = cv2.blendLinear(photo, sharp, mask, 1 - mask)
    return sharp, photo
