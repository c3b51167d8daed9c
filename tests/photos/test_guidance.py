"""Views that help each other with their blur."""

from dataclasses import replace

import cv2
import numpy as np

from planish.photos.guidance import guide_by_neighbours
from planish.photos.input.photo import Photo
from planish.photos.model import PhotoModel
from planish.photos.mvs.depth import DepthMap
from planish.photos.predeblur import Estimate
from planish.photos.restoration import Restoration
from planish.photos.restore.blur import Blur
from planish.photos.restore.psf import Psf
from planish.photos.simulation.sensor import Sensor
from planish.photos.simulation.shake import Shake
from planish.photos.view import View

from staged import walk


def test_sharp_neighbours_restore_a_view_that_was_left_as_it_is():
    model, rng, rgbds, views = PhotoModel.load(), np.random.default_rng(3), walk()[:3], []
    shaken = Sensor().photo(rgbds[1].image, Shake.hand_held(rng).blur, rng)
    sharp = Estimate(Blur((400, 300)))
    unsure = replace(sharp, blur=Blur.of_streak(Psf(30, 0), (400, 300)))
    for index, rgbd in enumerate(rgbds):
        image, estimate = (shaken, unsure) if index == 1 else (rgbd.image, sharp)
        photo = Photo(str(index), str(index), image, (400, 300))
        depth_map = DepthMap(rgbd.depth, np.ones_like(rgbd.depth))
        restoration = Restoration(model, photo, estimate, None, image)
        views.append(View(photo, Psf(), image, restoration, rgbd.camera, depth_map))
    guide_by_neighbours(views, 1)
    assert views[1].outcome == "shake undone" and views[1].blur.length > 5
    assert cv2.PSNR(views[1].image, rgbds[1].image) > cv2.PSNR(shaken, rgbds[1].image) + 3
    assert np.array_equal(views[0].image, rgbds[0].image)
