"""Non-blind deblurring: a U-Net removes the ringing and the noise of Wiener deconvolution.

The scheme is that of Schuler et al., "A Machine Learning Approach for Non-blind Image
Deconvolution" (2013). Images are [3, H, W], from 0 to 1. Fixed gains bring inputs to about unit
size.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from planish.core.arrays import Array
from planish.photos.networks.tensors import as_image, as_tensor, centre, uncentre
from planish.photos.networks.unet import UNet
from planish.photos.restore.deconvolution import Psf, deconvolved_residual, wiener_deconvolve

_STRONG, _WEAK = 5e-3, 4e-4  # regularisations of the Wiener filter
_CHANNELS = 14


class Deblurrer(nn.Module):
    def __init__(self, widths: Sequence[int] = (32, 64, 96, 128)) -> None:
        super().__init__()
        self.network = UNet(_CHANNELS, 3, widths)

    def forward(self, inputs: Tensor) -> Tensor:
        """[n, 3, H, W] from a batch of `deblurrer_input`: the first image there, corrected."""
        return uncentre(inputs[:, :3] + 0.5 * self.network(inputs))

    def deblur(self, photo: Array, psf: Psf, confidence: float) -> Array:
        """[H, W, 3] bytes from the same. `confidence` is the probability that the PSF is right."""
        return as_image(self(deblurrer_input(as_tensor(photo), psf, confidence)[None])[0])


def deblurrer_input(image: Tensor, psf: Psf, confidence: float) -> Tensor:
    """[14, H, W]: a smooth deconvolution, how a sharp one and `image` differ from it, the PSF."""
    smooth, sharp = wiener_deconvolve(image, psf, (_STRONG, _WEAK))
    # The doubled angle, since d and -d are one streak. It fades below a length of 3 pixels.
    direction = complex(psf.x, psf.y) ** 2 / (psf.length**2 + 3**2)
    length, softness = psf.length**0.5 / 5 - 1, psf.softness / 2
    scalars = torch.tensor([direction.real, direction.imag, length, softness, 2 * confidence - 1])
    planes = scalars[:, None, None].expand(-1, *image.shape[1:])
    return torch.cat([centre(smooth), 8 * (sharp - smooth), 6 * (image - smooth), planes])


def decoder_input(image: Tensor, deblurred: Tensor, psf: Psf) -> Tensor:
    """[9, H, W]: `deblurred`, its deconvolved residual, and how `image` differs from it."""
    residual = deconvolved_residual(image, deblurred, psf, _WEAK)
    return torch.cat([centre(deblurred), 12 * residual, 6 * (image - deblurred)])
