"""The miniature's stand-in for a VAE, with the shapes of Wan's: 8 times smaller, 4 frames in 1.

Encoding only shrinks the frames, so a latent is a real small picture. Decoding enlarges them a
frame at a time, and a small network puts back the sharp edges of the miniature's world.
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .scenes import paint, stripes, terraces

SHRINK = 8
FRAMES_IN_ONE = 4
BALL_RADIUS = 0.185
# Where the latent differs from the lagoon by more than this, it shows through. A frame that does
# so on average, as a photo does, is only enlarged.
TOLERANCE = 0.12


class Codec(nn.Module):
    """Between (B, 3, T, H, W) clips in -1 to 1 and latents."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width, 3, padding=1)
        self.middle = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=reach, dilation=reach) for reach in (1, 2, 1, 1)
        )
        self.last = nn.Conv2d(width, 4 * 2 * 2, 3, padding=1)

    def forward(self, small: Tensor) -> Tensor:
        """At twice the size: the sand's height, then r², x and y from the ball, in its radii."""
        features = self.first(small)
        for layer in self.middle:
            features = features + layer(F.gelu(features))
        return F.pixel_shuffle(self.last(features), 2)

    def encode(self, clips: Tensor) -> Tensor:
        return to_latent(clips)

    def decode(self, latent: Tensor) -> Tensor:
        small = rearrange(small_frames(latent), "b c t h w -> (b t) c h w")
        sand, ball, x, y = _resize(self(small), SHRINK / 2).unbind(1)
        painted = paint(terraces(sand), ball.relu() * BALL_RADIUS**2, BALL_RADIUS, stripes(x, y))
        painted = painted * 2 - 1
        unexplained = small - _resize(painted, 1 / SHRINK)
        pictures = painted + _resize(F.softshrink(unexplained, TOLERANCE), SHRINK)
        foreign = unexplained.abs().mean((1, 2, 3)) > TOLERANCE
        pictures[foreign] = _resize(small[foreign], SHRINK)
        return rearrange(pictures, "(b t) c h w -> b c t h w", b=len(latent))


def to_latent(clips: Tensor, shrink: int = SHRINK) -> Tensor:
    """Small pictures, four to a latent frame. As in Wan, the first frame has one to itself."""
    small = _resize(clips, 1 / shrink)
    whole = (small.shape[2] - 1) // FRAMES_IN_ONE * FRAMES_IN_ONE + 1
    frames = [0] * (FRAMES_IN_ONE - 1) + list(range(whole))
    return rearrange(small[:, :, frames], "b c (t f) h w -> b (f c) t h w", f=FRAMES_IN_ONE)


def small_frames(latent: Tensor) -> Tensor:
    """The (B, 3, T, h, w) pictures that a latent holds."""
    frames = rearrange(latent, "b (f c) t h w -> b c (t f) h w", f=FRAMES_IN_ONE)
    return frames[:, :, FRAMES_IN_ONE - 1 :]


def _resize(pictures: Tensor, factor: float) -> Tensor:
    """Antialiased bicubic resizing as two matrix products, which is faster for small pictures."""

    def matrix(old: int) -> Tensor:
        size = int(old * factor), old
        resized = F.interpolate(torch.eye(old)[None, None], size, mode="bicubic", antialias=True)
        return resized[0, 0].to(pictures)

    height, width = pictures.shape[-2:]
    return matrix(height) @ (pictures @ matrix(width).T)
