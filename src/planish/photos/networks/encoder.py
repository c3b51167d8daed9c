"""The frozen vision transformer, which can stop after any block and go on from other tokens.

DINOv2 (Oquab et al., 2023) and Depth Anything 3 (ByteDance Seed, 2025) are one network. From its
`cross_view_start` block on, the latter has a camera token, and every second block attends across
views. Names are those of its published weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.attention import Attention, Mlp, SwiGlu, TokenLayout

PATCH = 14  # pixels on a side
_POSITION_GRID = 37  # patches on a side of the learned position embedding
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class EncoderConfig:
    width: int
    blocks: int
    cross_view_start: int | None = None
    levels: tuple[int, ...] = ()  # the blocks that Depth Anything 3's heads read
    gated: bool = False  # SwiGLU in place of GELU


@dataclass
class Latent:
    """The raw tokens after `done` blocks. `order` lists the views in them, the reference first."""

    tokens: Tensor  # [tokens, width]
    layout: TokenLayout
    order: list[int]
    done: int

    @classmethod
    def join(cls, views: Sequence[Latent]) -> Latent:
        """Of single views that have not attended to each other."""
        layout = TokenLayout([view.layout.grids[0] for view in views])
        return cls(
            torch.cat([v.tokens for v in views]), layout, [*range(len(views))], views[0].done
        )

    def split(self) -> list[Latent]:
        views = zip(self.tokens.split(self.layout.counts), self.layout.grids, strict=True)
        return [Latent(tokens, TokenLayout([grid]), [0], self.done) for tokens, grid in views]


@dataclass
class EncoderOutput:
    """What the heads read of one view."""

    levels: Tensor  # [4, channels, rows, columns]
    camera: Tensor  # [channels] the class or camera token


class _LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))


class Block(nn.Module):
    def __init__(self, config: EncoderConfig, index: int) -> None:
        super().__init__()
        width, late = (
            config.width,
            config.cross_view_start is not None and index >= config.cross_view_start,
        )
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        cross_view, norm = late and index % 2 == 1, nn.LayerNorm if late else None
        self.attn = Attention(width, width // 64, cross_view, norm)
        self.mlp = SwiGlu(width, 8 * width // 3) if config.gated else Mlp(width, 4 * width)
        self.ls1, self.ls2 = _LayerScale(width), _LayerScale(width)

    def forward(self, x: Tensor, layout: TokenLayout) -> Tensor:
        x = torch.addcmul(x, self.ls1.gamma, self.attn(self.norm1(x), layout).float())
        return torch.addcmul(x, self.ls2.gamma, self.mlp(self.norm2(x)).float())


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _POSITION_GRID**2, width))
        if config.cross_view_start:
            self.camera_token = nn.Parameter(torch.zeros(1, 2, width))
        self.blocks = nn.ModuleList(Block(config, index) for index in range(config.blocks))
        self.norm = nn.LayerNorm(width, 1e-5 if config.cross_view_start else 1e-6)

    @property
    def channels(self) -> int:
        return self.config.width * (2 if self.config.cross_view_start else 1)

    @property
    def latest_stop(self) -> int:
        """The most blocks that may run before the denoiser, with all four levels to come."""
        return self.config.levels[0] if self.config.levels else self.config.blocks - 3

    def start(self, images: Sequence[Tensor], blocks: int, reference: int | None = None) -> Latent:
        """Run `blocks` blocks on [3, H, W] images from 0 to 1, whose sides are multiples of 14."""
        layout = TokenLayout(
            [(image.shape[1] // PATCH, image.shape[2] // PATCH) for image in images]
        )
        tokens = torch.cat([self._embed(image.to(self.pos_embed.device)) for image in images])
        latent = Latent(tokens, layout, list(range(len(images))), 0)
        while latent.done < blocks:
            latent = self.advance(latent, reference)
        return latent

    def advance(self, latent: Latent, reference: int | None = None) -> Latent:
        """Run one more block.

        Before attention crosses views, the `reference` view moves to the front, and camera tokens
        replace the class tokens: one for the reference, and another for the rest.
        """
        tokens, layout, order = latent.tokens, latent.layout, latent.order
        cross_view_start = self.config.cross_view_start
        is_class = ~layout.is_patch
        if cross_view_start and latent.done == cross_view_start - 1:
            first = _reference_view(tokens[is_class]) if reference is None else reference
            order = [first, *(view for view in order if view != first)]
            views = tokens.split(layout.counts)
            tokens = torch.cat([views[view] for view in order])
            layout = TokenLayout([layout.grids[view] for view in order])
        elif latent.done == cross_view_start:
            tokens = tokens.clone()
            tokens[is_class] = self.camera_token[0, [0] + [1] * (len(order) - 1)]
        return Latent(self.blocks[latent.done](tokens, layout), layout, order, latent.done + 1)

    def finish(self, latent: Latent) -> list[EncoderOutput]:
        """Run the remaining blocks. The views come back in the order that they were given in."""
        # DINOv2 has no heads to fix its levels, so they are spread over the remaining blocks.
        even = torch.linspace(latent.done - 1, self.config.blocks - 1, 4).round().int().tolist()
        levels, before = [], latent.tokens
        while True:
            if latent.done - 1 in (self.config.levels or even):
                both = (before, self.norm(latent.tokens))
                levels.append(torch.cat(both, 1) if self.config.cross_view_start else both[1])
            if latent.done == self.config.blocks:
                break
            before, latent = latent.tokens, self.advance(latent)
        cameras = torch.cat([before, latent.tokens], 1)[~latent.layout.is_patch]
        maps = latent.layout.maps(torch.cat(levels, 1))
        positions = map(latent.order.index, range(len(maps)))
        return [EncoderOutput(maps[at].unflatten(0, (4, -1)), cameras[at]) for at in positions]

    def _embed(self, image: Tensor) -> Tensor:
        """[1 + patches, width] the class token and the patches, with their positions added."""
        mean, deviation = (
            image.new_tensor(v)[:, None, None] for v in (_IMAGENET_MEAN, _IMAGENET_STD)
        )
        patches = self.patch_embed["proj"]((image - mean)[None] / deviation).float()
        positions = self.pos_embed[:, 1:].mT.unflatten(2, (_POSITION_GRID, _POSITION_GRID))
        if patches.shape != positions.shape:
            # DINOv2 adds 0.1, so that the interpolated size is not rounded down.
            scale = [(side + 0.1) / _POSITION_GRID for side in patches.shape[2:]]
            positions = functional.interpolate(positions, scale_factor=scale, mode="bicubic")
        first = self.cls_token[0] + self.pos_embed[0, :1]
        return torch.cat([first, (patches + positions)[0].flatten(1).T])


def _reference_view(class_tokens: Tensor) -> int:
    """Depth Anything 3's `saddle_balanced` choice, from [views, width] class tokens.

    It is the view closest to the middle of the range in mean similarity, norm and variance.
    """
    if len(class_tokens) < 3:
        return 0
    units = functional.normalize(class_tokens, dim=1)
    similarity = ((units @ units.T).float().sum(1) - 1) / (len(class_tokens) - 1)
    statistics = torch.stack([similarity, class_tokens.norm(dim=1), units.var(1)])
    low, high = statistics.aminmax(dim=1, keepdim=True)
    return int(((statistics - low) / (high - low + 1e-8) - 0.5).abs().sum(0).argmin())
