"""The losses of the PSF estimator, the deblurrer and the RGB decoder."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from planish.core.arrays import Array
from planish.photos.networks.decoder import PIXEL_CHANNELS, RgbDecoder, upsample_hints
from planish.photos.networks.tensors import as_tensor
from planish.photos.pixels import WORKING_SIDE
from planish.photos.predeblur import judged
from planish.photos.restore.blur import Blur
from planish.photos.restore.deblurrer import deblurrer_input, decoder_input, is_plain_streak
from planish.photos.restore.hypotheses import PATH_CONFIDENCE
from planish.photos.restore.psf_estimator import MAX_LAG, cepstral_features, lags
from planish.photos.simulation.degradation import SimulatedPsf, degrade
from planish.photos.training.examples import DEBLURRER_STREAM, VIEWS, Examples
from planish.photos.training.photos import perturbed, shaken, sharp_photo
from planish.photos.training.trials import Trial

# Shares of the deblurrer's photos: with a blind estimate, and with a straight streak. The others
# come with their true path, perturbed.
_ESTIMATED, _STREAKS = 0.5, 0.35
_GREY = 0.08  # the share that is made grey
_SPANS = (3, 20, 70)  # pixels: the least, the likeliest and the largest shake
_CROP, _CROPS = 128, 6
_RECENT = 48  # examples that crops are drawn from
_WITHOUT_HINTS = 0.2  # the share of crops on which the decoder learns to do without features
_PSF_BATCH = 4
_SHORT_STREAK, _SHORT_LAG = 55, 64  # pixels. Most such streaks are sought among few lags, for speed


class PsfLoss:
    """Cross-entropy against a Gaussian around the true streak, plus the softness's L1 error."""

    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        losses = []
        for _ in range(_PSF_BATCH):
            psf = SimulatedPsf.training_mix(rng)
            photo = degrade(self.examples.sharp_image(rng, step / self.steps), psf, rng)
            (dx, dy), length = psf.streak, float(np.hypot(*psf.streak))
            max_lag = _SHORT_LAG if length < _SHORT_STREAK and rng.random() < 0.7 else MAX_LAG
            log_probabilities, softness = network(cepstral_features(photo, max_lag))
            x, y = lags(max_lag)
            y = y[y[:, 0] >= 0]
            # The lags d and -d are one streak.
            squared = torch.minimum((x - dx) ** 2 + (y - dy) ** 2, (x + dx) ** 2 + (y + dy) ** 2)
            sigma = 0.6 + 0.012 * length  # pixels
            target = (-squared / (2 * sigma**2)).ravel().softmax(0)
            cross_entropy = -target.float() @ log_probabilities.ravel()
            losses.append(cross_entropy + (softness - psf.softness).abs())
        return torch.stack(losses).mean()


class DeblurrerLoss:
    """Minus the PSNR of crops of the latest photos. Every second step adds a photo."""

    def __init__(self, examples: Examples, steps: int) -> None:
        @lru_cache(2 * _RECENT)
        def example(index: int) -> tuple[Tensor, bool]:
            rng = examples.rng(DEBLURRER_STREAM, index)
            kind = rng.random()
            if kind < _ESTIMATED and (found := _estimated(examples, rng)):
                sharp, photo, blur, confidence, is_streak = found
            elif _ESTIMATED <= kind < _ESTIMATED + _STREAKS:
                sharp = sharp_photo(examples.data.generator, rng, (WORKING_SIDE, 400))
                photo = degrade(sharp, SimulatedPsf.training_mix(rng), rng)
                psf, confidence = examples.model.psf_estimator.estimate(photo)
                blur, is_streak = Blur.of_streak(psf, (photo.shape[1], photo.shape[0])), True
            else:
                sharp = sharp_photo(examples.data.generator, rng, (448, 320))
                photo, blur = shaken(sharp, rng, np.exp(rng.triangular(*np.log(_SPANS))))
                blur, confidence, is_streak = perturbed(blur, rng), PATH_CONFIDENCE, False
            if rng.random() < _GREY:
                sharp, photo = sharp[..., [1, 1, 1]], photo[..., [1, 1, 1]]
            inputs = deblurrer_input(as_tensor(photo), blur, confidence)
            return torch.cat([as_tensor(sharp), inputs]), is_plain_streak(blur, is_streak)

        self.example = example

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        chosen = step // 2 + rng.integers(_RECENT, size=_CROPS)
        images, kinds = zip(*(self.example(int(index)) for index in chosen), strict=True)
        sharp, inputs = _crops(list(images), rng).tensor_split([3], 1)
        restored = torch.empty_like(sharp)
        for kind in set(kinds):
            own = torch.tensor(kinds) == kind
            restored[own] = network(inputs[own], kind)
        return _negative_psnr(restored, sharp)


