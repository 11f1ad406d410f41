"""The miniature's stand-in for a VAE, with Wan's strides: 8 in space and 4 in time.

Encoding only downscales, so a latent holds small RGB frames. To decode, a small CNN predicts each
frame's geometry, which is then rendered at full size with sharp edges.
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .scenes import paint, stripes, terraces

SPATIAL_STRIDE = 8
TEMPORAL_STRIDE = 4
HIDDEN_CHANNELS = 32
BALL_RADIUS = 0.185  # frame widths
# In pixel values of -1 to 1. The latent's difference from the rendering is added back where it is
# over this. A frame whose mean difference is over this, such as a photo, is only upscaled.
RESIDUAL_THRESHOLD = 0.12


class Codec(nn.Module):
    """Between (B, 3, T, H, W) clips in -1 to 1 and latents."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, HIDDEN_CHANNELS, 3, padding=1)
        self.middle = nn.ModuleList(
            nn.Conv2d(HIDDEN_CHANNELS, HIDDEN_CHANNELS, 3, padding=dilation, dilation=dilation)
            for dilation in (1, 2, 1, 1)
        )
        self.last = nn.Conv2d(HIDDEN_CHANNELS, 4 * 2 * 2, 3, padding=1)

    def forward(self, small: Tensor) -> Tensor:
        """(N, 3, h, w) to (N, 4, 2h, 2w): sand height, then r², x and y from the ball, in radii."""
        features = self.first(small)
        for layer in self.middle:
            features = features + layer(F.gelu(features))
        return F.pixel_shuffle(self.last(features), 2)

    def encode(self, clips: Tensor) -> Tensor:
        return to_latent(clips)

    def decode(self, latent: Tensor) -> Tensor:
        small = rearrange(from_latent(latent), "b c t h w -> (b t) c h w")
        sand, ball, x, y = _resize(self(small), SPATIAL_STRIDE / 2).unbind(1)
        rendered = paint(terraces(sand), ball.relu() * BALL_RADIUS**2, BALL_RADIUS, stripes(x, y))
        rendered = rendered * 2 - 1
        residual = small - _resize(rendered, 1 / SPATIAL_STRIDE)
        pictures = rendered + _resize(F.softshrink(residual, RESIDUAL_THRESHOLD), SPATIAL_STRIDE)
        out_of_domain = residual.abs().mean((1, 2, 3)) > RESIDUAL_THRESHOLD
        pictures[out_of_domain] = _resize(small[out_of_domain], SPATIAL_STRIDE)
        return rearrange(pictures, "(b t) c h w -> b c t h w", b=len(latent))


def to_latent(clips: Tensor, stride: int = SPATIAL_STRIDE) -> Tensor:
    """Downscale, and stack 4 frames as channels. As in Wan, frame 0 fills a latent frame alone."""
    small = _resize(clips, 1 / stride)
    usable_frames = (small.shape[2] - 1) // TEMPORAL_STRIDE * TEMPORAL_STRIDE + 1
    frames = [0] * (TEMPORAL_STRIDE - 1) + list(range(usable_frames))
    return rearrange(small[:, :, frames], "b c (t f) h w -> b (f c) t h w", f=TEMPORAL_STRIDE)


def from_latent(latent: Tensor) -> Tensor:
    """The (B, 3, T, h, w) downscaled frames that a latent holds."""
    frames = rearrange(latent, "b (f c) t h w -> b c (t f) h w", f=TEMPORAL_STRIDE)
    return frames[:, :, TEMPORAL_STRIDE - 1 :]


def _resize(pictures: Tensor, factor: float) -> Tensor:
    """Antialiased bicubic resizing as two matrix products, which is faster for small pictures."""

    def matrix(old: int) -> Tensor:
        size = int(old * factor), old
        resized = F.interpolate(torch.eye(old)[None, None], size, mode="bicubic", antialias=True)
        return resized[0, 0].to(pictures)

    height, width = pictures.shape[-2:]
    return matrix(height) @ (pictures @ matrix(width).T)
