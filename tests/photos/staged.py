"""Made-up pictures, scenes and backbones for the tests."""

from functools import cache

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch

import planish
from planish.photos.camera import Camera, intrinsics, rigid
from planish.photos.networks.backbone import load_backbone
from planish.photos.networks.da3 import CameraHead, DenseHead
from planish.photos.networks.encoder import Encoder, EncoderConfig
from planish.photos.simulation.props import Texture, TexturedMesh, box_mapping, dead_leaves
from planish.photos.simulation.renderer import Renderer
from planish.simulation.solids import ball, box, place


def need_dinov2():
    try:
        load_backbone()
    except planish.ModelError as error:
        pytest.skip(str(error))


def camera_at(x, turn, size=(400, 300), focal=380, k1=0, height=1.2):
    """Three away from the wall y = 0, looking a little down and `turn` radians to the right."""
    level = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    rotation = (
        cv2.Rodrigues(np.array([0.2, 0, 0]))[0]
        @ cv2.Rodrigues(np.array([0.0, -turn, 0]))[0]
        @ level
    )
    return Camera(*size, intrinsics(focal, *size), rigid(rotation, -rotation @ (x, -3, height)), k1)


leaves = cache(dead_leaves)


@cache
def yard():
    """A floor, a wall, two boxes and a ball."""
    solids = [
        (box(12, 12, 0.1), (0, 0, -0.1), 0),
        (box(12, 0.1, 6), (0, 0.8, 0), 0),
        (box(0.7, 0.7, 1), (-0.7, -0.3, 0), 0.5),
        (box(0.9, 0.5, 0.5), (0.3, -0.9, 0), -0.3),
        (ball(0.45), (0.9, 0.1, 0), 0),
    ]
    parts = []
    for seed, (solid, at, turn) in enumerate(solids):
        mesh = place(solid, at, turn)
        uv = box_mapping(mesh) / 6 + 0.5
        parts.append(TexturedMesh(mesh, Texture.of(leaves(seed), 512), uv))
    return Renderer(parts, np.array([1.0, -4, 4]), 0.8, np.zeros(3))


@cache
def walk(count=4):
    return [
        yard().render(camera_at(x, -x / 3, height=1.2 + x * x / 4))
        for x in np.linspace(-0.8, 0.8, count)
    ]


def tiny_da3(folder, seed=0):
    """Depth Anything 3 at a width of 64, whose heads give one wall before one camera."""
    torch.manual_seed(seed)
    encoder = Encoder(EncoderConfig(64, 12, 4, (5, 7, 9, 11)))
    head, cameras = DenseHead(128, 8, (4, 8, 8, 8)), CameraHead(128)
    with torch.no_grad():
        for name, weight in encoder.named_parameters():
            if name.endswith(("gamma", "token")):
                weight.normal_(0, 0.2)
        for layer in (cameras.fc_t, cameras.fc_qvec, cameras.fc_fov[0], head.ray_out[3]):
            layer.weight.zero_()
            layer.bias.fill_(1)
        head.scratch["output_conv2"][2].weight.mul_(0.01)
    whole = torch.nn.ModuleDict({"encoder": encoder, "head": head, "cam_dec": cameras})
    folder.mkdir()
    safetensors.torch.save_file(whole.state_dict(), folder / "model.safetensors")
    return folder