class DecoderLoss:
    """Minus the PSNR of crops of the latest views, with dropout on the hints."""

    def __init__(self, examples: Examples, steps: int) -> None:
        @lru_cache(2 * _RECENT)
        def example(index: int) -> tuple[Tensor, Tensor]:
            view, scene = divmod(index, examples.recipe.scenes)
            view, degraded = view % VIEWS, examples.degraded_views(scene)
            photo, deblurred = as_tensor(degraded.photos[view]), as_tensor(degraded.deblurred[view])
            inputs = decoder_input(photo, deblurred, degraded.blurs[view])
            sharp = as_tensor(examples.scene(scene)[view].image)
            return torch.cat([sharp, inputs]), examples.levels(scene)[view].clone()

        self.example = example

    def __call__(self, network: RgbDecoder, step: int, rng: np.random.Generator) -> Tensor:
        layers = []
        for index in step + rng.integers(_RECENT, size=_CROPS // 2):
            pixels, levels = self.example(int(index))
            hints = upsample_hints(network.hints(levels[None]), pixels.shape[1:])[0].cpu()
            layers.append((pixels, hints * (rng.random() > _WITHOUT_HINTS)))
        batch = _crops([torch.cat(pair) for pair in layers] * 2, rng)
        sharp, pixels, hints = batch.tensor_split([3, 3 + PIXEL_CHANNELS], 1)
        return _negative_psnr(network(pixels, hints), sharp)


def _estimated(
    examples: Examples, rng: np.random.Generator
) -> tuple[Array, Array, Blur, float, bool] | None:
    """A sharp picture, its photo, and a blind estimate with its confidence and its kind.

    A model that has a judge already learns only from the hypotheses that this would let through.
    """
    trial, judge = (
        Trial.of(examples, int(rng.integers(examples.recipe.scenes))),
        examples.model.judge,
    )
    usable = [
        h for h in trial.hypotheses if not judge or judged(h, judge.verdict(h.features)).share
    ]
    if not usable:
        return None
    hypothesis = usable[rng.integers(len(usable))]
    blur = trial.aligned(hypothesis.blur)
    return trial.sharp, trial.photo, blur, hypothesis.confidence, hypothesis.is_streak


def _crops(images: list[Tensor], rng: np.random.Generator) -> Tensor:
    """[n, channels, side, side] one random square of each [channels, H, W] image."""
    side = min(_CROP, *(min(image.shape[1:]) for image in images))
    crops = []
    for image in images:
        room = np.array(image.shape[1:]) - side
        y, x = rng.integers(-side // 4, room + side // 4).clip(0, room)  # borders are the hard part
        crops.append(image[:, y : y + side, x : x + side])
    return torch.stack(crops)


def _negative_psnr(restored: Tensor, sharp: Tensor) -> Tensor:
    """Minus the mean PSNR, in decibels, with little to win beyond 37."""
    return 10 * torch.log10((restored - sharp).square().mean((1, 2, 3)) + 2e-4).mean()
