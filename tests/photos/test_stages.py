"""Single stages of the geometry against known answers."""

from dataclasses import replace

import cv2
import numpy as np

from planish.core.arrays import unit
from planish.core.threads import ThreadPool
from planish.photos.features.retrieval import candidate_pairs
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import IntrinsicsPrior
from planish.photos.sfm.cameras import structure_from_motion
from planish.photos.training.descriptors import back_project

from staged import walk


def test_retrieval_pairs_each_view_with_those_that_overlap_it():
    count, rng = 40, np.random.default_rng(0)
    # Each view shows 16 words of a ring, and the views are given in a random order.
    ring, places = unit(rng.normal(size=(4 * count, 64))), rng.permutation(count)
    pairs = candidate_pairs([np.roll(ring, -4 * place, 0)[:16] for place in places])
    gaps = [min((places[a] - places[b]) % count, (places[b] - places[a]) % count) for a, b in pairs]
    assert np.bincount(gaps)[1:4].tolist() == [count] * 3 and len(pairs) < count * (count - 1) / 4


def true_tracks(a, b):
    """The points at some corners of view `a` that `b` shows too, and their pixels in both."""
    grey = cv2.cvtColor(a.image, cv2.COLOR_RGB2GRAY)
    in_a = cv2.goodFeaturesToTrack(grey, 200, 0.01, 10)[:, 0].astype(float)
    points, _ = back_project(a, in_a)
    in_b, seen = b.camera.visible(points, b.depth, 0.01)
    return points[seen], np.stack([in_a, in_b], 1)[seen]


def test_alignment_undoes_the_noise_of_matching():
    views = dict(enumerate(walk()[1:3]))
    points, true = true_tracks(*views.values())
    noisy, count = true.copy(), len(points)
    noisy[:, 1] += np.random.default_rng(0).normal(0, 0.7, (count, 2))
    tracks = Tracks(
        np.arange(count).repeat(2),
        np.tile([0, 1], count),
        noisy.reshape(-1, 2),
        np.tile(np.eye(2), (2 * count, 1, 1)),
    )
    unposed = [replace(view.camera, world_to_camera=np.eye(4)) for view in views.values()]
    prior = IntrinsicsPrior(unposed, np.zeros(2, int), np.zeros((1, 3)))
    greys = {index: cv2.cvtColor(view.image, cv2.COLOR_RGB2GRAY) for index, view in views.items()}
    with ThreadPool(1) as pool:
        sfm = structure_from_motion(tracks, [ImagePair(0, 1, count)], prior, pool, [greys])
    errors = sfm.sparse.errors(sfm.cameras)
    assert len(errors) > 1.6 * count and np.median(errors) < 0.08
