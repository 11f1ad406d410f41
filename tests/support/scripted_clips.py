"""Clips whose motion is known, and stand-ins for a VAE that give them."""

import torch
import torch.nn.functional as F
from tiny_jobs import seeded

from unfreeze.motion.scale import camera_speed, object_speed

ENCODED = 3.0


def clip(object_motion=1, camera_motion=1, fps=16, frames=9, side=128):
    """A textured square that moves down, on a picture that slides left."""
    texture = F.interpolate(seeded(2, 3, 32, 96, seed=0), scale_factor=side // 32, mode="bicubic")
    times = torch.arange(frames)[:, None, None] / fps
    axis = (torch.arange(side) + 0.5) / side
    x = (axis + camera_speed(camera_motion) / 100 * times).expand(-1, side, -1)
    y = axis[:, None].expand_as(x)
    fallen = y - object_speed(object_motion) / 100 * times

    def read(layer, rows):
        grid = torch.stack([x / 1.5 - 1, rows * 2 - 1], -1)
        return F.grid_sample(layer.expand(frames, -1, -1, -1), grid, align_corners=False)

    inside = ((x - 0.55).abs() < 0.2) & ((fallen - 0.35).abs() < 0.2)
    picture = torch.where(inside[:, None], read(texture[1], fallen) + 1, read(texture[0], y))
    return picture.movedim(1, -1).sigmoid()


class Scripted:
    """A VAE that decodes each latent to the next of some clips, or of (object, camera) pairs."""

    def __init__(self, *clips, latent_channels=16):
        self.clips = [clip(*each) if isinstance(each, tuple) else each for each in clips]
        self.latent_channels = latent_channels
        self.decoded = []

    def decode(self, latent):
        self.decoded.append(latent.shape)
        self.clips.append(self.clips.pop(0))
        return self.clips[-1][None]

    def encode(self, frames):
        """A latent of `ENCODED`: one frame for a picture, else like the last that was decoded."""
        batch, channels, length, *size = self.decoded[-1]
        return torch.full((batch, channels, length if len(frames) > 1 else 1, *size), ENCODED)


def video_of(latent):
    samples = latent["samples"]
    return samples.unbind()[0] if samples.is_nested else samples


def scripted_for(job, *clips):
    return Scripted(*clips, latent_channels=video_of(job.latent).shape[1])
