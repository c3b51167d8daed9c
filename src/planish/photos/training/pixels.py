"""The losses of the parts that measure and undo blur."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from planish.photos.networks.decoder import Decoder, stretched
from planish.photos.networks.tensors import as_tensor
from planish.photos.restore import deblurrer, gauge
from planish.photos.simulation.damage import Damage, photographed
from planish.photos.training.examples import VIEWS, Examples

_CROP, _CROPS = 128, 6
_RECENT = 48  # examples that crops are drawn from
_WITHOUT_HINTS = 0.2  # the share of crops on which the decoder learns to do without features


class GaugeLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        self.examples, self.steps = examples, steps

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        losses = []
        for _ in range(4):
            damage = Damage.any(rng)
            photo = photographed(self.examples.picture(rng, step / self.steps), damage, rng)
            (dx, dy), length = damage.streak, float(np.hypot(*damage.streak))
            reach = 64 if length < 55 and rng.random() < 0.7 else gauge.REACH
            logs, softness = network(gauge.echoes(photo, reach))
            x, y = gauge.lags(reach)
            y = y[y[:, 0] >= 0]
            gaps = torch.minimum(*((x - s * dx) ** 2 + (y - s * dy) ** 2 for s in (1, -1)))
            target = (-gaps / (2 * (0.6 + 0.012 * length) ** 2)).ravel().softmax(0)
            losses.append(-target.float() @ logs.ravel() + (softness - damage.softness).abs())
        return torch.stack(losses).mean()


class DeblurrerLoss:
    """One new photo every second step, and crops from the latest ones."""

    def __init__(self, examples: Examples, steps: int) -> None:
        @lru_cache(2 * _RECENT)
        def example(index: int) -> Tensor:
            rng = np.random.default_rng([examples.recipe.seed, 3, index])
            sharp = examples.picture(rng, min(2 * index / steps, 1))
            photo = photographed(sharp, Damage.any(rng), rng)
            clues = deblurrer.evidence(as_tensor(photo), *examples.model.gauge.measure(photo))
            return torch.cat([as_tensor(sharp), clues])

        self.example = example

    def __call__(self, network: nn.Module, step: int, rng: np.random.Generator) -> Tensor:
        chosen = step // 2 + rng.integers(_RECENT, size=_CROPS)
        batch = _crops([self.example(int(index)) for index in chosen], rng)
        return _log_error(network(batch[:, 3:]), batch[:, :3])


class DecoderLoss:
    def __init__(self, examples: Examples, steps: int) -> None:
        @lru_cache(2 * _RECENT)
        def example(index: int) -> tuple[Tensor, Tensor]:
            view, scene = divmod(index, examples.recipe.scenes)
            view, spoiled = view % VIEWS, examples.spoiled(scene)
            photo, guess = as_tensor(spoiled.photos[view]), as_tensor(spoiled.guesses[view])
            review = deblurrer.review(photo, guess, spoiled.blurs[view])
            sharp = as_tensor(examples.scene(scene)[view].image)
            return torch.cat([sharp, review]), examples.levels(scene)[view].clone()

        self.example = example

    def __call__(self, network: Decoder, step: int, rng: np.random.Generator) -> Tensor:
        layers = []
        for index in step + rng.integers(_RECENT, size=_CROPS // 2):
            pixels, levels = self.example(int(index))
            hints = stretched(network.hints(levels[None]), pixels.shape[1:])[0].cpu()
            layers.append((pixels, hints * (rng.random() > _WITHOUT_HINTS)))
        batch = _crops([torch.cat(pair) for pair in layers] * 2, rng)
        return _log_error(network(batch[:, 3:12], batch[:, 12:]), batch[:, :3])


def _crops(images: list[Tensor], rng: np.random.Generator) -> Tensor:
    side = min(_CROP, *(min(image.shape[1:]) for image in images))
    crops = []
    for image in images:
        room = np.array(image.shape[1:]) - side
        y, x = rng.integers(-side // 4, room + side // 4).clip(0, room)  # borders are the hard part
        crops.append(image[:, y : y + side, x : x + side])
    return torch.stack(crops)


def _log_error(restored: Tensor, sharp: Tensor) -> Tensor:
    """Minus the mean PSNR, in decibels, with little to win beyond 37."""
    return 10 * torch.log10((restored - sharp).square().mean((1, 2, 3)) + 2e-4).mean()
