"""Running the networks: from a photo's pixels to its first guess, features and descriptors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.threads import in_parallel
from planish.photos.features.look import Look, cornerness
from planish.photos.model import PhotoModel
from planish.photos.networks.backbone import Backbone
from planish.photos.networks.encoder import Features, Latent
from planish.photos.networks.tensors import as_tensor, device_of, mixed_precision
from planish.photos.restore.deconvolution import Blur

T = TypeVar("T")

WORKING_SIDE = 640  # geometry is found on photos no larger than this
_TOGETHER = 5  # views that the denoiser sees at once


@dataclass
class Guess:
    blur: Blur
    trust: float  # the probability that the streak is right
    image: Array  # the deblurrer's, or the photo itself if that is sharp


def is_sharp(blur: Blur) -> bool:
    """Below this, blur cannot be told from a soft lens or a smooth scene."""
    return blur.length < 3.5 and blur.softness < 1.0


@dataclass
class Perception:
    """Each method may run on any thread."""

    model: PhotoModel
    backbone: Backbone
    steps: int | None = None  # of the denoiser; 0 leaves it out
    pixels_first: bool = True  # whether the encoder and the tracker see the first guess

    @torch.inference_mode()
    def guess(self, photo: Array) -> Guess:
        blur, trust = self.model.gauge.measure(photo)
        if is_sharp(blur):
            return Guess(blur, trust, photo)
        return Guess(blur, trust, self.model.deblurrer.first_guess(photo, blur, trust))

    def features(self, images: Sequence[Array], threads: int) -> Iterator[Features]:
        """Of each view in turn. Depth Anything 3 takes all views at once."""
        encoder, denoiser = self.backbone.encoder, self.model.denoiser
        stop = denoiser.stop if denoiser else encoder.latest_stop

        def each(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
            def run(item: Any) -> T:
                with torch.inference_mode(), mixed_precision(device_of(encoder)):
                    return function(item)

            return in_parallel(run, items, threads)

        def start(some: Sequence[Array]) -> Latent:
            return encoder.start([self.backbone.prepare(image) for image in some], stop)

        def restore(latent: Latent) -> Latent:
            return denoiser.restore(latent, self.steps) if denoiser and self.steps != 0 else latent

        if self.backbone.knows_geometry:
            yield from next(each(lambda some: encoder.finish(restore(start(some))), [images]))
            return
        singles = list(each(start, ([image] for image in images)))
        groups = np.array_split(np.arange(len(images)), -(-len(images) // _TOGETHER))
        joined = (Latent.join([singles[view] for view in group]) for group in groups)
        restored = [view for latent in each(restore, joined) for view in latent.split()]
        yield from (view for (view,) in each(encoder.finish, restored))

    @torch.inference_mode()
    def hints(self, features: Features) -> Tensor | None:
        """What the decoder takes from the features."""
        return self.model.decoder.hints(features.levels[None]).cpu() if self.model.decoder else None

    @torch.inference_mode()
    def look(self, image: Array, opacity: Array | None, features: Features) -> Look:
        cells, score = self.model.tracker(as_tensor(image)[None])[0], cornerness(image)
        if opacity is not None:
            solid = cv2.resize(opacity, score.shape[::-1], interpolation=cv2.INTER_AREA) > 250
            score = np.where(solid, score, -np.inf)
        patches = self.model.matcher(features.levels[None])[0].cpu()
        kinds = features.levels[-1].to("cpu", torch.float16)
        return Look(image, cells.permute(1, 2, 0).contiguous().numpy(), score, patches, kinds)
