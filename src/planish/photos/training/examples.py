"""Training examples. Each depends only on the seed and its number, and costly ones are cached.

The cache's file names and keys are part of the format of a `.work` folder.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from planish.core.arrays import Array
from planish.core.files import replacing
from planish.photos.camera import Camera, RgbdImage
from planish.photos.model import PhotoModel
from planish.photos.networks.attention import TokenLayout
from planish.photos.networks.backbone import Backbone
from planish.photos.networks.encoder import EncoderOutput, Latent
from planish.photos.networks.tensors import device_of, mixed_precision
from planish.photos.pixels import WORKING_SIDE
from planish.photos.predeblur import predeblur
from planish.photos.restore.blur import Blur
from planish.photos.restore.psf import Psf
from planish.photos.simulation.degradation import SimulatedPsf, degrade
from planish.photos.training.data import TrainingData, nearby_views
from planish.photos.training.photos import colour_jitter
from planish.photos.training.recipe import Recipe

VIEWS = 4
_KINDS, _PLANAR, _REAL = 3, 0, 1  # by a scene's number modulo 3. All others are rendered
_NOT_DEBLURRED = 6  # one scene in this many skips the deblurrer, as if that had failed
# Of random numbers.
SCENE_STREAM, DEGRADATION_STREAM, SKIP_STREAM, DEBLURRER_STREAM, TRIAL_STREAM = range(5)


@dataclass
class DegradedViews:
    """The views of one scene under blur, noise and JPEG."""

    photos: Array  # [views, H, W, 3] bytes
    deblurred: Array  # the same, pre-deblurred
    blurs: list[Blur]
    encoder_inputs: Array  # one of those two, also for the fine descriptor


@dataclass
class Examples:
    data: TrainingData
    recipe: Recipe
    model: PhotoModel  # the parts trained so far
    backbone: Backbone
    folder: Path

    def draw_scene(self, rng: np.random.Generator, progress: float) -> int:
        """A scene's number. Scenes come into use over the first half of a run."""
        share = min(0.02 + 2 * progress, 1)
        return int(rng.integers(1 + int(share * (self.recipe.scenes - 1))))

    def scene(self, index: int) -> list[RgbdImage]:
        """Sharp views. Those of a real scene may lack depth."""
        rng, generator = self.rng(SCENE_STREAM, index), self.data.generator
        usable = [s for s in self.data.scenes if s.has_depth or self.backbone.predicts_geometry]
        if usable and index % _KINDS == _REAL:
            return nearby_views(usable[rng.integers(len(usable))], rng, VIEWS, generator.size)
        if index % _KINDS == _PLANAR:
            return generator.planar_views(rng, VIEWS)

        def render() -> dict[str, Array]:
            rgbds = generator.rendered_views(rng, VIEWS)
            return {
                "images": np.stack([rgbd.image for rgbd in rgbds]),
                "depths": np.stack([rgbd.depth for rgbd in rgbds]).astype(np.float16),
                "K": np.stack([rgbd.camera.K for rgbd in rgbds]),
                "poses": np.stack([rgbd.camera.world_to_camera for rgbd in rgbds]),
            }

        arrays = self.cached("scene", index, render)
        return [
            RgbdImage(image, Camera(*generator.size, matrix, pose), depth.astype(np.float32))
            for image, depth, matrix, pose in zip(
                arrays["images"], arrays["depths"], arrays["K"], arrays["poses"], strict=True
            )
        ]

    def sharp_image(self, rng: np.random.Generator, progress: float) -> Array:
        """One sharp view, real or rendered. More scenes come into use as a run goes on."""
        if rng.random() < 0.6:
            size = (WORKING_SIDE, int(rng.choice([368, 480])))
            return colour_jitter(self.data.generator.random_crop(rng, size), rng)
        known = 1 + int(progress * self.recipe.scenes / 2)
        return colour_jitter(self.scene(int(rng.integers(known)))[rng.integers(VIEWS)].image, rng)

    def degraded_views(self, index: int) -> DegradedViews:
        def degrade_all() -> dict[str, Array]:
            rng, photos, deblurred, blurs = self.rng(DEGRADATION_STREAM, index), [], [], []
            for rgbd in self.scene(index):
                if self.recipe.paper:
                    photo = SimulatedPsf.of_level("severe", WORKING_SIDE, rng).blur(rgbd.image)
                    photos.append(np.rint(photo).astype(np.uint8))
                else:
                    photos.append(degrade(rgbd.image, SimulatedPsf.training_mix(rng), rng))
                first = predeblur(self.model, photos[-1])
                deblurred.append(first.image)
                blurs.append(first.estimate.blur)
            return {
                "photos": np.stack(photos),
                "guesses": np.stack(deblurred),
                **{f"blur{view}": blur.packed() for view, blur in enumerate(blurs)},
            }

        arrays = self.cached("spoiled", index, degrade_all)
        skips = self.recipe.paper or self.rng(SKIP_STREAM, index).integers(_NOT_DEBLURRED) == 0
        encoder_inputs = arrays["photos" if skips else "guesses"]
        size = self.data.generator.size
        if "blurs" in arrays:  # a run that was started with straight streaks alone
            blurs = [Blur.of_streak(Psf(*streak), size) for streak in arrays["blurs"]]
        else:
            blurs = [Blur.unpacked(arrays[f"blur{view}"], size) for view in range(VIEWS)]
        return DegradedViews(arrays["photos"], arrays["guesses"], blurs, encoder_inputs)

    def latents(self, index: int, stop: int) -> tuple[Latent, Latent]:
        """The degraded views' tokens after `stop` blocks, and the sharp views'."""

        def encode() -> dict[str, Array]:
            degraded = self._encoded(list(self.degraded_views(index).encoder_inputs), stop, None)
            sharp = [rgbd.image for rgbd in self.scene(index)]
            tokens = torch.stack(
                [degraded.tokens, self._encoded(sharp, stop, degraded.order[0]).tokens]
            )
            return {
                "tokens": tokens.half().cpu().numpy(),
                "grids": np.array(degraded.layout.grids),
                "order": np.array(degraded.order),
            }

        arrays = self.cached(f"latents{stop}", index, encode)
        degraded, sharp = torch.tensor(arrays["tokens"]).to(device_of(self.backbone), torch.float32)
        layout = TokenLayout([tuple(grid) for grid in arrays["grids"].tolist()])
        latent = Latent(degraded, layout, arrays["order"].tolist(), stop)
        return latent, replace(latent, tokens=sharp)

    def levels(self, index: int) -> torch.Tensor:
        """[views, 4, channels, rows, columns] the encoder's levels after the denoiser."""

        def finish() -> dict[str, Array]:
            latent, _ = self.latents(index, self.model.denoiser.stop)
            with mixed_precision(device_of(self.backbone)):
                latent = self.model.denoiser.sample(latent)
            levels = torch.stack([view.levels for view in self._finished(latent)])
            return {"levels": levels.half().cpu().numpy()}

        arrays = self.cached("restored", index, finish)
        return torch.tensor(arrays["levels"]).to(device_of(self.backbone), torch.float32)

    def geometry(self, index: int, stop: int) -> list[RgbdImage]:
        """The sharp views with depth: the backbone's own prediction, if it makes one."""
        rgbds = self.scene(index)
        if not self.backbone.predicts_geometry:
            return rgbds
        with torch.no_grad():
            found = map(self.backbone.geometry, self._finished(self.latents(index, stop)[1]))
            return [
                RgbdImage(s.image, c, depth) for s, (c, depth, _) in zip(rgbds, found, strict=True)
            ]

    def _encoded(self, images: list[Array], stop: int, reference: int | None) -> Latent:
        longer_side = 0 if self.backbone.predicts_geometry else WORKING_SIDE
        with mixed_precision(device_of(self.backbone)):
            return self.backbone.tokens(images, stop, reference, longer_side)

    def _finished(self, latent: Latent) -> list[EncoderOutput]:
        with mixed_precision(device_of(self.backbone)):
            return self.backbone.encoder.finish(latent)

    def rng(self, stream: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self.recipe.seed, stream, index])

    def cached(
        self, kind: str, index: int, make: Callable[[], dict[str, Array]]
    ) -> dict[str, Array]:
        path = self.folder / f"{kind}-{index}.safetensors"
        if not path.exists():
            with torch.no_grad():
                arrays = {name: np.ascontiguousarray(array) for name, array in make().items()}
            with replacing(path) as partial:
                partial.write_bytes(safetensors.numpy.save(arrays))
        return safetensors.numpy.load_file(path)
