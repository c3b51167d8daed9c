"""GARD's experiments on our model, under severe blur, on scenes that it was not trained on."""

import argparse
import tempfile
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import torch
from common import SHARED, table
from torch.nn import functional

from planish.core.threads import thread_count
from planish.photos.camera import RgbdImage
from planish.photos.evaluation.benchmark import degraded, scenes_in, trial
from planish.photos.evaluation.scoring import mean
from planish.photos.inference import load_inference
from planish.photos.model import PhotoModel
from planish.photos.predeblur import predeblur
from planish.photos.restoration import decode
from planish.photos.simulation.degradation import SimulatedPsf, compressed
from planish.photos.simulation.scenes import SceneGenerator
from planish.photos.training.data import TrainingData
from planish.photos.training.descriptors import back_project, patch_centres
from planish.photos.training.examples import Examples
from planish.photos.training.loop import train_part
from planish.photos.training.recipe import Recipe

WITH_DEPTH = ("hololens_room", "synthetic_icl_livingroom")
HELD_OUT = (*WITH_DEPTH, "bundler_kermit", "middlebury_dino", "mvsg_livingroom", "sceaux_castle")
PROBES = ("Similarity to sharp", "Correct matches, %")
SHIPPED, THREADS = load_inference(), thread_count(None)


def scene(name, views):
    return scenes_in(SHARED.parent / "views/train" / name, views)[0]


def poses(inference, views=10):
    scores = mean([trial(scene(name, views), "severe", inference, THREADS) for name in HELD_OUT])
    return [f"{scores[key]:.{n}f}" for key, n in (("auc5", 1), ("auc30", 1), ("psnr_gain", 2))]


@cache
def photos(name, deblurred):
    """Five sharp views, and what the encoder is shown of them."""
    five = scene(name, 5)
    rgbds = [RgbdImage(view.pixels(), view.camera, view.read_depth()) for view in five.views]
    blurred = list(degraded(five, "severe").values())
    if deblurred:
        return rgbds, [predeblur(SHIPPED.model, image).image for image in blurred]
    return rgbds, blurred


@torch.no_grad()
def blocks(images, denoiser=None, steps=None):
    """The patches' tokens after each block, as [views, patches, channels] unit vectors."""
    encoder, after = SHIPPED.backbone.encoder, []
    latent = SHIPPED.backbone.tokens(images, 0)
    while latent.done < encoder.config.blocks:
        latent = encoder.advance(latent)
        if denoiser and latent.done == denoiser.stop:
            latent = denoiser.sample(latent, steps)
        tokens = encoder.norm(latent.tokens) if latent.done == 12 else latent.tokens
        after.append(
            functional.normalize(tokens.view(len(images), -1, tokens.shape[1])[:, 1:], dim=2)
        )
    return torch.stack(after), latent.layout.grids[0]


@cache
def sharp_blocks(name):
    return blocks([rgbd.image for rgbd in photos(name, False)[0]])[0]


def correct(rgbds, tokens, grid):
    """The share of patches whose most alike in the next view is within a patch of the truth."""
    centres, hits = patch_centres(rgbds[0], grid), []
    for a, b in pairwise(range(len(rgbds))):
        points, known = back_project(rgbds[a], centres)
        true, seen = rgbds[b].camera.visible(points, rgbds[b].depth, 0.05)
        found = centres[(tokens[a] @ tokens[b].T).argmax(1)]
        hits.append(np.linalg.norm(found - true, axis=1)[known & seen] < np.ptp(centres[:2, 0]))
    return 100 * np.concatenate(hits).mean()


def probe(denoiser=None, steps=None, deblurred=True):
    """[2, blocks] similarity to the sharp views' tokens, and the share of correct matches."""
    results = []
    for name in WITH_DEPTH:
        rgbds, shown = photos(name, deblurred)
        tokens, grid = blocks(shown, denoiser, steps)
        alike = (tokens * sharp_blocks(name)).sum(3).mean((1, 2))
        results.append([alike.tolist(), [correct(rgbds, block, grid) for block in tokens]])
    return np.mean(results, 0)


def last(probed):
    return f"{probed[0, -1]:.3f}", f"{probed[1, -1]:.1f}"


def order(_):
    """Restoring pixels first, denoising features, both, and neither."""
    rows = (
        [pixels, steps is None, *poses(replace(SHIPPED, predeblur_first=pixels, steps=steps))[:2]]
        for pixels, steps in product((False, True), (0, None))
    )
    table(["Pixels restored first", "Denoiser", "AUC@5", "AUC@30"], rows)


def views(_):
    """4 views against 10, and the number of sampling steps."""
    table(["Views", "AUC@5", "AUC@30", "PSNR gain"], ([n, *poses(SHIPPED, n)] for n in (4, 10)))
    table(["Steps", *PROBES], ([n, *last(probe(SHIPPED.model.denoiser, n))] for n in (1, 2, 4, 8)))


