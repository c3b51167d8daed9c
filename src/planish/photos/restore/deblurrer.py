"""Non-blind deblurring: a U-Net removes the ringing and the noise of Wiener deconvolution.

The scheme is that of Schuler et al., "A Machine Learning Approach for Non-blind Image
Deconvolution" (2013). Images are [3, H, W], from 0 to 1. Fixed gains bring inputs to about unit
size.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.tensors import centre, uncentre
from planish.photos.networks.unet import UNet
from planish.photos.restore.blur import Blur
from planish.photos.restore.clipping import excess, near_clipped
from planish.photos.restore.deconvolution import LUMA, Deconvolver, from_light, to_light
from planish.photos.restore.edges import inside

_STRONG, _WEAK = 5e-3, 4e-4  # regularisations of the Wiener filter
_MISFIT = 5  # the sigma in pixels over which the squared residual is averaged
_OUTLYING = 4  # times its median, at which the residual counts half
_CHANNELS = 14
_PLACES = 4  # along each side, at which the PSF is described


class Deblurrer(nn.Module):
    """With `for_streaks`, a second U-Net takes the photos that `is_plain_streak` names."""

    def __init__(
        self, widths: Sequence[int] = (32, 64, 96, 128), for_streaks: bool = False
    ) -> None:
        super().__init__()
        self.network = UNet(_CHANNELS, 3, widths)
        self.for_streaks = UNet(_CHANNELS, 3, widths) if for_streaks else None

    def forward(self, inputs: Tensor, plain_streaks: bool = False) -> Tensor:
        """[n, 3, H, W] from a batch of `deblurrer_input`: the first image there, corrected."""
        network = self.for_streaks if plain_streaks and self.for_streaks else self.network
        return uncentre(inputs[:, :3] + 0.5 * network(inputs))


def is_plain_streak(blur: Blur, is_streak: bool) -> bool:
    """Whether it is a straight streak or a soft focus, in linear pixels."""
    return is_streak and blur.gamma == 1


def deblurrer_input(image: Tensor, blur: Blur, confidence: float) -> Tensor:
    """[14, H, W]: a smooth deconvolution, how a sharp one and `image` differ from it, the PSF.

    `confidence` is the probability that the blur is right.
    """
    deconvolver = Deconvolver(blur)
    bright = excess(image, deconvolver)
    lights = deconvolver.deconvolved(to_light(image, blur.gamma) - bright, (_STRONG, _WEAK))
    smooth, sharp = (from_light(each + bright, blur.gamma) for each in lights)
    planes = functional.interpolate(_described(blur, confidence), image.shape[1:], mode="bilinear")
    return torch.cat([centre(smooth), 8 * (sharp - smooth), 6 * (image - smooth), planes[0]])


def _described(blur: Blur, confidence: float) -> Tensor:
    """[1, 5, 4, 4] the direction, length and softness of the equivalent streak, over the frame."""
    steps = (2 * np.arange(_PLACES) + 1) / _PLACES - 1
    rows = []
    for place in np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 1, 2) * blur.corners[-1]:
        psf = blur.equivalent(place)
        # The doubled angle, since d and -d are one streak. It fades below a length of 3 pixels.
        direction = complex(psf.x, psf.y) ** 2 / (psf.length**2 + 3**2)
        length, softness = psf.length**0.5 / 5 - 1, min(psf.softness / 2, (2 * psf.softness) ** 0.5)
        rows.append([direction.real, direction.imag, length, softness, 2 * confidence - 1])
    return torch.tensor(rows).T.reshape(1, -1, _PLACES, _PLACES)


def restored_texture(image: Tensor, deblurred: Tensor, blur: Blur) -> Tensor:
    """[1, H, W] the texture that the network took for noise, though the photo shows it.

    It is the Wiener filter of what the result fails to explain when it is blurred again. Lost
    texture leaves a faint and even residual. A strong one comes from a wrong PSF or from
    compression and would ring, so it is weighted down, and so is the frame's rim.
    """
    deconvolver, gamma = Deconvolver(blur), blur.gamma
    seen, estimate = (_luminance(to_light(each, gamma)) for each in (image, deblurred))
    expected = deconvolver.blurred(estimate)
    misfit = _smoothed((from_light(seen, gamma) - from_light(expected, gamma)).square(), _MISFIT)
    weight = _smoothed(inside(torch.ones(image.shape[1:]), blur)[None], 2)
    weight /= 1 + misfit / (_OUTLYING * misfit[:, ::4, ::4].median() + 1e-12)
    if (clipped := near_clipped(image, gamma)) is not None:
        weight *= 1 - clipped.amax(0)
    corrected = estimate + deconvolver.correction(weight * (seen - expected), _STRONG)
    return from_light(corrected, gamma) - from_light(estimate, gamma)


def decoder_input(image: Tensor, deblurred: Tensor, blur: Blur) -> Tensor:
    """[9, H, W]: `deblurred`, its deconvolved residual, and how `image` differs from it."""
    deconvolver, estimate = Deconvolver(blur), to_light(deblurred, blur.gamma)
    residual = to_light(image, blur.gamma) - deconvolver.blurred(estimate)
    if (clipped := near_clipped(image, blur.gamma)) is not None:
        residual *= 1 - clipped
    corrected = from_light(estimate + deconvolver.correction(residual, _WEAK), blur.gamma)
    return torch.cat([centre(deblurred), 12 * (corrected - deblurred), 6 * (image - deblurred)])


def _luminance(light: Tensor) -> Tensor:
    return torch.tensordot(torch.from_numpy(LUMA)[None], light, 1)


def _smoothed(plane: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(cv2.GaussianBlur(plane[0].numpy(), (0, 0), sigma))[None]
