"""What happens to a photo before the encoder, in training and in inference alike."""

from dataclasses import dataclass

import torch

from planish.core.arrays import Array
from planish.photos.model import PhotoModel
from planish.photos.restore.deconvolution import Psf


@dataclass
class Predeblurred:
    psf: Psf
    confidence: float  # the probability that the PSF's streak is right
    image: Array  # [H, W, 3] bytes: the deblurrer's, or the photo itself if that is sharp


@torch.inference_mode()
def predeblur(
    model: PhotoModel, photo: Array, known: tuple[Psf, float] | None = None
) -> Predeblurred:
    """Estimate the PSF of [H, W, 3] bytes, unless it is `known`, and deblur them unless sharp."""
    psf, confidence = known or model.psf_estimator.estimate(photo)
    image = photo if psf.is_sharp else model.deblurrer.deblur(photo, psf, confidence)
    return Predeblurred(psf, confidence, image)
