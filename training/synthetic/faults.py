"""Known faults of timing, framing, light and encoding, to put into (T, H, W, 3) clips in 0..1."""

import io
import math
import random
from collections.abc import Sequence

import av
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .camera import similarity, warp
from .scenes import pixel_positions

BEEP_HZ, BEEP_SECONDS = 880, 0.06


def freeze(frames: Tensor, at: int, count: int) -> Tensor:
    """Show frame `at` for `count` more frames."""
    return frames[[*range(at), *[at] * count, *range(at, len(frames))]]


def stutter(frames: Tensor, hold: int) -> Tensor:
    """Keep one frame in `hold` and show it `hold` times, which leaves the length and the pace."""
    return frames[torch.arange(len(frames)) // hold * hold]


def play_at(frames: Tensor, positions: Tensor) -> Tensor:
    """The frames at these indices, with a blend of two where an index has a fraction."""
    before, after = frames[positions.floor().long()], frames[positions.ceil().long()]
    return before.lerp_(after, positions.frac().view(-1, 1, 1, 1))


def dissolve(first: Tensor, second: Tensor, count: int) -> Tensor:
    """Blend the last `count` frames of one clip with the first `count` of another."""
    shares = torch.arange(1, count + 1).view(-1, 1, 1, 1) / (count + 1)
    return torch.cat([first[:-count], first[-count:].lerp(second[:count], shares), second[count:]])


def reverse(frames: Tensor, at: int, count: int) -> Tensor:
    """Play up to frame `at`, and then back through the `count` frames before it."""
    return torch.cat([frames[: at + 1], frames[at - count : at].flip(0)])


def shake(frames: Tensor) -> Tensor:
    """Shift each frame at random, by whole pixels, up to 1% of the short side."""
    height, width = frames.shape[1:3]
    reach = max(1, round(min(height, width) / 100))
    padded = F.pad(frames.movedim(-1, 1), (reach,) * 4, "replicate").movedim(1, -1)
    seeded = torch.Generator().manual_seed(0)
    corners = torch.randint(2 * reach + 1, (len(frames), 2), generator=seeded).tolist()
    crops = zip(padded, corners, strict=True)
    return torch.stack([frame[y : y + height, x : x + width] for frame, (y, x) in crops])


def zoom_towards(frames: Tensor, scales: Tensor, target: complex) -> Tensor:
    """Show `scales` of each frame's width, zooming about the point `target`."""
    return warp(frames, similarity(scales, (1 - scales) * target))


def reframe(frames: Tensor, at: int, shift: complex) -> Tensor:
    """From frame `at` on, move the view by `shift`. All is cropped, so that no edge shows."""
    shifts = torch.where(torch.arange(len(frames)) < at, -0.5, 0.5) * shift
    return warp(frames, similarity(torch.full_like(shifts, 1 - abs(shift)), shifts))


def resize(frames: Tensor, size: Sequence[int]) -> Tensor:
    planes = F.interpolate(frames.movedim(-1, 1), size, mode="bilinear", antialias=True)
    return planes.movedim(1, -1)


def fade(frames: Tensor, fps: float, rng: random.Random) -> Tensor:
    """Fade in or out over 0.5 to 1.2 s, with black or, one time in three, white."""
    opacity = (torch.arange(len(frames)) / fps / rng.uniform(0.5, 1.2)).clamp(max=1)
    opacity = rng.choice([opacity, opacity.flip(0)]).view(-1, 1, 1, 1)
    return frames * opacity + (1 - opacity) * rng.choice([0, 0, 1])


def flash(frames: Tensor, at: int) -> Tensor:
    """Make frame `at` white."""
    return frames.index_fill(0, torch.tensor(at), 1)


def grade(frames: Tensor, gains: Sequence[float], contrast: float = 1) -> Tensor:
    """Scale red, green and blue by `gains`, and stretch the result about mid-grey."""
    return ((frames * torch.tensor(gains) - 0.5) * contrast + 0.5).clamp_(0, 1)


def burn(frames: Tensor, at: int, strengths: Sequence[float]) -> Tensor:
    """From frame `at`, add contrast and warmth as too much guidance does. 1 is a heavy burn."""
    burnt = frames.clone()
    for index, strength in enumerate(strengths, at):
        gains = 1 + 0.4 * strength, 1 + 0.2 * strength, 1 - 0.1 * strength
        burnt[index] = grade(frames[index], gains, contrast=1 + 0.7 * strength)
    return burnt


def add_flare(frames: Tensor, at: int, rise: int, centre: complex, radius: float) -> Tensor:
    """A white Gaussian glow that grows over `rise` frames from frame `at`, and then stays."""
    glow = (-((pixel_positions(*frames.shape[1:3]) - centre).abs() / radius).square() / 2).exp()
    strength = ((torch.arange(len(frames)) - at + 1) / rise).clamp(0, 1)
    return (frames + strength.view(-1, 1, 1, 1) * glow[..., None]).clamp_(0, 1)


def add_shimmer(frames: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Low-frequency noise and exposure flicker, as a VAE decoder leaves on a frozen clip."""
    count, height, width = frames.shape[:3]
    coarse = torch.randn(count, height // 4, width // 4, 1, generator=generator)
    exposure = 1 + std * torch.randn(count, 1, 1, 1, generator=generator)
    return (frames + std * resize(coarse, (height, width))) * exposure


def add_grain(frames: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Gaussian noise that is the same in the three channels."""
    return frames + std * torch.randn(*frames.shape[:3], 1, generator=generator)


def add_colour_noise(frames: Tensor, std: float) -> Tensor:
    """Gaussian noise that differs between the channels."""
    noise = np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    return frames + std * torch.from_numpy(noise)


def to_bytes(frames: Tensor) -> Tensor:
    """Round to 8 bits, as uint8."""
    return frames.clamp(0, 1).mul_(255).round_().byte().contiguous()


def compress(frames: Tensor, fps: float, crf: int) -> Tensor:
    """Encode as H.264 and decode again."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "g": "24"}
        options["x264-params"] = "cpu-independent=1"  # or else the pictures can differ between runs
        stream = container.add_stream("libx264", round(fps), options)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for picture in to_bytes(frames).numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return torch.from_numpy(np.stack(decoded)) / 255


def beeps(times: Sequence[float], seconds: float, rate: int) -> Tensor:
    """(samples,): a soundtrack with a short tone centred on each of `times`, to check sync by."""
    clock = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    envelope = sum((1 - (2 * (clock - time) / BEEP_SECONDS) ** 2).relu() for time in times)
    return (0.5 * envelope * torch.sin(2 * math.pi * BEEP_HZ * clock)).float()
