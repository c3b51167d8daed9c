"""From photos to views: read, pre-deblur, encode and denoise, decode and describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.progress import Progress, no_progress
from planish.photos.features.view_features import ViewFeatures
from planish.photos.inference import Inference
from planish.photos.input.photo_set import PhotoSet, Skip
from planish.photos.loading import Loaded, Stages, load_photos
from planish.photos.model import PhotoModel
from planish.photos.networks.backbone import PredictedView
from planish.photos.networks.encoder import EncoderOutput
from planish.photos.predeblur import Predeblurred, predeblur
from planish.photos.restoration import Restoration, decode, over_backdrop
from planish.photos.view import View


@dataclass
class Frontend:
    """What the networks make of the readable photos. The lists have one entry for each."""

    views: list[View]  # restored, and not yet posed
    opacities: list[Array | None]  # [H, W] bytes at the working size
    features: list[Any]  # `ViewFeatures`, or `PredictedView` if the backbone predicts geometry
    skips: list[Skip]


def run_frontend(
    photo_set: PhotoSet, inference: Inference, threads: int, progress: Progress = no_progress
) -> Frontend:
    stages = Stages(threads, progress)
    return encode_photos(*load_photos(photo_set, stages), inference, stages)


def encode_photos(
    loaded: Sequence[Loaded], skips: list[Skip], inference: Inference, stages: Stages
) -> Frontend:
    predeblur_all([own for own in loaded if not own.view], inference.model, stages)
    stages.progress("encoding", 0, len(loaded))
    images = [own.deblurred.image if own.deblurred else own.pixels for own in loaded]
    if not inference.predeblur_first:
        images = [own.pixels for own in loaded]
    encoded = zip(loaded, images, inference.encode(images, stages.threads), strict=True)
    heads = stages.run("encoding", lambda own: _run_heads(inference, *own), encoded, len(loaded))
    views, features = map(list, zip(*heads, strict=True))
    return Frontend(views, [own.opacity for own in loaded], features, skips)


def predeblur_all(
    loaded: Sequence[Loaded], model: PhotoModel, stages: Stages
) -> list[Predeblurred]:
    """Each photo keeps its result, so that its blur is sought once."""

    def once(own: Loaded) -> Predeblurred:
        if not own.deblurred:
            own.pixels = over_backdrop(own.pixels, own.opacity)
            own.deblurred = predeblur(model, own.pixels)
        return own.deblurred

    return stages.run("deblurring", once, loaded, len(loaded))


def restored_view(model: PhotoModel, loaded: Loaded, hints: Tensor | None = None) -> View:
    """Of a pre-deblurred photo. The decoder runs only with `hints` from the encoder."""
    assert loaded.deblurred
    preview = decode(model, loaded.pixels, loaded.deblurred, hints)
    restoration = Restoration(model, loaded.photo, loaded.deblurred.estimate, hints, preview)
    outcome = restoration.final.outcome
    return View(loaded.photo, restoration.psf, preview, restoration, outcome=outcome)


def _run_heads(
    inference: Inference, loaded: Loaded, image: Array, encoded: EncoderOutput
) -> tuple[View, ViewFeatures | PredictedView]:
    view = loaded.view or restored_view(inference.model, loaded, inference.hints(encoded))
    if inference.backbone.predicts_geometry:
        with torch.inference_mode():
            return view, inference.backbone.geometry(encoded)
    features = inference.describe(image, loaded.opacity, encoded)
    if loaded.features and loaded.features.image is image:
        features.sift = loaded.features.sift
    return view, features