def similarity(_):
    """Similarity and correct matches, block by block."""
    chosen, rows = [1, 2, 5, 8, 11], []
    for deblurred, denoiser in product((False, True), (None, SHIPPED.model.denoiser)):
        cells = (f"{a:.3f} / {b:.1f}" for a, b in probe(denoiser, None, deblurred).T[chosen])
        rows.append([deblurred, bool(denoiser), *cells])
    table(["Pixels restored first", "Denoiser", *(f"Block {block}" for block in chosen)], rows)


def decoder(_):
    """What the decoder adds to the pre-deblurred photo, and how much of that the features give."""
    gains = []
    for name in HELD_OUT:
        rgbds, blurred = photos(name, False)
        firsts = [predeblur(SHIPPED.model, photo) for photo in blurred]
        features = SHIPPED.encode([first.image for first in firsts], THREADS)
        for rgbd, photo, first, own in zip(rgbds, blurred, firsts, features, strict=True):
            hints = SHIPPED.hints(own)
            images = [
                photo,
                first.image,
                *(decode(SHIPPED.model, photo, first, k * hints) for k in (0, 1)),
            ]
            gains.append([cv2.PSNR(image, rgbd.image) for image in images])
    table(
        ["Input", "Pre-deblurred", "Decoder, no features", "Decoder"], [np.mean(gains, 0).round(2)]
    )


def ablations(arguments):
    """With and without the interpolated flow and the alignment, and a picture of the attention."""
    folder = arguments.work or Path(tempfile.mkdtemp())
    examples = Examples(
        TrainingData.of(arguments.data), Recipe(), SHIPPED.model, SHIPPED.backbone, folder
    )
    rows, denoisers = [["no denoiser", "", *last(probe())]], {}
    for interpolated, aligned in product((False, True), (False, True)):
        path = folder / f"ablation-{interpolated}-{aligned}.safetensors"
        sizes, weight = {"denoiser": {"interpolated": interpolated}}, None if aligned else 0
        examples.recipe = Recipe(steps={"denoiser": arguments.steps}, sizes=sizes, alignment=weight)
        if not path.exists():
            train_part("denoiser", examples, path, lambda step, loss: None)
        denoisers[aligned] = PhotoModel.load(path).denoiser
        rows.append([interpolated, aligned, *last(probe(denoisers[aligned]))])
    table(["Interpolated flow", "Alignment", *PROBES], rows)
    panels = [attention(denoisers[aligned], arguments.patch) for aligned in (False, True)]
    cv2.imwrite(Path(__file__).parents[1] / "docs/attention.jpg", np.vstack(panels)[..., ::-1])


@torch.no_grad()
def attention(denoiser, patch):
    """Where one patch of the first view looks. The scene is made up, so the picture is our own."""
    rng = np.random.default_rng(4)
    blobs = [cv2.resize(rng.integers(0, 256, (n, n, 3), "u1"), (512, 512)) for n in (8, 16, 32)]
    rgbds = SceneGenerator(blobs, [], (400, 300)).rendered_views(rng, 3)
    blurred = [SimulatedPsf.of_level("severe", 400, rng).blur(rgbd.image) for rgbd in rgbds]
    shown = [predeblur(SHIPPED.model, compressed(image, 90)).image for image in blurred]
    latent = SHIPPED.backbone.tokens(shown, denoiser.stop, longer_side=640)
    rows, columns = latent.layout.grids[0]
    query_tokens = torch.tensor([1 + int(patch[1] * rows) * columns + int(patch[0] * columns)])
    weights = denoiser(2 * latent.tokens, 1, latent.layout, query_tokens)[1].T
    panels = []
    for image, (heat,) in zip(shown, latent.layout.maps(weights), strict=True):
        heat = cv2.resize((heat / heat.max()).numpy(), (400, 300))[..., None]
        grey = image.mean(2, keepdims=True)
        panels.append((grey * (1 - heat) + heat * (255, 220, 0)).astype(np.uint8))
    centre = patch_centres(rgbds[0], (rows, columns))[query_tokens[0] - 1]
    cv2.circle(panels[0], centre.astype(int).tolist(), 16, (255, 0, 0), 2)
    return np.hstack(panels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function in (order, views, similarity, decoder, ablations):
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(run=function)
    command.add_argument("data", nargs="+", type=Path, help="as for planish train views")
    command.add_argument("--steps", type=int, default=250)
    command.add_argument("--work", type=Path, help="a folder that keeps examples between runs")
    command.add_argument(
        "--patch", type=float, nargs=2, default=(0.5, 0.55), help="x and y, 0 to 1"
    )
    arguments = parser.parse_args()
    arguments.run(arguments)
