"""Sampling a mesh, and refusing one that is no surface."""

import numpy as np
import pytest

import planish
from planish.geometry.mesh import Mesh

# Two triangles, of which the second has three times the area.
VERTICES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 3.0]])
MESH = Mesh(VERTICES, np.array([[0, 1, 2], [0, 3, 1]]))


def test_samples_are_uniform_by_area():
    points, faces = MESH.sample(40_000, np.random.default_rng(0))
    assert faces.mean() == pytest.approx(0.75, abs=0.01)
    for face, corners in enumerate(MESH.triangles):
        assert points[faces == face].mean(0) == pytest.approx(corners.mean(0), abs=0.015)


@pytest.mark.parametrize(
    ("vertices", "face", "message"),
    [
        (VERTICES, [0, 1, 4], "do not exist"),
        (VERTICES, [0, 1, 1], "no area"),
        (VERTICES + np.array([np.inf, 0, 0]), [0, 1, 2], "without coordinates"),
    ],
)
def test_faces_that_make_no_surface_are_refused(vertices, face, message):
    with pytest.raises(planish.InputError, match=message):
        Mesh.from_cloud(planish.Cloud(vertices, faces=np.array([face])))
