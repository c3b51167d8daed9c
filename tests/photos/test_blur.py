"""The blur model, its filters, and the fit, without any network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from planish.photos.networks.tensors import as_tensor, uncentre
from planish.photos.restore.blur import Blur, sample, splat
from planish.photos.restore.deblurrer import deblurrer_input, restored_texture
from planish.photos.restore.deconvolution import Deconvolver, from_light, to_light
from planish.photos.restore.density import Density
from planish.photos.restore.edges import Pyramid
from planish.photos.restore.evidence import weigh
from planish.photos.restore.motion_estimator import is_still, refined, unblurred
from planish.photos.restore.psf import Psf
from planish.photos.restore.sharpness import is_plainly_sharp
from planish.photos.restore.tiles import Tiles
from planish.photos.simulation.degradation import SimulatedPsf
from planish.photos.simulation.hardship import Hardship
from planish.photos.simulation.sensor import Sensor
from planish.photos.simulation.shake import Shake
from planish.photos.training.photos import blur_of

from staged import leaves

SIZE = 400, 300
seeds = st.integers(0, 2**32)


def psf_error(found, true):
    """The relative L2 distance of the two OTFs' magnitudes at the corners, at low frequencies."""
    a, b = (blur.otfs(0.7 * true.corners, (64, 64)).abs()[:, :12, :12] for blur in (found, true))
    return float((a - b).norm() / b.norm())


@given(seeds)
def test_sampling_is_the_adjoint_of_splatting(seed):
    rng = np.random.default_rng(seed)
    jacobians, poses, weights = rng.normal(size=(3, 2, 3)), rng.normal(0, 20, (9, 3)), rng.random(9)
    psfs, others = splat(jacobians, poses, weights, 12, 16), rng.random((3, 12, 16), np.float32)
    assert psfs.sum((1, 2)) == pytest.approx(weights.sum(), rel=1e-5)
    assert (psfs * others).sum() == pytest.approx(
        weights @ sample(jacobians, poses, others), rel=1e-4
    )


@given(st.integers(20, 200), st.integers(20, 200), st.integers(1, 8), st.sampled_from([0.25, 1]))
def test_tiles_give_the_frame_back(width, height, count, overlap):
    frame = as_tensor(leaves(0)[:height, :width])
    tiles = Tiles((width, height), (count, 9 - count), np.array([3.0, 9.0]), overlap)
    assert (tiles.blend(tiles.spectra(tiles.ramped(frame))) - frame).abs().mean() < 0.01


@given(st.floats(-40, 40), st.floats(-40, 40), st.floats(0.5, 3))
def test_a_streak_is_its_own_equivalent_also_when_stored(x, y, softness):
    streak = Psf(x, y, softness)
    found = Blur.unpacked(Blur.of_streak(streak, SIZE).packed(), SIZE).equivalent()
    assert found.distance(streak) < 0.4 and found.softness == pytest.approx(softness, abs=0.1)


@given(seeds)
@settings(max_examples=4)
def test_the_tiles_blur_as_a_turning_camera_does(seed):
    shake, sharp = Shake.hand_held(np.random.default_rng(seed)), leaves(1, *SIZE)
    exact = as_tensor(np.rint(shake.blur(sharp.astype("f4"))).astype("u1"))
    blur, inner = blur_of(shake, SIZE), np.s_[:, 40:-40, 40:-40]
    error = (Deconvolver(blur).blurred(as_tensor(sharp)) - exact)[inner].std()
    assert error < 0.15 * (as_tensor(sharp) - exact)[inner].std()


@pytest.mark.parametrize("angle", [0, 0.4, 2.2])
def test_a_repeated_pattern_is_plainly_sharp_and_a_short_noisy_streak_is_not(angle):
    rng, sharp = np.random.default_rng(0), np.tile(leaves(1)[100:150, 100:140], (6, 10, 1))
    streak = SimulatedPsf(np.outer(np.linspace(-2.5, 2.5, 20), (np.cos(angle), np.sin(angle))))
    sensor = Sensor(sharpening=0.5)
    assert is_plainly_sharp(sensor.photo(sharp, lambda light: light, rng))
    assert not is_plainly_sharp(sensor.photo(sharp, streak.blur, rng))


