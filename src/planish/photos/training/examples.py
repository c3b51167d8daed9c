"""Training examples. Each depends only on the seed and its number, and dear ones are kept."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
import torch

from planish.core.arrays import Array
from planish.core.files import replacing
from planish.photos.camera import Camera, Shot
from planish.photos.model import PhotoModel
from planish.photos.networks.attention import Layout
from planish.photos.networks.backbone import Backbone
from planish.photos.networks.encoder import Features, Latent
from planish.photos.networks.tensors import device_of, mixed_precision
from planish.photos.perception import WORKING_SIDE
from planish.photos.restore.deconvolution import Blur
from planish.photos.simulation.damage import Damage, photographed
from planish.photos.training.materials import Materials
from planish.photos.training.recipe import Recipe

VIEWS = 4
_FLAT = 3  # one scene in this many is a photo on a wall
_LEFT_BLURRED = 6  # one scene in this many skips the deblurrer, as if that had failed


@dataclass
class Spoiled:
    """The views of one scene under damage."""

    photos: Array  # [views, H, W, 3] bytes
    guesses: Array  # the deblurrer's
    blurs: list[Blur]
    shown: Array  # to the tracker and the encoder


@dataclass
class Examples:
    materials: Materials
    recipe: Recipe
    model: PhotoModel  # the parts trained so far
    backbone: Backbone
    folder: Path

    def scene(self, index: int) -> list[Shot]:
        """Sharp views. Those of a real scene may lack depth."""
        rng, workshop = self._rng(0, index), self.materials.workshop
        usable = [s for s in self.materials.scenes if s.has_depth or self.backbone.knows_geometry]
        if usable and index % _FLAT == 1:
            return usable[rng.integers(len(usable))].nearby(rng, VIEWS, workshop.size)
        if index % _FLAT == 0:
            return workshop.flat(rng, VIEWS)

        def render() -> dict[str, Array]:
            shots = workshop.furnished(rng, VIEWS)
            return {
                "images": np.stack([shot.image for shot in shots]),
                "depths": np.stack([shot.depth for shot in shots]).astype(np.float16),
                "K": np.stack([shot.camera.K for shot in shots]),
                "poses": np.stack([shot.camera.world_to_camera for shot in shots]),
            }

        kept = self._kept("scene", index, render)
        return [
            Shot(image, Camera(*workshop.size, matrix, pose), depth.astype(np.float32))
            for image, depth, matrix, pose in zip(
                kept["images"], kept["depths"], kept["K"], kept["poses"], strict=True
            )
        ]

    def picture(self, rng: np.random.Generator, progress: float) -> Array:
        """One sharp view, real or rendered. More scenes come into use as a run goes on."""
        if rng.random() < 0.6:
            size = (WORKING_SIDE, int(rng.choice([368, 480])))
            return tinted(self.materials.workshop.photo(rng, size), rng)
        known = 1 + int(progress * self.recipe.scenes / 2)
        return tinted(self.scene(int(rng.integers(known)))[rng.integers(VIEWS)].image, rng)

    def spoiled(self, index: int) -> Spoiled:
        def spoil() -> dict[str, Array]:
            rng, photos, guesses, blurs = self._rng(1, index), [], [], []
            for shot in self.scene(index):
                if self.recipe.paper:
                    photo = Damage.of_level("severe", WORKING_SIDE, rng).blur(shot.image)
                    photos.append(np.rint(photo).astype(np.uint8))
                else:
                    photos.append(photographed(shot.image, Damage.any(rng), rng))
                blur, trust = self.model.gauge.measure(photos[-1])
                guesses.append(self.model.deblurrer.first_guess(photos[-1], blur, trust))
                blurs.append(astuple(blur))
            return {
                "photos": np.stack(photos),
                "guesses": np.stack(guesses),
                "blurs": np.array(blurs),
            }

        kept = self._kept("spoiled", index, spoil)
        skips = self.recipe.paper or self._rng(2, index).integers(_LEFT_BLURRED) == 0
        shown = kept["photos" if skips else "guesses"]
        return Spoiled(kept["photos"], kept["guesses"], [Blur(*b) for b in kept["blurs"]], shown)

    def latents(self, index: int, stop: int) -> tuple[Latent, Latent]:
        """The degraded views' tokens after `stop` blocks, and the sharp views'."""

        def encode() -> dict[str, Array]:
            degraded = self._encoded(list(self.spoiled(index).shown), stop, None)
            sharp = [shot.image for shot in self.scene(index)]
            tokens = torch.stack(
                [degraded.tokens, self._encoded(sharp, stop, degraded.order[0]).tokens]
            )
            return {
                "tokens": tokens.half().cpu().numpy(),
                "grids": np.array(degraded.layout.grids),
                "order": np.array(degraded.order),
            }

        kept = self._kept(f"latents{stop}", index, encode)
        degraded, sharp = torch.tensor(kept["tokens"]).to(device_of(self.backbone), torch.float32)
        layout = Layout([tuple(grid) for grid in kept["grids"].tolist()])
        latent = Latent(degraded, layout, kept["order"].tolist(), stop)
        return latent, replace(latent, tokens=sharp)

    def levels(self, index: int) -> torch.Tensor:
        """[views, 4, channels, rows, columns] from the degraded views."""

        def finish() -> dict[str, Array]:
            latent, _ = self.latents(index, self.model.denoiser.stop)
            with mixed_precision(device_of(self.backbone)):
                latent = self.model.denoiser.restore(latent)
            levels = torch.stack([view.levels for view in self._finished(latent)])
            return {"levels": levels.half().cpu().numpy()}

        kept = self._kept("restored", index, finish)
        return torch.tensor(kept["levels"]).to(device_of(self.backbone), torch.float32)

    def geometry(self, index: int, stop: int) -> list[Shot]:
        """The scene as the attention is aligned to it: the backbone's own idea, if it has one."""
        shots = self.scene(index)
        if not self.backbone.knows_geometry:
            return shots
        with torch.no_grad():
            found = map(self.backbone.geometry, self._finished(self.latents(index, stop)[1]))
            return [Shot(s.image, c, depth) for s, (c, depth, _) in zip(shots, found, strict=True)]

    def _encoded(self, images: list[Array], stop: int, reference: int | None) -> Latent:
        longer = 0 if self.backbone.knows_geometry else WORKING_SIDE
        with mixed_precision(device_of(self.backbone)):
            prepared = [self.backbone.prepare(image, longer) for image in images]
            return self.backbone.encoder.start(prepared, stop, reference)

    def _finished(self, latent: Latent) -> list[Features]:
        with mixed_precision(device_of(self.backbone)):
            return self.backbone.encoder.finish(latent)

    def _rng(self, purpose: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self.recipe.seed, purpose, index])

    def _kept(
        self, kind: str, index: int, make: Callable[[], dict[str, Array]]
    ) -> dict[str, Array]:
        path = self.folder / f"{kind}-{index}.safetensors"
        if not path.exists():
            with torch.no_grad():
                arrays = {name: np.ascontiguousarray(array) for name, array in make().items()}
            with replacing(path) as partial:
                partial.write_bytes(safetensors.numpy.save(arrays))
        return safetensors.numpy.load_file(path)


def tinted(image: Array, rng: np.random.Generator, strength: float = 1) -> Array:
    """Under another exposure, white balance and tone curve."""
    gains = np.exp(strength * (rng.normal(-0.05, 0.2) + rng.normal(0, 0.05, 3)))
    curve = np.linspace(0, 1, 256)[:, None] ** np.exp(strength * rng.normal(0, 0.15))
    return cv2.LUT(image, np.clip(np.rint(255 * gains * curve), 0, 255).astype(np.uint8)[None])
