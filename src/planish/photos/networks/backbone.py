"""Finding and loading a frozen backbone: DINOv2, or Depth Anything 3 with its heads."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from planish.core.arrays import Array
from planish.core.errors import ModelError, system_errors
from planish.core.files import as_path
from planish.photos.camera import Camera
from planish.photos.networks.da3 import CameraHead, DenseHead, camera_from_rays, decoded_camera
from planish.photos.networks.encoder import PATCH, Encoder, EncoderConfig, EncoderOutput, Latent
from planish.photos.networks.published import DEFAULT, PUBLISHED, WEIGHTS
from planish.photos.networks.tensors import as_tensor, crc_of

_LEVELS = {12: (5, 7, 9, 11), 24: (11, 15, 19, 23), 40: (19, 27, 33, 39)}  # by number of blocks
_INPUT_SIDES = {False: 448, True: 504}  # of the longer side, without and with geometry heads

# Published names, as patterns, and ours. An empty replacement marks what affects no output.
_RENAMES = {
    r"^model\.backbone\.pretrained\.": "encoder.",
    r"^model\.head\.scratch\.output_conv1_aux\.3": "head.ray_neck",
    r"^model\.head\.scratch\.output_conv2_aux\.3\.0": "head.ray_out.0",
    r"^model\.head\.scratch\.output_conv2_aux\.0\.2": "head.ray_out.1",
    r"^model\.head\.scratch\.output_conv2_aux\.3\.5": "head.ray_out.3",
    r"^model\.(head\.scratch\.output_conv._aux|cam_enc|gs_).*|.*mask_token": "",
    r"^model\.": "",
    r"^embeddings\.cls_token": "encoder.cls_token",
    r"^embeddings\.position_embeddings": "encoder.pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "encoder.patch_embed.proj",
    r"^layernorm": "encoder.norm",
    r"^encoder\.layer": "encoder.blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(.)\.lambda1": r"ls\1.gamma",
}


class PredictedView(NamedTuple):
    camera: Camera  # at the size of the maps
    depth: Array  # [H, W] z
    confidence: Array  # [H, W] from 1 up


class Backbone(nn.Module):
    """Its size is read from the shapes of `weights`."""

    def __init__(self, name: str, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.name, own = name, _renamed(weights)
        with torch.device("meta"):
            self.encoder = Encoder(_config_of(own))
            self.head = self.cam_dec = None
            if self.encoder.config.cross_view_start:
                stages = [len(own[f"head.projects.{k}.weight"]) for k in range(4)]
                width = len(own["head.scratch.layer1_rn.weight"])
                self.head = DenseHead(self.encoder.channels, width, stages)
                self.cam_dec = CameraHead(self.encoder.channels)
        self.load_state_dict({key: w.float() for key, w in own.items()}, assign=True)
        self.requires_grad_(False)
        self.checksum = crc_of(tensor for _, tensor in sorted(own.items()))
        self.fingerprint = crc_of(t for key, t in sorted(own.items()) if key.endswith("gamma"))

    @property
    def identity(self) -> dict[str, str]:
        """What a model keeps of the backbone that it was trained on."""
        return {"name": self.name, "fingerprint": self.fingerprint, "checksum": self.checksum}

    def matches(self, identity: Mapping[str, str]) -> bool:
        """Models up to 0.4.0 have only the fingerprint, which covers the LayerScale gains alone."""
        if "checksum" in identity:
            return identity["checksum"] == self.checksum
        return identity["fingerprint"] == self.fingerprint

    @property
    def predicts_geometry(self) -> bool:
        return self.head is not None

    def tokens(
        self,
        images: Sequence[Array],
        blocks: int,
        reference: int | None = None,
        longer_side: int = 0,
    ) -> Latent:
        """The tokens of [H, W, 3] bytes after `blocks` blocks of the encoder.

        An image that is a crop is scaled as its whole photo of `longer_side` pixels would be.
        """
        prepared = [self._prepare(image, longer_side) for image in images]
        return self.encoder.start(prepared, blocks, reference)

    def _prepare(self, image: Array, longer_side: int) -> Tensor:
        """[3, H, W] from 0 to 1: resized to the encoder's scale, and then to whole patches."""
        scale = _INPUT_SIDES[self.predicts_geometry] / (longer_side or max(image.shape))
        fitted = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        for size in (fitted, [max(int(side / PATCH + 0.5), 2) * PATCH for side in fitted]):
            grows = size[0] > image.shape[1] or size[1] > image.shape[0]
            image = cv2.resize(
                image, size, interpolation=cv2.INTER_CUBIC if grows else cv2.INTER_AREA
            )
        return as_tensor(image)

    def geometry(self, features: EncoderOutput) -> PredictedView:
        """Run the heads on one view. As in GARD, its camera is fitted to the predicted rays."""
        assert self.head and self.cam_dec
        depth, confidence, rays, ray_confidence = (
            x.cpu().numpy() for x in self.head(features.levels)
        )
        height, width = depth.shape
        if not (camera := camera_from_rays(rays, ray_confidence, width, height)):
            camera = decoded_camera(self.cam_dec(features.camera).cpu().numpy(), width, height)
        return PredictedView(camera, depth, confidence)


def load_backbone(name: str | os.PathLike[str] = DEFAULT) -> Backbone:
    """A published backbone, fetched on first use, or the one in a folder."""
    folder = as_path(name, "backbone")
    published = PUBLISHED.get(name) if isinstance(name, str) else None
    path = published.fetch() if published else folder / WEIGHTS
    with system_errors(ModelError):
        if not path.is_file():
            raise ModelError(
                f"{name} is neither a folder with {WEIGHTS} nor one of {', '.join(PUBLISHED)}"
            )
    try:
        return Backbone(folder.name, safetensors.torch.load_file(path))
    except (OSError, safetensors.SafetensorError, KeyError, RuntimeError) as error:
        detail = " ".join(str(error).split())
        raise ModelError(f"{path} holds neither DINOv2 nor Depth Anything 3: {detail}") from error


def _renamed(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The published weights under our names, with query, key and value joined as `qkv`."""
    own = {}
    for name, tensor in weights.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if name:
            own[name] = tensor
    for name in [name for name in own if ".query." in name]:
        parts = [own.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        own[name.replace("query", "qkv")] = torch.cat(parts)
    return own


def _config_of(weights: Mapping[str, Tensor]) -> EncoderConfig:
    blocks = sum(name.endswith("ls1.gamma") for name in weights)
    late = [i for i in range(blocks) if f"encoder.blocks.{i}.attn.q_norm.weight" in weights]
    width, gated = len(weights["encoder.norm.weight"]), "encoder.blocks.0.mlp.w3.bias" in weights
    return EncoderConfig(
        width, blocks, min(late, default=None), _LEVELS[blocks] if late else (), gated
    )
