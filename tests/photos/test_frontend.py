"""What the shipped networks and the matching each add, on made-up views."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from planish.photos.features.correspondences import find_correspondences
from planish.photos.frontend import run_frontend
from planish.photos.inference import load_inference
from planish.photos.input.photo_set import PhotoSet
from planish.photos.simulation.degradation import SimulatedPsf, compressed

from staged import leaves, need_dinov2, walk


@pytest.fixture(scope="module")
def inference():
    need_dinov2()
    return load_inference()


@pytest.fixture(scope="module")
def blurred():
    rng = np.random.default_rng(0)
    return [
        compressed(SimulatedPsf.of_level("severe", 400, rng).blur(rgbd.image), 90)
        for rgbd in walk()
    ]


@pytest.fixture(scope="module")
def frontend(inference, blurred):
    return run_frontend(PhotoSet.of(blurred), inference, 2)


def test_the_denoiser_brings_features_closer_to_the_sharp_views(inference, frontend):
    plain = replace(inference, steps=0)
    sharp, not_denoised = (
        torch.stack([view.levels[-1] for view in plain.encode(images, 2)]).float()
        for images in ([rgbd.image for rgbd in walk()], [view.image for view in frontend.features])
    )
    denoised = torch.stack([view.semantic for view in frontend.features]).float()
    before, after = (torch.cosine_similarity(x, sharp).mean() for x in (not_denoised, denoised))
    assert after > before + 0.004


def test_the_decoder_changes_the_deblurred_photos_and_does_no_harm(frontend):
    gains = [
        cv2.PSNR(view.image, sharp.image) - cv2.PSNR(features.image, sharp.image)
        for view, features, sharp in zip(frontend.views, frontend.features, walk(), strict=True)
    ]
    assert np.any(gains) and np.mean(gains) > -0.1


def test_sift_ties_a_turned_and_zoomed_view_that_the_learned_descriptors_miss(inference):
    image, warp = leaves(3, 320, 320), cv2.getRotationMatrix2D((159.5, 159.5), 150, 1.6)
    views = run_frontend(
        PhotoSet.of([image, cv2.warpAffine(image, warp, (320, 320))]), inference, 2
    )
    tracks, pairs, _ = find_correspondences(views.features, 1, lambda done, total: None)
    assert len(pairs) == 1
    before, after = (tracks.pixels[rows] for rows in tracks.correspondences(0, 1))
    errors = np.linalg.norm(before @ warp[:, :2].T + warp[:, 2] - after, axis=1)
    assert (errors < 1).sum() > 100
