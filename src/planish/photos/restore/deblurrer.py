"""A first sharp guess at a photo, from its own pixels alone."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from planish.core.arrays import Array
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.networks.unet import UNet
from planish.photos.restore.deconvolution import Blur, deconvolved, unexplained

_DAMPINGS = (5e-3, 4e-4)  # a safe deconvolution, and a bold one


class Deblurrer(nn.Module):
    """Removes the ringing and the noise of deconvolution, and backs off where it was wrong."""

    def __init__(self, widths: Sequence[int] = (32, 64, 96, 128)) -> None:
        super().__init__()
        self.network = UNet(14, 3, widths)

    def forward(self, evidence: Tensor) -> Tensor:
        """[n, 3, H, W] from a batch of `evidence`."""
        return 0.5 + (evidence[:, :3] + 0.5 * self.network(evidence)) / 4

    def first_guess(self, photo: Array, blur: Blur, trust: float) -> Array:
        """[H, W, 3] bytes from the same."""
        return as_image(self(evidence(as_tensor(photo), blur, trust)[None])[0])


def evidence(image: Tensor, blur: Blur, trust: float) -> Tensor:
    """[14, H, W]: two deconvolutions of `image`, the image itself, and what the blur is."""
    safe, bold = deconvolved(image, blur, _DAMPINGS)
    turn = complex(blur.x, blur.y) ** 2 / (blur.length**2 + 9)
    facts = [turn.real, turn.imag, blur.length**0.5 / 5 - 1, blur.softness / 2, 2 * trust - 1]
    planes = torch.tensor(facts)[:, None, None].expand(-1, *image.shape[1:])
    return torch.cat([4 * safe - 2, 8 * (bold - safe), 6 * (image - safe), planes])


def review(image: Tensor, guess: Tensor, blur: Blur) -> Tensor:
    """[9, H, W]: the first guess, what it fails to explain of `image`, and `image`."""
    missing = unexplained(image, guess, blur, _DAMPINGS[1])
    return torch.cat([4 * guess - 2, 12 * missing, 6 * (image - guess)])
