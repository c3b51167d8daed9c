"""Multi-view stereo on rendered views with exact cameras."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch

import planish
from planish.photos.camera import RgbdImage
from planish.photos.features.view_features import ViewFeatures
from planish.photos.model import PhotoModel
from planish.photos.mvs.confidence import KEPT
from planish.photos.mvs.depth import MEASURED, dense_depth
from planish.photos.mvs.patchmatch import Schedule, improve_planes
from planish.photos.mvs.pyramid import tangent_planes
from planish.photos.mvs.sky import sky_mask
from planish.photos.mvs.warping import StereoView
from planish.photos.networks.tensors import as_tensor
from planish.photos.sfm.sparse import SparseModel

from staged import camera_at, walk, yard

SIZE = (200, 152)


@cache
def fine_descriptor():
    return PhotoModel.load().fine_descriptor


def stereo(rgbds, threads=1, **options):
    """`dense_depth` without the encoder's features, and with a true sparse point here and there."""
    with torch.inference_mode():
        fines = [fine_descriptor()(as_tensor(r.image)[None])[0].permute(1, 2, 0) for r in rgbds]
    views = [
        ViewFeatures(rgbd.image, fine.numpy(), None, None, torch.ones(2, 4, 4))
        for rgbd, fine in zip(rgbds, fines, strict=True)
    ]
    points = rgbds[1].camera.lift(rgbds[1].depth)[8::16, 8::16].reshape(-1, 3)
    point, view = np.nonzero(
        np.transpose([r.camera.visible(points, r.depth, 0.02)[1] for r in rgbds])
    )
    cameras, counted = dict(enumerate(rgbd.camera for rgbd in rgbds)), []
    sparse = SparseModel(points, point, view, None)
    maps = dense_depth(views, cameras, sparse, threads, lambda *n: counted.append(n), **options)
    assert counted[-1] == (len(counted), len(counted))
    return maps


@cache
def small_walk():
    """`walk` at half the size."""
    cameras = [rgbd.camera.resized(*SIZE) for rgbd in walk()[:3]]
    return [
        RgbdImage(cv2.resize(rgbd.image, SIZE, None, 0, 0, cv2.INTER_AREA), c, yard().depth(c))
        for rgbd, c in zip(walk(), cameras, strict=False)
    ]


@cache
def small_maps():
    return stereo(small_walk())


def error(depth_map, truth):
    return np.abs(depth_map.resized(truth.shape[::-1]).depth / truth - 1)


def test_patchmatch_finds_slanted_planes_and_their_edges_from_one_flat_guess():
    levels = [
        StereoView(r.camera, r.image, tangent_planes(np.full_like(r.depth, 1 / 3)))
        for r in small_walk()
    ]
    planes = improve_planes(levels[1], levels[::2], (0.1, 1), Schedule(6, 0.3), 0)
    truth = tangent_planes(1 / small_walk()[1].depth)
    assert np.mean(np.abs(planes[..., 0] / truth[..., 0] - 1) < 0.03) > 0.85
    floor = np.s_[135:, 20:70, 2]
    assert np.median(planes[floor]) == pytest.approx(np.median(truth[floor]), rel=0.2)


def test_confident_depth_is_right_even_beside_edges():
    truth, found = small_walk()[1].depth, small_maps()[1]
    wrong, confident = error(found, truth) > 0.05, found.confidence >= MEASURED
    box = np.ones((7, 7), np.uint8)
    near_edge = cv2.erode(truth, box) < 0.8 * cv2.dilate(truth, box)
    assert confident.mean() > 0.85 and wrong[confident].mean() < 0.03
    kept = found.depth > 0
    assert kept[near_edge].mean() > 0.8 and wrong[near_edge & kept].mean() < 0.3
    assert (found.confidence[kept] >= KEPT).all() and not found.confidence[~kept].any()
    assert found.confidence[wrong].mean() < found.confidence[~wrong].mean() - 0.2


def test_what_no_second_view_sees_is_completed_but_not_confident():
    first, *others = small_walk()
    points = first.camera.lift(first.depth)
    alone = ~np.any([other.camera.visible(points, other.depth, np.inf)[1] for other in others], 0)
    alone = cv2.erode(alone.astype(np.uint8), np.ones((5, 5))) > 0
    assert alone.sum() > 100 and np.mean(small_maps()[0].confidence[alone] >= MEASURED) < 0.05
    assert np.median(error(small_maps()[0], first.depth)[alone]) < 0.1


def test_depth_is_the_same_on_three_threads():
    for one, three in zip(small_maps().values(), stereo(small_walk(), 3).values(), strict=True):
        assert (one.depth == three.depth).all() and (one.confidence == three.confidence).all()


def test_each_quality_is_finer_than_the_last():
    draft = stereo(small_walk(), quality="draft")[1]
    full = stereo(small_walk(), quality="full", photo=lambda view: walk()[view].image)[1]
    maps = draft, small_maps()[1], full
    assert [own.depth.shape for own in maps] == [(76, 100), (152, 200), (300, 400)]
    errors = [np.median(error(own, walk()[1].depth)) for own in maps]
    assert errors[0] > errors[1] > errors[2]
    with pytest.raises(planish.InputError, match="draft, standard, high, full"):
        stereo(small_walk(), quality="best")


def test_a_distorting_lens_gets_depth_up_to_its_corners():
    rgbds = []
    for x in (-0.5, 0, 0.5):
        wide = yard().render(camera_at(x, -x / 3, (260, 200), 190))
        camera = replace(camera_at(x, -x / 3, (202, 150), 190), k1=-0.2)
        places = wide.camera.project(camera.lift(np.ones((150, 202))))[0].astype("f4")
        image, depth = (
            cv2.remap(m, places, None, cv2.INTER_LINEAR) for m in (wide.image, wide.depth)
        )
        rgbds.append(RgbdImage(image, camera, depth))
    found = stereo(rgbds)[1]
    assert found.depth[np.ix_([0, -1], [0, -1])].all()
    assert np.mean(error(found, rgbds[1].depth) < 0.03) > 0.85


@pytest.mark.parametrize(
    ("colour", "is_sky"),
    [((120, 170, 235), True), ((255, 255, 255), True), ((215, 220, 228), False)],
)
def test_blue_or_clipped_sky_is_told_from_a_pale_wall(colour, is_sky):
    image = small_walk()[0].image.copy()
    image[:50] = colour
    mask = sky_mask(image)
    assert (mask[:50] == is_sky).all() and mask[55:].mean() < 0.02
