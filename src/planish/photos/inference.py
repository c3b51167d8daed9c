"""GARD's forward pass: encode up to a block, denoise the tokens, encode the rest, run the heads.

See Kim et al., "Geometry-Aware Representation Denoising for Robust Multi-view 3D Reconstruction"
(2026). The descriptor heads, which stand in for Depth Anything 3's on DINOv2, are planish's own.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.devices import torch_device
from planish.core.errors import ModelError
from planish.core.threads import in_parallel, one_torch_thread
from planish.photos.arguments import check_count
from planish.photos.features.ransac import poselib
from planish.photos.features.view_features import ViewFeatures, opaque_cells
from planish.photos.model import PhotoModel
from planish.photos.networks.backbone import Backbone, load_backbone
from planish.photos.networks.encoder import EncoderOutput, Latent
from planish.photos.networks.published import DEFAULT
from planish.photos.networks.tensors import as_tensor, device_of, mixed_precision

_VIEWS_PER_GROUP = 5  # views that the denoiser sees at once
_MAX_STEPS = 1000


@dataclass
class Inference:
    """Each method may run on any thread."""

    model: PhotoModel
    backbone: Backbone
    steps: int | None = None  # of the denoiser; 0 leaves it out
    predeblur_first: bool = True  # whether the networks see the deblurred photo

    def encode(self, images: Sequence[Array], threads: int) -> Iterator[EncoderOutput]:
        """The denoised features of each [H, W, 3] image. Depth Anything 3 takes all at once."""
        encoder, denoiser = self.backbone.encoder, self.model.denoiser
        stop = denoiser.stop if denoiser else encoder.latest_stop

        def on_threads[T](function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
            def run(item: Any) -> T:
                with torch.inference_mode(), mixed_precision(device_of(encoder)):
                    return function(item)

            return in_parallel(run, items, threads)

        def start(batch: Sequence[Array]) -> Latent:
            return self.backbone.tokens(batch, stop)

        def denoise(latent: Latent) -> Latent:
            return denoiser.sample(latent, self.steps) if denoiser and self.steps != 0 else latent

        if self.backbone.predicts_geometry:
            yield from next(
                on_threads(lambda batch: encoder.finish(denoise(start(batch))), [images])
            )
            return
        singles = list(on_threads(start, ([image] for image in images)))
        group_count = int(np.ceil(len(images) / _VIEWS_PER_GROUP))
        groups = np.array_split(np.arange(len(images)), group_count)
        joined = (Latent.join([singles[view] for view in group]) for group in groups)
        denoised = [view for latent in on_threads(denoise, joined) for view in latent.split()]
        yield from (view for (view,) in on_threads(encoder.finish, denoised))

    @torch.inference_mode()
    def hints(self, encoded: EncoderOutput) -> Tensor | None:
        """[1, 7, 4 rows, 4 columns] what the decoder takes from the features, if there is one."""
        return self.model.decoder.hints(encoded.levels[None]).cpu() if self.model.decoder else None

    @torch.inference_mode()
    def describe(self, image: Array, opacity: Array | None, encoded: EncoderOutput) -> ViewFeatures:
        """The descriptors of [H, W, 3] bytes, with their [H, W] opacity and their features."""
        fine = self.model.fine_descriptor(as_tensor(image)[None])[0].permute(1, 2, 0)
        coarse = self.model.coarse_descriptor(encoded.levels[None])[0].cpu()
        semantic = encoded.levels[-1].to("cpu", torch.float16)
        usable = opaque_cells(image, opacity)
        return ViewFeatures(image, fine.contiguous().numpy(), usable, coarse, semantic)


def load_inference(
    model: str | os.PathLike[str] | None = None,
    backbone: str | os.PathLike[str] = DEFAULT,
    steps: int | None = None,
    device: str = "auto",
) -> Inference:
    """Load a model, or the shipped one, and a backbone, and check that they suit each other."""
    check_count(steps, "steps", 0, _MAX_STEPS)
    where = torch_device(device)
    with one_torch_thread():
        whole = PhotoModel.named(model)
        frozen = load_backbone(backbone).to(where)
    if not frozen.predicts_geometry:
        poselib()  # its absence is told before the work
    suited = whole.suited_to(frozen)
    foreign = [p.backbone for n, p in whole.parts.items() if p.backbone and n not in suited.parts]
    if foreign and (model is not None or not frozen.predicts_geometry):
        raise ModelError(
            f"{model or 'the shipped model'} was trained on the backbone {foreign[0]['name']}, "
            f"and the weights of {frozen.name} differ from that one's"
        )
    needed = ["psf_estimator", "deblurrer"]
    if not frozen.predicts_geometry:
        needed += ["fine_descriptor", "coarse_descriptor"]
    suited.require(needed, model)
    return Inference(suited.to(where), frozen, steps)
