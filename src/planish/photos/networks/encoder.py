"""The frozen encoder, which can stop after any block and go on from other tokens.

DINOv2 and Depth Anything 3 are one network. From its `crossing` block on, the latter has a camera
token, and every second block attends across views. Names are those of its published weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.attention import Attention, Layout, Mlp, SwiGlu

PATCH = 14
_LEARNT_GRID = 37
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Build:
    width: int
    blocks: int
    crossing: int | None = None
    levels: tuple[int, ...] = ()  # the blocks that Depth Anything 3's heads read
    gated: bool = False  # SwiGLU in place of GELU


@dataclass
class Latent:
    """The raw tokens after `done` blocks. `order` lists the views in them, the reference first."""

    tokens: Tensor
    layout: Layout
    order: list[int]
    done: int

    @classmethod
    def join(cls, views: Sequence["Latent"]) -> "Latent":
        """Of single views that have not attended to each other."""
        layout = Layout([view.layout.grids[0] for view in views])
        return cls(
            torch.cat([v.tokens for v in views]), layout, [*range(len(views))], views[0].done
        )

    def split(self) -> list["Latent"]:
        views = zip(self.tokens.split(self.layout.counts), self.layout.grids, strict=True)
        return [Latent(tokens, Layout([grid]), [0], self.done) for tokens, grid in views]


@dataclass
class Features:
    """What the heads read of one view."""

    levels: Tensor  # [4, channels, rows, columns]
    camera: Tensor  # [channels]


class _Gain(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))


class Block(nn.Module):
    def __init__(self, build: Build, index: int) -> None:
        super().__init__()
        width, late = build.width, build.crossing is not None and index >= build.crossing
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        across, norm = late and index % 2 == 1, nn.LayerNorm if late else None
        self.attn = Attention(width, width // 64, across, norm)
        self.mlp = SwiGlu(width, 8 * width // 3) if build.gated else Mlp(width, 4 * width)
        self.ls1, self.ls2 = _Gain(width), _Gain(width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = torch.addcmul(x, self.ls1.gamma, self.attn(self.norm1(x), layout).float())
        return torch.addcmul(x, self.ls2.gamma, self.mlp(self.norm2(x)).float())


class Encoder(nn.Module):
    def __init__(self, build: Build) -> None:
        super().__init__()
        self.build, width = build, build.width
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _LEARNT_GRID**2, width))
        if build.crossing:
            self.camera_token = nn.Parameter(torch.zeros(1, 2, width))
        self.blocks = nn.ModuleList(Block(build, index) for index in range(build.blocks))
        self.norm = nn.LayerNorm(width, 1e-5 if build.crossing else 1e-6)

    @property
    def channels(self) -> int:
        return self.build.width * (2 if self.build.crossing else 1)

    @property
    def latest_stop(self) -> int:
        """The most blocks that may run before the denoiser, with all four levels to come."""
        return self.build.levels[0] if self.build.levels else self.build.blocks - 3

    def start(self, images: Sequence[Tensor], blocks: int, reference: int | None = None) -> Latent:
        """Run `blocks` blocks on [3, H, W] images from 0 to 1, whose sides are multiples of 14."""
        layout = Layout([(image.shape[1] // PATCH, image.shape[2] // PATCH) for image in images])
        tokens = torch.cat([self._embed(image.to(self.pos_embed.device)) for image in images])
        latent = Latent(tokens, layout, list(range(len(images))), 0)
        while latent.done < blocks:
            latent = self.advance(latent, reference)
        return latent

    def advance(self, latent: Latent, reference: int | None = None) -> Latent:
        """Run one more block."""
        tokens, layout, order, crossing = (
            latent.tokens,
            latent.layout,
            latent.order,
            self.build.crossing,
        )
        firsts = ~layout.is_patch
        if crossing and latent.done == crossing - 1:
            first = _balanced(tokens[firsts]) if reference is None else reference
            order = [first, *(view for view in order if view != first)]
            views = tokens.split(layout.counts)
            tokens = torch.cat([views[view] for view in order])
            layout = Layout([layout.grids[view] for view in order])
        elif latent.done == crossing:
            tokens = tokens.clone()
            tokens[firsts] = self.camera_token[0, [0] + [1] * (len(order) - 1)]
        return Latent(self.blocks[latent.done](tokens, layout), layout, order, latent.done + 1)

    def finish(self, latent: Latent) -> list[Features]:
        """Run the remaining blocks. The views come back in the order that they were given in."""
        spread = torch.linspace(latent.done - 1, self.build.blocks - 1, 4).round().int().tolist()
        levels, before = [], latent.tokens
        while True:
            if latent.done - 1 in (self.build.levels or spread):
                both = (before, self.norm(latent.tokens))
                levels.append(torch.cat(both, 1) if self.build.crossing else both[1])
            if latent.done == self.build.blocks:
                break
            before, latent = latent.tokens, self.advance(latent)
        cameras = torch.cat([before, latent.tokens], 1)[~latent.layout.is_patch]
        maps = latent.layout.maps(torch.cat(levels, 1))
        places = map(latent.order.index, range(len(maps)))
        return [Features(maps[at].unflatten(0, (4, -1)), cameras[at]) for at in places]

    def _embed(self, image: Tensor) -> Tensor:
        mean, deviation = (image.new_tensor(v)[:, None, None] for v in (_MEAN, _DEVIATION))
        patches = self.patch_embed["proj"]((image - mean)[None] / deviation).float()
        places = self.pos_embed[:, 1:].mT.unflatten(2, (_LEARNT_GRID, _LEARNT_GRID))
        if patches.shape != places.shape:
            scale = [(side + 0.1) / _LEARNT_GRID for side in patches.shape[2:]]
            places = functional.interpolate(places, scale_factor=scale, mode="bicubic")
        first = self.cls_token[0] + self.pos_embed[0, :1]
        return torch.cat([first, (patches + places)[0].flatten(1).T])


def _balanced(firsts: Tensor) -> int:
    """Depth Anything 3's choice of reference: the view whose token 0 is most middling."""
    if len(firsts) < 3:
        return 0
    units = functional.normalize(firsts, dim=1)
    likeness = ((units @ units.T).float().sum(1) - 1) / (len(firsts) - 1)
    traits = torch.stack([likeness, firsts.norm(dim=1), units.var(1)])
    low, high = traits.aminmax(dim=1, keepdim=True)
    return int(((traits - low) / (high - low + 1e-8) - 0.5).abs().sum(0).argmin())
