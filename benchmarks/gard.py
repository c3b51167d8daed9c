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
from planish.photos.api import load_perception
from planish.photos.camera import Shot
from planish.photos.evaluation.benchmark import degraded, scenes_in, trial
from planish.photos.evaluation.scoring import mean
from planish.photos.model import PhotoModel
from planish.photos.restore.restoration import decoded
from planish.photos.simulation.damage import Damage, compressed
from planish.photos.simulation.scenes import Workshop
from planish.photos.training.examples import Examples
from planish.photos.training.loop import train_part
from planish.photos.training.matches import patch_centres, points_at
from planish.photos.training.materials import Materials
from planish.photos.training.recipe import Recipe

WITH_DEPTH = ("hololens_room", "synthetic_icl_livingroom")
HELD_OUT = (*WITH_DEPTH, "bundler_kermit", "middlebury_dino", "mvsg_livingroom", "sceaux_castle")
PROBES = ("Similarity to sharp", "Correct matches, %")
SHIPPED, THREADS = load_perception(), thread_count(None)


def scene(name, views):
    return scenes_in(SHARED.parent / "views/train" / name, views)[0]


def poses(perception, views=10):
    scores = mean([trial(scene(name, views), "severe", perception, THREADS) for name in HELD_OUT])
    return [f"{scores[key]:.{n}f}" for key, n in (("auc5", 1), ("auc30", 1), ("psnr_gain", 2))]


@cache
def photos(name, deblurred):
    """Five sharp shots, and what the encoder is shown of them."""
    five = scene(name, 5)
    shots = [Shot(frame.pixels(), frame.camera, frame.read_depth()) for frame in five.frames]
    blurred = list(degraded(five, "severe").values())
    return shots, [SHIPPED.guess(image).image for image in blurred] if deblurred else blurred


@torch.no_grad()
def blocks(images, denoiser=None, steps=None):
    """The patches' tokens after each block, as [views, patches, channels] unit vectors."""
    encoder, after = SHIPPED.backbone.encoder, []
    latent = encoder.start([SHIPPED.backbone.prepare(image) for image in images], 0)
    while latent.done < encoder.build.blocks:
        latent = encoder.advance(latent)
        if denoiser and latent.done == denoiser.stop:
            latent = denoiser.restore(latent, steps)
        tokens = encoder.norm(latent.tokens) if latent.done == 12 else latent.tokens
        after.append(
            functional.normalize(tokens.view(len(images), -1, tokens.shape[1])[:, 1:], dim=2)
        )
    return torch.stack(after), latent.layout.grids[0]


@cache
def sharp_blocks(name):
    return blocks([shot.image for shot in photos(name, False)[0]])[0]


def correct(shots, tokens, grid):
    """The share of patches whose most alike in the next view is within a patch of the truth."""
    centres, hits = patch_centres(shots[0], grid), []
    for a, b in pairwise(range(len(shots))):
        points, known = points_at(shots[a], centres)
        true, seen = shots[b].camera.sees(points, shots[b].depth, 0.05)
        found = centres[(tokens[a] @ tokens[b].T).argmax(1)]
        hits.append(np.linalg.norm(found - true, axis=1)[known & seen] < np.ptp(centres[:2, 0]))
    return 100 * np.concatenate(hits).mean()


def probe(denoiser=None, steps=None, deblurred=True):
    """[2, blocks] similarity to the sharp views' tokens, and the share of correct matches."""
    results = []
    for name in WITH_DEPTH:
        shots, shown = photos(name, deblurred)
        tokens, grid = blocks(shown, denoiser, steps)
        alike = (tokens * sharp_blocks(name)).sum(3).mean((1, 2))
        results.append([alike.tolist(), [correct(shots, block, grid) for block in tokens]])
    return np.mean(results, 0)


def last(probed):
    return f"{probed[0, -1]:.3f}", f"{probed[1, -1]:.1f}"


def order(_):
    """Restoring pixels first, denoising features, both, and neither."""
    rows = (
        [pixels, steps is None, *poses(replace(SHIPPED, pixels_first=pixels, steps=steps))[:2]]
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
    """What the decoder adds to the first guess, and how much of that the features give."""
    gains = []
    for name in HELD_OUT:
        shots, blurred = photos(name, False)
        guesses = [SHIPPED.guess(photo) for photo in blurred]
        features = SHIPPED.features([guess.image for guess in guesses], THREADS)
        for shot, photo, guess, own in zip(shots, blurred, guesses, features, strict=True):
            hints = SHIPPED.hints(own)
            images = [
                photo,
                guess.image,
                *(decoded(SHIPPED.model, photo, guess, k * hints) for k in (0, 1)),
            ]
            gains.append([cv2.PSNR(image, shot.image) for image in images])
    table(["Input", "First guess", "Decoder, no features", "Decoder"], [np.mean(gains, 0).round(2)])


def ablations(arguments):
    """With and without the interpolated flow and the alignment, and a picture of the attention."""
    folder = arguments.work or Path(tempfile.mkdtemp())
    examples = Examples(
        Materials.of(arguments.data), Recipe(), SHIPPED.model, SHIPPED.backbone, folder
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
    shots = Workshop(blobs, [], (400, 300)).furnished(rng, 3)
    shown = [
        SHIPPED.guess(compressed(Damage.of_level("severe", 400, rng).blur(s.image), 90)).image
        for s in shots
    ]
    latent = SHIPPED.backbone.encoder.start(
        [SHIPPED.backbone.prepare(i, 640) for i in shown], denoiser.stop
    )
    rows, columns = latent.layout.grids[0]
    watched = torch.tensor([1 + int(patch[1] * rows) * columns + int(patch[0] * columns)])
    weights = denoiser(2 * latent.tokens, 1, latent.layout, watched)[1].T
    panels = []
    for image, (heat,) in zip(shown, latent.layout.maps(weights), strict=True):
        heat = cv2.resize((heat / heat.max()).numpy(), (400, 300))[..., None]
        grey = image.mean(2, keepdims=True)
        panels.append((grey * (1 - heat) + heat * (255, 220, 0)).astype(np.uint8))
    centre = patch_centres(shots[0], (rows, columns))[watched[0] - 1]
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