def test_a_path_with_roll_is_found_blindly_and_better_from_a_guide():
    rng, sharp = np.random.default_rng(3), leaves(1, *SIZE)
    shake = Shake.hand_held(rng)
    photo, true = Sensor().photo(sharp, shake.blur, rng), blur_of(shake, SIZE)
    assert true.variation.max() > 2
    blind = refined(Pyramid(photo), unblurred(SIZE, 2.2))
    guide = Pyramid(sharp), np.ones(SIZE[::-1], bool)
    guided = refined(Pyramid(photo), unblurred(SIZE, 2.2), guide=guide)
    without_roll = replace(true, poses=true.poses * (1, 1, 0))
    assert psf_error(guided, true) < psf_error(blind, true) < psf_error(without_roll, true)
    assert is_still(refined(guide[0], unblurred(SIZE, 2.2), 150)) and not is_still(blind)


@pytest.mark.parametrize("gamma", [1, 2.2])
def test_the_tone_curve_is_told_from_the_photo(gamma):
    rng, sharp = np.random.default_rng(0), leaves(1, *SIZE) // 2 + 30
    shake = Shake.hand_held(rng)
    photo = Sensor(gamma, shot_noise=1e-5).photo(sharp, shake.blur, rng)
    blur, features = weigh(Pyramid(photo), blur_of(shake, SIZE), Psf(), 0)
    assert (blur.gamma > 1) == (gamma > 1) and np.isfinite(features).all()


def test_clipped_lights_do_not_ring():
    rng, sharp = np.random.default_rng(2), np.full((*SIZE[::-1], 3), 70, np.uint8)
    cv2.circle(sharp, (200, 150), 12, (255, 255, 255), -1)
    shake = Shake.hand_held(rng)
    photo = Sensor(headroom=10, shot_noise=0).photo(sharp, shake.blur, rng)
    far = torch.from_numpy(cv2.dilate(photo, np.ones((9, 9))) < 75).permute(2, 0, 1)
    blur, image = replace(blur_of(shake, SIZE), gamma=2.2), as_tensor(photo)
    (plain,) = Deconvolver(blur).deconvolved(to_light(image, 2.2), [5e-3])
    spared = uncentre(deblurrer_input(image, blur, 1)[:3])
    assert spared[far].std() < 0.3 * from_light(plain, 2.2)[far].std()


def test_a_faint_tail_is_kept_beside_a_bright_spot_and_a_far_speck_is_not():
    values = np.zeros((60, 20, 3))
    values[5:45, 5, 1], values[5, 5, 1], values[30, 16, 1] = 0.007, 0.7, 0.01
    kept = Density(values, np.zeros(3)).pruned().values
    assert kept[5:45, 5, 1].all() and not kept[30, 16, 1]


def test_lost_texture_is_given_back_and_a_misfit_does_not_ring():
    rng, sharp = np.random.default_rng(0), as_tensor(leaves(1, *SIZE)) / 2 + 0.2
    texture = torch.from_numpy(cv2.GaussianBlur(rng.normal(0, 0.05, SIZE[::-1]), (0, 0), 1)).float()
    blur = Blur.of_streak(Psf(9, 4), SIZE)
    photo = Deconvolver(blur).blurred(sharp + texture)
    found = restored_texture(photo, sharp, blur)[0]
    assert (found - texture).std() < 0.85 * texture.std()
    photo[:, 140:160, 190:210] += 0.2
    assert (restored_texture(photo, sharp, blur)[0] - found).abs().max() < 0.03


def test_the_hard_level_is_seeded_and_blurs_a_moving_part_more():
    image = leaves(0, *SIZE)
    hard = Hardship.random(np.random.default_rng(0))
    first, again = (hard.photo(image, np.random.default_rng(1)) for _ in range(2))
    assert (first == again).all() and 12 < cv2.PSNR(first, image) < 22
    still = replace(hard, travel=np.zeros(2)).photo(image, np.random.default_rng(1))
    assert 0.05 < (cv2.absdiff(first, still).max(2) > 12).mean() < 0.4
